//! Settles, once for each pass, what the server's route should be in this cluster.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Backend, Flavour, IngressClass, Reading, Route, Routes, read};
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Key, Pass, Reconciler},
};

#[derive(Clone)]
pub enum Plan {
    /// The server asks for no route: remove what it has.
    OptedOut,
    /// Keep what there is, so that a typo cannot cut a match.
    Invalid(String),
    Valid(Arc<Target>),
}

pub struct Target {
    /// An Ingress backend has its class filled in.
    pub route: Route,
    pub flavour: Flavour,
}

impl Plan {
    pub fn target(pass: &Pass<GameServer>) -> Option<&Target> {
        if let Some(Self::Valid(target)) = pass.findings.get() { Some(target) } else { None }
    }
}

pub struct MakePlan(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for MakePlan {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        // Such a server is about to be deleted, and a write would only get in the way.
        pass.state() != State::Shutdown || pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Reading { route, errors, warnings } = read(pass, &self.0.options.policy);
        warnings
            .0
            .iter()
            .chain(&pass.control_problems().0)
            .for_each(|warning| pass.warn("Suspicious", warning.to_string()));
        let plan = match route {
            Some(route) => {
                self.fit_to_cluster(pass, route).map_or_else(Plan::Invalid, |target| Plan::Valid(target.into()))
            }
            None if errors.is_empty() => Plan::OptedOut,
            None => Plan::Invalid(errors.to_string()),
        };
        pass.findings.insert(plan);
        Ok(())
    }
}

impl MakePlan {
    fn fit_to_cluster(&self, pass: &mut Pass<GameServer>, mut route: Route) -> Result<Target, String> {
        let routes = &self.0;
        let Backend::Ingress { class } = &mut route.backend else {
            if !routes.http_routes.store.is_served() {
                return Err(format!(
                    "{} asks for an HTTPRoute, but the Gateway API is not installed or --enable-gateway-api is false",
                    keys::ROUTER_BACKEND
                ));
            }
            return Ok(Target { route, flavour: Flavour::Other });
        };
        if class.is_none() {
            // As in Kubernetes, a later change of default leaves an existing Ingress alone.
            let present = routes.ingresses.of(pass.uid()).and_then(|ingress| ingress.class());
            let classes = routes.classes.all();
            *class = present
                .or(IngressClass::default_among(classes.iter().map(|class| &**class)).map(|class| class.name().into()));
        }
        let name = class
            .as_deref()
            .ok_or(format!("{} is required, as the cluster has no default IngressClass", keys::INGRESS_CLASS))?;
        let flavour = Flavour::of(name, routes.classes.get(&Key::new("", name)).as_deref());
        let why_not_stripped = match flavour {
            Flavour::Traefik if !routes.middlewares.store.is_served() => {
                Some("Traefik's Middleware CRD is not installed")
            }
            Flavour::Contour | Flavour::Other => {
                Some("this ingress controller cannot strip a path; use the gateway backend")
            }
            _ => None,
        };
        if let Some(why) = why_not_stripped.filter(|_| route.strip_prefix) {
            pass.warn("Suspicious", format!("{} has no effect: {why}", keys::STRIP_PATH));
            route.strip_prefix = false;
        }
        Ok(Target { route, flavour })
    }
}
