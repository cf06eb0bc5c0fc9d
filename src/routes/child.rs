//! The objects that make up a route, cached as their metadata and the compact JSON of the rest.

use std::{borrow::Cow, marker::PhantomData, ops::Deref, sync::Arc};

use k8s_openapi::NamespaceResourceScope;
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::ingress::CLASS_ANNOTATION;
use crate::{
    api::{GameServer, LeanMeta, Meta, RawJson, keys, names, text_enum},
    engine::{Cluster, Index, Key, Need, Store, Watch},
};

text_enum!(
    /// The kinds of object in a route.
    Piece { Service, EndpointSlice, Middleware, Ingress, HTTPRoute }
);

pub trait ChildKind: Clone + Send + Sync + 'static {
    const GROUP: &str;
    const VERSION: &str = "v1";
    const PIECE: Piece;
    const PLURAL: &str;
}

#[derive(Clone)]
pub struct Child<Kind> {
    metadata: ObjectMeta,
    body: RawJson,
    kind: PhantomData<Kind>,
}

/// A child with everything but its metadata parsed, for the length of a pass.
#[derive(Clone)]
pub struct Seen<Kind> {
    pub child: Arc<Child<Kind>>,
    pub body: Value,
}

impl<Kind> From<Arc<Child<Kind>>> for Seen<Kind> {
    fn from(child: Arc<Child<Kind>>) -> Self {
        Self { body: child.body.to_value(), child }
    }
}

impl<Kind> Deref for Seen<Kind> {
    type Target = Child<Kind>;

    fn deref(&self) -> &Child<Kind> {
        &self.child
    }
}

impl<Kind: ChildKind> Child<Kind> {
    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// Whether it carries a server's label, as everything that Stadion or Octops makes does.
    pub fn is_labelled(&self) -> bool {
        self.label(keys::SERVER).is_some()
    }
}

impl<'de, Kind> Deserialize<'de> for Child<Kind> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Parts {
            #[serde(with = "LeanMeta")]
            metadata: ObjectMeta,
            #[serde(flatten)]
            body: Map<String, Value>,
        }
        let Parts { metadata, mut body } = Parts::deserialize(deserializer)?;
        body.retain(|name, _| name != "apiVersion" && name != "kind");
        Ok(Self { metadata, body: Value::Object(body).into(), kind: PhantomData })
    }
}

impl<Kind: ChildKind> kube::Resource for Child<Kind> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        Kind::PIECE.as_str().into()
    }
    fn group(_: &()) -> Cow<'_, str> {
        Kind::GROUP.into()
    }
    fn version(_: &()) -> Cow<'_, str> {
        Kind::VERSION.into()
    }
    fn plural(_: &()) -> Cow<'_, str> {
        Kind::PLURAL.into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// The objects of one kind. A server's are found by owner, label and name.
pub struct Children<Kind> {
    pub store: Store<Child<Kind>>,
    by_owner: Index<Child<Kind>>,
}

const WRITES: &[&str] = &["create", "patch", "delete"];

impl<Kind: ChildKind> Children<Kind> {
    /// Caches only those with a server's label.
    pub fn labelled(cluster: &mut Cluster, need: Need) -> Self {
        Self::over(cluster.store(Watch {
            label: Some(keys::SERVER.into()),
            need,
            writes: WRITES,
            ..Default::default()
        }))
    }

    /// Also caches everyone else's, in every namespace.
    pub fn among_all(cluster: &mut Cluster, need: Need) -> Self {
        let watch = Watch { need, everywhere: true, writes: WRITES, ..Default::default() };
        Self::over(cluster.trimmed_store(watch, |object: &mut Child<Kind>| {
            if !object.is_labelled() {
                object.metadata.labels = None;
                object.metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key == CLASS_ANNOTATION));
            }
        }))
    }

    fn over(store: Store<Child<Kind>>) -> Self {
        let owner = |child: &Child<Kind>| {
            let owner = child.controller().filter(|_| child.is_labelled() && !child.is_terminating())?;
            Some(Key::new(child.namespace(), &owner.uid).as_str().into())
        };
        Self { by_owner: Index::new(&store, owner), store }
    }

    /// Those of the server that this uid controls, oldest first, but for any being deleted.
    pub fn of(&self, server: &GameServer, owner: &str) -> Vec<Arc<Child<Kind>>> {
        let mut children = self.by_owner.get(Key::new(server.namespace(), owner).as_str());
        children.retain(|child| is_named_for(child.name(), server, owner));
        children.sort_by_key(|child| child.created_at());
        children
    }
}

/// Each is valid for every kind. A Service's name may have no dot, and must begin with a letter.
pub fn candidate_names(server: &GameServer, owner: &str) -> impl Iterator<Item = String> + use<> {
    let name = server.name();
    let begins_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    let base = format!("{}{}", if begins_with_letter { "" } else { "gs-" }, name.replace('.', "-"));
    let own = (base == name).then(|| name.to_owned());
    own.into_iter().chain([names::with_suffix(&base, &names::digest(owner, 3), names::MAX_LABEL)])
}

/// Whether Stadion or Octops could have made it. Other operators also give their objects a server's label and owner.
pub fn is_named_for(name: &str, server: &GameServer, owner: &str) -> bool {
    name == server.name() || candidate_names(server, owner).any(|candidate| candidate == name)
}

/// The entries of a JSON array; none for anything else.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
