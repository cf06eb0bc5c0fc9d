//! Reads everything that lies between a player and one server.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;

use super::footing::Grounds;
use crate::{
    api::{GameServer, Meta, Pod, keys},
    engine::{ApiError, Key, Object, Sender},
    routes::{
        self, Approaches, Child, ChildKind, EndpointSlice, HttpRoute, Ingress, Installed, Leads, Link, Policy,
        ROUTER_SERVICE, Reason, Seen, Service, is_named_for,
    },
};

pub struct Facts {
    pub server: GameServer,
    pub route: routes::Facts,
    /// What is wrong with the TLS Secrets. The controller may not read them.
    pub secrets: Vec<Reason>,
    /// Why the pod could not be read, most often for lack of rights.
    pub unread_pod: Option<String>,
    /// Likewise for the links of the route.
    pub unread: Vec<(Link, String)>,
}

struct Reader<'a> {
    sender: &'a Sender,
    server: &'a GameServer,
    unread: Vec<(Link, String)>,
}

impl Reader<'_> {
    /// Empty if the kind is not installed.
    async fn list<K: Object>(&mut self, link: Link, namespace: &str, params: ListParams) -> Vec<Arc<K>> {
        let mut found = Vec::new();
        let outcome = self.sender.list(namespace, params, |object| found.extend(object.ok().map(Arc::new))).await;
        self.or_note(link, outcome);
        found
    }

    async fn labelled<Kind: ChildKind>(&mut self, link: Link) -> Vec<Seen<Kind>> {
        let params = ListParams::default().labels(&format!("{}={}", keys::SERVER, self.server.name()));
        let mut found: Vec<Arc<Child<Kind>>> = self.list(link, self.server.namespace(), params).await;
        found.sort_by_key(|child| child.created_at());
        found.into_iter().filter(|child| !child.is_terminating()).map(Seen::from).collect()
    }

    async fn children<Kind: ChildKind>(&mut self, link: Link) -> Vec<Seen<Kind>> {
        let server = self.server;
        let is_its_own =
            |child: &Seen<Kind>| child.is_controlled_by(server) && is_named_for(child.name(), server, server.uid());
        self.labelled(link).await.into_iter().filter(is_its_own).collect()
    }

    /// The outer `None` means that it could not be read.
    async fn get<K: Object>(&mut self, link: Link, key: Key) -> Option<Option<K>> {
        let outcome = self.sender.get(&key).await;
        self.or_note(link, outcome)
    }

    fn or_note<T>(&mut self, link: Link, outcome: Result<T, ApiError>) -> Option<T> {
        let error = outcome.as_ref().err().filter(|error| !error.is_not_found());
        self.unread.extend(error.map(|error| (link, error.to_string())));
        outcome.ok()
    }

    async fn route(&mut self, route: &mut routes::Facts) {
        let namespace = self.server.namespace();
        if let Some(wanted) = route.reading.route.as_ref().filter(|route| route.is_by_router()) {
            route.router = self.router(wanted).await;
            return;
        }
        route.services = self.children(Link::Service).await;
        let slices = self.labelled::<EndpointSlice>(Link::Endpoint).await;
        (route.own_slices, route.other_slices) = slices.into_iter().partition(|slice| slice.is_ours());
        // Only the kinds that the route can have, so that a user needs no right to the others.
        match route.reading.route.as_ref().map(|route| (route.parent().is_some(), route.strip_prefix)) {
            Some((true, _)) => route.http_routes = self.children(Link::Route).await,
            Some((false, strips)) => {
                route.ingresses = self.children(Link::Route).await;
                route.middlewares = if strips { self.children(Link::Route).await } else { Vec::new() };
                route.classes = self.list(Link::Class, "", ListParams::default()).await;
            }
            None => {}
        }
        if let Some(parent) = route.parent() {
            route.gateway = self.get(Link::Gateway, parent.key(namespace)).await.flatten().map(Arc::new);
        }
    }

    async fn router(&mut self, route: &routes::Route) -> routes::RouterFacts {
        let named = ListParams::default().fields(&format!("metadata.name={ROUTER_SERVICE}"));
        let services: Vec<Arc<Child<Service>>> = self.list(Link::Router, "", named).await;
        let service =
            services.into_iter().min_by_key(|service| (service.namespace() != "stadion-system", service.created_at()));
        let home = service.as_ref().map_or("stadion-system", |service| service.namespace()).to_owned();
        let of_service = ListParams::default().labels(&format!("{}={ROUTER_SERVICE}", routes::SERVICE_NAME));
        let slices = self.list(Link::Router, &home, of_service).await.into_iter().map(Seen::from).collect();
        let sites = || ListParams::default().labels(&format!("!{}", keys::SERVER));
        let ingresses = self
            .list(Link::Entrance, &home, sites())
            .await
            .into_iter()
            .flat_map(|one| Ingress::doorways(&Seen::from(one), &home));
        let http_routes = self
            .list(Link::Entrance, "", sites())
            .await
            .into_iter()
            .flat_map(|one| HttpRoute::doorways(&Seen::from(one), &home));
        let (doorways, mut gateways) = (Vec::from_iter(ingresses.chain(http_routes)), HashMap::new());
        for key in doorways.iter().filter_map(|doorway| doorway.gateway()) {
            gateways.insert(key.clone(), self.get(Link::Entrance, key).await.flatten().map(Arc::new));
        }
        let gateway = &|key: &Key| gateways.get(key)?.clone();
        Approaches { service: service.map(Seen::from), slices, doorways, classes: &[], gateway, last_change: None }
            .facts_for(route)
    }

    async fn secrets(&mut self, route: &routes::Facts) -> Vec<Reason> {
        let mut reasons = Vec::new();
        for (host, name) in route.ingresses.iter().flat_map(Seen::secrets) {
            if let Some(secret) = self.get::<Secret>(Link::Tls, Key::new(self.server.namespace(), name)).await {
                let pem = secret.and_then(|secret| secret.data?.remove("tls.crt"));
                reasons.extend(routes::check_secret(name, pem.as_ref().map(|pem| &*pem.0), host).err());
            }
        }
        reasons
    }
}

impl Facts {
    pub async fn read(sender: &Sender, mut server: GameServer) -> Self {
        server.footing = Grounds::read(sender, server.namespace()).await.footing_of(&server);
        let pod = sender.get::<Pod>(&Key::of(&server)).await;
        let unread_pod = pod.as_ref().err().map(ApiError::to_string);
        // What only the controller knows is taken at its best here. The reason that it stored says otherwise.
        let mut route = routes::Facts {
            reading: routes::read(&server, &Policy::allowing_everything()).into(),
            pod: pod.ok().flatten().filter(|pod| server.is_adopted() || pod.is_controlled_by(&server)).map(Arc::new),
            installed: Installed { cert_manager: false, ..Installed::EVERYTHING },
            allows_dev_address: true,
            has_sidecar: routes::Served::on(&server).is_some_and(|served| served.dialled.is_none()),
            ..Default::default()
        };
        let mut reader = Reader { sender, server: &server, unread: Vec::new() };
        reader
            .unread
            .extend(unread_pod.clone().filter(|_| server.dev_address().is_none()).map(|why| (Link::Endpoint, why)));
        if server.wants_route() {
            reader.route(&mut route).await;
        }
        let (secrets, unread) = (reader.secrets(&route).await, reader.unread);
        Self { server, route, secrets, unread_pod, unread }
    }
}
