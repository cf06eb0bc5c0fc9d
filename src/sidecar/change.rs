//! What a game asks for, in a form that can be applied to whichever version of its server turns out to be current.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{attendance::Attendance, sockets::Listeners};
use crate::api::{EARLY_SHUTDOWN, GameServer, Limit, List, Match, Meta, State, Timestamp, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    State(Transition),
    /// The pod's listening sockets, from which it follows whether the game is deaf to its route.
    Sockets(Listeners),
    /// Who is playing. The attendance counts only for the match with that id.
    Census {
        count: u32,
        attendance: Option<(String, Attendance)>,
    },
    /// Reports a call that was taken, and could not be stored.
    Problem(String),
    Label {
        key: String,
        value: String,
    },
    Annotation {
        key: String,
        value: String,
    },
    Counter {
        name: String,
        capacity: Option<i64>,
        count: Option<i64>,
        add: i64,
    },
    /// Creates the list if need be.
    List {
        name: String,
        capacity: Option<i64>,
        values: Option<Vec<String>>,
    },
    AddValue {
        list: String,
        value: String,
    },
    RemoveValue {
        list: String,
        value: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    /// Ends the allocation that was known at the time of the call, and no other.
    Ready {
        ends: Option<Match>,
    },
    Reserve {
        ends: Option<Match>,
        until: Option<Timestamp>,
    },
    /// Ready, only from a state before it.
    FirstReady,
    /// Ready, only while this very reservation stands.
    Expire {
        until: Timestamp,
    },
    Allocate {
        at: Timestamp,
    },
    /// Shutdown, unless the match has since been joined by another allocation.
    TimeOut {
        ends: Match,
        limit: Limit,
    },
    /// Ready, likewise, and only while the match is still empty.
    Vacate {
        ends: Match,
    },
    Unhealthy,
    /// Spares any match but the one that was known at the time of the call, if one was.
    Shutdown {
        ends: Option<Match>,
    },
}

/// When the server's reservation runs out, if it has one that does.
pub fn reservation_end(server: &GameServer) -> Option<Timestamp> {
    let until = server.status.reserved_until.as_ref()?;
    (server.is_live() && server.state() == State::Reserved).then_some(until.0)
}

impl Transition {
    fn applies_to(&self, server: &GameServer) -> bool {
        server.is_live()
            && match self {
                Self::Ready { ends } | Self::Reserve { ends, .. } => {
                    server.current_match().is_none_or(|current| Some(current) == *ends)
                }
                Self::Shutdown { ends } => {
                    ends.as_ref().zip(server.current_match()).is_none_or(|(known, now)| known.id == now.id)
                }
                Self::TimeOut { ends, .. } => server.current_match().as_ref() == Some(ends),
                Self::Vacate { ends } => {
                    server.current_match().as_ref() == Some(ends) && server.named_players() == Some(0)
                }
                Self::FirstReady => server.state().is_before_ready(),
                Self::Expire { until } => reservation_end(server) == Some(*until),
                Self::Allocate { .. } | Self::Unhealthy => true,
            }
    }

    fn apply(&self, server: &mut GameServer) {
        if !self.applies_to(server) {
            return;
        }
        server.status.reserved_until = None;
        let state = match self {
            Self::TimeOut { limit, .. } => return server.end_by(*limit),
            Self::Ready { .. } | Self::FirstReady | Self::Expire { .. } | Self::Vacate { .. } => {
                // The controller must take the mark down, or count the game's restarts, in the write that stores Ready.
                let may_restart = server.state().is_before_ready() && server.spec.restarts_after(1);
                if server.may_become_ready() && !server.is_marked_on_trust() && !may_restart {
                    State::Ready
                } else {
                    State::RequestReady
                }
            }
            Self::Reserve { until, .. } => {
                server.status.reserved_until = until.map(Time);
                State::Reserved
            }
            Self::Allocate { at } => {
                server.set_annotation(keys::LAST_ALLOCATED, &*at.to_string());
                State::Allocated
            }
            Self::Unhealthy => State::Unhealthy,
            // Its set would otherwise replace it at once, for ever.
            Self::Shutdown { .. } if server.state() < State::RequestReady && server.controller().is_some() => {
                server.set_annotation(keys::SDK_PROBLEM, EARLY_SHUTDOWN);
                State::Unhealthy
            }
            Self::Shutdown { .. } => State::Shutdown,
        };
        server.enter(state);
    }
}

impl Change {
    /// The call was checked against an earlier version of the server, so whatever no longer fits is clamped.
    pub fn apply(&self, server: &mut GameServer) {
        let status = &mut server.status;
        match self {
            Self::State(transition) => transition.apply(server),
            Self::Sockets(listeners) => {
                let report = listeners.report(server).and_then(|report| serde_json::to_string(&report).ok());
                server.set_annotation(keys::NOT_LISTENING, report.as_deref());
            }
            Self::Census { count, attendance } => {
                let current = server.current_match();
                if server.asks_for_count() || current.is_some() {
                    server.set_annotation(keys::CONNECTIONS, &*count.to_string());
                }
                if let Some((_, attendance)) =
                    attendance.as_ref().filter(|(id, _)| current.is_some_and(|now| now.id == *id))
                {
                    attendance.record_on(server);
                }
            }
            Self::Problem(problem) => server.set_annotation(keys::SDK_PROBLEM, problem.as_str()),
            Self::Label { key, value } => server.set_label(key, value.as_str()),
            Self::Annotation { key, value } => server.set_annotation(key, value.as_str()),
            Self::Counter { name, capacity, count, add } => {
                if let Some(counter) = status.counters.get_mut(name) {
                    counter.capacity = capacity.unwrap_or(counter.capacity);
                    let start = count.unwrap_or(counter.count).min(counter.capacity);
                    counter.count = start.saturating_add(*add).min(counter.capacity).max(0);
                }
            }
            Self::List { name, capacity, values } => {
                let roomy = List { capacity: crate::api::limits::LIST_CAPACITY, values: Arc::default() };
                let list = status.lists.entry(name.clone()).or_insert(roomy);
                list.capacity = capacity.unwrap_or(list.capacity);
                if let Some(values) = values {
                    let mut seen = HashSet::new();
                    list.values = Vec::from_iter(values.iter().filter(|value| seen.insert(*value)).cloned()).into();
                }
                Arc::make_mut(&mut list.values).truncate(list.capacity.try_into().unwrap_or(0));
            }
            Self::AddValue { list, value } => {
                if let Some(list) = status.lists.get_mut(list)
                    && list.usage().free() > 0
                    && !list.values.contains(value)
                {
                    Arc::make_mut(&mut list.values).push(value.clone());
                }
            }
            Self::RemoveValue { list, value } => {
                if let Some(list) = status.lists.get_mut(list) {
                    Arc::make_mut(&mut list.values).retain(|other| other != value);
                }
            }
        }
    }

    /// Changes with different targets can be applied in either order.
    pub fn target(&self) -> (&'static str, &str) {
        match self {
            Self::State(_) => ("status", "state"),
            Self::Sockets(_) => ("annotation", keys::NOT_LISTENING),
            Self::Census { .. } => ("annotation", keys::CONNECTIONS),
            Self::Problem(_) => ("annotation", keys::SDK_PROBLEM),
            Self::Label { key, .. } => ("label", key),
            Self::Annotation { key, .. } => ("annotation", key),
            Self::Counter { name, .. } => ("counter", name),
            Self::List { name: list, .. } | Self::AddValue { list, .. } | Self::RemoveValue { list, .. } => {
                ("list", list)
            }
        }
    }

    /// Folds in the next change to the same target, if one change can stand for both.
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (&mut *self, next) {
            (
                Self::Label { .. }
                | Self::Annotation { .. }
                | Self::Sockets(_)
                | Self::Census { .. }
                | Self::Problem(_),
                _,
            )
            | (Self::List { capacity: None, .. }, Self::List { capacity: None, values: Some(_), .. }) => {
                *self = next.clone();
            }
            (Self::Counter { add, .. }, Self::Counter { capacity: None, count: None, add: more, .. }) => {
                *add = add.saturating_add(*more);
            }
            (Self::Counter { count, add, .. }, Self::Counter { capacity: None, count: start, add: more, .. }) => {
                (*count, *add) = (*start, *more);
            }
            _ => return false,
        }
        true
    }

    pub fn is_state(&self) -> bool {
        matches!(self, Self::State(_))
    }

    /// Whether it bears on who is sent to the server.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::State(_) | Self::Sockets(_))
    }

    /// Whether it can open the server to players.
    pub fn opens(&self) -> bool {
        self.is_state() && !self.ends()
    }

    pub fn ends(&self) -> bool {
        matches!(self, Self::State(Transition::Unhealthy | Transition::Shutdown { .. } | Transition::TimeOut { .. }))
    }
}
