//! Whether the Service leads to the server, and the EndpointSlice that Stadion writes where no selector can.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{
    Child, ChildKind, Facts, Piece, Reason, Seen,
    child::items,
    flavour::Flavour,
    service::{PORT_NAME, Service, can_select},
    shape::Shape,
    steps::Step,
};
use crate::api::{GameServer, Meta, TemplateMeta};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "stadion.dev");

#[derive(Clone)]
pub struct EndpointSlice;

impl ChildKind for EndpointSlice {
    const GROUP: &str = "discovery.k8s.io";
    const PIECE: Piece = Piece::EndpointSlice;
    const PLURAL: &str = "endpointslices";
}

impl Child<EndpointSlice> {
    pub fn is_ours(&self) -> bool {
        self.label(MANAGED_BY.0) == Some(MANAGED_BY.1)
    }
}

impl Seen<EndpointSlice> {
    /// The addresses that a proxy would dial, each with whether it is also `serving`.
    pub fn ready(&self) -> impl Iterator<Item = (&str, bool)> {
        let ready = items(&self.body["endpoints"]).filter(|endpoint| endpoint["conditions"]["ready"] != false);
        ready.filter_map(|endpoint| {
            Some((endpoint["addresses"][0].as_str()?, endpoint["conditions"]["serving"] != false))
        })
    }

    /// If it leads the Service's port to one of these addresses, whether that is `serving`.
    fn offer(&self, service: &Seen<Service>, addresses: &[&str]) -> Option<bool> {
        let is_for_port = self.body["ports"][0]["port"] == service.port()["targetPort"]
            && self.label(SERVICE_NAME) == Some(service.name());
        self.ready().find(|(address, _)| is_for_port && addresses.contains(address)).map(|(_, is_serving)| is_serving)
    }
}

/// The slice goes with the pod, even while Stadion is down.
pub fn owner(server: &GameServer, facts: &Facts) -> Option<OwnerReference> {
    let owner = if server.dev_address().is_some() { server.as_owner() } else { facts.pod.as_ref()?.as_owner() };
    // Blocking would need the right to change the pod's finalizers.
    Some(OwnerReference { block_owner_deletion: None, ..owner })
}

fn addresses<'a>(server: &'a GameServer, facts: &'a Facts) -> Vec<&'a str> {
    server.dev_address().into_iter().chain(facts.pod.iter().flat_map(|pod| pod.ips())).collect()
}

/// The best offer among the slices that Kubernetes keeps for the Service.
fn kubernetes_offer(service: &Seen<Service>, addresses: &[&str], facts: &Facts) -> Option<bool> {
    let slices =
        facts.other_slices.iter().filter(|slice| slice.is_controlled_by(&**service) && !slice.is_terminating());
    slices.filter_map(|slice| slice.offer(service, addresses)).max()
}

pub fn step(server: &GameServer, facts: &Facts) -> Option<Step<EndpointSlice>> {
    let (service, addresses) = (facts.services.first()?, addresses(server, facts));
    let is_forbidden = server.dev_address().is_some() && !facts.allows_dev_address;
    if facts.pod.iter().any(|pod| pod.has_ended()) || server.is_network_disabled() {
        return Step::remove(&facts.own_slices);
    }
    if can_select(server) {
        // A Service that was made with no selector keeps its slice until Kubernetes' own can carry every player.
        return Step::remove(&facts.own_slices).filter(|_| kubernetes_offer(service, &addresses, facts) == Some(true));
    }
    let address = addresses.first().filter(|_| !is_forbidden)?;
    let mut endpoint =
        json!({"addresses": [address], "conditions": {"ready": true, "serving": true, "terminating": false}});
    if let Some(pod) = &facts.pod {
        endpoint["nodeName"] = json!(pod.spec.node_name);
        endpoint["targetRef"] =
            json!({"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()});
    }
    let labels = [(SERVICE_NAME, service.name()), MANAGED_BY].map(|(key, value)| (key.into(), value.into())).into();
    let body = json!({
        "addressType": if address.contains(':') { "IPv6" } else { "IPv4" },
        "endpoints": [endpoint],
        "ports": [{"name": PORT_NAME, "protocol": "TCP", "port": service.port()["targetPort"]}],
    });
    let metadata = Some(TemplateMeta { labels, ..Default::default() });
    Step::toward(Shape { metadata, body, ..Default::default() }, &facts.own_slices, server)
}

/// Why a proxy of this flavour would not get from the Service to the game.
pub fn faults(server: &GameServer, flavour: Flavour, facts: &Facts) -> Vec<Reason> {
    let Some(service) = facts.services.first() else { return vec![Reason::Missing(Piece::Service)] };
    let (pod, addresses) = (facts.pod.as_ref().filter(|_| server.dev_address().is_none()), addresses(server, facts));
    if pod.is_none() && server.dev_address().is_none() {
        return vec![Reason::NoPod];
    }
    let target_port = Value::as_u64(&service.port()["targetPort"]).and_then(|port| port.try_into().ok());
    let container = server.container_with(target_port.unwrap_or_default());
    let unready = pod.filter(|pod| !pod.is_serving(container)).map(|_| Reason::Unready { container: container.into() });

    // A replaced pod's slice stays until the garbage collector gets to it.
    let mut offered = facts.own_slices.iter().chain(&facts.other_slices).flat_map(Seen::ready);
    let strays = offered.any(|(address, _)| !addresses.contains(&address)).then_some(Reason::StrayEndpoint);

    let own_offer = facts.own_slices.first().and_then(|slice| slice.offer(service, &addresses));
    let lack = match own_offer.max(kubernetes_offer(service, &addresses, facts)) {
        Some(is_serving) if is_serving || !flavour.needs_a_ready_pod() => None,
        Some(_) if unready.is_none() && pod.is_some_and(|pod| !pod.is_ready()) => {
            let mut containers = pod.iter().flat_map(|pod| pod.container_statuses());
            Some(Reason::PodUnready { container: containers.find(|one| !one.ready).map(|one| one.name.clone()) })
        }
        _ => Some(Reason::NoEndpoint),
    };
    [unready, strays, lack].into_iter().flatten().collect()
}
