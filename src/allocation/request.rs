//! What a caller asks for, whichever way it came.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    actions::{CounterAction, ListAction},
    invitation::Guest,
    rooms::Booking,
    selector::Selector,
    sessions::Session,
};
use crate::api::{
    Limit, Limits, MetaPatch, Priority, Problems, Scheduling, Size, Timestamp, keys, names, now, parse_duration,
};

const MOST_SELECTORS: usize = 100;
const MOST_TERMS: usize = 2000;
/// Each server that comes into service is compared with every request that waits.
const MOST_WAITING_TERMS: usize = 128;
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const MOST_PRIORITIES: usize = 16;
const LONGEST_SESSION_ID: usize = 256;
/// Half of what Kubernetes allows an object's annotations.
const MOST_METADATA_BYTES: usize = 128 * 1024;

/// A GameServerAllocation's spec. An unknown field is refused, as a misspelt selector would match any server.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Spec {
    pub selectors: Vec<Selector>,
    pub preferred: Vec<Selector>,
    pub required: Selector,
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
    pub metadata: MetaPatch,
    pub counters: BTreeMap<String, CounterAction>,
    pub lists: BTreeMap<String, ListAction>,
    pub multi_cluster_setting: MultiCluster,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct MultiCluster {
    pub enabled: bool,
    pub policy_selector: Selector,
}

/// A spec that has been checked.
#[derive(Debug)]
pub struct Request {
    pub namespace: String,
    /// The first that matches any server wins.
    pub selectors: Vec<Selector>,
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
    pub metadata: MetaPatch,
    pub counters: BTreeMap<String, CounterAction>,
    pub lists: BTreeMap<String, ListAction>,
    pub session: Option<Session>,
    /// Set if that session is a room.
    pub booking: Option<Booking>,
    pub guest: Guest,
    pub limits: Limits,
    /// How long it may wait for a server.
    pub wait: Option<Duration>,
    pub arrival: Timestamp,
    pub is_through_api_server: bool,
    /// The most that it adds to a server.
    pub growth: Size,
    pub is_dry_run: bool,
    /// What to ask of each region, if it is for several.
    pub for_regions: Option<Box<Spec>>,
}

impl Request {
    pub fn fleet_asked_for(&self) -> Option<&str> {
        self.selectors.iter().find_map(|selector| selector.match_labels.get(keys::FLEET)).map(String::as_str)
    }
}

impl Spec {
    pub fn into_request(self, namespace: &str) -> Result<Request, Problems> {
        let problems = self.problems();
        if !problems.is_empty() {
            return Err(problems);
        }
        let (growth, for_regions) = (self.growth(), self.multi_cluster_setting.enabled.then(|| self.clone().into()));
        let Self { mut selectors, preferred, required, scheduling, priorities, mut metadata, counters, lists, .. } =
            self;
        if selectors.is_empty() {
            selectors = preferred.into_iter().chain([required]).collect();
        }
        let session = metadata.annotations.get(keys::SESSION_ID).map(|id| Session::new(namespace, id));
        // They are about this match, so they must not stay on the server.
        let limits = Limits::read(&metadata.annotations);
        let wait = wait_in(&metadata).and_then(Result::ok);
        let guest = Guest::read(&metadata.annotations);
        metadata.annotations.retain(|key, _| !is_instruction(key));
        let namespace = namespace.into();
        Ok(Request {
            namespace,
            selectors,
            scheduling,
            priorities,
            metadata,
            counters,
            lists,
            session,
            booking: None,
            guest,
            limits,
            wait,
            arrival: now(),
            is_through_api_server: false,
            growth,
            is_dry_run: false,
            for_regions,
        })
    }

    fn growth(&self) -> Size {
        let MetaPatch { labels, annotations } = &self.metadata;
        Size::of_values(self.lists.values().flat_map(|action| &action.add_values))
            + Size::of_entries(labels.iter().chain(annotations))
    }

    fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        let most = if wait_in(&self.metadata).is_some() { MOST_WAITING_TERMS } else { MOST_TERMS };
        if self
            .selectors
            .iter()
            .chain(&self.preferred)
            .chain([&self.required, &self.multi_cluster_setting.policy_selector])
            .map(Selector::terms)
            .sum::<usize>()
            > most
        {
            problems.add(
                "selectors",
                format_args!("may have at most {most} labels, expressions, values and filters in all"),
            );
            return problems;
        }
        problems.nest("multiClusterSetting.policySelector", self.multi_cluster_setting.policy_selector.problems());
        for (field, selectors) in [("selectors", &self.selectors), ("preferred", &self.preferred)] {
            if selectors.len() > MOST_SELECTORS {
                problems.add(field, format_args!("at most {MOST_SELECTORS} are allowed"));
                continue;
            }
            for (index, selector) in selectors.iter().enumerate() {
                problems.nest(&format!("{field}[{index}]"), selector.problems());
            }
        }
        problems.nest("required", self.required.problems());
        if self.priorities.len() > MOST_PRIORITIES {
            problems.add("priorities", format_args!("at most {MOST_PRIORITIES} are allowed"));
        }
        if let Some(index) = self.priorities.iter().position(|priority| priority.key.is_empty()) {
            problems.add(format_args!("priorities[{index}].key"), "must name a counter or list");
        }
        self.counters.iter().for_each(|(key, action)| problems.nest(&format!("counters[{key}]"), action.problems()));
        self.lists.iter().for_each(|(key, action)| problems.nest(&format!("lists[{key}]"), action.problems()));
        problems.nest("metadata", metadata_problems(&self.metadata));
        if problems.is_empty() {
            problems.check(
                if self.lists.is_empty() { "metadata" } else { "lists" },
                Size::default().check_room_for(self.growth()),
            );
        }
        problems
    }
}

/// Removes the unknown fields at the top of a request that cannot be meant to narrow the choice. Any other is refused.
pub fn drop_harmless(fields: &mut Map<String, Value>, known: &[&str]) {
    const NARROWING: [&str; 10] =
        ["fleet", "select", "label", "state", "match", "requir", "prefer", "count", "list", "server"];
    fields.retain(|name, value| {
        let name = name.to_ascii_lowercase();
        let is_near = |known: &&str| strsim::damerau_levenshtein(&name, &known.to_ascii_lowercase()) <= 2;
        value.is_object()
            || value.is_array()
            || known.iter().any(is_near)
            || NARROWING.iter().any(|word| name.contains(word))
    });
}

/// Keys that steer routes, ownership or operations. Our own writes skip admission, so nothing else would check them.
fn is_reserved(key: &str) -> bool {
    match key.strip_prefix(keys::SDK_PREFIX) {
        Some(name) => {
            keys::SIDECARS_OWN.contains(&key)
                || key == keys::SDK_VERSION
                || keys::LABELS.iter().any(|label| label.strip_prefix(keys::OUR_PREFIX) == Some(name))
        }
        None => {
            ["octops", keys::OUR_PREFIX].iter().any(|prefix| key.starts_with(prefix)) || keys::AGONES_OWN.contains(&key)
        }
    }
}

fn is_instruction(key: &str) -> bool {
    [keys::WAIT, keys::PLAYER_ID, keys::TICKET_LIFETIME].contains(&key)
        || Limit::ALL.iter().any(|limit| limit.key() == key)
}

fn wait_in(metadata: &MetaPatch) -> Option<Result<Duration, String>> {
    Some(parse_duration(metadata.annotations.get(keys::WAIT)?, Duration::from_millis(1)..=LONGEST_WAIT))
}

fn metadata_problems(metadata @ MetaPatch { labels, annotations }: &MetaPatch) -> Problems {
    let mut problems = names::check_metadata(labels, annotations);
    problems.0.extend([Limits::problems_in(annotations).0, Guest::problems_in(annotations).0].into_iter().flatten());
    problems.check(format_args!("annotations[{}]", keys::WAIT), wait_in(metadata).transpose().map(drop));
    for (field, entries) in [("labels", labels), ("annotations", annotations)] {
        let is_allowed = |key: &str| field == "annotations" && (keys::SESSION.contains(&key) || is_instruction(key));
        for key in entries.keys().filter(|key| is_reserved(key) && !is_allowed(key)) {
            problems.add(format_args!("{field}[{key}]"), "an allocation may not set this key");
        }
        if entries.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MOST_METADATA_BYTES {
            problems.add(field, format_args!("must be at most {} KiB in all", MOST_METADATA_BYTES / 1024));
        }
    }
    if annotations.get(keys::SESSION_ID).is_some_and(|id| id.trim().is_empty() || id.len() > LONGEST_SESSION_ID) {
        let message = format_args!("must be 1 to {LONGEST_SESSION_ID} bytes");
        problems.add(format_args!("annotations[{}]", keys::SESSION_ID), message);
    }
    let players = annotations.get(keys::INITIAL_PLAYERS).filter(|players| players.trim_start().starts_with('['));
    if players.is_some_and(|players| serde_json::from_str::<Vec<String>>(players).is_err()) {
        problems.add(format_args!("annotations[{}]", keys::INITIAL_PLAYERS), "must be a JSON array of strings");
    }
    problems
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::parse;

    pub fn request(spec: Value) -> Request {
        parse::<Spec>(spec).unwrap().into_request("games").unwrap()
    }

    #[test]
    fn the_old_selectors_count_only_without_the_new() {
        let map = |name| json!({"matchLabels": {"map": name}});
        let maps = |spec| Vec::from_iter(request(spec).selectors.iter().map(|it| it.match_labels["map"].clone()));
        assert_eq!(maps(json!({"preferred": [map("a")], "required": map("b")})), ["a", "b"]);
        assert_eq!(maps(json!({"selectors": [map("c")], "required": map("b")})), ["c"]);
    }

    #[test]
    fn each_mistake_is_refused_by_its_field() {
        let label = |key: &str| json!({"metadata": {"labels": {key: "x"}}});
        let annotation = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        for (spec, field) in [
            (
                json!({"multiClusterSetting": {"policySelector": {"matchLabels": {"a": "b,c"}}}}),
                "multiClusterSetting.policySelector.matchLabels[a]",
            ),
            (json!({"selectors": vec![json!({}); 101]}), "selectors"),
            (
                json!({"required": {"matchExpressions": vec![json!({"key": "a", "operator": "Exists"}); 25_000]}}),
                "selectors",
            ),
            (json!({"lists": {"a": {"addValues": ["<".repeat(100_000)]}}}), "lists"),
            (json!({"selectors": [{"matchLabels": {"a": "b,c"}}]}), "selectors[0].matchLabels[a]"),
            (
                json!({"required": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
                "required.matchExpressions[0].values",
            ),
            (json!({"required": {"counters": {"a": {"minCount": 2, "maxCount": 1}}}}), "required.counters[a].maxCount"),
            (json!({"required": {"lists": {"a": {"minAvailable": -1}}}}), "required.lists[a].minAvailable"),
            (json!({"required": {"players": {"minAvailable": 1}}}), "required.players"),
            (json!({"priorities": [{"type": "List", "key": ""}]}), "priorities[0].key"),
            (json!({"counters": {"a": {"action": "Increment"}}}), "counters[a].amount"),
            (json!({"counters": {"a": {"amount": 1}}}), "counters[a].action"),
            (json!({"lists": {"a": {"capacity": 1001}}}), "lists[a].capacity"),
            (label("agones.dev/fleet"), "metadata.labels[agones.dev/fleet]"),
            (label("agones.dev/sdk-ops-state"), "metadata.labels[agones.dev/sdk-ops-state]"),
            (label(keys::SESSION_ID), "metadata.labels[stadion.dev/session-id]"),
            (annotation("octops-a/b", "x"), "metadata.annotations[octops-a/b]"),
            (annotation(keys::URL, "x"), "metadata.annotations[stadion.dev/url]"),
            (annotation(keys::SESSION_ID, ""), "metadata.annotations[stadion.dev/session-id]"),
            (annotation(keys::INITIAL_PLAYERS, "[1]"), "metadata.annotations[stadion.dev/initial-players]"),
            (annotation(keys::JOIN_TIMEOUT, "0s"), "metadata.annotations[stadion.dev/join-timeout]"),
            (annotation(keys::WAIT, "-1s"), "metadata.annotations[stadion.dev/wait]"),
            (annotation(keys::PLAYER_ID, "a\r\nb"), "metadata.annotations[stadion.dev/player-id]"),
            (annotation(keys::TICKET_LIFETIME, "2d"), "metadata.annotations[stadion.dev/ticket-lifetime]"),
            (annotation(keys::TICKETS, "false"), "metadata.annotations[stadion.dev/tickets]"),
            (annotation("big", &"x".repeat(MOST_METADATA_BYTES)), "metadata.annotations"),
        ] {
            let problems = parse::<Spec>(spec).unwrap().problems();
            assert_eq!(Vec::from_iter(problems.0.iter().map(|problem| &problem.field)), [field]);
        }
        // Games take turns with matchmakers through labels such as this.
        request(label("agones.dev/sdk-session-ready"));
        request(label("agones.dev/arena"));
    }
}
