//! The Fleet resource.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Amount, GROUP, GameServerSetSpec, GameServerTemplate, Meta, MetaPatch, Priority, Problems, Scheduling, Summary,
    is_default, keys, limits, null_as_default, parse_duration, resource, text_enum, validation::check_name,
};

const DEFAULT_PERCENT: i32 = 25;
const DEFAULT_MIN_READY: Duration = Duration::from_secs(30);

/// A number of identical game servers, replaced when their template changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: FleetSpec,
    #[serde(default)]
    pub status: FleetStatus,
}
resource!(Fleet, GROUP, "v1", "Fleet", "fleets");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetSpec {
    /// How many servers to keep, Allocated and Reserved ones included.
    #[serde(default)]
    #[schemars(range(min = 0, max = limits::REPLICAS))]
    pub replicas: i32,
    /// Marks for the Allocated servers in excess of `replicas`, or made from an earlier template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allocation_overflow: Option<MetaPatch>,
    /// How servers are replaced when the template changes. Allocated and Reserved ones never are.
    #[serde(default)]
    pub strategy: Strategy,
    /// Packed fills nodes one by one and empties the least used first; Distributed removes the oldest server first.
    #[serde(default)]
    pub scheduling: Scheduling,
    /// Which servers go first in a scale-down, by the free capacity of a counter or list.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub priorities: Vec<Priority>,
    pub template: GameServerTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: StrategyKind,
    #[serde(skip_serializing_if = "is_default")]
    pub rolling_update: Option<RollingUpdate>,
}

text_enum!(StrategyKind { RollingUpdate, Recreate });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RollingUpdate {
    /// How far the Fleet may grow beyond `replicas`: a number, or a percentage of `replicas`. Default 25%.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: Option<IntOrString>,
    /// How many of the servers that should be waiting for a match may be missing: a number, or a percentage of
    /// them. Default 25%.
    #[serde(skip_serializing_if = "is_default")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// Servers made from the present template.
    pub updated_replicas: i32,
    /// How many allocations the Fleet has served.
    pub allocations: i64,
    /// When the latest of them was made.
    #[serde(skip_serializing_if = "is_default")]
    pub last_allocation_time: String,
}

impl Strategy {
    /// maxSurge and maxUnavailable, or `None` for Recreate.
    pub fn bounds(&self) -> Option<(Amount, Amount)> {
        let RollingUpdate { max_surge, max_unavailable } = self.rolling_update.clone().unwrap_or_default();
        let amount = |value: Option<IntOrString>| {
            value.and_then(|value| Amount::try_from(&value).ok()).unwrap_or(Amount::Percent(DEFAULT_PERCENT))
        };
        (self.kind == StrategyKind::RollingUpdate).then(|| (amount(max_surge), amount(max_unavailable)))
    }
}

impl FleetSpec {
    /// The spec of a set that would hold the whole Fleet.
    pub fn to_set(&self) -> GameServerSetSpec {
        let Self { replicas, allocation_overflow, scheduling, priorities, template, strategy: _ } = self.clone();
        GameServerSetSpec { replicas, allocation_overflow, scheduling, priorities, template }
    }
}

impl Fleet {
    /// The template stays as its author wrote it.
    pub fn apply_defaults(&mut self) {
        if self.spec.strategy.kind == StrategyKind::RollingUpdate {
            let bounds = self.spec.strategy.rolling_update.get_or_insert_default();
            for bound in [&mut bounds.max_surge, &mut bounds.max_unavailable] {
                bound.get_or_insert_with(|| IntOrString::String(format!("{DEFAULT_PERCENT}%")));
            }
        }
    }

    pub fn validate(&self) -> Problems {
        let mut problems = check_name(self);
        let strategy = &self.spec.strategy;
        if let (StrategyKind::RollingUpdate, Some(bounds)) = (strategy.kind, &strategy.rolling_update) {
            for (field, bound) in [("maxSurge", &bounds.max_surge), ("maxUnavailable", &bounds.max_unavailable)] {
                let checked = bound.as_ref().map(Amount::try_from).transpose().map(drop);
                problems.check(format_args!("spec.strategy.rollingUpdate.{field}"), checked);
            }
        }
        problems.check(format_args!("metadata.annotations[{}]", keys::MIN_READY), self.min_ready().map(drop));
        problems
            .check(format_args!("metadata.annotations[{}]", keys::KEEP_FAILED), self.failed_pods_to_keep().map(drop));
        for key in [keys::ROOMS, keys::TICKETS].into_iter().filter(|key| self.annotation(key).is_some()) {
            if !self.spec.template.metadata.annotations.contains_key(key) {
                problems
                    .add(format_args!("metadata.annotations[{key}]"), "belongs in spec.template.metadata.annotations");
            }
        }
        problems.nest("spec", self.spec.to_set().validate());
        problems
    }

    pub fn failed_pods_to_keep(&self) -> Result<usize, &'static str> {
        let count = self.annotation(keys::KEEP_FAILED).map_or(Some(0), |text| text.trim().parse().ok());
        count.filter(|count| *count <= 10).ok_or("must be a whole number from 0 to 10")
    }

    /// How long a new template must stay available before old servers are given up.
    pub fn min_ready(&self) -> Result<Duration, String> {
        let text = self.annotation(keys::MIN_READY).map(str::trim).filter(|text| !text.is_empty());
        text.map_or(Ok(DEFAULT_MIN_READY), |text| parse_duration(text, Duration::ZERO..=Duration::from_secs(86_400)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{fixtures::server_with, parse};

    fn fleet(strategy: Value) -> Fleet {
        let template = json!({"spec": server_with("a", json!({})).spec});
        parse(json!({"spec": {"strategy": strategy, "template": template}})).unwrap()
    }

    #[test]
    fn defaults_fill_only_the_missing_bound() {
        let mut fleet = fleet(json!({"rollingUpdate": {"maxSurge": 3}}));
        fleet.apply_defaults();
        assert_eq!(json!(fleet.spec.strategy.rolling_update), json!({"maxSurge": 3, "maxUnavailable": "25%"}));
        assert!(fleet.validate().is_empty());
    }

    #[test]
    fn a_bound_is_a_positive_number_or_a_percentage_below_100() {
        for bound in [json!(0), json!(-1), json!("0%"), json!("100%"), json!("25"), json!("2.5%")] {
            let problems = fleet(json!({"rollingUpdate": {"maxUnavailable": bound}})).validate();
            assert_eq!(problems.0[0].field, "spec.strategy.rollingUpdate.maxUnavailable", "{bound}");
        }
    }
}
