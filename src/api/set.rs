//! The GameServerSet resource, and the parts that it shares with Fleet.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Counter, GROUP, GameServer, GameServerSpec, GameServerStatus, Scheduling, StringMap, Timestamp, is_default, limits,
    null_as_default, resource, text_enum,
};

/// A number of identical game servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GameServerSet {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: GameServerSetSpec,
    #[serde(default)]
    pub status: GameServerSetStatus,
}
resource!(GameServerSet, GROUP, "v1", "GameServerSet", "gameserversets");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GameServerSetSpec {
    /// How many servers to keep, Allocated and Reserved ones included.
    #[serde(default)]
    #[schemars(range(min = 0, max = limits::REPLICAS))]
    pub replicas: i32,
    /// Marks for the Allocated servers in excess of `replicas`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocation_overflow: Option<MetaPatch>,
    /// Packed fills nodes one by one and empties the least used first; Distributed removes the oldest server first.
    #[serde(default)]
    pub scheduling: Scheduling,
    /// Which servers go first in a scale-down, by the free capacity of a counter or list.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub priorities: Vec<Priority>,
    pub template: GameServerTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GameServerTemplate {
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMeta,
    pub spec: GameServerSpec,
}

/// Labels and annotations for each copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct TemplateMeta {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: StringMap,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: StringMap,
}

/// Labels and annotations to merge into a server's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MetaPatch {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: StringMap,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub annotations: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Priority {
    #[serde(rename = "type")]
    pub kind: PriorityKind,
    pub key: String,
    /// Ascending puts the least free capacity first.
    #[serde(default)]
    pub order: Order,
}

text_enum!(PriorityKind { Counter, List });
text_enum!(Order { Ascending, Descending });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GameServerSetStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// Servers that are being deleted. They count nowhere else.
    pub shutdown_replicas: i32,
}

/// What a set and a fleet both report about their servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    pub replicas: i32,
    pub ready_replicas: i32,
    pub reserved_replicas: i32,
    pub allocated_replicas: i32,
    /// Ready servers that an allocation can pick: those with a working route, or that ask for none.
    pub routable_replicas: i32,
    /// Servers under maintenance that are neither Allocated nor Reserved. They count in `replicas` only.
    #[serde(skip_serializing_if = "is_default")]
    pub maintaining_replicas: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub players: Option<PlayerTotals>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub counters: BTreeMap<String, Totals>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub lists: BTreeMap<String, Totals>,
    /// Selects the member GameServers.
    #[serde(skip_serializing_if = "is_default")]
    pub label_selector: String,
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlayerTotals {
    pub count: i64,
    pub capacity: i64,
}

/// One counter or list, summed over servers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Totals {
    pub count: i64,
    pub capacity: i64,
    pub allocated_count: i64,
    pub allocated_capacity: i64,
}

impl Totals {
    pub fn add(&mut self, other: Totals) {
        self.count = self.count.saturating_add(other.count);
        self.capacity = self.capacity.saturating_add(other.capacity);
        self.allocated_count = self.allocated_count.saturating_add(other.allocated_count);
        self.allocated_capacity = self.allocated_capacity.saturating_add(other.allocated_capacity);
    }
}

impl Summary {
    /// The servers that are not waiting for anything: routable, taken, or set aside by an operator.
    pub fn in_service(&self) -> i32 {
        self.routable_replicas + self.reserved_replicas + self.allocated_replicas + self.maintaining_replicas
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub fn set_condition(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        set_condition(&mut self.conditions, self.observed_generation, kind, holds, reason, message);
    }

    /// The reason and message of the ReplicaFailure condition, if it holds.
    pub fn failure(&self) -> Option<(&str, &str)> {
        let condition = self.condition(REPLICA_FAILURE).filter(|condition| condition.status == "True")?;
        Some((&condition.reason, &condition.message))
    }

    pub fn set_failure(&mut self, failure: Option<(&str, &str)>) {
        let (reason, message) = failure.unwrap_or(("NoFailure", ""));
        self.set_condition(REPLICA_FAILURE, failure.is_some(), reason, message);
    }
}

const REPLICA_FAILURE: &str = "ReplicaFailure";

/// Adds or updates a condition. Its time changes only when `holds` does.
pub fn set_condition(all: &mut Vec<Condition>, generation: i64, kind: &str, holds: bool, reason: &str, message: &str) {
    let (status, old) = (if holds { "True" } else { "False" }, all.iter_mut().find(|old| old.type_ == kind));
    let since = old.as_ref().filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
    let condition = Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
        observed_generation: Some(generation),
    };
    match old {
        Some(old) => *old = condition,
        None => all.push(condition),
    }
}

impl GameServerTemplate {
    /// A server as this template describes it, before defaults.
    pub fn to_server(&self) -> GameServer {
        let TemplateMeta { labels, annotations } = self.metadata.clone();
        let metadata = ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..Default::default() };
        GameServer { metadata, spec: self.spec.clone(), ..Default::default() }
    }
}

impl MetaPatch {
    pub fn apply_to(&self, metadata: &mut ObjectMeta) {
        metadata.labels.get_or_insert_default().extend(self.labels.clone());
        metadata.annotations.get_or_insert_default().extend(self.annotations.clone());
    }
}

impl GameServerStatus {
    /// How full the named counter or list is.
    pub fn usage(&self, kind: PriorityKind, key: &str) -> Option<Counter> {
        match kind {
            PriorityKind::Counter => self.counters.get(key).copied(),
            PriorityKind::List => self.lists.get(key).map(|list| list.usage()),
        }
    }

    /// Sorts a server among others by `priorities`, lowest first. One that lacks a key follows those that have it.
    pub fn rank(&self, priorities: &[Priority]) -> Vec<i64> {
        let rank = |priority: &Priority| match (self.usage(priority.kind, &priority.key), priority.order) {
            (None, _) => i64::MAX,
            (Some(usage), Order::Ascending) => usage.free().min(i64::MAX - 1),
            (Some(usage), Order::Descending) => usage.free().saturating_neg(),
        };
        priorities.iter().map(rank).collect()
    }
}
