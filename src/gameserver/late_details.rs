//! Facts that nobody waits for at first. Each joins a write that is made anyway, and gets its own only when it matters.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    Lifecycle,
    address::{lacks_pod_ips, record_pod_ips},
    needs_pod,
};
use crate::{
    api::{GameServer, Meta, Pod, State, keys},
    engine::{Pass, Phase, Reconciler},
};

/// Long enough for a starting server's next write to come first, even in a burst.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct LateDetails(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for LateDetails {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let is_unsettled = || pass.state().is_before_ready() || pass.annotation(keys::PROBLEM).is_some();
        needs_pod(pass) && self.0.pods.of(pass).is_some_and(|pod| is_unsettled() || lacks_pod_ips(pass, &pod))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some(pod) = self.0.pods.of(pass) else { return Ok(()) };
        report_obstacle(pass, &pod);
        start_health_checks(pass, &pod);

        // Whoever made a single server is probably watching it.
        let is_watched = pass.controller().is_none();
        let is_due =
            |pass: &mut Pass<GameServer>| is_watched || pass.is_edited() || pass.has_waited(pod.created_at(), PATIENCE);
        if pass.state() == State::Creating && is_due(pass) {
            pass.edit().enter(State::Starting);
        }
        if lacks_pod_ips(pass, &pod) && (!pass.wants_route() || pass.availability().takes_players() || is_due(pass)) {
            record_pod_ips(pass.edit(), &pod);
        }
        Ok(())
    }
}

fn report_obstacle(pass: &mut Pass<GameServer>, pod: &Pod) {
    let obstacle = pod.obstacle().filter(|_| pass.state().is_before_ready());
    // The scheduler's message counts nodes, and changes with them. The first of a kind says enough.
    let kind = |message: &str| message.split(':').next().map(str::to_owned);
    if obstacle.as_deref().map(kind) != pass.annotation(keys::PROBLEM).map(kind) {
        pass.edit().set_annotation(keys::PROBLEM, obstacle.as_deref());
        obstacle.into_iter().for_each(|obstacle| pass.warn("Stuck", obstacle));
    }
}

/// Only the kubelet knows when the game began. If it is slow to become Ready, the sidecar must be told.
fn start_health_checks(pass: &mut Pass<GameServer>, pod: &Pod) {
    let health = pass.spec.health;
    if health.disabled || pass.state() >= State::RequestReady || pass.annotation(keys::HEALTH_DUE).is_some() {
        return;
    }
    let started_at = pod.container_status(&pass.spec.container).and_then(|game| game.state.running.clone()?.started_at);
    let delay = Duration::from_secs(health.initial_delay_seconds.unsigned_abs().into());
    if started_at.is_some_and(|time| pass.has_waited(time.0, delay)) {
        pass.edit().set_annotation(keys::HEALTH_DUE, &*format!("{:.0}", crate::api::now()));
    }
}
