//! The Gateway API backend.

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Backend, Routes,
    child::{Child, ChildKind, Children, items},
    claims::claim,
    ingress::Ingress,
    keeper::{Part, Shape, Want, current},
    plan::Plan,
    readiness::has_taken_over,
    service::Service,
};
use crate::{
    api::{GameServer, Meta, resource},
    engine::Pass,
};

const GROUP: &str = "gateway.networking.k8s.io";

#[derive(Clone)]
pub struct HttpRoute;

impl ChildKind for HttpRoute {
    const GROUP: &str = GROUP;
    const KIND: &str = "HTTPRoute";
    const PLURAL: &str = "httproutes";
}

impl Child<HttpRoute> {
    pub fn claims(&self) -> Vec<String> {
        let body = self.body();
        let paths = || items(&body["spec"]["rules"]).flat_map(|rule| items(&rule["matches"]));
        let of_host = |host| paths().map(move |found| claim(Value::as_str(host), found["path"]["value"].as_str()));
        items(&body["spec"]["hostnames"]).flat_map(of_host).collect()
    }

    /// Whether the parent Gateway reports this version Accepted, with its references resolved. If not, why not.
    pub fn acceptance(&self) -> Result<(), String> {
        let body = self.body();
        let parent = &body["spec"]["parentRefs"][0];
        let identity = |parent: &Value| {
            let namespace = parent["namespace"].as_str().unwrap_or(self.namespace());
            json!([parent["name"], namespace, parent["sectionName"]])
        };
        let reports =
            items(&body["status"]["parents"]).filter(|report| identity(&report["parentRef"]) == identity(parent));
        let conditions: Vec<_> = reports.flat_map(|report| items(&report["conditions"])).collect();
        let generation = json!(kube::Resource::meta(self).generation);
        for kind in ["Accepted", "ResolvedRefs"] {
            let mut found =
                conditions.iter().filter(|found| found["type"] == kind && found["observedGeneration"] == generation);
            let Some(first) = found.clone().next() else {
                return Err(format!(
                    "the Gateway {} has not reported on the HTTPRoute; check that it exists",
                    parent["name"]
                ));
            };
            if !found.any(|found| found["status"] == "True") {
                let text = |field: &str| first[field].as_str().unwrap_or_default();
                return Err(format!("the HTTPRoute is not {kind}: {} {}", text("reason"), text("message"))
                    .trim_end()
                    .into());
            }
        }
        Ok(())
    }
}

impl Part for HttpRoute {
    fn children(routes: &Routes) -> &Children<Self> {
        &routes.http_routes
    }

    fn want(routes: &Routes, pass: &Pass<GameServer>, _: Option<&Child<Self>>) -> Want {
        let (Some(target), Some(service)) = (Plan::target(pass), current::<Service>(routes, pass)) else {
            return Want::Untouched;
        };
        let route = &target.route;
        let Backend::Gateway { name, namespace, section } = &route.backend else {
            return if has_taken_over::<Ingress>(routes, pass) { Want::Absent } else { Want::Untouched };
        };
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
        Want::Present(Shape {
            metadata: Some(route.metadata.clone()),
            body: json!({"spec": spec}),
            claims: route.claims(),
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Gateway {
    metadata: ObjectMeta,
    pub(super) spec: GatewaySpec,
}
resource!(Gateway, GROUP, "v1", "Gateway", "gateways");

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct GatewaySpec {
    listeners: Vec<Listener>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Listener {
    name: String,
    protocol: String,
    hostname: Option<String>,
}

impl Gateway {
    /// Whether a listener that the route attaches to takes HTTPS for `host`.
    pub fn ends_tls(&self, host: &str, section: Option<&str>) -> bool {
        let covers = |pattern: &str| pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix));
        self.spec.listeners.iter().any(|listener| {
            listener.protocol == "HTTPS"
                && section.is_none_or(|section| section == listener.name)
                && listener.hostname.as_deref().is_none_or(covers)
        })
    }
}
