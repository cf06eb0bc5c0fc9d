use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{
    api::{
        State,
        fixtures::{seeded, server_with},
    },
    sidecar::change::Transition,
};

/// An API server, and a ledger that has read from it.
struct World {
    server: GameServer,
    ledger: Ledger,
}

impl World {
    fn new(state: State) -> Self {
        let status = json!({"state": state, "address": "node", "addresses": [{"type": "PodIP"}], "counters": {"rooms": {"capacity": 1_000_000}}});
        let server = server_with("a", json!({"metadata": {"resourceVersion": "1"}, "status": status}));
        let mut world = Self { server, ledger: Ledger::default() };
        world.read();
        world
    }

    fn read(&mut self) {
        self.ledger.observe(self.server.clone());
    }

    fn change(&mut self, change: impl FnOnce(&mut GameServer)) {
        let next = version(&self.server).unwrap() + 1;
        change(&mut self.server);
        self.server.metadata.resource_version = Some(next.to_string());
    }

    fn allocate(&mut self) {
        let at = Timestamp::from_second(version(&self.server).unwrap() as i64).unwrap();
        self.change(|server| Change::State(Transition::Allocate { at }).apply(server));
    }

    fn deliver(&mut self, write: &Write) -> bool {
        let is_current = version(&write.before) == version(&self.server);
        if is_current {
            self.change(|server| *server = GameServer::clone(&write.after));
        }
        is_current
    }

    fn ask(&mut self, transition: Transition) {
        self.ledger.push(Change::State(transition)).unwrap();
    }

    fn ask_ready(&mut self) {
        self.ask(Transition::Ready { ends: self.ledger.expected().and_then(GameServer::current_match) });
    }

    fn flush(&mut self) {
        while let Some(write) = self.ledger.next_write() {
            if self.deliver(&write) { self.ledger.confirm(&write, self.server.clone()) } else { self.read() }
        }
    }
}

fn increment() -> Change {
    Change::Counter { name: "rooms".into(), capacity: None, count: None, add: 1 }
}

fn label(key: &str) -> Change {
    Change::Label { key: key.into(), value: "1".into() }
}

#[test]
fn a_ready_whose_reply_is_lost_does_not_undo_the_allocation_that_follows() {
    let mut world = World::new(State::Scheduled);
    world.ask_ready();
    let write = world.ledger.next_write().unwrap();
    assert!(world.deliver(&write));
    world.allocate();
    world.flush();
    assert_eq!(world.server.state(), State::Allocated);
}

#[test]
fn ready_ends_the_allocation_it_knows_of_and_no_later_one() {
    for (is_allocated_again, outcome) in [(false, State::Ready), (true, State::Allocated)] {
        let mut world = World::new(State::Ready);
        world.allocate();
        world.read();
        world.ask_ready();
        if is_allocated_again {
            world.allocate();
        }
        world.flush();
        assert_eq!(world.server.state(), outcome);
    }
}

#[test]
fn an_expiry_yields_to_an_allocation() {
    let mut world = World::new(State::Ready);
    let until = Timestamp::UNIX_EPOCH;
    world.ask(Transition::Reserve { ends: None, until: Some(until) });
    world.flush();
    world.ask(Transition::Expire { until });
    world.allocate();
    world.flush();
    assert_eq!(world.server.state(), State::Allocated);
}

#[test]
fn nothing_revives_a_failed_server() {
    let mut world = World::new(State::Unhealthy);
    world.ask_ready();
    world.ask(Transition::Shutdown { ends: None });
    assert!(world.ledger.next_write().is_none() && world.ledger.is_idle());
}

#[test]
fn a_new_server_of_the_same_name_is_left_alone() {
    let mut world = World::new(State::Scheduled);
    world.change(|server| server.metadata.uid = Some("another".into()));
    world.ask_ready();
    world.ledger.push(increment()).unwrap();
    world.flush();
    assert_eq!((world.server.state(), world.server.status.counters["rooms"].count), (State::Scheduled, 0));
    assert!(world.ledger.stored().unwrap().is_terminating());
}

#[test]
fn a_refused_change_takes_no_other_with_it() {
    let mut world = World::new(State::Scheduled);
    world.ledger.push(label("good")).unwrap();
    world.ledger.push(label("bad")).unwrap();
    world.ask_ready();
    let mut dropped = Vec::new();
    while let Some(write) = world.ledger.next_write() {
        if write.after.label("bad").is_some() {
            dropped.extend(world.ledger.refuse());
        } else {
            world.deliver(&write);
            world.read();
        }
    }
    assert_eq!(dropped, [label("bad")]);
    assert_eq!((world.server.label("good"), world.server.state()), (Some("1"), State::Ready));
}

#[test]
fn a_full_queue_still_takes_merged_changes_and_states() {
    let mut ledger = Ledger::default();
    (0..QUEUE_LIMIT).for_each(|index| _ = ledger.push(label(&index.to_string())).unwrap());
    assert_eq!(ledger.push(label("more")), Err(QueueFull));
    assert!(ledger.push(label("7")).is_ok() && ledger.push(Change::State(Transition::Shutdown { ends: None })).is_ok());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_increment_counts_once_however_requests_are_lost_late_or_repeated(
        steps in prop::collection::vec((0..6u8, any::<prop::sample::Index>()), 0..60),
    ) {
        let mut world = World::new(State::Ready);
        let (mut total, mut sent, mut history) = (0, Vec::new(), vec![world.server.clone()]);
        for (step, pick) in steps {
            match step {
                0 => _ = world.ledger.push(increment()).unwrap(),
                1 => world.change(|server| increment().apply(server)),
                2 => sent.extend(world.ledger.next_write()),
                3 if !sent.is_empty() => _ = world.deliver(pick.get(&sent)),
                4 => world.ledger.observe(pick.get(&history).clone()),
                _ => world.read(),
            }
            total += i64::from(step < 2);
            history.push(world.server.clone());
        }
        world.flush();
        sent.iter().for_each(|write| _ = world.deliver(write));
        prop_assert_eq!(world.server.status.counters["rooms"].count, total);
    }
}

#[test]
fn after_a_restore_the_game_is_believed_unless_its_server_has_a_newer_match() {
    for is_allocated_anew in [false, true] {
        let mut world = World::new(State::Ready);
        let backup = world.server.clone();
        (0..9).for_each(|_| world.allocate());
        world.read();
        let (known, played) = (world.server.clone(), world.server.current_match());

        world.server = backup;
        if is_allocated_anew {
            world.change(|server| Change::State(Transition::Allocate { at: Timestamp::now() }).apply(server));
        }
        world.ledger.observe_fresh(world.server.clone(), Some(&known));
        assert_eq!(world.ledger.expected().unwrap().current_match() == played, !is_allocated_anew);
        world.ask(Transition::Shutdown { ends: played });
        assert_eq!(world.ledger.expected().unwrap().state() == State::Shutdown, !is_allocated_anew);
    }
}

#[test]
fn an_ending_can_pass_a_change_that_cannot_be_stored() {
    let mut world = World::new(State::Allocated);
    world.ledger.push(Change::Label { key: "stuck".into(), value: "yes".into() }).unwrap();
    world.ledger.next_write();
    assert!(world.ledger.ending_alone().is_none());
    world.ask(Transition::Shutdown { ends: None });
    let (_, alone) = world.ledger.ending_alone().unwrap();
    assert_eq!((alone.state(), alone.label("stuck")), (State::Shutdown, None));
}
