//! Which port a route leads to, and the sidecar's word that the game does not listen there.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{GameServer, Meta, Port, Protocol, is_default, keys};

pub const AFTER_ALLOCATION: &str = "after-allocation";

/// What the sidecar saw in the pod's socket table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NotListening {
    pub port: u16,
    /// The port is open, but only at this address, which no proxy dials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_at: Option<std::net::IpAddr>,
    /// Some ports that are open instead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: Vec<u16>,
}

impl fmt::Display for NotListening {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let port = self.port;
        match (self.only_at, Vec::from_iter(self.open.iter().map(u16::to_string)).join(", ")) {
            (Some(address), _) => {
                write!(f, "the game listens on port {port} only at {address}, which no proxy reaches")
            }
            (None, open) if open.is_empty() => write!(f, "the game does not listen on TCP port {port}"),
            (None, open) => write!(f, "the game does not listen on TCP port {port}, but on {open}"),
        }
    }
}

impl GameServer {
    /// The port that a route leads to: the one named, else the first TCP port, else the first.
    pub fn routed_port(&self) -> Option<&Port> {
        let ports = &self.spec.ports;
        let Some(name) = self.annotation(keys::ROUTE_PORT).map(str::trim).filter(|name| !name.is_empty()) else {
            return ports.iter().find(|port| port.protocol != Protocol::UDP).or(ports.first());
        };
        // A TCPUDP port is stored as two.
        let named = |name: &str| {
            let found = ports.iter().filter(|port| port.name.eq_ignore_ascii_case(name));
            found.min_by_key(|port| port.protocol == Protocol::UDP)
        };
        named(name).or_else(|| named(&format!("{name}-tcp")))
    }

    pub fn listens_after_allocation(&self) -> bool {
        self.annotation(keys::LISTENS).is_some_and(|when| when.trim().eq_ignore_ascii_case(AFTER_ALLOCATION))
    }

    /// The port that the game must have open from Ready on.
    pub fn port_to_listen_on(&self) -> Option<u16> {
        let must_listen = self.wants_route() && !self.listens_after_allocation();
        self.routed_port().filter(|_| must_listen).map(|port| port.container_port)
    }

    /// A report on any other port is out of date.
    pub fn not_listening(&self) -> Option<NotListening> {
        let report: NotListening = serde_json::from_str(self.annotation(keys::NOT_LISTENING)?).ok()?;
        (self.port_to_listen_on() == Some(report.port)).then_some(report)
    }

    /// Whether the mark stands only because the game is not Ready yet. The controller must then see Ready first.
    pub fn is_marked_on_trust(&self) -> bool {
        self.annotation(keys::INGRESS_READY) == Some("true") && self.wants_route() && !self.is_routable()
    }
}
