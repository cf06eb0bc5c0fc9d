//! How each domain comes to the router: by an Ingress or HTTPRoute, or by the router's own Service.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Child, ChildKind, EndpointSlice, Gateway, HttpRoute, Ingress, IngressClass, Piece, Route, Seen, Service, Via,
    certificate::concrete,
    child::items,
    claim::{Claim, covers},
    endpoints::SERVICE_NAME,
    probe::DomainQuestion,
    proxies::{Published, Release, Site, is_trusted},
    router::SERVICE,
};
use crate::{
    api::{GameServer, Meta, keys},
    engine::{Cluster, Key, Queue, Store, Watch},
};

/// One host, or wildcard, that a route leads whole to the router. Empty for any host.
#[derive(Clone, PartialEq)]
pub struct Doorway {
    pub host: String,
    piece: Piece,
    key: Key,
    version: String,
    via: Via,
    /// The hosts that an Ingress ends TLS for, with their Secrets.
    secrets: Vec<(String, String)>,
    published: Vec<Published>,
}

/// The way in for one of a server's hosts.
#[derive(Clone)]
pub struct Entrance {
    pub name: String,
    pub ends_tls: bool,
    /// `None` if it is trusted.
    pub question: Option<Arc<DomainQuestion>>,
}

#[derive(Clone, Default)]
pub struct RouterFacts {
    pub is_installed: bool,
    pub replicas: usize,
    /// For each of the route's hosts.
    pub entrances: Vec<Option<Entrance>>,
}

fn is_root(path: &Value, kind: &Value) -> bool {
    Claim::served("", path.as_str().unwrap_or_default(), kind)
        .is_some_and(|claim| claim.path.is_empty() && !claim.is_exact)
}

impl<Kind: ChildKind> Seen<Kind> {
    fn doorway(&self, host: &str, via: Via) -> Doorway {
        let (key, version) = (Key::of(&**self), format!("{} {}", self.uid(), self.generation()));
        Doorway { host: host.into(), piece: Kind::PIECE, key, version, via, secrets: Vec::new(), published: Vec::new() }
    }
}

/// A kind of route that can lead to the router.
pub trait Leads: ChildKind {
    /// `home` is the router's namespace.
    fn doorways(route: &Seen<Self>, home: &str) -> Vec<Doorway>;
}

impl Leads for Ingress {
    fn doorways(ingress: &Seen<Self>, home: &str) -> Vec<Doorway> {
        let (spec, is_router) = (&ingress.body["spec"], |backend: &Value| {
            ingress.namespace() == home && backend["service"]["name"] == SERVICE
        });
        let leads = |path: &Value| is_router(&path["backend"]) && is_root(&path["path"], &path["pathType"]);
        let rules = items(&spec["rules"]).filter(|rule| items(&rule["http"]["paths"]).any(leads));
        let hosts = rules
            .map(|rule| rule["host"].as_str().unwrap_or_default())
            .chain(is_router(&spec["defaultBackend"]).then_some(""));
        let doorway = |host| Doorway {
            secrets: ingress.secrets().map(|(host, secret)| (host.into(), secret.into())).collect(),
            published: ingress.published(),
            ..ingress.doorway(host, Via::Class(ingress.class().map(Into::into)))
        };
        hosts.map(doorway).collect()
    }
}

impl Leads for HttpRoute {
    fn doorways(route: &Seen<Self>, home: &str) -> Vec<Doorway> {
        let is_router = |backend: &Value| {
            backend["name"] == SERVICE && backend["namespace"].as_str().unwrap_or(route.namespace()) == home
        };
        // Anyone can write a route in another namespace. It counts once a ReferenceGrant has let it through.
        if route.namespace() != home && route.acceptance().is_err() {
            return Vec::new();
        }
        let takes_all = |found: &Value| is_root(&found["path"]["value"], &found["path"]["type"]);
        let leads = items(&route.body["spec"]["rules"])
            .any(|rule| items(&rule["backendRefs"]).any(is_router) && items(&rule["matches"]).any(takes_all));
        let mut hosts = Vec::from_iter(items(&route.body["spec"]["hostnames"]).filter_map(Value::as_str));
        hosts.extend(hosts.is_empty().then_some(""));
        let parents = route.parents().filter(|_| leads);
        parents
            .flat_map(|parent| hosts.iter().map(move |host| route.doorway(host, Via::Gateway(parent.clone()))))
            .collect()
    }
}

/// What is known of the router and of the proxies before it.
pub struct Approaches<'a> {
    pub service: Option<Seen<Service>>,
    pub slices: Vec<Seen<EndpointSlice>>,
    pub doorways: Vec<Doorway>,
    pub classes: &'a [Arc<IngressClass>],
    pub gateway: &'a dyn Fn(&Key) -> Option<Arc<Gateway>>,
    pub last_change: Option<Instant>,
}

/// An entrance, before it is known what will be asked of it. With no site it is trusted.
struct Found {
    name: String,
    version: String,
    site: Option<Site>,
    ends_tls: bool,
    secret: Option<String>,
}

impl Doorway {
    fn takes(&self, host: &str) -> bool {
        // A Gateway's wildcard stands for any number of labels.
        let is_beneath = |suffix| self.piece == Piece::HTTPRoute && host.ends_with(suffix);
        self.host.is_empty() || covers(&self.host, host) || self.host.strip_prefix('*').is_some_and(is_beneath)
    }

    pub fn gateway(&self) -> Option<Key> {
        if let Via::Gateway(parent) = &self.via { Some(parent.key(self.key.namespace())) } else { None }
    }
}

impl Approaches<'_> {
    pub fn facts_for(&self, route: &Route) -> RouterFacts {
        let (wants_tls, has_secure_url) = (route.via == Via::Router { wants_tls: true }, route.has_secure_url());
        let entrance = |host: &super::route::Host| {
            let taking = self.doorways.iter().filter(|doorway| doorway.takes(&host.name));
            let routes = taking.filter_map(|doorway| Some((doorway, self.by_route(doorway, &host.name)?)));
            let best = routes.min_by_key(|(doorway, found)| {
                (doorway.key.namespace() != self.home(), usize::MAX - doorway.host.len(), !found.ends_tls)
            });
            let (domain, is_exact) =
                (route.domain_of(host), best.as_ref().is_some_and(|(doorway, _)| doorway.host == host.name));
            let Found { name, version, site, ends_tls, secret } =
                best.map(|(_, found)| found).or_else(|| self.by_service())?;
            let host = concrete(if is_exact { &host.name } else { &domain });
            let (is_tls, last_change) = (ends_tls || wants_tls, self.last_change);
            let question = site.map(|site| {
                DomainQuestion { version, site, domain, host, is_tls, has_secure_url, secret, last_change }.into()
            });
            Some(Entrance { name, ends_tls, question })
        };
        RouterFacts {
            is_installed: self.service.is_some(),
            replicas: self.slices.iter().map(|slice| slice.ready().count()).sum(),
            entrances: route.hosts.iter().map(entrance).collect(),
        }
    }

    fn home(&self) -> &str {
        self.service.as_ref().map_or("", |service| service.namespace())
    }

    fn by_route(&self, doorway: &Doorway, host: &str) -> Option<Found> {
        let secret =
            doorway.secrets.iter().find(|(pattern, _)| covers(pattern, host)).map(|(_, secret)| secret.clone());
        let (site, ends_tls) = match &doorway.via {
            Via::Gateway(parent) => {
                let (gateway, section) = ((self.gateway)(&doorway.gateway()?)?, parent.section.as_deref());
                // Anyone may have written a route that is not in Stadion's namespace, and its Gateway.
                let author = Some(doorway.key.namespace()).filter(|namespace| *namespace != self.home());
                let site = gateway.site(author.unwrap_or_default(), host, section);
                let (ends_tls, listens) = (site.tls_port.is_some(), site.tls_port.or(site.plain_port).is_some());
                listens.then(|| ((author.is_some() || !is_trusted(&*gateway)).then_some(site), ends_tls))?
            }
            Via::Class(name) => {
                let name =
                    name.as_deref().or(IngressClass::default_among(self.classes).map(Meta::name)).unwrap_or_default();
                let (class, published) = (IngressClass::named(name, self.classes), doorway.published.clone());
                let site =
                    Site { name: name.into(), published, release: class.and_then(Release::of), ..Default::default() };
                ((!class.is_some_and(is_trusted)).then_some(site), secret.is_some())
            }
            Via::Router { .. } => return None,
        };
        Some(Found {
            name: format!("{} {}", doorway.piece, doorway.key),
            version: doorway.version.clone(),
            site,
            ends_tls,
            secret,
        })
    }

    /// Players may come straight to the Service, or by a way that Stadion cannot see.
    fn by_service(&self) -> Option<Found> {
        let service = self.service.as_ref()?;
        let has_address = service.body["status"]["loadBalancer"]["ingress"][0].is_object()
            || service.body["spec"]["type"] == "NodePort";
        let site = Site { name: SERVICE.into(), service: Some(Key::of(&**service)), ..Default::default() };
        let (name, site) = (format!("Service {}", Key::of(&**service)), (!is_trusted(&**service)).then_some(site));
        (has_address || site.is_none()).then(|| Found {
            name,
            version: service.uid().into(),
            site,
            ends_tls: false,
            secret: None,
        })
    }
}

type Doorways = Arc<RwLock<BTreeMap<(Piece, Key), Vec<Doorway>>>>;

/// The controller's caches of all that.
pub struct Entrances {
    home: String,
    services: Store<Child<Service>>,
    slices: Store<Child<EndpointSlice>>,
    doorways: Doorways,
    /// When one of them was last edited or deleted.
    last_change: Arc<RwLock<Option<Instant>>>,
    /// Has every server looked at again.
    reconsider: Arc<dyn Fn() + Send + Sync>,
}

impl Entrances {
    pub fn new(cluster: &mut Cluster, home: &str, queue: Queue, servers: Store<GameServer>) -> Self {
        let at_home = |label| Watch { label: Some(label), only_in: Some(home.into()), ..Default::default() };
        let services: Store<Child<Service>> = cluster.store(at_home(format!("!{}", keys::SERVER)));
        let slices = cluster.store(at_home(format!("{SERVICE_NAME}={SERVICE}")));
        queue.follow_all(&slices, &servers, |_, _| true);
        let reconsider = Arc::new(move || queue.add_all(&servers));
        let changed = reconsider.clone();
        services.subscribe(move |old, new| {
            old.or(new).into_iter().filter(|service| service.name() == SERVICE).for_each(|_| changed())
        });
        Self { home: home.into(), services, slices, doorways: Arc::default(), last_change: Arc::default(), reconsider }
    }

    pub fn follow<Kind: Leads>(&self, routes: &Store<Child<Kind>>) {
        let (all, home, reconsider) = (self.doorways.clone(), self.home.clone(), self.reconsider.clone());
        let last_change = self.last_change.clone();
        routes.subscribe(move |old, new| {
            let Some(key) = old.or(new).map(|route| (Kind::PIECE, Key::of(&**route))) else { return };
            let found =
                new.filter(|route| !route.is_labelled()).map(|route| Kind::doorways(&route.clone().into(), &home));
            let found = found.filter(|found| !found.is_empty());
            let version = |doorways: &Vec<Doorway>| Some(doorways.first()?.version.clone());
            if all.read().get(&key).is_some_and(|known| version(known) != found.as_ref().and_then(version)) {
                *last_change.write() = Some(Instant::now());
            }
            if all.read().get(&key) != found.as_ref() {
                _ = if let Some(found) = found { all.write().insert(key, found) } else { all.write().remove(&key) };
                reconsider();
            }
        });
    }

    pub fn facts_for(&self, route: &Route, classes: &[Arc<IngressClass>], gateways: &Store<Gateway>) -> RouterFacts {
        let approaches = Approaches {
            service: self.services.get(&Key::new(&self.home, SERVICE)).map(Seen::from),
            slices: self.slices.all().into_iter().map(Seen::from).collect(),
            doorways: self.doorways.read().values().flatten().cloned().collect(),
            classes,
            gateway: &|key| gateways.get(key),
            last_change: *self.last_change.read(),
        };
        approaches.facts_for(route)
    }
}
