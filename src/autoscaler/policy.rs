//! Finds the policy that decides, through any Chain and Schedule.

use std::sync::Arc;

use super::{buffer, capacity, webhook::Calls};
use crate::{
    api::{Fleet, GameServer, Policy, PolicyKind, PriorityKind, Timestamp},
    gameserver::NodeLoad,
    gameserverset::{RemovalOrder, Role},
};

/// What one policy wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// `None` leaves the Fleet as it is.
    pub replicas: Option<i32>,
    /// Whether a minimum or maximum decided.
    pub is_limited: bool,
}

pub struct Decision {
    pub target: Target,
    /// Whether it follows from the servers as they are now, and so may be acted on between syncs.
    pub is_live: bool,
    /// For `status.lastAppliedPolicy`.
    pub policy: String,
}

pub enum Verdict {
    Decided(Decision),
    /// Out of its schedule, or failed.
    Inactive,
    /// A webhook has yet to give its first answer.
    Waiting,
}

pub struct Evaluation<'a> {
    pub fleet: &'a Fleet,
    pub servers: &'a [Arc<GameServer>],
    /// How many more the allocations that wait would take.
    pub awaited: usize,
    pub node_load: &'a NodeLoad,
    pub now: Timestamp,
    /// With none, every webhook counts as yet to answer.
    pub calls: Option<&'a mut Calls>,
    /// Whether webhooks are to be asked anew.
    pub is_due: bool,
    /// Why each policy that was tried has failed.
    pub failures: Vec<String>,
}

impl Evaluation<'_> {
    /// The policy must be valid.
    pub fn run(&mut self, policy: &Policy) -> Verdict {
        if policy.kind != PolicyKind::Chain {
            return self.run_entry(policy, "", policy.kind.to_string());
        }
        let verdicts = policy.chain.iter().enumerate().map(|(index, entry)| {
            let id = entry.id_at(index);
            self.run_entry(entry, &format!("chain entry {id}: "), format!("Chain:{id}:{}", entry.kind))
        });
        { verdicts }.find(|verdict| !matches!(verdict, Verdict::Inactive)).unwrap_or(Verdict::Inactive)
    }

    fn run_entry(&mut self, entry: &Policy, place: &str, name: String) -> Verdict {
        let policy = match entry.schedule.as_ref().filter(|_| entry.kind == PolicyKind::Schedule) {
            Some(schedule) if schedule.timetable().is_ok_and(|times| times.is_active(self.now)) => &schedule.policy,
            Some(_) => return Verdict::Inactive,
            None => entry,
        };
        let (spec, servers) = (&self.fleet.spec, self.servers);
        let order = RemovalOrder {
            role: Role::None,
            scheduling: spec.scheduling,
            priorities: &spec.priorities,
            node_load: self.node_load,
        };
        let by_capacity =
            |kind, policy| capacity::target(policy, kind, &spec.template.spec, servers, self.awaited, &order);
        let target = match policy {
            Policy { kind: PolicyKind::Buffer, buffer: Some(policy), .. } => {
                buffer::target(policy, servers, self.awaited)
            }
            Policy { kind: PolicyKind::Counter, counter: Some(policy), .. } => {
                by_capacity(PriorityKind::Counter, policy)
            }
            Policy { kind: PolicyKind::List, list: Some(policy), .. } => by_capacity(PriorityKind::List, policy),
            Policy { kind: PolicyKind::Webhook, webhook: Some(webhook), .. } => {
                let Some(calls) = &mut self.calls else { return Verdict::Waiting };
                if self.is_due {
                    calls.ask_once(&name, webhook, self.fleet, servers);
                }
                let Some(answer) = calls.last_answer(&name) else { return Verdict::Waiting };
                answer.map(|replicas| Target { replicas, is_limited: false })
            }
            _ => Err(format!("a {} policy cannot be run here", policy.kind)),
        };
        match target {
            Ok(target) => {
                Verdict::Decided(Decision { target, is_live: policy.kind != PolicyKind::Webhook, policy: name })
            }
            Err(why) => {
                self.failures.push(format!("{place}{why}"));
                Verdict::Inactive
            }
        }
    }
}
