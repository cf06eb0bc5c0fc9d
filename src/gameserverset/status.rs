use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;

use super::{Sets, crash_loop::cause_of_failure};
use crate::{
    api::{
        Counter, GameServer, GameServerSet, GameServerSetStatus, GameServerSpec, Hindrance, Meta, OpsState, State,
        Summary, Totals, keys,
    },
    engine::{Pass, Phase, Reconciler},
    routes::Reason,
};

/// Counts the servers that are not being deleted. The template's counters and lists appear even with no servers.
pub fn summarize<'a>(template: &GameServerSpec, servers: impl IntoIterator<Item = &'a GameServer>) -> Summary {
    let mut summary = Summary::default();
    summary.counters.extend(template.counters.keys().map(|name| (name.clone(), Totals::default())));
    summary.lists.extend(template.lists.keys().map(|name| (name.clone(), Totals::default())));
    for server in servers.into_iter().filter(|server| !server.is_being_deleted()) {
        summary.replicas += 1;
        match server.state() {
            State::Allocated => summary.allocated_replicas += 1,
            State::Reserved => summary.reserved_replicas += 1,
            _ if server.ops_state() == OpsState::Maintaining => summary.maintaining_replicas += 1,
            State::Ready => {
                summary.ready_replicas += 1;
                summary.routable_replicas += i32::from(server.is_free());
            }
            _ => {}
        }
        let add = |totals: &mut BTreeMap<String, Totals>, name: &String, Counter { count, capacity }| {
            let (allocated_count, allocated_capacity) =
                if server.state() == State::Allocated { (count, capacity) } else { (0, 0) };
            totals.entry(name.clone()).or_default().add(Totals {
                count,
                capacity,
                allocated_count,
                allocated_capacity,
            });
        };
        server.status.counters.iter().for_each(|(name, counter)| add(&mut summary.counters, name, *counter));
        server.status.lists.iter().for_each(|(name, list)| add(&mut summary.lists, name, list.usage()));
    }
    summary
}

pub struct ReportStatus(pub Arc<Sets>);

#[async_trait]
impl Reconciler<GameServerSet> for ReportStatus {
    fn phase(&self) -> Phase {
        Phase::Report
    }

    fn must_reconcile(&self, pass: &Pass<GameServerSet>) -> bool {
        pass.memory.status_turn.is_too_soon() || status_of(pass, &self.0.members(pass)) != pass.status
    }

    async fn reconcile(&self, pass: &mut Pass<GameServerSet>) -> anyhow::Result<()> {
        let members = self.0.members(pass);
        if self.0.status_pace.allows(
            pass,
            |memory| &mut memory.status_turn,
            pass.status.summary.observed_generation,
            members.len(),
        ) {
            pass.edit().status = status_of(pass, &members);
        }
        Ok(())
    }
}

fn status_of(set: &Pass<GameServerSet>, members: &[Arc<GameServer>]) -> GameServerSetStatus {
    let mut summary = Summary {
        label_selector: format!("{}={}", keys::SET, set.name()),
        observed_generation: set.metadata.generation.unwrap_or_default(),
        conditions: set.status.summary.conditions.clone(),
        ..summarize(&set.spec.template.spec, members.iter().map(|server| &**server))
    };
    let in_service = summary.in_service();
    let is_ready = in_service >= set.spec.replicas;
    if is_ready {
        summary.set_condition("Ready", true, "AllInService", "");
    } else {
        let message = format!("{in_service} of {} servers are in service", set.spec.replicas);
        summary.set_condition("Ready", false, "Waiting", &message);
    }
    let route_problem =
        members.iter().filter(|server| !is_ready && server.is_live()).find_map(|one| Reason::stored_on(one));
    let route_problem = route_problem.map(|reason| reason.to_string());
    summary.set_failure(if is_ready { None } else { failure(set, members, route_problem.as_deref()) });
    GameServerSetStatus { shutdown_replicas: members.len() as i32 - summary.replicas, summary }
}

/// The gravest reason why the set is short of servers, as a condition's reason and message.
fn failure<'a>(
    set: &'a Pass<GameServerSet>,
    members: &'a [Arc<GameServer>],
    route_problem: Option<&'a str>,
) -> Option<(&'static str, &'a str)> {
    let present = || members.iter().map(|server| &**server).filter(|server| !server.is_being_deleted());
    let annotated = |key| present().filter(|server| server.is_live()).find_map(|server| server.annotation(key));
    let stuck =
        |problem: &'a str| (if problem.contains("scheduled") { "Unschedulable" } else { "CannotStart" }, problem);
    None.or_else(|| Some(("FailedCreate", &*set.memory.obstacle.as_ref()?.message)))
        .or_else(|| Some(("ServerError", cause_of_failure(present().find(|server| server.state() == State::Error)?))))
        .or_else(|| Some(("CrashLoop", set.memory.crash_loop.cause(present())?)))
        .or_else(|| annotated(keys::PROBLEM).map(stuck))
        .or_else(|| {
            let mut hindrances = present().filter_map(|server| server.availability().hindrance());
            Some((
                "NodeUnreachable",
                hindrances.find(|one| *one == Hindrance::NodeUnreachable).map(|_| "a server's node is not Ready")?,
            ))
        })
        .or_else(|| Some(("NotRoutable", route_problem?)))
        .or_else(|| {
            set.findings.is_never_ready.then_some(("NeverReady", "a server is overdue: its game has not called Ready"))
        })
}
