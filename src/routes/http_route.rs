//! The Gateway API backend.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ChildKind, Facts, Link, Piece, Reason, Route, Seen,
    backend::{Backend, Signals, Target},
    child::items,
    claim::Claim,
    endpoints,
    flavour::Flavour,
    gateway::GROUP,
    proxies::is_trusted,
    route::Parent,
    service,
    shape::Shape,
    steps::{Step, Steps},
};
use crate::api::{GameServer, Meta};

#[derive(Clone)]
pub struct HttpRoute;

impl ChildKind for HttpRoute {
    const GROUP: &str = GROUP;
    const PIECE: Piece = Piece::HTTPRoute;
    const PLURAL: &str = "httproutes";
}

impl Seen<HttpRoute> {
    pub fn parents(&self) -> impl Iterator<Item = Parent> {
        items(&self.body["spec"]["parentRefs"]).filter_map(|parent| Parent::deserialize(parent).ok())
    }

    /// With no host names of its own it serves its listeners', and the claims have an empty host.
    pub fn claims(&self) -> Vec<Claim> {
        let mut hosts = Vec::from_iter(items(&self.body["spec"]["hostnames"]).filter_map(Value::as_str));
        hosts.extend(hosts.is_empty().then_some(""));
        let rules = items(&self.body["spec"]["rules"]).filter(|rule| !only_redirects_to_https(rule));
        let paths = Vec::from_iter(rules.flat_map(|rule| items(&rule["matches"])).map(|found| &found["path"]));
        let claim = |host, path: &Value| Claim::served(host, path["value"].as_str().unwrap_or_default(), &path["type"]);
        hosts.into_iter().flat_map(|host| paths.iter().filter_map(move |path| claim(host, path))).collect()
    }

    /// What its Gateway says of it. A route for all listeners may be reported under the name of one.
    fn reports(&self) -> impl Iterator<Item = &Value> {
        let wanted = self.parents().next();
        items(&self.body["status"]["parents"]).filter(move |report| {
            wanted.as_ref().zip(Parent::deserialize(&report["parentRef"]).ok()).is_some_and(|(wanted, found)| {
                found.key(self.namespace()) == wanted.key(self.namespace())
                    && (wanted.section.is_none() || found.section == wanted.section)
            })
        })
    }

    fn flavour(&self) -> Flavour {
        let controller = self.reports().find_map(|report| report["controllerName"].as_str());
        Flavour::of_controller(controller.unwrap_or_default())
    }

    /// Whether the Gateway reports this version Accepted, with its references resolved.
    pub(super) fn acceptance(&self) -> Result<(), Reason> {
        let conditions = Vec::from_iter(self.reports().flat_map(|report| items(&report["conditions"])));
        for kind in ["Accepted", "ResolvedRefs"] {
            let is_current = |one: &&&Value| one["type"] == kind && one["observedGeneration"] == self.generation();
            let gateway = || self.parents().next().map(|parent| parent.name).unwrap_or_default();
            let best = conditions.iter().filter(is_current).min_by_key(|one| one["status"] != "True");
            let best = best.ok_or_else(|| Reason::Unreported { gateway: gateway() })?;
            if best["status"] != "True" {
                let text = |field: &str| best[field].as_str().unwrap_or_default();
                let detail = format!("{} {}", text("reason"), text("message")).trim_end().into();
                return Err(Reason::NotAccepted { condition: kind.into(), detail });
            }
        }
        Ok(())
    }
}

fn only_redirects_to_https(rule: &Value) -> bool {
    items(&rule["filters"])
        .map(|filter| &filter["requestRedirect"])
        .any(|redirect| redirect["scheme"] == "https" && redirect["hostname"].is_null() && redirect["path"].is_null())
}

fn flavour(facts: &Facts) -> Flavour {
    facts.http_routes.first().map_or(Flavour::Other, Seen::flavour)
}

impl Backend for HttpRoute {
    fn name(&self) -> &'static str {
        Self::PIECE.as_str()
    }

    fn fit(&self, server: &GameServer, route: Route, facts: &Facts) -> Result<Target, Reason> {
        let parent = route.parent().filter(|_| facts.installed.gateway_api).ok_or(Reason::NoGatewayApi)?;
        let (gateway, section, home) = (facts.gateway.as_deref(), parent.section.as_deref(), server.namespace());
        let ends_tls = gateway.is_some_and(|gateway| {
            route.hosts.iter().all(|host| gateway.port_for("HTTPS", &host.name, section).is_some())
        });
        let probed = gateway.filter(|gateway| !is_trusted(*gateway));
        let proxy = probed.map(|gateway| gateway.site(home, &route.hosts[0].name, section));
        let absence = gateway
            .is_none()
            .then(|| Reason::NoGateway { name: parent.name.clone(), namespace: parent.key(home).namespace().into() });
        Ok(Target {
            route,
            flavour: flavour(facts),
            ends_tls,
            proxy,
            domains: Vec::new(),
            absence,
            warnings: Vec::new(),
        })
    }

    fn build(&self, server: &GameServer, target: &Target, facts: &Facts, steps: &mut Steps) {
        steps.service = service::step(server, target, facts);
        steps.http_route =
            shape(&target.route, facts).and_then(|shape| Step::toward(shape, &facts.http_routes, server));
    }

    fn retire(&self, facts: &Facts, steps: &mut Steps) {
        steps.http_route = Step::remove(&facts.http_routes);
    }

    fn version(&self, server: &GameServer, facts: &Facts) -> Option<String> {
        service::version(server, &facts.http_routes, facts)
    }

    fn examine(&self, server: &GameServer, facts: &Facts) -> Signals {
        let mut signals = Signals { faults: endpoints::faults(server, flavour(facts), facts), ..Default::default() };
        match facts.http_routes.first().map_or(Err(Reason::Missing(Self::PIECE)), Seen::acceptance) {
            Ok(()) => {}
            Err(Reason::Unreported { .. }) if facts.gateway.as_deref().is_some_and(is_trusted) => {}
            // A proxy that restarts may take its reports back for a moment.
            Err(silence @ Reason::Unreported { .. }) => signals.doubts.push(silence),
            Err(fault) => signals.faults.push(fault),
        }
        signals
    }

    fn describe(&self, facts: &Facts) -> Vec<(Link, String)> {
        let gateway = facts.parent().map(|parent| (Link::Gateway, parent.name));
        service::describe(&facts.http_routes, facts).into_iter().chain(gateway).collect()
    }
}

/// `None` until the Service exists.
fn shape(route: &Route, facts: &Facts) -> Option<Shape> {
    let (Parent { name, namespace, section }, service) = (route.parent()?, facts.services.first()?);
    let rewrite = json!({"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}});
    // The defaults are spelt out, so that an edit to one shows as drift.
    let backend = json!({"group": "", "kind": "Service", "name": service.name(), "namespace": null, "port": service.port()["port"], "weight": 1});
    let spec = json!({
        "parentRefs": [{"name": name, "namespace": namespace, "sectionName": section}],
        "hostnames": Vec::from_iter(route.hosts.iter().map(|host| &host.name)),
        "rules": [{
            "matches": [{"path": {"type": "PathPrefix", "value": route.path()}, "headers": null, "queryParams": null, "method": null}],
            "filters": route.strip_prefix.then(|| json!([{"type": "URLRewrite", "urlRewrite": rewrite}])),
            "backendRefs": [backend],
        }],
    });
    Some(Shape { metadata: Some(route.metadata.clone()), body: json!({"spec": spec}), claims: route.claims() })
}
