//! The cluster's namespaces. Traefik joins namespace and name with `-`, so only they tell whose `red-team-keys` is.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use kube::core::ObjectMeta;
use parking_lot::RwLock;
use serde::Deserialize;

use super::middleware::traefik_name;
use crate::{
    api::{LeanMeta, Meta, resource},
    engine::{Cluster, Store, Watch},
};

#[derive(Clone, Deserialize)]
pub struct Namespace {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
}
resource!(Namespace, "", "v1", "Namespace", "namespaces", ClusterResourceScope);

/// Each as Traefik spells it, and as it is, with a count of changes. Empty where there is no cluster.
#[derive(Clone, Debug, Default)]
pub struct Namespaces(Arc<RwLock<BTreeSet<(String, String)>>>, Arc<AtomicU64>);

impl Namespaces {
    pub fn follow(&self, cluster: &mut Cluster) -> Store<Namespace> {
        let store = cluster.trimmed_store(Watch::default(), |namespace: &mut Namespace| {
            (namespace.metadata.labels, namespace.metadata.annotations) = (None, None);
        });
        let known = self.clone();
        store.subscribe(move |old, new| new.or(old).into_iter().for_each(|one| known.set(one.name(), new.is_some())));
        store
    }

    pub fn set(&self, name: &str, exists: bool) {
        let entry = (traefik_name(name), name.into());
        let has_changed = if exists { self.0.write().insert(entry) } else { self.0.write().remove(&entry) };
        self.1.fetch_add(has_changed.into(), Relaxed);
    }

    pub fn version(&self) -> u64 {
        self.1.load(Relaxed)
    }

    /// Those with the longest name that `reference` begins with.
    pub fn owners_of(&self, reference: &str) -> Vec<String> {
        let known = self.0.read();
        let spelt = |start: &str| {
            let rest = known.range((start.to_owned(), String::new())..);
            Vec::from_iter(rest.take_while(|(spelling, _)| spelling == start).map(|(_, name)| name.clone()))
        };
        let ends = reference.rmatch_indices('-').map(|(end, _)| end).filter(|end| *end <= crate::api::names::MAX_LABEL);
        ends.map(|end| spelt(&reference[..end])).find(|owners| !owners.is_empty()).unwrap_or_default()
    }
}
