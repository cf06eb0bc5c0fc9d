use std::sync::Arc;

use async_trait::async_trait;

use super::{StatefulSet, asks_for_adoption, mirror};
use crate::{
    api::{GameServer, Meta, Pod, State, keys},
    engine::{Key, Pass, Phase, Reconciler},
    gameserver::{Lifecycle, address, operations::is_due_to_end},
};

/// The whole lifecycle of an adopted pod's server.
pub struct FollowPod(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for FollowPod {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_adopted() && !pass.is_being_deleted()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let pod = self.0.pods.of(pass).filter(|pod| asks_for_adoption(pod.label(keys::ADOPT)));
        if pod.is_none() && self.is_left_behind(pass).await? {
            return Ok(self.0.servers.delete(pass).await?);
        }
        if let Some(pod) = &pod {
            mirror::describe(pass.edit(), pod);
            self.end_on_request(pass, pod).await?;
            if let Some(node) = self.0.nodes.get(&Key::new("", &pod.spec.node_name)) {
                address::record(pass.edit(), &node);
                address::record_pod_ips(pass.edit(), pod);
            }
        }
        let pod = pod.filter(|pod| !pod.is_terminating() && pass.annotation(keys::ENDED_POD) != Some(pod.uid()));
        if !pass.state().is_taken() {
            pass.edit().enter(match &pod {
                Some(pod) if pod.is_ready() => State::Ready,
                Some(pod) if !pod.spec.node_name.is_empty() => State::Scheduled,
                _ => State::Starting,
            });
        }
        pass.edit().set_annotation(keys::PROBLEM, pod.and_then(|pod| pod.obstacle()).as_deref());
        Ok(())
    }
}

impl FollowPod {
    /// Whether no pod will come for this server. Only live reads can say yes.
    async fn is_left_behind(&self, server: &GameServer) -> anyhow::Result<bool> {
        if let Some(key) = Key::of_controller::<StatefulSet>(server) {
            let will_run = |set: Arc<StatefulSet>| server.is_controlled_by(&*set) && set.will_run(server.name());
            let sets = &self.0.stateful_sets;
            if sets.get(&key).is_some_and(will_run) || sets.read_live(&key).await?.is_some_and(will_run) {
                return Ok(false);
            }
        }
        self.0.pods.adopted.read_live(&Key::of(server)).await?;
        Ok(self.0.pods.of(server).is_none_or(|pod| !asks_for_adoption(pod.label(keys::ADOPT))))
    }

    /// Kill and WaitToBeDeleted end the pod, and the workload replaces it. The label first gives way to a note of
    /// which pod is meant, so that no retry can hit the replacement.
    async fn end_on_request(&self, pass: &mut Pass<GameServer>, pod: &Pod) -> anyhow::Result<()> {
        if pass.stored().annotation(keys::ENDED_POD) == Some(pod.uid()) && !pod.is_terminating() {
            self.0.pods.adopted.delete(pod).await?;
        }
        if is_due_to_end(pass) {
            let server = pass.edit();
            let label = server.control(keys::OPS_STATE).unwrap_or_default().0.to_owned();
            server.set_label(&label, None);
            server.set_annotation(keys::ENDED_POD, pod.uid());
            server.enter(State::Starting);
        }
        Ok(())
    }
}
