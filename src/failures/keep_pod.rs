use std::{cmp::Reverse, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use serde_json::json;

use super::{Failures, record_key};
use crate::{
    api::{GameServer, GameServerFailure, Meta, Pod, keys},
    engine::{Key, Pass, Phase, Reconciler},
    fleet::fleet_of,
};

/// Hands a failed server's pod to its record, so that the server can go without it.
pub struct KeepPod(pub Arc<Failures>);

impl KeepPod {
    /// The pod, its record, and how many the Fleet keeps.
    fn wanted(&self, server: &GameServer) -> Option<(Arc<Pod>, Arc<GameServerFailure>, usize)> {
        let fleet = self.0.fleets.store.get(&fleet_of(server)?).filter(|fleet| !fleet.is_terminating())?;
        let count = fleet.failed_pods_to_keep().ok().filter(|count| *count > 0)?;
        let pod = self.0.pods.of(server).filter(|pod| !pod.is_terminating())?;
        Some((pod, self.0.records.get(&record_key(server))?, count))
    }
}

#[async_trait]
impl Reconciler<GameServer> for KeepPod {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_being_deleted() && pass.failure().is_some() && self.wanted(pass).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some((pod, record, count)) = self.wanted(pass) else { return Ok(()) };
        let (pods, fleet) = (&self.0.pods.owned, pass.fleet_name().unwrap_or_default());
        let owner = OwnerReference { controller: None, block_owner_deletion: None, ..record.as_owner() };
        let labels = json!({keys::FAILED_IN: fleet, keys::SERVER: null, keys::SAFE_TO_EVICT: null});
        // The kubelet then stops a game that hangs, which would hold its host ports and its share of the node.
        let changes =
            json!({"metadata": {"ownerReferences": [owner], "labels": labels}, "spec": {"activeDeadlineSeconds": 1}});
        pods.patch_any_version(&pod, changes).await.context("cannot keep the failed pod")?;

        let (mut kept, of_fleet) = (Vec::new(), ListParams::default().labels(&format!("{}={fleet}", keys::FAILED_IN)));
        self.0.sender.list::<Pod>(pass.namespace(), of_fleet, |pod| kept.extend(pod.ok())).await?;
        let failed_at = |pod: &Pod| {
            let owners = pod.metadata.owner_references.iter().flatten();
            let mut records = owners.filter_map(|owner| self.0.records.get(&Key::new(pod.namespace(), &owner.name)));
            // A record is never changed, so its version tells the order.
            records.next()?.metadata.resource_version.as_ref()?.parse::<crate::engine::Version>().ok()
        };
        let mut kept = Vec::from_iter(kept.iter().filter_map(|pod| Some((Reverse(failed_at(pod)?), pod))));
        kept.sort_by_key(|(failed_at, _)| *failed_at);
        for (_, pod) in kept.into_iter().skip(count) {
            pods.delete(pod).await?;
        }
        Ok(())
    }
}
