//! Servers that neither fail nor come into service.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Sets, plan::SMALLEST_BATCH, scale::shut_down};
use crate::{
    api::{GameServer, GameServerSet, Hindrance, Meta, State},
    engine::{Pass, Phase, Reconciler},
    routes::{Reason, Verdict},
};

/// The wait doubles with each round of replacements, this many times at most.
const MOST_DOUBLINGS: u32 = 4;

#[derive(Default)]
pub struct Unroutable {
    /// By server: the round that it belongs to, and when it is to be replaced.
    deadlines: HashMap<String, (u32, Instant)>,
    round: u32,
}

impl Unroutable {
    /// The servers to replace now. The clock runs only while a sibling shows that a replacement could do better.
    fn due(&mut self, members: &[Arc<GameServer>], patience: Duration, now: Instant) -> Vec<Arc<GameServer>> {
        let live = || members.iter().filter(|server| server.is_live());
        let (mut earlier, mut due) = (std::mem::take(&mut self.deadlines), Vec::new());
        if !live().any(|server| server.is_routable()) {
            return due;
        }
        let newcomer = (self.round, now + patience * (1 << self.round.min(MOST_DOUBLINGS)));
        for server in live().filter(|server| is_unroutable(server)) {
            let (round, deadline) = earlier.remove(server.name()).unwrap_or(newcomer);
            self.deadlines.insert(server.name().into(), (round, deadline));
            if deadline <= now && due.len() < SMALLEST_BATCH {
                self.round = self.round.max(round + 1);
                due.push(server.clone());
            }
        }
        due
    }

    fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.deadlines.values().map(|(_, deadline)| *deadline).filter(|deadline| *deadline > now).min()
    }
}

/// A slow, dead or unreachable proxy would do no better by a replacement.
fn is_unroutable(server: &GameServer) -> bool {
    let is_to_blame = |verdict: Verdict| verdict.obstacle().is_some_and(Reason::is_the_servers_own);
    server.state() == State::Ready
        && server.availability().hindrance() == Some(Hindrance::Unroutable)
        && Verdict::of(server).is_some_and(is_to_blame)
}

/// Replaces Ready servers whose route alone does not work, and notices those that never become Ready.
pub struct Unstick(pub Arc<Sets>);

#[async_trait]
impl Reconciler<GameServerSet> for Unstick {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServerSet>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServerSet>) -> anyhow::Result<()> {
        let (members, patience, now) = (self.0.members(pass), self.0.options.stuck_after, Instant::now());
        let starting = members.iter().filter(|server| server.is_live() && server.state().is_before_ready());
        let oldest_start = starting.map(|server| server.created_at()).min();
        pass.findings.is_never_ready = oldest_start.is_some_and(|start| pass.has_waited(start, patience));

        let mut unroutable = std::mem::take(&mut pass.memory.unroutable);
        let due = unroutable.due(&members, patience, now);
        if let Some(deadline) = unroutable.next_deadline(now) {
            pass.wake_in(deadline - now);
        }
        let is_short = members.iter().filter(|server| server.is_live()).count() < pass.spec.replicas as usize;
        if !unroutable.deadlines.is_empty() || oldest_start.is_some() || is_short {
            pass.memory.unroutable = unroutable;
        }
        if shut_down(&self.0, pass, &due).await? > 0 {
            pass.warn("Unroutable", "Replaced a Ready GameServer that stayed unroutable while others were routable");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{fixtures::server_with, keys};

    const PATIENCE: Duration = Duration::from_secs(120);

    fn ready(name: &str, label: (&str, &str)) -> Arc<GameServer> {
        failing(name, label, Some(&Reason::Unready { container: "game".into() }))
    }

    fn failing(name: &str, label: (&str, &str), reason: Option<&Reason>) -> Arc<GameServer> {
        let metadata = json!({"labels": {label.0: label.1}, "annotations": {keys::INGRESS_MODE: "domain"}});
        let mut server = server_with(name, json!({"metadata": metadata, "status": {"state": "Ready"}}));
        Reason::annotations(reason).iter().for_each(|(key, value)| server.set_annotation(key, value.as_deref()));
        Arc::new(server)
    }

    #[test]
    fn a_server_that_waits_for_the_proxy_or_for_kubernetes_is_not_replaced() {
        let unreachable = Reason::ProxyUnreachable { name: "a".into(), error: "timed out".into() };
        let uncovered = Reason::NoCertificate { host: "a".into(), secret: None };
        for reason in [None, Some(unreachable), Some(uncovered), Some(Reason::ProxyBusy), Some(Reason::NoEndpoint)] {
            assert!(!is_unroutable(&failing("a", (keys::ROUTABLE, "false"), reason.as_ref())), "{reason:?}");
        }
    }

    #[test]
    fn one_pass_replaces_a_bounded_number() {
        let broken = (0..500).map(|number| ready(&number.to_string(), (keys::ROUTABLE, "false")));
        let members = Vec::from_iter(broken.chain([ready("good", (keys::ROUTABLE, "true"))]));
        assert_eq!(Unroutable::default().due(&members, Duration::ZERO, Instant::now()).len(), SMALLEST_BATCH);
    }

    #[test]
    fn the_wait_starts_with_a_routable_sibling_and_doubles_each_round() {
        let (mut unroutable, start) = (Unroutable::default(), Instant::now());
        let mut due_at = |periods, members: &[_]| unroutable.due(members, PATIENCE, start + PATIENCE * periods).len();
        let broken = |name| ready(name, (keys::ROUTABLE, "false"));
        let (good, cut) = (ready("good", (keys::ROUTABLE, "true")), ready("cut", (keys::NETWORK_DISABLED, "true")));
        let held = ready("held", (keys::OPS_STATE, "Maintaining"));

        assert_eq!([0, 9].map(|periods| due_at(periods, &[broken("a"), broken("b")])), [0, 0]);
        let members = [broken("a"), broken("b"), good.clone(), cut, held];
        assert_eq!([10, 11].map(|periods| due_at(periods, &members)), [0, 2]);
        assert_eq!([11, 12, 13].map(|periods| due_at(periods, &[broken("c"), good.clone()])), [0, 0, 1]);
    }
}
