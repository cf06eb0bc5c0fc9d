//! Building GameServers, and reading objects.

use serde_json::{Value, json};
use stadion_cluster::{GATEWAY, INGRESS_CLASS, image, simulated};

/// The port on which the game listens unless `PORT` says otherwise.
pub const GAME_PORT: u16 = 7654;

/// `base` with a merge patch applied: `null` removes a field, and an array replaces the whole array.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// A GameServer's template: one TCP port, and one container `game` that runs the puppet.
#[derive(Clone)]
pub struct Server(Value);

impl Server {
    /// On the real node. The test needs the option `containers`.
    pub fn real() -> Self {
        Self(json!({"metadata": {}, "spec": {
            "ports": [{"name": "web", "containerPort": GAME_PORT, "protocol": "TCP"}],
            "template": {"spec": {"containers": [{"name": "game", "image": image::PUPPET}]}},
        }}))
    }

    /// On a simulated node, where the pod starts and the game calls Ready, but every connection is refused.
    pub fn simulated() -> Self {
        Self::real().pod(simulated::placement())
    }

    /// Routed by an Ingress at `<name>.<domain>`.
    pub fn domain_route(self, domain: &str) -> Self {
        self.route("domain", "octops.io/gameserver-ingress-domain", domain)
    }

    /// Routed by an Ingress at `<host>/<name>`.
    pub fn path_route(self, host: &str) -> Self {
        self.route("path", "octops.io/gameserver-ingress-fqdn", host)
    }

    fn route(self, mode: &str, key: &str, hosts: &str) -> Self {
        let class = self.0.annotation("octops.io/ingress-class-name").unwrap_or(INGRESS_CLASS).to_owned();
        self.annotation("octops.io/gameserver-ingress-mode", mode).annotation(key, hosts).class(&class)
    }

    /// Has the router serve the route.
    pub fn by_router(self) -> Self {
        self.annotation("stadion.dev/router", "true")
    }

    pub fn class(self, name: &str) -> Self {
        self.annotation("octops.io/ingress-class-name", name)
    }

    /// Has the Ingress end TLS with the certificate in this Secret.
    pub fn with_tls(self, secret: &str) -> Self {
        self.annotation("octops.io/terminate-tls", "true").annotation("octops.io/tls-secret-name", secret)
    }

    /// Makes the route an HTTPRoute on the cluster's Gateway. The test needs the option `gateway`.
    pub fn through_gateway(self) -> Self {
        self.merge(json!({"metadata": {"annotations": {
            "octops.io/router-backend": "gateway",
            "octops.io/gateway-name": GATEWAY,
            "octops.io/gateway-namespace": GATEWAY,
            "octops.io/ingress-class-name": null,
        }}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Merges into the GameServer's spec.
    pub fn spec(self, patch: Value) -> Self {
        self.merge(json!({"spec": patch}))
    }

    /// Merges into the pod's spec.
    pub fn pod(self, patch: Value) -> Self {
        self.spec(json!({"template": {"spec": patch}}))
    }

    /// Merges into the game's container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0["spec"]["template"]["spec"]["containers"][0], &patch);
        self
    }

    /// The puppet's arguments are in `tests/puppet/puppet.rs`.
    /// A simulated node takes `--never-ready` and `--never-start`.
    pub fn behaving(self, arguments: &[&str]) -> Self {
        self.container(json!({"args": arguments}))
    }

    fn merge(self, patch: Value) -> Self {
        Self(merged(self.0, patch))
    }

    pub fn template(&self) -> Value {
        self.0.clone()
    }

    /// A GameServer.
    pub fn named(&self, name: &str) -> Value {
        merged(
            self.template(),
            json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": name}}),
        )
    }

    /// A Fleet.
    pub fn fleet(&self, name: &str, replicas: usize) -> Value {
        merged(self.set(name, replicas), json!({"kind": "Fleet"}))
    }

    /// A GameServerSet.
    pub fn set(&self, name: &str, replicas: usize) -> Value {
        json!({
            "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "metadata": {"name": name},
            "spec": {"replicas": replicas, "template": self.0},
        })
    }
}

/// A FleetAutoscaler for the Fleet `name`, which keeps no server that nobody waits for.
pub fn from_zero(name: &str, most: usize) -> Value {
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": 0, "maxReplicas": most}});
    json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": name},
        "spec": {"fleetName": name, "policy": policy},
    })
}

/// Shorthands for reading an object. Missing text reads as empty.
pub trait Object {
    /// The text at a JSON pointer, such as `/status/podIP`.
    fn text(&self, pointer: &str) -> &str;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn label(&self, key: &str) -> Option<&str>;
    /// The status condition of that type, or `null`.
    fn condition(&self, kind: &str) -> &Value;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn state(&self) -> &str {
        self.text("/status/state")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn is_ready(&self) -> bool {
        self.state() == "Ready" && !self.is_deleting()
    }

    /// Whether it has the mark `octops.io/ingress-ready`.
    fn is_routed(&self) -> bool {
        self.annotation("octops.io/ingress-ready") == Some("true")
    }

    /// Whether an allocation could take it, or a player join it.
    fn is_playable(&self) -> bool {
        self.is_ready() && self.is_routed() && self.label("stadion.dev/routable") == Some("true")
    }

    fn route_problem(&self) -> &str {
        self.annotation("stadion.dev/route-problem").unwrap_or_default()
    }

    fn url(&self) -> &str {
        self.annotation("stadion.dev/url").unwrap_or_default()
    }
}

impl Object for Value {
    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
}
