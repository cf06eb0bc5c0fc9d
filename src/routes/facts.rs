//! Everything outside a server that bears on its route. The controller fills it from caches, `stadion status` by asking.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Certificate, EndpointSlice, Gateway, HttpRoute, Ingress, IngressClass, Reading, Reason, Route, Seen, Service,
    entrances::RouterFacts,
    middleware::Middleware,
    probe::{DomainFinding, DomainQuestion, Finding, Question},
    proxies::Published,
    route::Parent,
};
use crate::api::Pod;

/// Each list of children holds those that the server owns, with the one to keep first.
#[derive(Clone, Default)]
pub struct Facts {
    pub reading: Arc<Reading>,
    pub pod: Option<Arc<Pod>>,
    pub services: Vec<Seen<Service>>,
    /// Those that Stadion wrote for the present pod, or for a development server.
    pub own_slices: Vec<Seen<EndpointSlice>>,
    /// Every other that a proxy would read for the Service.
    pub other_slices: Vec<Seen<EndpointSlice>>,
    pub middlewares: Vec<Seen<Middleware>>,
    pub ingresses: Vec<Seen<Ingress>>,
    pub http_routes: Vec<Seen<HttpRoute>>,

    pub classes: Vec<Arc<IngressClass>>,
    /// What the Ingresses of the route's class say of where its proxy is.
    pub class_addresses: Vec<Published>,
    pub gateway: Option<Arc<Gateway>>,
    /// Those named after the route's Secrets.
    pub certificates: Vec<Arc<Certificate>>,
    /// The classes and Gateways that `--probe-proxy` names.
    pub named_proxies: Vec<String>,
    pub router: RouterFacts,
    pub installed: Installed,
    pub allows_dev_address: bool,
    /// Whether Stadion's sidecar runs beside the game, to say so if it does not listen.
    pub has_sidecar: bool,

    /// An older route that has the same host and path.
    pub clash: Option<Reason>,
    /// What the router serves for the server is another's, or is not allowed.
    pub is_forfeit: bool,
    /// Why a step could not be taken.
    pub obstacle: Option<Reason>,
    /// Repairs are only logged, so they count as made.
    pub is_dry_run: bool,
    pub probe: Option<(Arc<Question>, Finding)>,
    pub domains: Vec<(Arc<DomainQuestion>, DomainFinding)>,
}

/// The optional kinds that the cluster serves.
#[derive(Clone, Copy, Default)]
pub struct Installed {
    pub gateway_api: bool,
    pub middlewares: bool,
    pub cert_manager: bool,
}

impl Installed {
    pub const EVERYTHING: Self = Self { gateway_api: true, middlewares: true, cert_manager: true };
}

impl Facts {
    /// The Gateway that the annotations name, or failing those the HTTPRoute.
    pub fn parent(&self) -> Option<Parent> {
        let named = self.reading.route.as_ref().and_then(Route::parent).cloned();
        named.or_else(|| self.http_routes.first()?.parents().next())
    }

    /// The names of the route's TLS Secrets, as it is and as it is wanted.
    pub fn secrets(&self) -> BTreeSet<&str> {
        let present = self.ingresses.iter().flat_map(|ingress| ingress.secrets());
        present.chain(self.reading.route.iter().flat_map(Route::secrets)).map(|(_, secret)| secret).collect()
    }
}
