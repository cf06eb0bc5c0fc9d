use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Lifecycle,
    adoption::ports_of,
    fail, needs_pod,
    port_pool::{is_unassigned, lacks_ports},
    reapply::keep_ports,
};
use crate::{
    api::{Cause, GameServer, Meta, Pod, State},
    engine::{Key, Pass, Phase, Reconciler},
};

/// Gives a new server its host ports.
pub struct AssignPorts(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for AssignPorts {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let has_lost_some = || pass.spec.ports.iter().any(is_unassigned) && self.0.pods.of(pass).is_some();
        let is_new = || pass.state() == State::PortAllocation || (lacks_ports(pass) && self.0.pods.of(pass).is_none());
        pass.is_live() && !pass.is_adopted() && (has_lost_some() || (pass.state() <= State::Creating && is_new()))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if self.0.pods.of(pass).is_some() {
            return self.take_from_pod(pass).await;
        }
        if let Err(problem) = self.0.ports.assign(pass.edit()) {
            fail(pass, Cause::Refused, &problem.to_string());
        }
        Ok(())
    }
}

impl AssignPorts {
    /// The manifest was applied again while admission was away. Cached pods have no containers.
    async fn take_from_pod(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some(pod) = self.0.sender.get::<Pod>(&Key::of(&**pass)).await? else { return Ok(()) };
        let containers = pod.spec.init_containers.iter().chain(&pod.spec.containers);
        keep_ports(&mut pass.edit().spec.ports, containers.flat_map(ports_of).collect());
        pass.edit().enter(State::Starting);
        if pass.spec.ports.iter().any(is_unassigned) {
            pass.warn("Suspicious", "spec.ports has a port that the running pod lacks; create the server again");
        }
        Ok(())
    }
}

/// Fails a set's server that waits for a shared host port while another is free, so that its replacement gets that one.
/// Ports are shared once their range is full, or when a server's creation lands after its leader has gone.
pub struct ReplaceClashing(pub Arc<Lifecycle>);

/// No event of this server tells of a port that has come free.
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[async_trait]
impl Reconciler<GameServer> for ReplaceClashing {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.state() < State::Scheduled
            && needs_pod(pass)
            && pass.controller().is_some()
            && self.0.pods.of(pass).is_some_and(|pod| pod.waits_for_host_ports())
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if self.0.ports.shares_needlessly(pass) {
            fail(pass, Cause::Other, "it waits for a host port that another server holds, while others are free");
        } else {
            pass.wake_in(LOOK_EVERY);
        }
        Ok(())
    }
}
