//! The Ingress backend.

use serde_json::{Value, json};

use super::{
    ChildKind, Facts, IngressClass, Link, Piece, Reason, Route, Seen, Via,
    backend::{Backend, Signals, Target},
    certificate::{self, asks_cert_manager},
    child::items,
    claim::{Claim, is_acme_challenge},
    endpoints,
    flavour::Flavour,
    middleware::{self, MIDDLEWARES},
    proxies::{Published, Release, Site, is_trusted},
    service,
    shape::Shape,
    steps::{Step, Steps},
};
use crate::api::{GameServer, Meta, keys};

pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

#[derive(Clone)]
pub struct Ingress;

impl ChildKind for Ingress {
    const GROUP: &str = "networking.k8s.io";
    const PIECE: Piece = Piece::Ingress;
    const PLURAL: &str = "ingresses";
}

impl Seen<Ingress> {
    pub fn class(&self) -> Option<&str> {
        self.body["spec"]["ingressClassName"].as_str().or(self.annotation(CLASS_ANNOTATION))
    }

    /// A rule with no host is a fallback, and claims nothing.
    pub fn claims(&self) -> Vec<Claim> {
        let of_rule = |rule: &Value| {
            let claim = |path: &Value| {
                Claim::served(rule["host"].as_str()?, path["path"].as_str().unwrap_or_default(), &path["pathType"])
            };
            Vec::from_iter(items(&rule["http"]["paths"]).filter_map(claim))
        };
        items(&self.body["spec"]["rules"]).flat_map(of_rule).collect()
    }

    /// Each host that it ends TLS for, with its Secret.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        items(&self.body["spec"]["tls"])
            .flat_map(|tls| items(&tls["hosts"]).filter_map(|host| host.as_str().zip(tls["secretName"].as_str())))
    }

    /// Where its proxy says that it is. Only the proxy can write that.
    pub fn published(&self) -> Vec<Published> {
        let entry = |entry: &Value| {
            let ports = items(&entry["ports"]).filter(|port| port["protocol"] != "UDP");
            let ports = ports.filter_map(|port| port["port"].as_u64()?.try_into().ok()).collect();
            Some(Published { host: entry["ip"].as_str().or(entry["hostname"].as_str())?.into(), ports })
        };
        items(&self.body["status"]["loadBalancer"]["ingress"]).filter_map(entry).collect()
    }

    /// cert-manager can be told to add its HTTP-01 challenge to an existing rule, for a while.
    fn acme_challenges(&self, host: &str) -> Vec<Value> {
        let rules = items(&self.body["spec"]["rules"]).filter(|rule| rule["host"] == host);
        let paths = rules.flat_map(|rule| items(&rule["http"]["paths"]));
        paths.filter(|path| path["path"].as_str().is_some_and(is_acme_challenge)).cloned().collect()
    }
}

/// The class that is named; else the Ingress's, as a later change of default leaves it alone; else the default.
pub fn class_name(facts: &Facts) -> Option<String> {
    let named = match facts.reading.route.as_ref().map(|route| &route.via) {
        Some(Via::Class(name)) => name.as_deref(),
        _ => None,
    };
    let present = || facts.ingresses.first()?.class();
    named.or_else(present).or_else(|| Some(IngressClass::default_among(&facts.classes)?.name())).map(Into::into)
}

/// Why an Ingress cannot strip the path, if the route asks for that.
pub fn strip_problem(route: &Route, facts: &Facts) -> Option<String> {
    let class = class_name(facts).filter(|_| route.strip_prefix && matches!(route.via, Via::Class(_)))?;
    let why = match Flavour::of_class(&class, &facts.classes).unwrap_or(Flavour::Other) {
        Flavour::Traefik if !facts.installed.middlewares => "Traefik's Middleware CRD is not installed",
        flavour if !flavour.can_strip() => "this ingress controller cannot strip a path; use the gateway backend",
        _ => return None,
    };
    Some(format!("{} has no effect: {why}", keys::STRIP_PATH))
}

pub fn names_a_secret(server: &GameServer) -> bool {
    server.annotation(keys::TLS_SECRET).is_some_and(|name| !name.trim().is_empty())
}

fn site(name: &str, flavour: Flavour, class: Option<&IngressClass>, facts: &Facts) -> Site {
    let own = facts.ingresses.first().map(Seen::published).unwrap_or_default();
    // The class's come first, since an Ingress keeps its status through a change of class.
    let is_shared = !flavour.has_a_balancer_for_each() && !facts.class_addresses.is_empty();
    let published = if is_shared { facts.class_addresses.clone() } else { own };
    Site { name: name.into(), published, release: class.and_then(Release::of), ..Default::default() }
}

impl Backend for Ingress {
    fn name(&self) -> &'static str {
        Self::PIECE.as_str()
    }

    fn fit(&self, _: &GameServer, mut route: Route, facts: &Facts) -> Result<Target, Reason> {
        let name = class_name(facts).ok_or(Reason::NoDefaultClass)?;
        let (class, known) = (IngressClass::named(&name, &facts.classes), Flavour::of_class(&name, &facts.classes));
        let flavour = known.unwrap_or(Flavour::Other);
        flavour.check(&route)?;

        let mut warnings = Vec::new();
        if let Some(problem) = strip_problem(&route, facts) {
            warnings.push(problem);
            route.strip_prefix = false;
        }
        let ends_tls = route.has_tls_secret();
        if ends_tls && asks_cert_manager(&route.metadata.annotations) && !facts.installed.cert_manager {
            warnings.push("the Ingress asks cert-manager for a certificate, but cert-manager is not installed".into());
        }

        // Some proxies can be set up to serve a class by its name alone.
        let exists = known.is_some() || facts.named_proxies.contains(&name) || !facts.class_addresses.is_empty();
        let absence = (!exists).then(|| IngressClass::absence(&name, &facts.classes));
        let proxy = (!class.is_some_and(is_trusted)).then(|| site(&name, flavour, class, facts));
        route.via = Via::Class(Some(name));
        Ok(Target { route, flavour, ends_tls, proxy, domains: Vec::new(), absence, warnings })
    }

    fn build(&self, server: &GameServer, target: &Target, facts: &Facts, steps: &mut Steps) {
        steps.service = service::step(server, target, facts);
        steps.middleware = middleware::step(server, target, facts);
        steps.ingress = shape(server, target, facts).and_then(|shape| Step::toward(shape, &facts.ingresses, server));
    }

    fn retire(&self, facts: &Facts, steps: &mut Steps) {
        (steps.ingress, steps.middleware) = (Step::remove(&facts.ingresses), middleware::removal(facts));
    }

    fn version(&self, server: &GameServer, facts: &Facts) -> Option<String> {
        service::version(server, &facts.ingresses, facts)
    }

    fn examine(&self, server: &GameServer, facts: &Facts) -> Signals {
        let ingress = facts.ingresses.first();
        let flavour = ingress.and_then(|ingress| Flavour::of_class(ingress.class()?, &facts.classes));
        let faults = endpoints::faults(server, flavour.unwrap_or(Flavour::Other), facts);
        let mut signals = Signals { faults, ..Default::default() };
        match ingress {
            Some(ingress) => certificate::examine(ingress, facts, &mut signals),
            None => signals.faults.push(Reason::Missing(Self::PIECE)),
        }
        signals
    }

    fn describe(&self, facts: &Facts) -> Vec<(Link, String)> {
        let (mut links, name) = (service::describe(&facts.ingresses, facts), class_name(facts).unwrap_or_default());
        let served_by = IngressClass::named(&name, &facts.classes).map_or("name", IngressClass::controller_name);
        links.push((Link::Class, format!("{name}, served by {served_by}")));
        let secrets = Vec::from_iter(facts.secrets());
        links.extend((!secrets.is_empty()).then(|| (Link::Tls, format!("Secret {}", secrets.join(", ")))));
        links
    }
}

/// `None` until what it refers to exists.
fn shape(server: &GameServer, target: &Target, facts: &Facts) -> Option<Shape> {
    let (route, service, mut class) = (&target.route, facts.services.first()?, class_name(facts));
    let mut metadata = route.metadata.clone();
    let has_certificate = target.ends_tls && (names_a_secret(server) || asks_cert_manager(&metadata.annotations));
    for (key, value) in target.flavour.ingress_annotations(route, service.name(), has_certificate) {
        metadata.annotations.entry(key.into()).or_insert(value);
    }
    if target.needs_middleware() {
        let references = metadata.annotations.remove(MIDDLEWARES).into_iter();
        let references = Vec::from_iter(references.chain([facts.middlewares.first()?.reference()]));
        metadata.annotations.insert(MIDDLEWARES.into(), references.join(","));
    }
    // GKE goes by this annotation alone.
    let annotated = class.take_if(|_| target.flavour == Flavour::Gke);
    metadata.annotations.extend(annotated.map(|class| (CLASS_ANNOTATION.into(), class)));

    let backend = json!({"service": {"name": service.name(), "port": {"number": service.port()["port"]}}});
    let paths = target.flavour.paths(route);
    let rule = |host: &str| {
        let mut entries = facts.ingresses.first().map(|ingress| ingress.acme_challenges(host)).unwrap_or_default();
        entries.extend(paths.iter().map(|(path, kind)| json!({"path": path, "pathType": kind, "backend": backend})));
        json!({"host": host, "http": {"paths": entries}})
    };
    let rules = Vec::from_iter(route.hosts.iter().map(|host| rule(&host.name)));
    let tls = route.secrets().map(|(host, secret)| json!({"hosts": [host], "secretName": secret}));
    let tls = target.ends_tls.then(|| Vec::from_iter(tls));
    let spec = json!({"ingressClassName": class, "defaultBackend": null, "rules": rules, "tls": tls});
    Some(Shape { metadata: Some(metadata), body: json!({"spec": spec}), claims: route.claims() })
}
