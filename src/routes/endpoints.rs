//! The EndpointSlice that Stadion writes for a Service with no selector.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{
    Routes,
    child::{Child, ChildKind, Children, items},
    keeper::{Part, Shape, Want, current},
    service::{PORT_NAME, Service},
};
use crate::{
    api::{GameServer, Meta, TemplateMeta},
    engine::Pass,
};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "stadion.dev");

#[derive(Clone)]
pub struct EndpointSlice;

impl ChildKind for EndpointSlice {
    const GROUP: &str = "discovery.k8s.io";
    const KIND: &str = "EndpointSlice";
    const PLURAL: &str = "endpointslices";
}

impl Child<EndpointSlice> {
    pub(super) fn is_ours(&self) -> bool {
        self.label(MANAGED_BY.0) == Some(MANAGED_BY.1)
    }

    /// Whether a proxy that reads this slice would dial any but these addresses.
    pub fn strays_from(&self, addresses: &[&str]) -> bool {
        let strays = |endpoint: &Value| addresses.iter().all(|address| endpoint["addresses"][0] != *address);
        items(&self.body()["endpoints"]).any(|endpoint| endpoint["conditions"]["ready"] != false && strays(endpoint))
    }

    /// Whether a proxy that reads this slice would dial that address and port.
    pub fn offers(&self, address: &str, port: &Value) -> bool {
        let body = self.body();
        let is_ready =
            |endpoint: &Value| endpoint["addresses"][0] == address && endpoint["conditions"]["ready"] != false;
        body["ports"][0]["port"] == *port && items(&body["endpoints"]).any(is_ready)
    }
}

impl Part for EndpointSlice {
    fn children(routes: &Routes) -> &Children<Self> {
        &routes.slices
    }

    /// The slice goes with the pod, even while Stadion is down, so it cannot point at the next user of the address.
    fn owner(routes: &Routes, server: &GameServer) -> Option<OwnerReference> {
        let owner = if server.dev_address().is_some() { server.as_owner() } else { routes.pods.of(server)?.as_owner() };
        // Blocking would need the right to change the pod's finalizers.
        Some(OwnerReference { block_owner_deletion: None, ..owner })
    }

    fn want(routes: &Routes, pass: &Pass<GameServer>, _: Option<&Child<Self>>) -> Want {
        let Some(service) = current::<Service>(routes, pass) else { return Want::Untouched };
        let pod = routes.pods.of(pass);
        let has_ended = pod.as_ref().is_some_and(|pod| pod.has_ended());
        if !service.is_direct() || has_ended || pass.is_network_disabled() {
            return Want::Absent;
        }
        let address = match pass.dev_address() {
            Some(address) => Some(address).filter(|address| routes.options.policy.allows_dev_address(address)),
            None => pod.as_ref().and_then(|pod| pod.ips().next()),
        };
        let Some(address) = address else { return Want::Untouched };
        let mut endpoint =
            json!({"addresses": [address], "conditions": {"ready": true, "serving": true, "terminating": false}});
        if let Some(pod) = &pod {
            endpoint["nodeName"] = json!(pod.spec.node_name);
            endpoint["targetRef"] =
                json!({"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()});
        }
        let labels = [(SERVICE_NAME, service.name()), MANAGED_BY];
        let labels = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let body = json!({
            "addressType": if address.contains(':') { "IPv6" } else { "IPv4" },
            "endpoints": [endpoint],
            "ports": [{"name": PORT_NAME, "protocol": "TCP", "port": service.port()["targetPort"]}],
        });
        Want::Present(Shape {
            metadata: Some(TemplateMeta { labels, ..Default::default() }),
            body,
            ..Default::default()
        })
    }
}
