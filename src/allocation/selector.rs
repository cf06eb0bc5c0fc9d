//! Which servers a request would accept.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::api::{Counter, GameServer, Meta, Problems, State, StringMap, keys, names, text_enum};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Selector {
    pub match_labels: StringMap,
    pub match_expressions: Vec<Expression>,
    pub game_server_state: WantedState,
    pub counters: BTreeMap<String, CounterFilter>,
    pub lists: BTreeMap<String, ListFilter>,
    pub players: PlayerFilter,
}

text_enum!(WantedState { Ready, Allocated });
text_enum!(Operator { In, NotIn, Exists, DoesNotExist });

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: BTreeSet<String>,
}

/// Bounds are inclusive, and a maximum of 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct CounterFilter {
    pub min_count: i64,
    pub max_count: i64,
    pub min_available: i64,
    pub max_available: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ListFilter {
    pub contains_value: String,
    pub min_available: i64,
    pub max_available: i64,
}

/// Read only to be refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PlayerFilter {
    pub min_available: u64,
    pub max_available: u64,
}

fn is_within(value: i64, min: i64, max: i64) -> bool {
    value.max(0) >= min && (max == 0 || value <= max)
}

fn check_bounds(problems: &mut Problems, at: &str, what: &str, min: i64, max: i64) {
    if min < 0 {
        problems.add(format_args!("{at}.min{what}"), "must not be negative");
    }
    if max != 0 && max < min.max(0) {
        problems.add(format_args!("{at}.max{what}"), format_args!("must be 0 for no limit, or at least min{what}"));
    }
}

impl Expression {
    fn matches(&self, server: &impl Meta) -> bool {
        let value = server.label(&self.key);
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn to_query(&self) -> String {
        let (key, values) = (&self.key, Vec::from_iter(self.values.iter().map(String::as_str)).join(","));
        match self.operator {
            Operator::In => format!("{key}+in+({values})"),
            Operator::NotIn => format!("{key}+notin+({values})"),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        }
    }
}

impl Selector {
    pub fn state(&self) -> State {
        match self.game_server_state {
            WantedState::Ready => State::Ready,
            WantedState::Allocated => State::Allocated,
        }
    }

    pub fn matches(&self, server: &GameServer) -> bool {
        server.state() == self.state()
            && self.matches_labels(server, |_| true)
            && self.matches_usage(server)
            && server.availability().takes_players()
    }

    pub fn selects(&self, object: &impl Meta) -> bool {
        self.matches_labels(object, |_| true)
    }

    /// Whether a server that has yet to be made would do, as far as can be known: its game may set labels of its own.
    pub fn would_match_labels(&self, fresh: &GameServer) -> bool {
        self.matches_labels(fresh, |key| !key.starts_with(keys::SDK_PREFIX))
    }

    fn matches_labels(&self, server: &impl Meta, counts: impl Fn(&str) -> bool) -> bool {
        self.match_labels.iter().all(|(key, value)| server.label(key) == Some(value) || !counts(key))
            && self.match_expressions.iter().all(|expression| expression.matches(server) || !counts(&expression.key))
    }

    pub fn matches_usage(&self, server: &GameServer) -> bool {
        let status = &server.status;
        let counter_fits = |filter: &CounterFilter, counter: &Counter| {
            is_within(counter.count, filter.min_count, filter.max_count)
                && is_within(counter.free(), filter.min_available, filter.max_available)
        };
        let list_fits = |(key, filter): (&String, &ListFilter)| {
            status.lists.get(key).is_some_and(|list| {
                is_within(list.usage().free(), filter.min_available, filter.max_available)
                    && (filter.contains_value.is_empty() || list.values.contains(&filter.contains_value))
            })
        };
        self.counters.iter().all(|(key, filter)| status.counters.get(key).is_some_and(|it| counter_fits(filter, it)))
            && self.lists.iter().all(list_fits)
    }

    /// How much there is to compare with each server.
    pub fn terms(&self) -> usize {
        let expressions: usize = self.match_expressions.iter().map(|expression| 1 + expression.values.len()).sum();
        self.match_labels.len() + expressions + self.counters.len() + self.lists.len()
    }

    /// The part that the API server can filter by, for a URL. Valid labels need no escaping.
    pub fn to_query(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let labels = Vec::from_iter(labels.chain(self.match_expressions.iter().map(Expression::to_query)));
        format!("labelSelector={}&fieldSelector=status.state={}", labels.join(","), self.state())
    }

    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        for (key, value) in &self.match_labels {
            problems
                .check(format_args!("matchLabels[{key}]"), names::check_key(key).and(names::check_label_value(value)));
        }
        for (index, Expression { key, operator, values }) in self.match_expressions.iter().enumerate() {
            problems.check(format_args!("matchExpressions[{index}].key"), names::check_key(key));
            let checked = match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => Err("In and NotIn need at least one"),
                (Operator::Exists | Operator::DoesNotExist, false) => Err("Exists and DoesNotExist take none"),
                _ => values.iter().try_for_each(|value| names::check_label_value(value)),
            };
            problems.check(format_args!("matchExpressions[{index}].values"), checked);
        }
        for (key, filter) in &self.counters {
            let at = format!("counters[{key}]");
            check_bounds(&mut problems, &at, "Count", filter.min_count, filter.max_count);
            check_bounds(&mut problems, &at, "Available", filter.min_available, filter.max_available);
        }
        for (key, filter) in &self.lists {
            check_bounds(
                &mut problems,
                &format!("lists[{key}]"),
                "Available",
                filter.min_available,
                filter.max_available,
            );
        }
        if self.players != PlayerFilter::default() {
            problems.add("players", "player tracking is not supported: filter by a list");
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{fixtures::server_with, parse};

    #[test]
    fn every_filter_accepts_and_rejects() {
        let status = json!({
            "state": "Ready",
            "counters": {"rooms": {"count": 3, "capacity": 10}},
            "lists": {"players": {"capacity": 4, "values": ["ann"]}},
        });
        let server = server_with("a", json!({"metadata": {"labels": {"map": "dunes"}}, "status": status}));
        let expression = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let rooms = |filter| json!({"counters": {"rooms": filter}});
        let players = |filter| json!({"lists": {"players": filter}});
        for (accepting, rejecting) in [
            (json!({}), json!({"gameServerState": "Allocated"})),
            (json!({"matchLabels": {"map": "dunes"}}), json!({"matchLabels": {"map": "docks"}})),
            (expression("map", "In", &["docks", "dunes"]), expression("mode", "In", &["dunes"])),
            (expression("mode", "NotIn", &["dunes"]), expression("map", "NotIn", &["dunes"])),
            (expression("map", "Exists", &[]), expression("mode", "Exists", &[])),
            (expression("mode", "DoesNotExist", &[]), expression("map", "DoesNotExist", &[])),
            (rooms(json!({})), json!({"counters": {"other": {}}})),
            (rooms(json!({"minCount": 3})), rooms(json!({"minCount": 4}))),
            (rooms(json!({"maxCount": 3})), rooms(json!({"maxCount": 2}))),
            (rooms(json!({"minAvailable": 7})), rooms(json!({"minAvailable": 8}))),
            (rooms(json!({"maxAvailable": 7})), rooms(json!({"maxAvailable": 6}))),
            (players(json!({})), json!({"lists": {"other": {}}})),
            (players(json!({"containsValue": "ann"})), players(json!({"containsValue": "bob"}))),
            (players(json!({"minAvailable": 3})), players(json!({"minAvailable": 4}))),
            (players(json!({"maxAvailable": 3})), players(json!({"maxAvailable": 2}))),
        ] {
            assert!(parse::<Selector>(accepting.clone()).unwrap().matches(&server), "{accepting}");
            assert!(!parse::<Selector>(rejecting.clone()).unwrap().matches(&server), "{rejecting}");
        }
    }
}
