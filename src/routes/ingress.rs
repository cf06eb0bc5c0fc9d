use serde_json::{Value, json};

use super::{
    Backend, HttpRoute, Routes,
    annotations::CLUSTER_ISSUER,
    child::{Child, ChildKind, Children, items},
    claims::claim,
    keeper::{Part, Shape, Want, current},
    middleware::{MIDDLEWARES, Middleware},
    plan::Plan,
    readiness::has_taken_over,
    service::Service,
};
use crate::{
    api::{GameServer, Meta},
    engine::{Key, Pass},
};

#[derive(Clone)]
pub struct Ingress;

impl ChildKind for Ingress {
    const GROUP: &str = "networking.k8s.io";
    const KIND: &str = "Ingress";
    const PLURAL: &str = "ingresses";
}

impl Child<Ingress> {
    pub fn class(&self) -> Option<String> {
        self.body()["spec"]["ingressClassName"].as_str().map(Into::into)
    }

    pub fn claims(&self) -> Vec<String> {
        let body = self.body();
        let of_rule = |rule: &Value| {
            let paths = items(&rule["http"]["paths"]).filter(|path| !is_acme_challenge(path));
            paths.map(|path| claim(rule["host"].as_str(), path["path"].as_str())).collect::<Vec<_>>()
        };
        items(&body["spec"]["rules"]).flat_map(of_rule).collect()
    }

    /// The Certificates that cert-manager makes for this Ingress, each named after its Secret.
    pub fn certificates(&self) -> Vec<Key> {
        let asks = [CLUSTER_ISSUER, "cert-manager.io/issuer"].iter().any(|key| self.annotation(key).is_some());
        if !asks && self.annotation("kubernetes.io/tls-acme") != Some("true") {
            return Vec::new();
        }
        self.secrets()
    }

    pub fn secrets(&self) -> Vec<Key> {
        let key = |tls: &Value| Some(Key::new(self.namespace(), tls["secretName"].as_str()?));
        items(&self.body()["spec"]["tls"]).filter_map(key).collect()
    }

    /// cert-manager can be told to add its HTTP-01 challenge to an existing rule, for a while.
    fn acme_challenges(&self, host: &str) -> Vec<Value> {
        let body = self.body();
        let rules = items(&body["spec"]["rules"]).filter(|rule| rule["host"] == host);
        rules.flat_map(|rule| items(&rule["http"]["paths"])).filter(|path| is_acme_challenge(path)).cloned().collect()
    }
}

fn is_acme_challenge(path: &Value) -> bool {
    path["path"].as_str().is_some_and(|path| path.starts_with("/.well-known/acme-challenge/"))
}

impl Part for Ingress {
    fn children(routes: &Routes) -> &Children<Self> {
        &routes.ingresses
    }

    fn want(routes: &Routes, pass: &Pass<GameServer>, present: Option<&Child<Self>>) -> Want {
        let (Some(target), Some(service)) = (Plan::target(pass), current::<Service>(routes, pass)) else {
            return Want::Untouched;
        };
        let route = &target.route;
        let Backend::Ingress { class } = &route.backend else {
            return if has_taken_over::<HttpRoute>(routes, pass) { Want::Absent } else { Want::Untouched };
        };

        let mut metadata = route.metadata.clone();
        for (key, value) in target.flavour.annotations(route) {
            metadata.annotations.entry(key.into()).or_insert(value);
        }
        if target.needs_middleware() {
            let Some(middleware) = current::<Middleware>(routes, pass) else { return Want::Untouched };
            let own = metadata.annotations.remove(MIDDLEWARES);
            metadata
                .annotations
                .insert(MIDDLEWARES.into(), Vec::from_iter(own.into_iter().chain([middleware.reference()])).join(","));
        }

        let backend = json!({"service": {"name": service.name(), "port": {"number": service.port()["port"]}}});
        let paths = target.flavour.paths(route);
        let rule = |host: &str| {
            let mut entries = present.map(|ingress| ingress.acme_challenges(host)).unwrap_or_default();
            entries
                .extend(paths.iter().map(|(path, kind)| json!({"path": path, "pathType": kind, "backend": backend})));
            json!({"host": host, "http": {"paths": entries}})
        };
        let rules: Vec<_> = route.hosts.iter().map(|host| rule(&host.name)).collect();
        let tls =
            route.hosts.iter().map(|host| Some(json!({"hosts": [host.name], "secretName": host.tls_secret.as_ref()?})));
        let spec = json!({"ingressClassName": class, "defaultBackend": null, "rules": rules, "tls": tls.collect::<Option<Vec<_>>>()});
        Want::Present(Shape { metadata: Some(metadata), body: json!({"spec": spec}), claims: route.claims() })
    }
}
