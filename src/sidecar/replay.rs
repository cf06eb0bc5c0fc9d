//! Tells the server again what it has forgotten: the cluster was restored from a backup, or the server was replaced by
//! its manifest. The game has played on, so what the sidecar knew is the truth.

use super::change::{Change, Transition, reservation_end};
use crate::api::{GameServer, Meta, State, keys, now};

/// What makes `found` agree with `known`, as far as a sidecar may write. Nothing, if it has since been allocated anew.
pub fn changes(known: &GameServer, found: &GameServer) -> Vec<Change> {
    if found.state() == State::Allocated && found.last_allocated() > known.last_allocated() {
        return Vec::new();
    }
    let is_games = |(key, _): &(&String, &String)| {
        key.starts_with(keys::SDK_PREFIX) && !keys::SIDECARS_OWN.contains(&key.as_str())
    };
    let labels = known
        .labels()
        .iter()
        .filter(is_games)
        .map(|(key, value)| Change::Label { key: key.clone(), value: value.clone() });
    let annotations = known
        .annotations()
        .iter()
        .filter(is_games)
        .map(|(key, value)| Change::Annotation { key: key.clone(), value: value.clone() });
    let counters = known.status.counters.iter().map(|(name, counter)| Change::Counter {
        name: name.clone(),
        capacity: Some(counter.capacity),
        count: Some(counter.count),
        add: 0,
    });
    let lists = known.status.lists.iter().map(|(name, list)| Change::List {
        name: name.clone(),
        capacity: Some(list.capacity),
        values: Some(list.values.to_vec()),
    });
    let mut changes = Vec::from_iter(labels.chain(annotations).chain(counters).chain(lists));
    let ends = found.current_match();
    changes.extend(
        match known.state() {
            State::RequestReady | State::Ready => Some(Transition::Ready { ends }),
            State::Reserved => Some(Transition::Reserve { ends, until: reservation_end(known) }),
            State::Allocated => Some(Transition::Allocate { at: known.last_allocated().unwrap_or_else(now) }),
            State::Unhealthy => Some(Transition::Unhealthy),
            State::Shutdown => Some(Transition::Shutdown { ends }),
            _ => None,
        }
        .map(Change::State),
    );
    // Calls that still wait are bound to this match.
    for key in keys::MATCH_NOTES.into_iter().filter(|_| known.state() == State::Allocated) {
        changes.extend(known.annotation(key).map(|value| Change::Annotation { key: key.into(), value: value.into() }));
    }
    changes
}
