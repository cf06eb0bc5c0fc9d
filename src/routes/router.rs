//! The router backend. It has no objects: the version that is stored on the server tells the router what to serve.

use serde::{Deserialize, Serialize};

use super::{
    Facts, Flavour, Link, Reason, Route, Via,
    backend::{Backend, Signals, Target},
    claim::Claim,
    proxies::Site,
    steps::{Step, Steps},
};
use crate::api::{GameServer, Meta, keys, limits};

/// The name of the router's Service, in Stadion's namespace.
pub const SERVICE: &str = "stadion-router";
/// The router answers a probe for this path itself, with this text.
pub const GREETING: (&str, &str) = ("/.stadion/router", "This is Stadion's router.\n");

/// What the router serves for one server. It names no address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub hosts: Vec<String>,
    /// Empty in domain mode.
    pub prefix: String,
    pub strips_prefix: bool,
    pub port: u16,
    /// The uid of the pod that was seen to listen, where no sidecar says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialled: Option<String>,
}

impl Served {
    /// The server's author could have written it, so it counts only for a host or path with the server's name.
    pub fn on(server: &GameServer) -> Option<Self> {
        let text = server.annotation(keys::VERIFIED_ROUTE).filter(|text| text.starts_with('{'))?;
        let (served, label) = (serde_json::from_str::<Self>(text).ok()?, server.name().replace('.', "-"));
        let is_named = match served.prefix.strip_prefix('/') {
            Some(name) => name == server.name(),
            None => served.prefix.is_empty() && served.hosts.iter().all(|host| host.split('.').next() == Some(&label)),
        };
        (is_named && served.hosts.len() <= limits::HOSTS).then_some(served)
    }

    pub fn claims(&self) -> Vec<Claim> {
        Claim::on_each(&self.hosts, &self.prefix)
    }

    /// As the annotations ask for it, or failing those as it is.
    fn of(server: &GameServer, facts: &Facts) -> Option<Self> {
        let Some(route) = facts.reading.route.as_ref().filter(|route| route.is_by_router()) else {
            return Self::on(server);
        };
        Some(Self {
            hosts: route.hosts.iter().map(|host| host.name.clone()).collect(),
            prefix: route.prefix.clone(),
            strips_prefix: route.strip_prefix,
            port: route.port.container_port,
            dialled: facts.pod.as_ref().filter(|_| !facts.has_sidecar).map(|pod| pod.uid().into()),
        })
    }
}

fn absence(route: &Route, facts: &Facts) -> Option<Reason> {
    match route.hosts.iter().zip(&facts.router.entrances).find(|(_, entrance)| entrance.is_none()) {
        _ if !facts.router.is_installed => Some(Reason::NoRouter),
        unserved => unserved.map(|(host, _)| Reason::NoEntrance { domain: route.domain_of(host) }),
    }
}

pub struct Router;

impl Backend for Router {
    fn name(&self) -> &'static str {
        "router"
    }

    fn fit(&self, server: &GameServer, route: Route, facts: &Facts) -> Result<Target, Reason> {
        let entrances = &facts.router.entrances;
        let absence = absence(&route, facts);
        let ends_tls = route.via == Via::Router { wants_tls: true }
            || (absence.is_none() && entrances.iter().flatten().all(|entrance| entrance.ends_tls));
        let domains = Vec::from_iter(entrances.iter().flatten().filter_map(|entrance| entrance.question.clone()));
        let must_dial = !facts.has_sidecar && !server.listens_after_allocation() && !domains.is_empty();
        let proxy = must_dial.then(Site::default);
        Ok(Target { route, flavour: Flavour::Other, ends_tls, proxy, domains, absence, warnings: Vec::new() })
    }

    fn build(&self, _: &GameServer, _: &Target, facts: &Facts, steps: &mut Steps) {
        if facts.ingresses.is_empty() && facts.http_routes.is_empty() {
            (steps.service, steps.slice) = (Step::remove(&facts.services), Step::remove(&facts.own_slices));
        }
    }

    fn retire(&self, _: &Facts, _: &mut Steps) {}

    fn version(&self, server: &GameServer, facts: &Facts) -> Option<String> {
        serde_json::to_string(&Served::of(server, facts)?).ok()
    }

    fn examine(&self, server: &GameServer, facts: &Facts) -> Signals {
        let container = server.container_with(Served::of(server, facts).map_or(0, |served| served.port));
        let fault = match &facts.pod {
            Some(pod) if pod.is_serving(container) && pod.ips().next().is_some() => None,
            Some(_) => Some(Reason::Unready { container: container.into() }),
            None => Some(Reason::NoPod),
        };
        let doubt = (facts.router.is_installed && facts.router.replicas == 0).then_some(Reason::RouterDown);
        // The stored version says nothing of the way to the router, so a mark that has fallen is earned again.
        let route = facts.reading.route.as_ref().filter(|route| route.is_by_router());
        let needs_new_proof = route.is_some_and(|route| !server.is_routable() || absence(route, facts).is_some());
        Signals { faults: fault.into_iter().collect(), doubts: doubt.into_iter().collect(), needs_new_proof }
    }

    fn describe(&self, facts: &Facts) -> Vec<(Link, String)> {
        let address = facts.pod.as_ref().and_then(|pod| pod.ips().next()).unwrap_or_default();
        let port = facts.reading.route.as_ref().map_or(0, |route| route.port.container_port);
        let entrances = Vec::from_iter(facts.router.entrances.iter().flatten().map(|entrance| &*entrance.name));
        vec![
            (Link::Endpoint, format!("{address}, port {port}")),
            (Link::Router, format!("{SERVICE}, with {} ready", facts.router.replicas)),
            (Link::Entrance, entrances.join(", ")),
        ]
    }
}
