//! Which namespace a build id belongs to, since a request to Thundernetes' API names none.
//!
//! The first allocation of a build gives it to its namespace, in a Lease. A copy of the id elsewhere then changes nothing.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::sessions::{Claim, Sessions};
use crate::{
    api::{GameServerSet, Meta, keys},
    engine::{ApiError, Object, Pass, Phase, Reconciler, Store},
};

const LEASE_PREFIX: &str = "build-";
/// How often a Lease is checked for a build that no longer exists.
const SWEEP: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Builds {
    /// For each build, how many servers and sets it has in each namespace.
    users: Arc<Mutex<HashMap<String, BTreeMap<String, usize>>>>,
    sessions: Sessions,
}

fn lease_name(build: &str) -> String {
    format!("{LEASE_PREFIX}{}", crate::api::names::digest(build, 12))
}

impl Builds {
    pub fn new(sessions: Sessions, sets: &Store<GameServerSet>) -> Self {
        let builds = Self { users: Arc::default(), sessions };
        builds.follow(&builds.sessions.servers, |server| server.labels().get(keys::BUILD_ID));
        builds.follow(sets, |set| set.spec.template.metadata.labels.get(keys::BUILD_ID));
        builds
    }

    fn follow<K: Object>(&self, store: &Store<K>, build_of: fn(&K) -> Option<&String>) {
        let builds = self.clone();
        store.subscribe(move |old, new| {
            let mut builds = builds.users.lock();
            for (object, change) in [(new, 1), (old, -1)] {
                let Some((object, build)) = object.and_then(|object| Some((object, build_of(object)?))) else {
                    continue;
                };
                let namespaces = builds.entry(build.clone()).or_default();
                let count = namespaces.entry(object.namespace().into()).or_default();
                *count = count.saturating_add_signed(change);
                namespaces.retain(|_, count| *count > 0);
                if namespaces.is_empty() {
                    builds.remove(build);
                }
            }
        });
    }

    /// One namespace, unless the build is unknown, or several had it before its first allocation.
    pub async fn namespaces_of(&self, build: &str) -> Result<Vec<String>, ApiError> {
        let users = Vec::from_iter(self.users.lock().get(build).into_iter().flat_map(BTreeMap::keys).cloned());
        let key = self.sessions.lease(&lease_name(build));
        let lease = self.sessions.claims.get(&key);
        match (lease.as_ref().and_then(|lease| users.iter().find(|user| *user == lease.holder())), &users[..]) {
            (Some(holder), _) => return Ok(vec![holder.clone()]),
            (None, [only]) => drop(self.sessions.hand_over(key, lease.as_ref(), only.clone()).await?),
            (None, _) => {}
        }
        Ok(users)
    }
}

pub struct ReleaseBuild(pub Builds);

#[async_trait]
impl Reconciler<Claim> for ReleaseBuild {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<Claim>) -> bool {
        pass.name().starts_with(LEASE_PREFIX)
    }

    async fn reconcile(&self, pass: &mut Pass<Claim>) -> anyhow::Result<()> {
        pass.wake_in(SWEEP);
        if !self.0.users.lock().keys().any(|build| lease_name(build) == pass.name()) {
            self.0.sessions.claims.delete_unchanged(pass.stored()).await?;
        }
        Ok(())
    }
}
