//! Counts allocations as the watch shows them. The count is stored with the Fleet's other status, so it costs no
//! write of its own.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::fleet_of;
use crate::{
    api::{Fleet, FleetStatus, GameServer, Meta, State, Timestamp, keys},
    engine::{Key, Pass, Store},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub total: i64,
    pub latest: Option<Timestamp>,
    /// The last allocation that `resume` counted. The watch may be just about to report it.
    resumed_with: Option<Timestamp>,
}

fn allocated_at(server: &GameServer) -> Option<Timestamp> {
    server.annotation(keys::LAST_ALLOCATED)?.parse().ok()
}

impl Tally {
    /// Carries on from the stored count, adding the servers that were allocated after it was stored.
    fn resume<'a>(status: &FleetStatus, servers: impl Iterator<Item = &'a GameServer>) -> Self {
        let stored = status.last_allocation_time.parse().ok();
        let missed: Vec<_> = servers.filter_map(allocated_at).filter(|time| Some(*time) > stored).collect();
        let latest = missed.iter().max().copied().or(stored);
        // A count with no time is Agones', and is taken to be complete.
        let is_complete = stored.is_none() && status.allocations > 0;
        let total = status.allocations.saturating_add(if is_complete { 0 } else { missed.len() as i64 });
        Self { total, latest, resumed_with: latest }
    }

    fn observe(&mut self, old: &GameServer, new: &GameServer) {
        let time = allocated_at(new).filter(|time| Some(*time) != allocated_at(old));
        let is_allocation = match time {
            Some(time) => Some(time) != self.resumed_with,
            None => new.state() == State::Allocated && old.state() != State::Allocated,
        };
        if is_allocation {
            (self.total, self.latest) = (self.total.saturating_add(1), self.latest.max(time));
        }
    }
}

pub struct Tallies(Arc<Mutex<HashMap<Key, Tally>>>);

impl Tallies {
    pub fn new(fleets: &Store<Fleet>, servers: &Store<GameServer>) -> Self {
        let tallies = Self(Arc::default());
        let (counted, forgotten) = (tallies.0.clone(), tallies.0.clone());
        servers.subscribe(move |old, new| {
            if let Some((old, new)) = old.zip(new)
                && let Some(fleet) = fleet_of(new)
                && let Some(tally) = counted.lock().get_mut(&fleet)
            {
                tally.observe(old, new);
            }
        });
        fleets.subscribe(move |old, new| {
            if let (Some(gone), None) = (old, new) {
                forgotten.lock().remove(&Key::of(&**gone));
            }
        });
        tallies
    }

    /// `servers` is called under the lock, so that no allocation falls between it and the watch.
    pub fn of(&self, pass: &mut Pass<Fleet>, servers: impl FnOnce() -> Vec<Arc<GameServer>>) -> Tally {
        let (key, mut tallies) = (Key::of(&**pass), self.0.lock());
        if !std::mem::replace(&mut pass.memory.has_resumed_tally, true) {
            tallies.remove(&key);
        }
        *tallies.entry(key).or_insert_with(|| Tally::resume(&pass.status, servers().iter().map(|server| &**server)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixtures::server_with;

    fn time(second: u8) -> String {
        format!("2030-01-01T00:00:{second:02}Z")
    }

    fn allocated(second: u8) -> GameServer {
        let metadata = json!({"annotations": {keys::LAST_ALLOCATED: time(second)}});
        server_with("a", json!({"metadata": metadata, "status": {"state": "Allocated"}}))
    }

    #[test]
    fn a_new_leader_counts_what_was_missed_and_nothing_twice() {
        let (servers, ready) = ([1, 2, 4].map(allocated), server_with("a", json!({"status": {"state": "Ready"}})));
        let mut status = FleetStatus { allocations: 7, ..Default::default() };
        assert_eq!(Tally::resume(&status, servers.iter()).total, 7);

        status.last_allocation_time = time(2);
        let mut tally = Tally::resume(&status, servers.iter());
        tally.observe(&ready, &allocated(4));
        tally.observe(&allocated(4), &allocated(4));
        assert_eq!(tally.total, 8);
        // Allocators work side by side, so the times come in any order.
        tally.observe(&allocated(4), &allocated(5));
        tally.observe(&ready, &allocated(3));
        assert_eq!((tally.total, tally.latest), (10, time(5).parse().ok()));
    }
}
