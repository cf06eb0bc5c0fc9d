//! The GameServer resource. Doc comments on fields become `kubectl explain` text.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Footing, Meta, PodTemplate, State, is_default, keys, limits, null_as_default, resource, text_enum};

pub const GROUP: &str = "agones.dev";
pub const DEFAULT_RANGE: &str = "default";
/// The type, in `status.addresses`, of the pod's own.
pub const POD_IP: &str = "PodIP";
pub const DEFAULT_GRPC_PORT: u16 = 9357;
pub const DEFAULT_HTTP_PORT: u16 = 9358;

/// One dedicated game server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GameServer {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: GameServerSpec,
    #[serde(default)]
    pub status: GameServerStatus,
    /// Never stored: whoever reads the server fills it in.
    #[serde(skip)]
    pub footing: Footing,
}
resource!(GameServer, GROUP, "v1", "GameServer", "gameservers");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GameServerSpec {
    /// The container that runs the game. Required if the pod has several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: String,
    /// The ports that players connect to.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(length(max = limits::PORTS))]
    pub ports: Vec<Port>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: Health,
    /// Packed fills nodes one by one; Distributed leaves placement to the scheduler.
    #[serde(default)]
    pub scheduling: Scheduling,
    #[serde(default)]
    pub sdk_server: SdkServer,
    /// The pod that runs this server.
    pub template: PodTemplate,
    /// Not supported: use a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub players: Option<PlayersSpec>,
    /// Initial counters, by name.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(extend("maxProperties" = limits::COUNTERS))]
    pub counters: BTreeMap<String, Counter>,
    /// Initial lists, by name.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    #[schemars(extend("maxProperties" = limits::COUNTERS))]
    pub lists: BTreeMap<String, List>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub eviction: Option<Eviction>,
    #[serde(default)]
    pub immutable_replicas: One,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Port {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The named range that a Dynamic or Passthrough port is taken from.
    #[serde(skip_serializing_if = "is_default")]
    pub range: String,
    /// Dynamic: any free host port. Static: `hostPort`. Passthrough: any free port, the same in the container.
    /// None: no host port.
    pub port_policy: PortPolicy,
    /// The container that listens, if not the game's.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub container: String,
    #[serde(skip_serializing_if = "is_default")]
    pub container_port: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub host_port: u16,
    pub protocol: Protocol,
}

text_enum!(PortPolicy { Dynamic, Static, Passthrough, None });
text_enum!(Protocol { UDP, TCP, TCPUDP });
text_enum!(Scheduling { Packed, Distributed });
text_enum!(LogLevel { Info, Error, Debug, Trace });
text_enum!(EvictionSafe { Never, OnUpgrade, Always });

/// The game must ping the SDK every period; too many missed pings in a row make it Unhealthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Health {
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    /// Seconds from the start of the game's container to the first check. Default 5.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub initial_delay_seconds: i32,
    /// Default 5.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub period_seconds: i32,
    /// Default 3.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub failure_threshold: i32,
}

/// The sidecar that the game's SDK talks to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SdkServer {
    pub log_level: LogLevel,
    /// Default 9357.
    #[serde(skip_serializing_if = "is_default")]
    pub grpc_port: u16,
    /// Default 9358.
    #[serde(skip_serializing_if = "is_default")]
    pub http_port: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PlayersSpec {
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub initial_capacity: i64,
}

fn default_capacity() -> i64 {
    1000
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counter {
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub count: i64,
    #[serde(default = "default_capacity")]
    #[schemars(range(min = 0))]
    pub capacity: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct List {
    #[serde(default = "default_capacity")]
    #[schemars(range(min = 0, max = limits::LIST_CAPACITY))]
    pub capacity: i64,
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(length(max = limits::LIST_CAPACITY))]
    // Shared, since each waiting allocation has a copy of its server.
    pub values: Arc<Vec<String>>,
}

impl Counter {
    pub fn free(self) -> i64 {
        self.capacity.saturating_sub(self.count)
    }
}

impl List {
    /// How full the list is.
    pub fn usage(&self) -> Counter {
        Counter { count: self.values.len() as i64, capacity: self.capacity }
    }
}

/// Whether a node drain or the cluster autoscaler may evict the pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Eviction {
    pub safe: EvictionSafe,
}

/// Always 1. It backs the scale subresource, through which a disruption budget counts the pod.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct One(#[schemars(range(min = 1, max = 1))] i32);

impl Default for One {
    fn default() -> Self {
        Self(1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GameServerStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub state: State,
    /// The address of the node.
    #[serde(skip_serializing_if = "is_default")]
    pub address: String,
    /// Every address of the node, then those of the pod.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub addresses: Vec<Address>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub ports: Vec<StatusPort>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_until: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub players: Option<Players>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub counters: BTreeMap<String, Counter>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub lists: BTreeMap<String, List>,
    #[serde(skip_serializing_if = "is_default")]
    pub eviction: Option<Eviction>,
    pub immutable_replicas: One,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StatusPort {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Players {
    pub count: i64,
    pub capacity: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub ids: Vec<String>,
}

impl Port {
    /// Whether the host port comes from the pool.
    pub fn is_pooled(&self) -> bool {
        matches!(self.port_policy, PortPolicy::Dynamic | PortPolicy::Passthrough)
    }

    /// The number that players dial.
    pub fn public_number(&self) -> u16 {
        if self.port_policy == PortPolicy::None { self.container_port } else { self.host_port }
    }
}

impl GameServer {
    pub fn state(&self) -> State {
        self.status.state
    }

    pub fn is_being_deleted(&self) -> bool {
        self.is_terminating() || self.state() == State::Shutdown
    }

    /// Neither failed nor on its way out.
    pub fn is_live(&self) -> bool {
        !self.is_terminating() && !self.state().is_final()
    }

    /// Set on a development server, which runs outside the cluster and has no pod.
    pub fn dev_address(&self) -> Option<&str> {
        self.annotation(keys::DEV_ADDRESS).map(str::trim)
    }

    /// The SDK that the game says it uses, in an annotation or a label.
    pub fn sdk(&self) -> Option<&str> {
        self.annotation(keys::SDK).or(self.label(keys::SDK)).map(str::trim)
    }

    pub fn uses_gsdk(&self) -> bool {
        self.sdk().is_some_and(|sdk| sdk.eq_ignore_ascii_case("gsdk"))
    }

    /// Whether another workload runs the pod. Every server with a pod of its own has the finalizer.
    pub fn is_adopted(&self) -> bool {
        self.annotation(keys::ADOPTED).is_some() && !self.has_finalizer()
    }

    /// The container that listens on `container_port`.
    pub fn container_with(&self, container_port: u16) -> &str {
        let port = self.spec.ports.iter().find(|port| port.container_port == container_port);
        port.map(|port| &port.container).filter(|name| !name.is_empty()).unwrap_or(&self.spec.container)
    }

    /// Why it has failed or is stuck, in the controller's words or else the sidecar's.
    pub fn problem(&self) -> Option<&str> {
        self.annotation(keys::PROBLEM).or(self.annotation(keys::SDK_PROBLEM))
    }

    pub fn fleet_name(&self) -> Option<&str> {
        self.label(keys::FLEET).filter(|name| !name.is_empty())
    }

    pub fn wants_route(&self) -> bool {
        self.annotation(keys::INGRESS_MODE).is_some()
    }

    /// Whether an allocation would return every address. A routed server is not allocated before its mark, which brings
    /// the pod's IP.
    pub fn may_become_ready(&self) -> bool {
        let has_pod_ip = self.status.addresses.iter().any(|address| address.kind == POD_IP);
        !self.status.address.is_empty() && (has_pod_ip || self.wants_route() || self.dev_address().is_some())
    }

    /// The sidecar's "no" counts from the moment that it is stored, before the controller has taken the mark down.
    pub fn is_routable(&self) -> bool {
        self.label(keys::ROUTABLE) == Some("true") && self.not_listening().is_none()
    }

    /// Whether players can get to the server: it has a working route, or asks for none.
    pub fn is_reachable(&self) -> bool {
        (self.is_routable() || !self.wants_route()) && !self.is_network_disabled()
    }
}
