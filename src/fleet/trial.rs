//! Whether a template has shown that it works. Every replica follows this, so a new leader need not start again.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    api::{GameServer, GameServerSet, Meta, State},
    engine::{Key, Store},
    gameserverset::cause_of_failure,
};

/// One failure among this many servers is bad luck.
const SERVERS_FOR_EACH_FAILURE: usize = 10;
/// In a crash loop, the next server comes up within this time of a failure.
const REPLACEMENT: Duration = Duration::from_secs(120);
const REMEMBERED_FAILURES: usize = 1000;

/// The record of one set.
#[derive(Default)]
struct Trial {
    in_service_since: HashMap<Key, Instant>,
    /// When the first server came into service that has since seen a match to its end. Matches may all be short.
    first_to_finish: Option<Instant>,
    /// The newest first.
    failures: VecDeque<Instant>,
    last_cause: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// No server has stayed in service for long enough. If one is in service, it will have after this.
    Open(Option<Duration>),
    /// Servers have failed lately, and will count until this has passed.
    Failing(String, Duration),
}

impl Trial {
    fn observe(&mut self, key: Key, old: Option<&GameServer>, new: Option<&GameServer>) {
        let has_failed = |server: &&GameServer| matches!(server.state(), State::Unhealthy | State::Error);
        if let Some(failed) = new.filter(has_failed).filter(|_| old.filter(has_failed).is_none()) {
            self.failures.push_front(Instant::now());
            self.failures.truncate(REMEMBERED_FAILURES);
            self.last_cause = cause_of_failure(failed).into();
        }
        if new.is_some_and(|server| server.availability().is_in_service()) {
            self.in_service_since.entry(key).or_insert_with(Instant::now);
        } else if let Some(since) = self.in_service_since.remove(&key)
            && old.zip(new).is_some_and(|(old, new)| (old.state(), new.state()) == (State::Allocated, State::Shutdown))
        {
            self.first_to_finish.get_or_insert(since);
        }
    }

    fn outcome(&self, min_ready: Duration) -> Outcome {
        let left =
            |since: Instant| (since + min_ready).checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        let tolerated = (self.in_service_since.len() / SERVERS_FOR_EACH_FAILURE).min(REMEMBERED_FAILURES - 1);
        if let Some(left) = self.failures.get(tolerated).copied().and_then(left) {
            return Outcome::Failing(self.last_cause.clone(), left);
        }
        let longest = self.in_service_since.values().copied().chain(self.first_to_finish).min();
        let Some(since) = longest else { return Outcome::Open(None) };
        match left(since) {
            None => Outcome::Passed,
            // One that has only taken a failed server's place has shown nothing yet.
            Some(left) if self.failures.get(tolerated).is_some_and(|failure| since < *failure + REPLACEMENT) => {
                Outcome::Failing(self.last_cause.clone(), left)
            }
            Some(left) => Outcome::Open(Some(left)),
        }
    }
}

/// By the set's uid.
pub struct Trials(Arc<Mutex<HashMap<String, Trial>>>);

impl Trials {
    pub fn new(sets: &Store<GameServerSet>, servers: &Store<GameServer>) -> Self {
        let trials = Self(Arc::default());
        let (followed, forgotten, known) = (trials.0.clone(), trials.0.clone(), sets.clone());
        servers.subscribe(move |old, new| {
            let Some((server, owner)) = new.or(old).and_then(|server| Some((server, server.controller()?))) else {
                return;
            };
            // When its set comes to the cache, the server is refreshed.
            if known.get(&Key::new(server.namespace(), &owner.name)).is_some_and(|set| set.uid() == owner.uid) {
                let mut trials = followed.lock();
                trials.entry(owner.uid.clone()).or_default().observe(
                    Key::of(&**server),
                    old.map(|old| &**old),
                    new.map(|new| &**new),
                );
            }
        });
        sets.subscribe(move |old, new| {
            if let Some(gone) = old.filter(|old| new.is_none_or(|new| new.uid() != old.uid())) {
                forgotten.lock().remove(gone.uid());
            }
        });
        trials
    }

    pub fn outcome(&self, set: &GameServerSet, min_ready: Duration) -> Outcome {
        self.0.lock().get(set.uid()).map_or(Outcome::Open(None), |trial| trial.outcome(min_ready))
    }
}
