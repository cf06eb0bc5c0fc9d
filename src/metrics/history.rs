//! Counters and histograms of what has happened, kept for as long as their fleet exists.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

use super::{Labels, NO_FLEET, fleet_of, labels};
use crate::{
    api::{GameServer, Meta, Timestamp, keys},
    engine::{Key, Store},
};

const REQUEST_SECONDS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0];

/// A family that knows its members, so that they can be dropped.
struct Series<M> {
    family: Family<Labels, M>,
    members: Mutex<HashSet<Labels>>,
}

impl<M: Clone> Series<M> {
    fn new(make: fn() -> M) -> Self {
        Self { family: Family::new_with_constructor(make), members: Mutex::default() }
    }

    fn of(&self, pairs: &[(&'static str, &str)]) -> M {
        let labels = labels(pairs);
        let metric = self.family.get_or_create_owned(&labels);
        self.members.lock().insert(labels);
        metric
    }

    /// `is_present` gets each member's namespace, if it has one, and fleet.
    fn retain(&self, is_present: &dyn Fn(Option<&str>, &str) -> bool) {
        self.members.lock().retain(|labels| {
            let value = |wanted| labels.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.as_str());
            is_present(value("namespace"), value("fleet_name").unwrap_or_default()) || !self.family.remove(labels)
        });
    }
}

pub struct History {
    entries: Series<Counter>,
    limits_reached: Series<Counter>,
    durations: Series<Histogram>,
    time_to_routable: Series<Histogram>,
    creations: Series<Histogram>,
    allocations: Series<Histogram>,
    retries: Series<Histogram>,
    /// Those of every replica, as the servers show them.
    stored_allocations: Series<Counter>,
    /// When each server entered its state, if we saw that.
    entered_at: Mutex<HashMap<Key, Instant>>,
}

impl History {
    pub fn new(servers: &Store<GameServer>) -> Arc<Self> {
        let history = Arc::new(Self {
            entries: Series::new(Counter::default),
            limits_reached: Series::new(Counter::default),
            durations: Series::new(|| Histogram::new(exponential_buckets(1.0, 2.0, 15))),
            time_to_routable: Series::new(|| Histogram::new(exponential_buckets(1.0, 2.0, 11))),
            creations: Series::new(|| Histogram::new(REQUEST_SECONDS)),
            allocations: Series::new(|| Histogram::new(REQUEST_SECONDS)),
            retries: Series::new(|| Histogram::new([1.0, 2.0, 3.0, 4.0, 5.0])),
            stored_allocations: Series::new(Counter::default),
            entered_at: Mutex::default(),
        });
        let (recorder, store) = (history.clone(), servers.clone());
        servers.subscribe(move |old, new| match (old, new) {
            // The first list is not news.
            _ if !store.is_served() => {}
            (old, Some(new)) => recorder.record(old.map(|old| &**old), new),
            (old, None) => drop(old.map(|old| recorder.entered_at.lock().remove(&Key::of(&**old)))),
        });
        history
    }

    fn record(&self, old: Option<&GameServer>, new: &GameServer) {
        let place = [("fleet_name", fleet_of(new)), ("namespace", new.namespace())];
        let in_state = |server: &GameServer| [("type", server.state().as_str()), place[0], place[1]];
        if old.is_none_or(|old| old.state() != new.state()) {
            self.entries.of(&in_state(new)).inc();
            new.ended_by().map(|limit| self.limits_reached.of(&[("limit", limit.name()), place[0], place[1]]).inc());
            if let Some((since, old)) = self.entered_at.lock().insert(Key::of(new), Instant::now()).zip(old) {
                self.durations.of(&in_state(old)).observe(since.elapsed().as_secs_f64());
            }
        }
        if old.is_some_and(|old| old.annotation(keys::LAST_ALLOCATED) != new.annotation(keys::LAST_ALLOCATED)) {
            new.current_match().map(|_| self.stored_allocations.of(&place).inc());
        }
        if new.is_routable() && old.is_some_and(|old| old.label(keys::ROUTABLE).is_none()) {
            self.time_to_routable.of(&place).observe(Timestamp::now().duration_since(new.created_at()).as_secs_f64());
        }
    }

    pub fn count_allocation(
        &self,
        fleet: &str,
        region: Option<&str>,
        status: &str,
        scheduling: &str,
        took: Duration,
        retries: usize,
    ) {
        let is_remote = if region.is_some() { "true" } else { "false" };
        let cluster = [("cluster_name", region.unwrap_or("none")), ("is_multicluster", is_remote)];
        let outcome = [("fleet_name", fleet), ("status", status), ("scheduling_strategy", scheduling)];
        let all = [&outcome[..], &cluster].concat();
        self.allocations.of(&all).observe(took.as_secs_f64());
        self.retries.of(&all).observe(retries as f64);
    }

    pub fn count_creation(&self, server: &GameServer, took: Duration) {
        let place = [("fleet_name", fleet_of(server)), ("namespace", server.namespace())];
        self.creations.of(&place).observe(took.as_secs_f64());
    }

    /// `present` holds each namespace and fleet that exists or has servers.
    pub fn retain(&self, present: &HashSet<(&str, &str)>) {
        let names: HashSet<_> = present.iter().map(|(_, name)| *name).chain([NO_FLEET]).collect();
        let is_present = |namespace: Option<&str>, fleet: &str| {
            namespace.map_or(names.contains(fleet), |namespace| present.contains(&(namespace, fleet)))
        };
        [&self.entries, &self.limits_reached, &self.stored_allocations]
            .iter()
            .for_each(|series| series.retain(&is_present));
        [&self.durations, &self.time_to_routable, &self.creations, &self.allocations, &self.retries]
            .iter()
            .for_each(|series| series.retain(&is_present));
    }

    pub fn register(&self, registry: &mut Registry, is_leader: bool, runs_lifecycle: bool) {
        let mut histogram =
            |name, help, series: &Series<Histogram>| registry.register(name, help, series.family.clone());
        if runs_lifecycle {
            histogram(
                "agones_gameserver_allocations_duration_seconds",
                "This replica's allocations",
                &self.allocations,
            );
            histogram("agones_gameserver_allocations_retry_total", "How often each had to choose again", &self.retries);
        }
        if is_leader {
            histogram(
                "stadion_time_to_routable_seconds",
                "From a server's creation to its first mark",
                &self.time_to_routable,
            );
        }
        if is_leader && runs_lifecycle {
            histogram("agones_gameserver_state_duration", "Seconds that servers spent in a state", &self.durations);
            histogram(
                "agones_gameserver_creation_duration",
                "Seconds that a set took to store a server",
                &self.creations,
            );
            registry.register("agones_gameservers_allocations", "Allocations", self.stored_allocations.family.clone());
            registry.register("agones_gameservers", "Entries into a state", self.entries.family.clone());
            registry.register(
                "stadion_limits_reached",
                "Matches that a limit ended",
                self.limits_reached.family.clone(),
            );
        }
    }
}
