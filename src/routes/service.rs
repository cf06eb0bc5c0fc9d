use serde_json::{Map, Value, json};

use super::{
    Routes,
    child::{Child, ChildKind, Children},
    keeper::{Part, Shape, Want},
    options::Endpoints,
    plan::Plan,
};
use crate::{
    api::{GameServer, Meta, keys},
    engine::Pass,
};

pub const PORT_NAME: &str = "gameserver";
const DIRECT: &str = "direct";

#[derive(Clone)]
pub struct Service;

impl ChildKind for Service {
    const GROUP: &str = "";
    const KIND: &str = "Service";
    const PLURAL: &str = "services";
}

impl Child<Service> {
    /// Whether Stadion writes its EndpointSlice. A label says so, since a missing selector may be only an edit.
    pub fn is_direct(&self) -> bool {
        self.label(keys::ENDPOINTS) == Some(DIRECT)
    }

    /// `port` and `targetPort`.
    pub fn port(&self) -> Value {
        self.body()["spec"]["ports"][0].take()
    }
}

impl Part for Service {
    fn children(routes: &Routes) -> &Children<Self> {
        &routes.services
    }

    fn want(routes: &Routes, pass: &Pass<GameServer>, present: Option<&Child<Self>>) -> Want {
        let pod = routes.pods.of(pass);
        let cannot_be_selected = pass.dev_address().is_some() || pass.is_adopted();
        let is_direct =
            cannot_be_selected || present.map_or(routes.options.endpoints == Endpoints::Direct, Child::is_direct);
        let selector = if is_direct { Value::Null } else { selector(pass, present) };

        let Some(target) = Plan::target(pass) else {
            // Isolating a server must work even while its annotations are broken.
            let isolation = Shape { body: json!({"spec": {"selector": selector}}), ..Default::default() };
            return if present.is_some() { Want::Present(isolation) } else { Want::Untouched };
        };
        // Made earlier, it would cost Kubernetes two more writes to fill in the address.
        let has_address = pod.is_some_and(|pod| pod.ips().next().is_some()) || pass.dev_address().is_some();
        if present.is_none() && !has_address {
            return Want::Untouched;
        }
        let port = &target.route.port;
        let number = Some(port.public_number()).filter(|number| *number != 0).unwrap_or(port.container_port);
        let target_port = if pass.dev_address().is_some() { port.host_port } else { port.container_port };
        let mut metadata = target.route.service_metadata.clone();
        metadata.labels.extend(is_direct.then(|| (keys::ENDPOINTS.into(), DIRECT.into())));
        let spec = json!({
            "type": "ClusterIP",
            "externalName": null,
            "clusterIP": "None",
            "selector": selector,
            // A restarting sidecar makes the pod unready, but players must still be able to reconnect.
            "publishNotReadyAddresses": true,
            "ports": [{"name": PORT_NAME, "protocol": "TCP", "port": number, "targetPort": target_port}],
        });
        Want::Present(Shape { metadata: Some(metadata), body: json!({"spec": spec}), ..Default::default() })
    }
}

/// Exactly our keys, as any further one would hide the pod.
fn selector(server: &GameServer, present: Option<&Child<Service>>) -> Value {
    let found = present.map(|service| service.body()["spec"]["selector"].take()).unwrap_or_default();
    let mut selector: Map<_, _> =
        found.as_object().into_iter().flatten().map(|(key, _)| (key.clone(), Value::Null)).collect();
    selector.insert(keys::SERVER.into(), server.name().into());
    if server.is_network_disabled() {
        // No pod has this label. The route stays, and with it the server's hold on its URL.
        selector.insert(keys::ISOLATED.into(), "true".into());
    }
    selector.into()
}
