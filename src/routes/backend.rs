//! What differs between the kinds of route.

use std::sync::Arc;

use super::{
    Facts, HttpRoute, Ingress, Link, Reason, Route, Via, flavour::Flavour, probe::DomainQuestion, proxies::Site,
    router::Router, steps::Steps,
};
use crate::api::GameServer;

/// One way to lead a host and path to a server. Every method is pure.
pub trait Backend: Sync {
    fn name(&self) -> &'static str;

    /// Settles what the route is in this cluster, or says why it cannot be.
    fn fit(&self, server: &GameServer, route: Route, facts: &Facts) -> Result<Target, Reason>;

    /// Adds the steps towards its objects.
    fn build(&self, server: &GameServer, target: &Target, facts: &Facts, steps: &mut Steps);

    /// Adds the steps that remove what no other backend shares.
    fn retire(&self, facts: &Facts, steps: &mut Steps);

    /// Stands for the objects that a player's request passes through, as they are now. `None` while one is missing.
    fn version(&self, server: &GameServer, facts: &Facts) -> Option<String>;

    /// What those objects say against the route.
    fn examine(&self, server: &GameServer, facts: &Facts) -> Signals;

    /// Its links, each as it is when nothing is wrong with it.
    fn describe(&self, facts: &Facts) -> Vec<(Link, String)>;
}

pub const BACKENDS: [&dyn Backend; 3] = [&Ingress, &HttpRoute, &Router];

impl Route {
    pub fn backend(&self) -> &'static dyn Backend {
        match self.via {
            Via::Class(_) => &Ingress,
            Via::Gateway(_) => &HttpRoute,
            Via::Router { .. } => &Router,
        }
    }
}

/// A route as it is to be in this cluster.
#[derive(Clone)]
pub struct Target {
    pub route: Route,
    pub flavour: Flavour,
    pub ends_tls: bool,
    /// `None` if the proxy is trusted, and so not probed.
    pub proxy: Option<Site>,
    /// What must be shown for each domain, once for all its servers.
    pub domains: Vec<Arc<DomainQuestion>>,
    /// The class, Gateway or router does not exist. The objects are made all the same, in case it is only late.
    pub absence: Option<Reason>,
    /// These do not stop the route.
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Signals {
    /// These take the mark down.
    pub faults: Vec<Reason>,
    /// These only hold it back from a route that has not been seen to work.
    pub doubts: Vec<Reason>,
    /// What was seen to work no longer counts.
    pub needs_new_proof: bool,
}
