//! The Services that may stand in front of a proxy.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{Release, Site};
use crate::{
    api::{LeanMeta, Meta, keys, resource},
    engine::{Cluster, Index, Key, Watch},
};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Front {
    #[serde(deserialize_with = "LeanMeta::deserialize")]
    metadata: ObjectMeta,
    spec: Spec,
    status: Status,
}
resource!(Front, "", "v1", "Service", "services");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
    ports: Vec<Port>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Port {
    name: String,
    port: u16,
    protocol: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: Balancer,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Balancer {
    ingress: Vec<BalancerAddress>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct BalancerAddress {
    ip: Option<String>,
    hostname: Option<String>,
}

impl Front {
    /// The addresses that the cluster gave it, and its release. Anyone can write `externalIPs`, so those do not count.
    fn terms(&self) -> Vec<String> {
        let balancer = self.status.load_balancer.ingress.iter().flat_map(|one| one.ip.iter().chain(&one.hostname));
        let release = Release::of(self).filter(|release| release.namespace == self.namespace());
        balancer.chain([&self.spec.cluster_ip]).cloned().chain(release.as_ref().map(term_of)).collect()
    }

    fn is_exposed(&self) -> bool {
        self.spec.kind != "ClusterIP" || !self.spec.external_ips.is_empty()
    }

    fn port_name(&self, numbers: &[u16]) -> Option<String> {
        let with = |number: &u16| self.spec.ports.iter().find(|port| port.port == *number && port.protocol == "TCP");
        numbers.iter().find_map(with).map(|port| port.name.clone())
    }
}

fn term_of(release: &Release) -> String {
    format!("{}/{}", release.namespace, release.name)
}

pub struct Fronts(Index<Front>);

impl Fronts {
    /// A server's own Service, on which its author can put any annotation, is never one.
    pub fn new(cluster: &mut Cluster) -> Self {
        let watch = Watch { label: Some(format!("!{}", keys::SERVER)), everywhere: true, ..Default::default() };
        let store = cluster.trimmed_store(watch, |service: &mut Front| {
            service.metadata.labels = None;
            service
                .metadata
                .annotations
                .iter_mut()
                .for_each(|all| all.retain(|key, _| key.starts_with("meta.helm.sh/")));
        });
        Self(Index::new(&store, Front::terms))
    }

    /// The proxy's Service, and its name for the first of `ports` that it has.
    pub fn find(&self, site: &Site, ports: &[u16]) -> Option<(Key, String)> {
        let addresses = site.published.iter().map(|published| &published.host).chain(&site.unvouched);
        let mut released = site.release.as_ref().map(|release| self.0.get(&term_of(release))).unwrap_or_default();
        // A release's other Services are for its webhook, its metrics or its page for unknown hosts.
        released.retain(|service| {
            service.is_exposed() || (site.published.is_empty() && service.port_name(&[80]).is_some())
        });
        let best = |services: Vec<Arc<Front>>| {
            let services = services.into_iter().filter_map(|service| Some((service.port_name(ports)?, service)));
            let (port_name, service) =
                services.min_by_key(|(_, service)| (!service.is_exposed(), service.created_at()))?;
            Some((Key::of(&*service), port_name))
        };
        best(addresses.flat_map(|address| self.0.get(address)).collect()).or_else(|| best(released))
    }
}
