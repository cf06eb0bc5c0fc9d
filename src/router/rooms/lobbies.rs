//! Which Fleet has its rooms at each host and path.

use std::{collections::HashMap, sync::Arc};

use kube::core::ObjectMeta;
use parking_lot::RwLock;
use serde::Deserialize;

use crate::{
    api::{GROUP, LeanMeta, Meta, TemplateMeta, Timestamp, keys, now, resource},
    engine::{Cluster, Key, Watch},
    router::table::first_place,
    routes::Lobby,
};

/// As much of a Fleet as the router reads.
#[derive(Clone, Deserialize)]
struct Outline {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
}
resource!(Outline, GROUP, "v1", "Fleet", "fleets");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Template,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
}

impl Outline {
    fn trim(&mut self) {
        let template = &mut self.spec.template.metadata;
        let is_read = [keys::ROOMS, keys::INGRESS_MODE, keys::INGRESS_DOMAIN, keys::INGRESS_FQDN];
        template.annotations.retain(|key, _| is_read.contains(&key.as_str()));
        (template.labels, self.metadata.labels, self.metadata.annotations) = Default::default();
    }
}

pub struct Found {
    pub fleet: Key,
    pub lobby: Lobby,
    /// When it first asked for the place. The earliest has it.
    since: Timestamp,
}

/// By host and prefix.
#[derive(Default)]
pub struct Lobbies(RwLock<HashMap<String, Vec<Arc<Found>>>>);

fn places(lobby: &Lobby) -> impl Iterator<Item = String> {
    lobby.hosts.iter().map(|host| format!("{host}{}", lobby.prefix))
}

impl Lobbies {
    pub fn follow(cluster: &mut Cluster) -> Arc<Self> {
        let lobbies = Arc::new(Self::default());
        let followed = lobbies.clone();
        cluster.trimmed_store(Watch::default(), Outline::trim).subscribe(move |old, new| {
            let [was, is] = [old, new]
                .map(|fleet| fleet.and_then(|fleet| Lobby::new(&**fleet, &fleet.spec.template.metadata.annotations)));
            if let Some(fleet) = new.or(old).filter(|_| was != is) {
                followed.replace(Key::of(&**fleet), was, is, if old.is_none() { fleet.created_at() } else { now() });
            }
        });
        lobbies
    }

    fn replace(&self, fleet: Key, was: Option<Lobby>, is: Option<Lobby>, since: Timestamp) {
        let (mut all, mut held) = (self.0.write(), HashMap::new());
        for place in was.iter().flat_map(places) {
            let mut others = all.remove(&place).unwrap_or_default();
            held.extend(others.extract_if(.., |found| found.fleet == fleet).map(|own| (place.clone(), own.since)));
            all.extend((!others.is_empty()).then_some((place, others)));
        }
        let Some(lobby) = is else { return };
        for place in places(&lobby) {
            let since = held.get(&place).copied().unwrap_or(since);
            all.entry(place).or_default().push(Found { fleet: fleet.clone(), lobby: lobby.clone(), since }.into());
        }
    }

    pub fn find(&self, host: &str, path: &str) -> Option<Arc<Found>> {
        let all = self.0.read();
        first_place(host, path, |place| all.get(place)?.iter().min_by_key(|one| (one.since, &one.fleet)).cloned())
    }
}
