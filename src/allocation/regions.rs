//! Allocation across clusters: each region in its turn, until one has a server.

mod order;
mod remote;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::time::Instant;

use self::remote::Remote;
pub use self::remote::{check_region, credentials};
use super::{
    Allocator, Outcome, Refusal,
    request::{Request, Spec},
    rooms::random_name,
};
use crate::{
    api::{GameServer, GameServerAllocationPolicy as Policy, Meta, Problem, keys},
    engine::{Cluster, Index, Key, Need, Watch},
};

/// A server, and where it came from: `local`, or the endpoint that answered.
pub struct Grant {
    pub server: GameServer,
    pub source: String,
}

pub struct Regions {
    by_namespace: Index<Policy>,
    /// One for each policy that has endpoints.
    remotes: Arc<RwLock<HashMap<Key, Arc<Remote>>>>,
    /// Besides its own, the namespaces of this cluster that a policy may lead to.
    shared: Vec<String>,
}

impl Regions {
    pub fn follow(cluster: &mut Cluster, patience: Duration, shared: Vec<String>) -> Self {
        let policies = cluster.store::<Policy>(Watch { need: Need::Optional, ..Default::default() });
        let remotes = Arc::<RwLock<HashMap<_, _>>>::default();
        let (kept, sender, events) = (remotes.clone(), cluster.sender.clone(), cluster.events.clone());
        policies.subscribe(move |old, new| {
            let [was, is] = [old, new].map(|policy| policy.map(|policy| &policy.spec.connection_info));
            let Some(key) = new.or(old).filter(|_| was != is).map(|policy| Key::of(&**policy)) else { return };
            match new.filter(|policy| !policy.spec.connection_info.allocation_endpoints.is_empty()) {
                Some(policy) => {
                    kept.write().insert(key, Remote::keep(policy.clone(), sender.clone(), events.clone(), patience))
                }
                None => kept.write().remove(&key),
            };
        });
        Self { by_namespace: Index::new(&policies, |policy| [policy.namespace().to_owned()]), remotes, shared }
    }
}

fn invalid(field: &str, message: &str) -> Refusal {
    Refusal::Invalid(Problem { field: field.into(), message: message.into() }.into())
}

/// Of the regions' refusals, the caller hears the one that says most about what to do next.
fn rank(refusal: &Refusal) -> (u8, u8) {
    match refusal {
        Refusal::NoneLeft(shortage) => (2, *shortage as u8),
        Refusal::Invalid(_) => (1, 0),
        _ => (0, 0),
    }
}

impl Allocator {
    pub(super) async fn allocate_anywhere(&self, mut request: Request) -> Result<Grant, Refusal> {
        let Some(mut spec) = request.for_regions.take() else {
            return self.allocate(request).await.map(|server| Grant { server, source: "local".into() });
        };
        self.check_namespace(&request.namespace).map_err(|problem| Refusal::Invalid(problem.into()))?;
        if request.is_dry_run {
            return Err(invalid("multiClusterSetting.enabled", "another cluster cannot be asked for a dry run"));
        }
        self.synced.clone().await;
        let (selector, began) = (std::mem::take(&mut spec.multi_cluster_setting).policy_selector, Instant::now());
        let mut policies = self.regions.by_namespace.get(&request.namespace);
        policies.retain(|policy| selector.selects(&**policy));
        spec.metadata.annotations.remove(keys::WAIT);
        // A repeat of any remote try must find what that took.
        let session = spec.metadata.annotations.get(keys::SESSION_ID).cloned().or_else(random_name);
        let session = session.ok_or_else(|| Refusal::Unavailable("there is no randomness".into()))?;

        let (mut refusals, mut first_empty) = (Vec::new(), None);
        for policy in order::of(&policies, &session) {
            match self.try_region(policy, Spec::clone(&spec), &session, &request).await {
                Ok(grant) => return Ok(grant),
                Err(refusal) => {
                    first_empty = first_empty.or(matches!(refusal, Refusal::NoneLeft(_)).then_some(policy));
                    refusals.push(refusal);
                }
            }
        }
        let left = request.wait.map(|wait| wait.saturating_sub(began.elapsed()).as_millis()).filter(|left| *left > 0);
        if let Some((policy, left)) = first_empty.zip(left) {
            spec.metadata.annotations.insert(keys::WAIT.into(), format!("{left}ms"));
            return self.try_region(policy, *spec, &session, &request).await;
        }
        let none =
            || invalid("multiClusterSetting.policySelector", "matches no GameServerAllocationPolicy with a weight");
        Err(refusals.into_iter().max_by_key(rank).unwrap_or_else(none))
    }

    async fn try_region(
        &self,
        policy: &Policy,
        mut spec: Spec,
        session: &str,
        whole: &Request,
    ) -> Result<Grant, Refusal> {
        let (info, home) = (&policy.spec.connection_info, policy.namespace());
        let wait = whole.wait.filter(|_| spec.metadata.annotations.contains_key(keys::WAIT));
        if info.allocation_endpoints.is_empty() {
            if info.namespace != home && !self.regions.shared.contains(&info.namespace) {
                let name = policy.name();
                let message = format!("the policy {name} leads to a namespace that is not among --shared-namespaces");
                return Err(invalid("multiClusterSetting", &message));
            }
            let request = spec.into_request(&info.namespace).map_err(Refusal::Invalid)?;
            let server =
                self.allocate(Request { is_through_api_server: whole.is_through_api_server, ..request }).await?;
            return Ok(Grant { server, source: "local".into() });
        }
        let _place = self.enter_for_remote(whole, wait.is_some())?;
        spec.metadata.annotations.insert(keys::SESSION_ID.into(), session.into());
        let remote = self.regions.remotes.read().get(&Key::of(policy)).cloned();
        let remote =
            remote.ok_or_else(|| Refusal::Unavailable(format!("the policy {} has just changed", policy.name())))?;
        let began = Instant::now();
        let outcome = remote.allocate(spec.into_message(&info.namespace), wait.unwrap_or_default()).await;
        let region = if info.cluster_name.is_empty() { policy.name() } else { &info.cluster_name };
        (self.observer)(Outcome {
            namespace: home,
            fleet: whole.fleet_asked_for(),
            region: Some(region),
            scheduling: whole.scheduling,
            refusal: outcome.as_ref().err(),
            took: began.elapsed(),
            retries: 0,
        });
        outcome
    }
}
