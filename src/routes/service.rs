//! The headless Service behind an Ingress or HTTPRoute.

use serde_json::{Map, Value, json};

use super::{ChildKind, Facts, Link, Piece, Seen, backend::Target, shape::Shape, steps::Step};
use crate::api::{GameServer, Meta, keys, names};

pub const PORT_NAME: &str = "gameserver";

#[derive(Clone)]
pub struct Service;

impl ChildKind for Service {
    const GROUP: &str = "";
    const PIECE: Piece = Piece::Service;
    const PLURAL: &str = "services";
}

impl Seen<Service> {
    /// `port` and `targetPort`.
    pub fn port(&self) -> &Value {
        &self.body["spec"]["ports"][0]
    }
}

/// Whether the pod has our label. If not, Stadion writes the EndpointSlice.
pub fn can_select(server: &GameServer) -> bool {
    server.dev_address().is_none() && !server.is_adopted()
}

pub fn step(server: &GameServer, target: &Target, facts: &Facts) -> Option<Step<Service>> {
    // Made earlier, it would cost Kubernetes two more writes to fill in the address.
    let has_address = facts.pod.iter().any(|pod| pod.ips().next().is_some()) || server.dev_address().is_some();
    if facts.services.is_empty() && !has_address {
        return None;
    }
    let port = &target.route.port;
    let number = Some(port.public_number()).filter(|number| *number != 0).unwrap_or(port.container_port);
    let target_port = if server.dev_address().is_some() { port.host_port } else { port.container_port };
    let mut metadata = target.route.service_metadata.clone();
    for (key, value) in target.flavour.service_annotations() {
        metadata.annotations.entry(key.to_string()).or_insert(value.to_string());
    }
    let spec = json!({
        "type": "ClusterIP",
        "externalName": null,
        "clusterIP": "None",
        "selector": selector(server, facts),
        // A restarting sidecar makes the pod unready, but players should still be able to reconnect.
        "publishNotReadyAddresses": true,
        "ports": [{"name": PORT_NAME, "protocol": "TCP", "port": number, "targetPort": target_port}],
    });
    let shape = Shape { metadata: Some(metadata), body: json!({"spec": spec}), ..Default::default() };
    Step::toward(shape, &facts.services, server)
}

/// Isolating a server must work even while its annotations are broken.
pub fn isolation(server: &GameServer, facts: &Facts) -> Option<Step<Service>> {
    let shape = Shape { body: json!({"spec": {"selector": selector(server, facts)}}), ..Default::default() };
    Step::toward(shape, &facts.services, server).filter(|_| !facts.services.is_empty())
}

/// Exactly our keys, as any further one would hide the pod.
fn selector(server: &GameServer, facts: &Facts) -> Value {
    if !can_select(server) {
        return Value::Null;
    }
    let found = facts.services.first().and_then(|service| service.body["spec"]["selector"].as_object());
    let mut selector: Map<_, _> = found.into_iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect();
    selector.insert(keys::SERVER.into(), server.name().into());
    if server.is_network_disabled() {
        // No pod has this label. The route stays, and with it the server's hold on its URL.
        selector.insert(keys::ISOLATED.into(), "true".into());
    }
    selector.into()
}

/// The version of a route that leads through `routes` and the Service to the pod.
pub fn version<Kind: ChildKind>(server: &GameServer, routes: &[Seen<Kind>], facts: &Facts) -> Option<String> {
    let (route, service) = (routes.first()?, facts.services.first()?);
    let end = facts.pod.as_ref().map(|pod| pod.uid()).or(server.dev_address()).unwrap_or_default();
    let parts = format!("{} {} {} {} {end}", route.uid(), route.generation(), service.uid(), service.port());
    Some(names::digest(&parts, 6))
}

/// The links from the pod up to `routes`.
pub fn describe<Kind: ChildKind>(routes: &[Seen<Kind>], facts: &Facts) -> Vec<(Link, String)> {
    let (service, address) = (facts.services.first(), facts.pod.as_ref().and_then(|pod| pod.ips().next()));
    let port = service.map_or(&Value::Null, |service| &service.port()["targetPort"]);
    vec![
        (Link::Service, format!("{}, to port {port}", service.map(|service| service.name()).unwrap_or_default())),
        (Link::Endpoint, format!("{}, port {port}", address.unwrap_or("the server's address"))),
        (Link::Route, format!("{} {}", Kind::PIECE, routes.first().map(|route| route.name()).unwrap_or_default())),
    ]
}
