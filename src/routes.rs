//! Gives each annotated GameServer a Service and an Ingress or HTTPRoute, and marks it once players can get through.
//!
//! ```text
//! annotations -> Plan -> Service -> endpoints -> middleware -> Ingress | HTTPRoute -> readiness
//! ```

mod annotations;
mod child;
mod claims;
mod class;
mod damper;
mod endpoints;
mod http_route;
mod ingress;
mod keeper;
mod middleware;
mod options;
mod pass_through;
mod plan;
mod pods;
mod probe;
mod problem;
mod readiness;
mod route;
mod service;
mod signals;
mod teardown;
mod template;
mod typos;

use std::sync::Arc;

pub use annotations::{Reading, read};
pub use child::{Child, ChildKind};
pub use class::{Flavour, IngressClass};
pub use endpoints::EndpointSlice;
pub use http_route::{Gateway, HttpRoute};
pub use ingress::Ingress;
pub use options::{GatewayApi, Options, Policy};
pub use pods::Pods;
pub use probe::reach_as_a_player;
pub use problem::problem_kind;
pub use route::{Backend, Route};
pub use service::Service;
pub use typos::closest;

use self::{child::Children, claims::Claims, keeper::Keeper, middleware::Middleware, signals::Certificate};
use crate::{
    api::{GameServer, Meta, keys},
    engine::{Cluster, Index, Key, Need, Queue, Reconciler, Store, Watch},
};

/// What the route reconcilers share.
pub struct Routes {
    options: Options,
    servers: Store<GameServer>,
    pods: Pods,
    services: Children<Service>,
    slices: Children<EndpointSlice>,
    slices_by_service: Index<Child<EndpointSlice>>,
    ingresses: Children<Ingress>,
    http_routes: Children<HttpRoute>,
    middlewares: Children<Middleware>,
    pub classes: Store<IngressClass>,
    gateways: Store<Gateway>,
    certificates: Store<Certificate>,
    claims: Claims,
    prober: probe::Prober,
    queue: Queue,
}

impl Routes {
    /// `queue` is the servers' queue, which each change to a route's parts then feeds.
    pub fn new(
        cluster: &mut Cluster,
        servers: Store<GameServer>,
        pods: Pods,
        queue: Queue,
        options: Options,
    ) -> Arc<Self> {
        let gateway_api = match options.gateway_api {
            GatewayApi::Auto => Need::Optional,
            GatewayApi::On => Need::Required,
            GatewayApi::Off => Need::Unwanted,
        };
        let (ingresses, http_routes) = (Children::new(cluster, Need::Required), Children::new(cluster, gateway_api));
        let slices = Children::new(cluster, Need::Required);
        let service_of =
            |slice: &Child<_>| Some(Key::new(slice.namespace(), slice.label(endpoints::SERVICE_NAME)?).as_str().into());
        let routes = Self {
            claims: Claims::new(&ingresses.store, &http_routes.store),
            services: Children::new(cluster, Need::Required),
            slices_by_service: Index::new(&slices.store, service_of),
            slices,
            middlewares: Children::new(cluster, Need::Optional),
            classes: cluster.store(Watch::default()),
            gateways: cluster.store(Watch { need: gateway_api, everywhere: true, ..Default::default() }),
            certificates: cluster.store(Watch { need: Need::Optional, ..Default::default() }),
            prober: probe::Prober::new(queue.clone()),
            ingresses,
            http_routes,
            options,
            servers,
            pods,
            queue,
        };
        routes.feed();
        Arc::new(routes)
    }

    fn feed(&self) {
        let queue = &self.queue;
        queue.follow(&self.services.store, server_of);
        queue.follow(&self.slices.store, server_of);
        queue.follow(&self.ingresses.store, server_of);
        queue.follow(&self.http_routes.store, server_of);
        queue.follow(&self.middlewares.store, server_of);

        let by_secret = Index::new(&self.ingresses.store, |ingress| {
            ingress.certificates().into_iter().map(|key| key.to_string()).collect::<Vec<_>>()
        });
        queue.follow(&self.certificates, move |certificate| {
            by_secret.get(&Key::of(certificate).to_string()).into_iter().filter_map(|ingress| server_of(&*ingress))
        });
        queue.follow_availability(&self.http_routes.store, &self.servers);
        queue.follow_availability(&self.middlewares.store, &self.servers);
        queue.follow_availability(&self.certificates, &self.servers);
        // These change seldom, and any routed server may depend on one.
        queue.follow_all(&self.classes, &self.servers, |old, new| old != new);
        queue.follow_all(&self.gateways, &self.servers, |old, new| old.spec != new.spec);
    }

    /// In the order in which they must run.
    pub fn reconcilers(self: &Arc<Self>) -> Vec<Box<dyn Reconciler<GameServer>>> {
        vec![
            Box::new(teardown::Teardown(self.clone())),
            Box::new(plan::MakePlan(self.clone())),
            Keeper::<Service>::boxed(self),
            Keeper::<EndpointSlice>::boxed(self),
            Keeper::<Middleware>::boxed(self),
            Keeper::<Ingress>::boxed(self),
            Keeper::<HttpRoute>::boxed(self),
            Box::new(readiness::Readiness(self.clone())),
        ]
    }
}

fn server_of(child: &impl Meta) -> Option<Key> {
    Some(Key::new(child.namespace(), child.label(keys::SERVER)?))
}
