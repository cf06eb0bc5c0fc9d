//! Finds the proxy of a class or Gateway, and its replicas, from what only the proxy's owner can write.

mod front;
mod statuses;

use std::{net::SocketAddr, str::FromStr, sync::Arc, time::Duration};

use http::Uri;
use kube::api::ListParams;

use self::{front::Fronts, statuses::Statuses};
use super::{Child, EndpointSlice, Ingress, Seen, child::items, endpoints::SERVICE_NAME};
use crate::{
    api::{Meta, keys, limits},
    engine::{Cluster, Key, Memo, Sender, Store},
};

/// How long a proxy's replicas are remembered.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A status may list ports without saying which is for what. This many are tried.
const MOST_PORTS: usize = 4;

/// One `--probe-proxy`.
#[derive(Clone, Debug)]
pub struct NamedProxy {
    pub name: String,
    is_tls: bool,
    host: String,
    port: u16,
}

impl FromStr for NamedProxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').and_then(|(name, url)| Some((name, url.trim().parse::<Uri>().ok()?)));
        let parts = parts.filter(|(_, url)| matches!(url.scheme_str(), Some("http" | "https")) && url.path() == "/");
        let (name, url) = parts.ok_or("expected NAME=URL, such as traefik=http://traefik.traefik.svc:80")?;
        let (is_tls, host) =
            (url.scheme_str() == Some("https"), url.host().unwrap_or_default().trim_matches(['[', ']']));
        Ok(Self {
            name: name.trim().into(),
            is_tls,
            host: host.into(),
            port: url.port_u16().unwrap_or(usual_port(is_tls)),
        })
    }
}

fn usual_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}

/// Whether a class or Gateway asks not to be probed.
pub fn is_trusted(object: &impl Meta) -> bool {
    object
        .annotation(keys::PROBE)
        .or(object.label(keys::PROBE))
        .is_some_and(|how| how.trim().eq_ignore_ascii_case("none"))
}

/// What is known of where one route's proxy is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// Of the class or Gateway.
    pub name: String,
    pub published: Vec<Published>,
    /// Addresses that a server's author may have chosen. They are never dialled, but may identify a load balancer.
    pub unvouched: Vec<String>,
    pub release: Option<Release>,
    /// A Gateway's listeners.
    pub plain_port: Option<u16>,
    pub tls_port: Option<u16>,
    /// The router's Service, where that is itself the way in.
    pub service: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Published {
    pub host: String,
    pub ports: Vec<u16>,
}

/// The Helm release that made an object. The proxy's Service is in the same one as its class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Release {
    pub namespace: String,
    pub name: String,
}

impl Release {
    pub fn of(object: &impl Meta) -> Option<Self> {
        let namespace = object.annotation("meta.helm.sh/release-namespace")?.into();
        Some(Self { namespace, name: object.annotation("meta.helm.sh/release-name")?.into() })
    }
}

/// One way to reach a proxy. Each address that it stands for is a replica.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    pub is_tls: bool,
    target: WayTarget,
}

#[cfg(test)]
impl Way {
    pub fn plain() -> Self {
        Self { is_tls: false, target: WayTarget::Hosts(Vec::new()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum WayTarget {
    Pods { service: Key, port_name: String },
    Hosts(Vec<(String, u16)>),
}

pub struct Proxies {
    named: Vec<NamedProxy>,
    fronts: Fronts,
    statuses: Arc<Statuses>,
    replicas: Memo<Way, Result<Vec<SocketAddr>, String>>,
    sender: Sender,
}

impl Proxies {
    pub fn new(cluster: &mut Cluster, ingresses: &Store<Child<Ingress>>, named: Vec<NamedProxy>) -> Self {
        let (fronts, statuses) = (Fronts::new(cluster), Statuses::new(ingresses));
        Self { named, fronts, statuses, replicas: Memo::new(FRESH_FOR), sender: cluster.sender.clone() }
    }

    /// The addresses in the statuses of a class's Ingresses.
    pub fn published(&self, class: &str) -> Vec<Published> {
        self.statuses.published(class)
    }

    /// Whether the proxy is still working through new Ingresses.
    pub fn is_busy(&self, site: &Site) -> bool {
        self.statuses.are_arriving(&site.name)
    }

    /// The best way first.
    pub fn ways(&self, site: &Site, is_tls: bool) -> Vec<Way> {
        let named = Vec::from_iter(self.named.iter().filter(|proxy| proxy.name == site.name));
        if !named.is_empty() {
            return named_ways(&named, is_tls);
        }
        if let Some(service) = site.service.clone() {
            return vec![Way {
                is_tls,
                target: WayTarget::Pods { service, port_name: super::route::scheme(is_tls).into() },
            }];
        }
        let listener = if is_tls { site.tls_port } else { site.plain_port };
        // A listener's port may be the pod's, behind a Service on the usual one.
        let mut ports = Vec::from_iter(listener.into_iter().chain([usual_port(is_tls)]));
        ports.dedup();
        let pods = self.fronts.find(site, &ports).map(|(service, port_name)| WayTarget::Pods { service, port_name });

        let listed = site.published.first().map(|published| &*published.ports).unwrap_or_default();
        if !listed.is_empty() && !listed.contains(&usual_port(is_tls)) {
            ports = listed.iter().copied().take(MOST_PORTS).collect();
        }
        let at_port = |port| WayTarget::Hosts(site.published.iter().map(|one| (one.host.clone(), port)).collect());
        let published = ports.into_iter().map(at_port).filter(|_| !site.published.is_empty());
        pods.into_iter().chain(published).map(|target| Way { is_tls, target }).collect()
    }

    pub async fn replicas(&self, way: &Way) -> Result<Vec<SocketAddr>, String> {
        let find = async {
            let mut found = match &way.target {
                WayTarget::Pods { service, port_name } => self.pods(service, port_name).await?,
                WayTarget::Hosts(hosts) => resolve(hosts).await?,
            };
            found.sort();
            found.dedup();
            found.truncate(limits::PROXY_REPLICAS);
            Ok(found)
        };
        self.replicas.get_or(way.clone(), find).await
    }

    /// Read when needed, as a watch would bring every EndpointSlice in the cluster.
    async fn pods(&self, service: &Key, port_name: &str) -> Result<Vec<SocketAddr>, String> {
        let (mut pods, params) =
            (Vec::new(), ListParams::default().labels(&format!("{SERVICE_NAME}={}", service.name())));
        let listing = self.sender.list::<Child<EndpointSlice>>(service.namespace(), params, |slice| {
            let Ok(slice) = slice.map(|slice| Seen::from(Arc::new(slice))) else { return };
            let port = items(&slice.body["ports"]).find(|port| port["name"].as_str().unwrap_or_default() == port_name);
            let port = port.and_then(|port| u16::try_from(port["port"].as_u64()?).ok());
            pods.extend(slice.ready().filter_map(|(address, _)| Some(SocketAddr::new(address.parse().ok()?, port?))));
        });
        listing.await.map_err(|error| format!("the endpoints of {service} cannot be read: {error}"))?;
        Ok(pods)
    }
}

/// With no URL of the wanted scheme, the same hosts are tried on its usual port, and then as they were given.
fn named_ways(named: &[&NamedProxy], is_tls: bool) -> Vec<Way> {
    let given = |is_tls| {
        let urls = named.iter().filter(|proxy| proxy.is_tls == is_tls);
        Vec::from_iter(urls.map(|proxy| (proxy.host.clone(), proxy.port)))
    };
    let way = |is_tls, hosts| Way { is_tls, target: WayTarget::Hosts(hosts) };
    if !given(is_tls).is_empty() {
        return vec![way(is_tls, given(is_tls))];
    }
    let guessed = given(!is_tls).into_iter().map(|(host, _)| (host, usual_port(is_tls))).collect();
    vec![way(is_tls, guessed), way(!is_tls, given(!is_tls))]
}

async fn resolve(hosts: &[(String, u16)]) -> Result<Vec<SocketAddr>, String> {
    let (mut found, mut failure) = (Vec::new(), None);
    for (host, port) in hosts {
        match tokio::net::lookup_host((&**host, *port)).await {
            Ok(addresses) => found.extend(addresses),
            Err(error) => failure = Some(format!("{host}: {error}")),
        }
    }
    failure.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}
