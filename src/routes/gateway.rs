//! Gateways: their listeners, and where they are.

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::proxies::{Published, Release, Site};
use crate::api::{Meta, resource};

pub const GROUP: &str = "gateway.networking.k8s.io";

#[derive(Clone, Debug, Deserialize)]
pub struct Gateway {
    metadata: ObjectMeta,
    spec: GatewaySpec,
    #[serde(default)]
    status: Addresses,
}
resource!(Gateway, GROUP, "v1", "Gateway", "gateways");

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct GatewaySpec {
    listeners: Vec<Listener>,
    #[serde(default)]
    addresses: Vec<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Addresses {
    addresses: Vec<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Address {
    value: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Listener {
    name: String,
    protocol: String,
    port: u16,
    hostname: Option<String>,
}

impl Gateway {
    /// Its status also counts the attached routes, which changes all the time and matters to none of them.
    pub fn differs_from(&self, other: &Self) -> bool {
        (&self.spec, &self.status, self.annotations()) != (&other.spec, &other.status, other.annotations())
    }

    fn listeners(&self, section: Option<&str>) -> impl Iterator<Item = &Listener> {
        self.spec.listeners.iter().filter(move |listener| section.is_none_or(|section| section == listener.name))
    }

    /// The hosts that a route with none of its own serves here.
    pub fn hostnames(&self, section: Option<&str>) -> impl Iterator<Item = &str> {
        self.listeners(section).filter_map(|listener| listener.hostname.as_deref())
    }

    /// The port of a listener that the route attaches to, and that takes `protocol` for `host`.
    pub fn port_for(&self, protocol: &str, host: &str, section: Option<&str>) -> Option<u16> {
        let covers = |pattern: &str| pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix));
        let takes = |one: &&Listener| one.protocol == protocol && one.hostname.as_deref().is_none_or(covers);
        self.listeners(section).find(takes).map(|listener| listener.port)
    }

    /// Where to probe a route in the namespace `home`.
    pub fn site(&self, home: &str, host: &str, section: Option<&str>) -> Site {
        // The server's author may have written this Gateway, and many proxies copy its spec's addresses to its status.
        let is_authors = self.namespace() == home;
        let is_echo = |address: &&Address| is_authors && self.spec.addresses.contains(address);
        let (echoed, published): (Vec<_>, Vec<_>) = self.status.addresses.iter().partition(is_echo);
        Site {
            name: self.name().into(),
            published: published.iter().map(|one| Published { host: one.value.clone(), ports: Vec::new() }).collect(),
            unvouched: echoed.iter().map(|one| one.value.clone()).collect(),
            release: Release::of(self).filter(|release| !is_authors && release.namespace == self.namespace()),
            plain_port: self.port_for("HTTP", host, section),
            tls_port: self.port_for("HTTPS", host, section),
            service: None,
        }
    }
}
