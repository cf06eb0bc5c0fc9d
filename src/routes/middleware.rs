//! The Middleware through which Traefik strips the path of an Ingress.

use serde_json::json;

use super::{Child, ChildKind, Facts, Piece, backend::Target, flavour::Flavour, shape::Shape, steps::Step};
use crate::api::{GameServer, Meta};

/// The Ingress annotation that lists a route's middlewares.
pub const MIDDLEWARES: &str = "traefik.ingress.kubernetes.io/router.middlewares";

#[derive(Clone)]
pub struct Middleware;

impl ChildKind for Middleware {
    const GROUP: &str = "traefik.io";
    const VERSION: &str = "v1alpha1";
    const PIECE: Piece = Piece::Middleware;
    const PLURAL: &str = "middlewares";
}

impl Child<Middleware> {
    /// Its name in [`MIDDLEWARES`].
    pub fn reference(&self) -> String {
        format!("{}@kubernetescrd", traefik_name(&format!("{}-{}", self.namespace(), self.name())))
    }
}

/// Traefik makes one `-` of each run of other characters than letters and digits.
pub fn traefik_name(name: &str) -> String {
    Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())).join("-")
}

impl Target {
    pub fn needs_middleware(&self) -> bool {
        self.route.strip_prefix && self.flavour == Flavour::Traefik
    }
}

pub fn step(server: &GameServer, target: &Target, facts: &Facts) -> Option<Step<Middleware>> {
    if !target.needs_middleware() {
        return removal(facts);
    }
    let body = json!({"spec": {"stripPrefix": {"prefixes": [target.route.prefix]}}});
    Step::toward(Shape { body, ..Default::default() }, &facts.middlewares, server)
        .filter(|_| !facts.services.is_empty())
}

/// Traefik drops a route whose middleware is missing, so the Ingress lets go of it first.
pub fn removal(facts: &Facts) -> Option<Step<Middleware>> {
    let reference = facts.middlewares.first()?.reference();
    let mut lists = facts.ingresses.iter().filter_map(|ingress| ingress.annotation(MIDDLEWARES));
    Step::remove(&facts.middlewares).filter(|_| !lists.any(|list| list.contains(&reference)))
}
