//! The objects that make up a route, cached as their metadata and the compact JSON of the rest.

use std::{borrow::Cow, marker::PhantomData, sync::Arc};

use k8s_openapi::NamespaceResourceScope;
use kube::core::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::{
    api::{LeanMeta, Meta, RawJson, keys},
    engine::{Cluster, Index, Need, Store, Watch},
};

pub trait ChildKind: Clone + Send + Sync + 'static {
    const GROUP: &str;
    const VERSION: &str = "v1";
    const KIND: &str;
    const PLURAL: &str;
}

#[derive(Clone)]
pub struct Child<Kind> {
    metadata: ObjectMeta,
    body: RawJson,
    kind: PhantomData<Kind>,
}

impl<Kind> Child<Kind> {
    /// Everything but the metadata.
    pub fn body(&self) -> Value {
        self.body.to_value()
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
        Kind::KIND.into()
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

/// The objects of one kind that carry a server's label. They are found by owner, never by name.
pub struct Children<Kind> {
    pub store: Store<Child<Kind>>,
    by_owner: Index<Child<Kind>>,
}

impl<Kind: ChildKind> Children<Kind> {
    pub fn new(cluster: &mut Cluster, need: Need) -> Self {
        let writes = &["create", "patch", "delete"];
        let store = cluster.store(Watch { label: Some(keys::SERVER.into()), need, writes, ..Default::default() });
        Self { by_owner: Index::by_controller(&store), store }
    }

    /// Those that this uid controls, but for any being deleted.
    pub fn all_of(&self, owner: &str) -> Vec<Arc<Child<Kind>>> {
        let mut children = self.by_owner.get(owner);
        children.retain(|child| !child.is_terminating());
        children
    }

    /// The one to keep, if there should be more than one.
    pub fn of(&self, owner: &str) -> Option<Arc<Child<Kind>>> {
        self.all_of(owner).into_iter().min_by_key(|child| child.created_at())
    }
}

/// The entries of a JSON array; none for anything else.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
