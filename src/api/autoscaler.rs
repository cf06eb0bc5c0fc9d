//! The FleetAutoscaler resource.

mod schedule;
mod validation;

use std::time::Duration;

use k8s_openapi::{
    ByteString,
    apimachinery::pkg::{
        apis::meta::v1::{Condition, Time},
        util::intstr::IntOrString,
    },
};
use kube::core::ObjectMeta;
pub use schedule::{ActivePeriod, Between, SchedulePolicy};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Amount, Meta, RawJson, is_default, keys, limits, null_as_default, parse_duration, resource, text_enum};

const DEFAULT_INTERVAL_SECONDS: i32 = 30;
const DELAY_WITHOUT_BUFFER: Duration = Duration::from_secs(60);

/// Sets the `replicas` of a Fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetAutoscaler {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: FleetAutoscalerSpec,
    #[serde(default)]
    pub status: FleetAutoscalerStatus,
}
resource!(FleetAutoscaler, "autoscaling.agones.dev", "v1", "FleetAutoscaler", "fleetautoscalers");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetAutoscalerSpec {
    /// A Fleet in the same namespace.
    pub fleet_name: String,
    #[schemars(schema_with = "outermost_policy")]
    pub policy: Policy,
    /// How often the Fleet may shrink, and a webhook is asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync: Option<SyncStrategy>,
}

/// A `type`, and the field of that name in lower case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    /// Names an entry of a chain.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub id: String,
    #[serde(rename = "type")]
    pub kind: PolicyKind,
    #[serde(skip_serializing_if = "is_default")]
    pub buffer: Option<BufferPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub counter: Option<CapacityPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub list: Option<CapacityPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub webhook: Option<WebhookPolicy>,
    /// Not supported: use a webhook.
    #[serde(skip_serializing_if = "is_default")]
    pub wasm: Option<RawJson>,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub schedule: Option<Box<SchedulePolicy>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(skip)]
    pub chain: Vec<Policy>,
}

text_enum!(PolicyKind { Buffer, Counter, List, Webhook, Schedule, Chain, Wasm });

/// A CRD cannot be recursive, so each depth at which a policy may stand is spelt out.
fn outermost_policy(generator: &mut SchemaGenerator) -> Schema {
    let mut policy = Policy::json_schema(generator);
    policy.ensure_object()["properties"]["schedule"] = SchedulePolicy::json_schema(generator).into();
    let mut entry = policy.clone().to_value();
    entry["properties"]["id"] = json!({"type": "string", "description": "Names the entry in the status."});
    policy.ensure_object()["properties"]["chain"] = json!({
        "description": "The first entry that is active and does not fail decides.",
        "type": "array",
        "maxItems": limits::CHAIN,
        "items": entry,
    });
    policy
}

/// Keeps spare servers beyond the Allocated ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BufferPolicy {
    /// A number of servers, or a percentage of the Fleet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub buffer_size: Option<IntOrString>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_replicas: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_replicas: i32,
}

/// Keeps free capacity in a counter or list, summed over the Fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityPolicy {
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// An amount of free capacity, or a percentage of all capacity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub buffer_size: Option<IntOrString>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_capacity: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_capacity: i64,
}

/// Asks an HTTP server, named by `url` or by `service`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WebhookPolicy {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub url: String,
    #[serde(skip_serializing_if = "is_default")]
    pub service: Option<WebhookService>,
    /// The PEM certificates to trust, in place of the public authorities. With them a `service` is called over HTTPS.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String", extend("format" = "byte"))]
    pub ca_bundle: Option<ByteString>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebhookService {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Default `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub path: String,
    /// Default 8000.
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncStrategy {
    #[serde(rename = "type")]
    pub kind: SyncKind,
    #[serde(skip_serializing_if = "is_default")]
    pub fixed_interval: FixedInterval,
}

text_enum!(SyncKind { FixedInterval });

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FixedInterval {
    /// Default 30.
    #[serde(skip_serializing_if = "is_default")]
    pub seconds: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FleetAutoscalerStatus {
    pub current_replicas: i32,
    pub desired_replicas: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub last_scale_time: Option<Time>,
    /// If false, the Ready condition says why.
    pub able_to_scale: bool,
    /// Whether the policy's minimum or maximum decided.
    pub scaling_limited: bool,
    /// The policy's type, or `Chain:<id>:<type>`.
    #[serde(skip_serializing_if = "is_default")]
    pub last_applied_policy: String,
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl FleetAutoscaler {
    pub fn apply_defaults(&mut self) {
        self.spec.sync.get_or_insert_default().fixed_interval.seconds = self.interval_seconds();
        for (index, entry) in self.spec.policy.chain.iter_mut().enumerate() {
            entry.id = entry.id_at(index);
        }
    }

    /// How long the Fleet keeps servers that are no longer wanted.
    pub fn scale_down_delay(&self) -> Result<Duration, String> {
        let default = if self.spec.policy.may_have_no_buffer() { DELAY_WITHOUT_BUFFER } else { Duration::ZERO };
        let allowed = Duration::ZERO..=Duration::from_secs(86_400);
        self.annotation(keys::SCALE_DOWN_DELAY).map_or(Ok(default), |text| parse_duration(text, allowed))
    }

    pub fn interval_seconds(&self) -> i32 {
        match self.spec.sync.unwrap_or_default().fixed_interval.seconds {
            0 => DEFAULT_INTERVAL_SECONDS,
            seconds => seconds,
        }
    }
}

impl Amount {
    /// Unlike other amounts, a buffer may be 0.
    pub fn of_buffer(size: &Option<IntOrString>) -> Result<Self, &'static str> {
        match size.as_ref().ok_or("is required")? {
            IntOrString::Int(0) => Ok(Self::Count(0)),
            IntOrString::Int(..0) => Err("cannot be negative"),
            size => size.try_into(),
        }
    }
}

impl Policy {
    fn may_have_no_buffer(&self) -> bool {
        let capacities = self.counter.iter().chain(&self.list).map(|policy| &policy.buffer_size);
        let mut sizes = self.buffer.iter().map(|policy| &policy.buffer_size).chain(capacities);
        let mut nested = self.chain.iter().chain(self.schedule.iter().map(|schedule| &schedule.policy));
        sizes.any(|size| *size == Some(IntOrString::Int(0))) || nested.any(Self::may_have_no_buffer)
    }

    /// The id of an entry of a chain, which is its index if it has none.
    pub fn id_at(&self, index: usize) -> String {
        if self.id.is_empty() { index.to_string() } else { self.id.clone() }
    }
}
