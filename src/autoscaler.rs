//! Sets each Fleet's `replicas` from its FleetAutoscaler: up as soon as a policy asks, and down on the interval.

mod backlog;
mod buffer;
mod capacity;
mod delay;
mod forecast;
mod policy;
mod webhook;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
pub use backlog::{Backlog, Line, REPORT_LIFETIME, Report};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use policy::{Decision, Evaluation, Target, Verdict};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    api::{Fleet, FleetAutoscaler, FleetAutoscalerStatus, Meta, Timestamp, now, set_condition},
    engine::{Cluster, Controller, Index, Key, Lane, Pass, Phase, Queue, Reconciler, Store, Subject, Watch},
    fleet::{Fleets, fleet_of},
    gameserverset::{Turn, rest_after_reading},
};

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "autoscalers")]
pub struct Options {
    /// Let an autoscaler's webhook be at a loopback or link-local address, such as a container in Stadion's own pod
    #[arg(long)]
    allow_local_webhooks: bool,
}

/// What the autoscalers share, with each other and with allocation.
pub struct Autoscalers {
    pub store: Store<FleetAutoscaler>,
    pub fleets: Arc<Fleets>,
    pub backlog: Backlog,
    by_fleet: Index<FleetAutoscaler>,
    queue: Queue,
}

impl Autoscalers {
    pub fn new(cluster: &mut Cluster, fleets: Arc<Fleets>) -> Arc<Self> {
        let store: Store<FleetAutoscaler> = cluster.store(Watch::default());
        let by_fleet = Index::new(&store, |autoscaler| [target_of(autoscaler).as_str().to_owned()]);
        Arc::new(Self { store, fleets, backlog: Backlog::default(), by_fleet, queue: Queue::new(|_| Lane::Upkeep) })
    }

    pub fn of(&self, fleet: &Key) -> Vec<Arc<FleetAutoscaler>> {
        self.by_fleet.get(fleet.as_str())
    }

    /// Takes in a replica's latest word on its waiting allocations.
    pub fn hear_from(&self, replica: &str, report: Option<Report>) {
        let fleets = self.backlog.replace(replica, report);
        fleets.iter().flat_map(|fleet| self.by_fleet.get(fleet)).for_each(|one| self.queue.add(Key::of(&*one)));
    }

    pub fn controller(self: &Arc<Self>, cluster: &Cluster, options: Options) -> Controller<FleetAutoscaler> {
        let (shared, queue, fleets) = (self.clone(), self.queue.clone(), self.fleets.clone());
        let scaling = move |fleet: Option<Key>| -> Vec<_> {
            fleet.iter().flat_map(|fleet| shared.of(fleet)).map(|autoscaler| Key::of(&*autoscaler)).collect()
        };
        let scaling_server = scaling.clone();
        queue.follow(&fleets.store, move |fleet| scaling(Some(Key::of(fleet))));
        queue.follow(&fleets.sets.lifecycle.servers, move |server| scaling_server(fleet_of(server)));
        let autoscale = Box::new(Autoscale { fleets, shared: self.clone(), wishes: forecast::install(self), options });
        Controller::new(self.store.clone(), queue, cluster.events.clone(), vec![autoscale]).with_status_subresource()
    }
}

fn target_of(autoscaler: &FleetAutoscaler) -> Key {
    Key::new(autoscaler.namespace(), &autoscaler.spec.fleet_name)
}

impl Subject for FleetAutoscaler {
    type Findings = ();
    type Memory = Memory;
}

#[derive(Default)]
pub struct Memory {
    clock: Option<Clock>,
    /// Remembered, since the status may have to wait its turn.
    last_scale: Option<Time>,
    status_turn: Turn,
    peaks: delay::Peaks,
}

/// What is remembered for one generation of an autoscaler.
struct Clock {
    generation: Option<i64>,
    /// The sync stays due until it has been carried out.
    next_sync: Instant,
    calls: webhook::Calls,
}

struct Autoscale {
    fleets: Arc<Fleets>,
    shared: Arc<Autoscalers>,
    wishes: forecast::Wishes,
    options: Options,
}

#[async_trait]
impl Reconciler<FleetAutoscaler> for Autoscale {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<FleetAutoscaler>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<FleetAutoscaler>) -> anyhow::Result<()> {
        let problems = pass.validate();
        if !problems.is_empty() {
            pass.memory.clock = None;
            self.report_failure(pass, "Invalid", problems.to_string());
            return Ok(());
        }
        let Some(fleet) = self.fleets.store.get(&target_of(pass)).filter(|fleet| !fleet.is_terminating()) else {
            pass.memory.clock = None;
            self.report_failure(pass, "FailedGetFleet", format!("there is no Fleet {}", pass.spec.fleet_name));
            return Ok(());
        };
        let generation = pass.metadata.generation;
        let mut clock =
            (pass.memory.clock.take().filter(|clock| clock.generation == generation)).unwrap_or_else(|| {
                let calls =
                    webhook::Calls::new(self.shared.queue.clone(), Key::of(&**pass), self.options.allow_local_webhooks);
                Clock { generation, next_sync: Instant::now(), calls }
            });
        let outcome = self.scale(pass, &fleet, &mut clock).await;
        pass.memory.clock = Some(clock);
        outcome
    }
}

impl Autoscale {
    async fn scale(
        &self,
        pass: &mut Pass<FleetAutoscaler>,
        fleet: &Arc<Fleet>,
        clock: &mut Clock,
    ) -> anyhow::Result<()> {
        let (servers, is_due) = (self.fleets.servers(fleet), clock.next_sync <= Instant::now());
        // A scale-up should follow its allocation within a second, even among 10,000 servers.
        pass.rest(rest_after_reading(servers.len() / 4));
        clock.calls.collect();
        let mut evaluation = Evaluation {
            fleet,
            servers: &servers,
            awaited: self.shared.backlog.awaited(&Key::of(&**fleet), &servers),
            node_load: &self.fleets.sets.lifecycle.node_load,
            now: now(),
            calls: Some(&mut clock.calls),
            is_due,
            failures: Vec::new(),
        };
        let verdict = evaluation.run(&pass.spec.policy);
        let failures = evaluation.failures.join("; ");
        // A call that ends queues the autoscaler.
        let is_sync = is_due && !clock.calls.is_waiting();

        let mut replicas = fleet.spec.replicas;
        let wish = self.wishes.of(pass);
        let wanted = match &verdict {
            Verdict::Decided(Decision { target: Target { replicas: Some(wanted), .. }, .. }) if is_sync => *wanted,
            // Between syncs no server is given up, but an empty place is.
            Verdict::Decided(Decision { target: Target { replicas: Some(wanted), .. }, is_live: true, .. }) => {
                replicas.min(servers.len() as i32).max(*wanted)
            }
            Verdict::Decided(_) | Verdict::Waiting => replicas.max(wish.unwrap_or_default()),
            Verdict::Inactive => replicas,
        };
        match &verdict {
            Verdict::Decided(Decision { is_live: false, .. }) => self.wishes.set(pass, Some(wanted)),
            Verdict::Waiting => {}
            Verdict::Decided(_) | Verdict::Inactive => self.wishes.set(pass, None),
        }
        let asked = if let Verdict::Decided(decision) = &verdict { decision.target.replicas } else { None };
        let (delay, filled) = (pass.scale_down_delay().unwrap_or_default(), replicas.min(servers.len() as i32));
        let wanted = wanted.max(pass.memory.peaks.highest(asked.unwrap_or(wanted), replicas, delay).min(filled));
        if wanted != replicas {
            self.fleets
                .store
                .patch(fleet, json!({"spec": {"replicas": wanted}}))
                .await
                .context("cannot scale the Fleet")?;
            pass.note("AutoScalingFleet", format!("Scaled Fleet {} from {replicas} to {wanted}", fleet.name()));
            pass.memory.last_scale = Some(Time(Timestamp::from_second(now().as_second())?));
            replicas = wanted;
        }
        if is_sync {
            clock.next_sync = Instant::now() + Duration::from_secs(pass.interval_seconds().unsigned_abs().into());
            clock.calls.end_round();
        }
        if is_sync || !is_due {
            pass.wake_in(clock.next_sync - Instant::now());
        }

        let able = FleetAutoscalerStatus {
            able_to_scale: true,
            current_replicas: servers.len() as i32,
            desired_replicas: replicas,
            ..Default::default()
        };
        match verdict {
            Verdict::Waiting => {}
            Verdict::Inactive if failures.is_empty() => self.report(pass, able, "Inactive", "no schedule is active"),
            Verdict::Inactive => self.report_failure(pass, "PolicyFailed", failures),
            Verdict::Decided(Decision { target, policy, .. }) => {
                let status =
                    FleetAutoscalerStatus { scaling_limited: target.is_limited, last_applied_policy: policy, ..able };
                self.report(pass, status, if failures.is_empty() { "PolicyApplied" } else { "FellBack" }, &failures);
                if !failures.is_empty() {
                    pass.warn("PolicyFailed", failures);
                }
            }
        }
        Ok(())
    }

    fn report_failure(&self, pass: &mut Pass<FleetAutoscaler>, reason: &'static str, message: String) {
        self.report(pass, FleetAutoscalerStatus::default(), reason, &message);
        pass.warn(reason, message);
    }

    fn report(&self, pass: &mut Pass<FleetAutoscaler>, mut status: FleetAutoscalerStatus, reason: &str, message: &str) {
        status.last_scale_time = pass.memory.last_scale.as_ref().or(pass.status.last_scale_time.as_ref()).cloned();
        status.observed_generation = pass.metadata.generation.unwrap_or_default();
        status.conditions = pass.status.conditions.clone();
        set_condition(
            &mut status.conditions,
            status.observed_generation,
            "Ready",
            status.able_to_scale,
            reason,
            message,
        );
        let (observed, servers) = (pass.status.observed_generation, status.current_replicas as usize);
        if status != pass.status
            && self.fleets.sets.status_pace.allows(pass, |memory| &mut memory.status_turn, observed, servers)
        {
            pass.edit().status = status;
        }
    }
}
