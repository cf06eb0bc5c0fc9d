//! Gives each annotated GameServer a Service and an Ingress or HTTPRoute, or a place on the router, and marks it once players can get through.
//!
//! ```text
//! survey: facts -> decide -> steps   -> a keeper for each of Service, EndpointSlice, Middleware, Ingress, HTTPRoute
//!           ^             -> verdict -> readiness: the mark, and the reason that everything else reads
//!           '-- probe <---- question
//! ```

mod annotations;
mod backend;
mod certificate;
mod child;
mod claim;
mod claims;
mod class;
mod damper;
mod decide;
mod endpoints;
mod entrances;
mod facts;
mod flavour;
mod foresight;
mod gateway;
mod http_route;
mod ingress;
mod keeper;
mod lobby;
mod middleware;
mod namespaces;
mod notes;
mod options;
mod pass_through;
mod pods;
mod probe;
mod proxies;
mod readiness;
mod reason;
mod route;
mod router;
mod service;
mod shape;
mod steps;
mod survey;
mod teardown;
mod template;
mod typos;
mod verdict;

use std::sync::Arc;

pub use annotations::{Reading, read};
pub use certificate::{Certificate, check_secret};
pub use child::{Child, ChildKind, Piece, Seen, is_named_for};
pub use class::IngressClass;
pub use decide::{Decision, decide};
pub use endpoints::{EndpointSlice, SERVICE_NAME};
pub use entrances::{Approaches, Leads, RouterFacts};
pub use facts::{Facts, Installed};
pub use flavour::Flavour;
pub use foresight::{Neighbours, Outlook};
pub use gateway::Gateway;
pub use http_route::HttpRoute;
pub use ingress::{Ingress, strip_problem};
pub use lobby::Lobby;
pub use middleware::Middleware;
pub use options::{GatewayApi, Options, Policy};
pub use pods::Pods;
pub use probe::{AGENT as PROBE_AGENT, reach_as_a_player};
pub use reason::{IS_STADION_RUNNING, Link, Reason};
pub use route::{Route, Via};
pub use router::{GREETING, SERVICE as ROUTER_SERVICE, Served};
pub use service::Service;
pub use typos::closest;
pub use verdict::Verdict;

use self::{child::Children, claims::Claims, keeper::Keeper, namespaces::Namespace, probe::Prober, proxies::Proxies};
use crate::{
    api::{Fleet, GameServer, Meta, keys},
    engine::{Cluster, Index, Key, Limiter, Need, Queue, Reconciler, Store, Watch},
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
    classes: Store<IngressClass>,
    gateways: Store<Gateway>,
    certificates: Store<Certificate>,
    claims: Claims,
    entrances: entrances::Entrances,
    proxies: Arc<Proxies>,
    prober: Arc<Prober>,
    namespaces: Store<Namespace>,
    /// Threads for templates.
    evaluators: Limiter,
    queue: Queue,
}

impl Routes {
    /// `queue` is the servers' queue, which each change to a route's parts then feeds. `home` is Stadion's namespace.
    pub fn new(
        cluster: &mut Cluster,
        servers: Store<GameServer>,
        pods: Pods,
        queue: Queue,
        options: Options,
        home: &str,
    ) -> anyhow::Result<Arc<Self>> {
        let gateway_api = match options.gateway_api {
            GatewayApi::Auto => Need::Optional,
            GatewayApi::On => Need::Required,
            GatewayApi::Off => Need::Unwanted,
        };
        let (ingresses, http_routes) =
            (Children::among_all(cluster, Need::Required), Children::among_all(cluster, gateway_api));
        let gateways = cluster.store(Watch { need: gateway_api, everywhere: true, ..Default::default() });
        let proxies = Arc::new(Proxies::new(cluster, &ingresses.store, options.proxies.clone()));
        let slices = Children::labelled(cluster, Need::Required);
        let service_of =
            |slice: &Child<_>| Some(Key::new(slice.namespace(), slice.label(endpoints::SERVICE_NAME)?).as_str().into());
        let routes = Self {
            claims: Claims::new(
                &ingresses.store,
                &http_routes.store,
                servers.clone(),
                gateways.clone(),
                options.policy.clone(),
                home,
            ),
            entrances: entrances::Entrances::new(cluster, home, queue.clone(), servers.clone()),
            services: Children::labelled(cluster, Need::Required),
            slices_by_service: Index::new(&slices.store, service_of),
            slices,
            middlewares: Children::labelled(cluster, Need::Optional),
            classes: cluster.store(Watch::default()),
            gateways,
            certificates: cluster.store(Watch { need: Need::Optional, ..Default::default() }),
            prober: Prober::new(proxies.clone(), queue.clone())?,
            proxies,
            namespaces: options.policy.namespaces.follow(cluster),
            evaluators: Limiter::new(1, 0),
            ingresses,
            http_routes,
            options,
            servers,
            pods,
            queue,
        };
        routes.feed();
        Ok(Arc::new(routes))
    }

    /// Keeps servers from the hosts and paths of these Fleets' rooms.
    pub fn respect_lobbies(&self, fleets: &Store<Fleet>) {
        self.claims.follow_lobbies(fleets);
    }

    fn feed(&self) {
        let queue = &self.queue;
        queue.follow(&self.services.store, server_of);
        queue.follow(&self.slices.store, server_of);
        queue.follow(&self.ingresses.store, server_of);
        queue.follow(&self.http_routes.store, server_of);
        queue.follow(&self.middlewares.store, server_of);

        self.entrances.follow(&self.ingresses.store);
        self.entrances.follow(&self.http_routes.store);

        let by_secret = Index::new(&self.ingresses.store, |ingress| {
            let asks = ingress.is_labelled() && certificate::asks_cert_manager(ingress.annotations());
            let ingress = asks.then(|| Seen::from(Arc::new(ingress.clone())));
            let key = |ingress: &Seen<Ingress>, secret| Key::new(ingress.namespace(), secret).to_string();
            Vec::from_iter(
                ingress.iter().flat_map(|ingress| ingress.secrets().map(move |(_, secret)| key(ingress, secret))),
            )
        });
        queue.follow(&self.certificates, move |certificate| {
            by_secret.get(&Key::of(certificate).to_string()).into_iter().filter_map(|ingress| server_of(&*ingress))
        });
        queue.follow_availability(&self.http_routes.store, &self.servers);
        queue.follow_availability(&self.middlewares.store, &self.servers);
        queue.follow_availability(&self.certificates, &self.servers);
        // These change seldom, and any routed server may depend on one.
        queue.follow_all(&self.classes, &self.servers, |old, new| old != new);
        queue.follow_all(&self.gateways, &self.servers, Gateway::differs_from);
        queue.follow_all(&self.namespaces, &self.servers, |_, _| false);
    }

    fn slices_of(&self, service: &Child<Service>) -> Vec<Arc<Child<EndpointSlice>>> {
        self.slices_by_service.get(Key::of(service).as_str())
    }

    /// In the order in which they must run.
    pub fn reconcilers(self: &Arc<Self>) -> Vec<Box<dyn Reconciler<GameServer>>> {
        vec![
            Box::new(survey::TakeSurvey(self.clone())),
            Box::new(readiness::Readiness(self.clone())),
            Box::new(teardown::Teardown(self.clone())),
            Keeper::<Service>::boxed(self),
            Keeper::<EndpointSlice>::boxed(self),
            Keeper::<Middleware>::boxed(self),
            Keeper::<Ingress>::boxed(self),
            Keeper::<HttpRoute>::boxed(self),
        ]
    }
}

fn server_of(child: &impl Meta) -> Option<Key> {
    Some(Key::new(child.namespace(), child.label(keys::SERVER)?))
}
