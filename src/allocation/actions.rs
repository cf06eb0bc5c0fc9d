//! What an allocation does to a server.

use std::collections::HashSet;

use serde::Deserialize;

use super::{Refusal, request::Request};
use crate::api::{Counter, GameServer, List, Meta, Problems, Size, State, keys, limits};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CounterAction {
    pub action: Option<String>,
    pub amount: Option<i64>,
    pub capacity: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ListAction {
    pub capacity: Option<i64>,
    pub add_values: Vec<String>,
    pub delete_values: Vec<String>,
}

impl CounterAction {
    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        match (self.action.as_deref(), self.amount) {
            (Some("Increment" | "Decrement"), Some(0..)) | (None, None) => {}
            (Some("Increment" | "Decrement"), _) => problems.add("amount", "must be given, and not negative"),
            _ => problems.add("action", "must be Increment or Decrement"),
        }
        if self.capacity.is_some_and(i64::is_negative) {
            problems.add("capacity", "must not be negative");
        }
        problems
    }

    fn apply_to(&self, counter: &mut Counter) {
        let amount = self.amount.unwrap_or_default();
        let change = if self.action.as_deref() == Some("Decrement") { -amount } else { amount };
        counter.capacity = self.capacity.unwrap_or(counter.capacity);
        counter.count = counter.count.min(counter.capacity).saturating_add(change).min(counter.capacity).max(0);
    }
}

impl ListAction {
    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        if self.capacity.is_some_and(|capacity| !(0..=limits::LIST_CAPACITY).contains(&capacity)) {
            problems.add("capacity", format_args!("must be 0 to {}", limits::LIST_CAPACITY));
        }
        problems
    }

    fn apply_to(&self, list: &mut List) {
        list.capacity = self.capacity.unwrap_or(list.capacity);
        let mut seen = HashSet::new();
        let values = list.values.iter().chain(&self.add_values).filter(|value| seen.insert(*value));
        let deleted: HashSet<_> = self.delete_values.iter().collect();
        let fitting = values.take(list.capacity.try_into().unwrap_or_default());
        list.values = Vec::from_iter(fitting.filter(|value| !deleted.contains(value)).cloned()).into();
    }
}

impl Request {
    pub fn apply_to(&self, server: &mut GameServer) {
        let joins = server.state() != State::Ready;
        if !joins {
            server.forget_sessions();
        }
        server.enter(State::Allocated);
        if server.needs_tickets() && server.match_began().is_none() {
            server.name_match();
        }
        server.add_limits(&self.limits, joins);
        if let Some(session) = &self.session {
            session.record_on(server);
        }
        self.metadata.apply_to(&mut server.metadata);
        for (key, action) in &self.counters {
            server.status.counters.get_mut(key).into_iter().for_each(|counter| action.apply_to(counter));
        }
        for (key, action) in &self.lists {
            server.status.lists.get_mut(key).into_iter().for_each(|list| action.apply_to(list));
        }
    }

    /// Refuses a limit that this server cannot measure.
    pub fn check_limits(&self, server: &GameServer) -> Result<(), Refusal> {
        let mut problems = Problems::default();
        problems.nest("metadata", self.limits.unmeasurable_on(server));
        if problems.is_empty() { Ok(()) } else { Err(Refusal::Invalid(problems)) }
    }

    /// Whether the server has space for what this would add to it, and is one for rooms if this is a room.
    pub fn fits(&self, server: &GameServer) -> bool {
        let is_replaced =
            |key: &str| self.metadata.labels.contains_key(key) || self.metadata.annotations.contains_key(key);
        let used = || Size::of_lists(server.status.lists.values()) + server.size_of_metadata(is_replaced);
        self.booking.as_ref().is_none_or(|booking| server.rooms() >= Some(booking.needs))
            && (self.growth == Size::default() || used().check_room_for(self.growth).is_ok())
    }

    /// The first counter or list that this request acts on and the server lacks.
    pub fn missing_from(&self, server: &GameServer) -> Option<String> {
        let counter = self.counters.keys().find(|key| !server.status.counters.contains_key(*key));
        let list = self.lists.keys().find(|key| !server.status.lists.contains_key(*key));
        counter.map(|key| format!("counter {key:?}")).or(list.map(|key| format!("list {key:?}")))
    }

    /// The server as this caller is told of it: without our bookkeeping, or what belongs to another session.
    pub fn view_of(&self, mut server: GameServer) -> GameServer {
        for key in [keys::SDK_WRITE, keys::ALLOCATION_WRITES, keys::SESSIONS].into_iter().chain(keys::MATCH_NOTES) {
            server.set_annotation(key, None);
        }
        let own = |key: &str| self.metadata.annotations.get(key).map(String::as_str);
        if server.annotation(keys::SESSION_ID) != own(keys::SESSION_ID) {
            keys::SESSION.iter().for_each(|key| server.set_annotation(key, own(key)));
        }
        server
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{allocation::request::tests::request, api::fixtures::server_with};

    fn after(spec: Value) -> Value {
        let status = json!({
            "counters": {"rooms": {"count": 3, "capacity": 5}},
            "lists": {"players": {"capacity": 3, "values": ["a", "b"]}},
        });
        let mut server = server_with("a", json!({"status": status}));
        request(spec).apply_to(&mut server);
        json!(server.status)
    }

    #[test]
    fn a_counter_takes_its_capacity_first_and_stays_within_it() {
        for (action, count) in [
            (json!({"action": "Increment", "amount": i64::MAX}), 5),
            (json!({"action": "Increment", "amount": 4, "capacity": 9}), 7),
            (json!({"action": "Decrement", "amount": 4}), 0),
            (json!({"action": "Decrement", "amount": 1, "capacity": 2}), 1),
        ] {
            assert_eq!(after(json!({"counters": {"rooms": action}}))["counters"]["rooms"]["count"], count, "{action}");
        }
    }

    #[test]
    fn a_nearly_full_server_is_passed_over_by_what_would_add_to_it() {
        let lists = json!({"players": {"values": ["<".repeat(87_000)]}});
        let server = server_with("a", json!({"status": {"lists": lists}}));
        let adding = |length| request(json!({"lists": {"players": {"addValues": ["a".repeat(length)]}}}));
        assert_eq!(
            [request(json!({})), adding(10), adding(10_000)].map(|request| request.fits(&server)),
            [true, true, false]
        );
    }

    #[test]
    fn a_list_is_resized_then_added_to_then_deleted_from() {
        for (action, values) in [
            (json!({"addValues": ["b", "c", "d"], "deleteValues": ["a"]}), json!(["b", "c"])),
            (json!({"addValues": ["c", "c", "d"], "capacity": 4}), json!(["a", "b", "c", "d"])),
            (json!({"capacity": 1}), json!(["a"])),
        ] {
            assert_eq!(after(json!({"lists": {"players": action}}))["lists"]["players"]["values"], values, "{action}");
        }
    }
}
