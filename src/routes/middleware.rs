//! The Middleware through which Traefik strips the path of an Ingress.

use serde_json::json;

use super::{
    Flavour, Routes,
    child::{Child, ChildKind, Children},
    ingress::Ingress,
    keeper::{Part, Shape, Want, current},
    plan::{Plan, Target},
    service::Service,
};
use crate::{
    api::{GameServer, Meta},
    engine::Pass,
};

/// The Ingress annotation that lists a route's middlewares.
pub const MIDDLEWARES: &str = "traefik.ingress.kubernetes.io/router.middlewares";

#[derive(Clone)]
pub struct Middleware;

impl ChildKind for Middleware {
    const GROUP: &str = "traefik.io";
    const VERSION: &str = "v1alpha1";
    const KIND: &str = "Middleware";
    const PLURAL: &str = "middlewares";
}

impl Child<Middleware> {
    /// Its name in [`MIDDLEWARES`].
    pub fn reference(&self) -> String {
        format!("{}-{}@kubernetescrd", self.namespace(), self.name())
    }
}

impl Target {
    pub fn needs_middleware(&self) -> bool {
        self.route.strip_prefix && self.flavour == Flavour::Traefik
    }
}

impl Part for Middleware {
    fn children(routes: &Routes) -> &Children<Self> {
        &routes.middlewares
    }

    fn want(routes: &Routes, pass: &Pass<GameServer>, present: Option<&Child<Self>>) -> Want {
        let Some(target) = Plan::target(pass) else { return Want::Untouched };
        if target.needs_middleware() && current::<Service>(routes, pass).is_some() {
            let body = json!({"spec": {"stripPrefix": {"prefixes": [target.route.prefix]}}});
            return Want::Present(Shape { body, ..Default::default() });
        }
        // Traefik drops a route whose middleware is missing, so the Ingress lets go of it first.
        let is_in_use = present.zip(current::<Ingress>(routes, pass)).is_some_and(|(middleware, ingress)| {
            ingress.annotation(MIDDLEWARES).is_some_and(|list| list.contains(&middleware.reference()))
        });
        if is_in_use { Want::Untouched } else { Want::Absent }
    }
}
