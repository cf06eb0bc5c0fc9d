//! Whether `strip-path` is in effect. Without it a route works, and the game gets paths that it does not know.

use std::sync::Arc;

use http::Method;
use kube::api::ListParams;

use crate::{
    api::{GameServer, Meta, keys},
    engine::Sender,
    routes::{self, Facts, IngressClass, Installed, Policy},
};

/// `None` if the classes cannot be read.
pub struct Stripping(Option<(Vec<Arc<IngressClass>>, Installed)>);

impl Stripping {
    pub async fn read(sender: &Sender) -> Self {
        let mut classes = Vec::new();
        let listing = sender.list("", ListParams::default(), |class| classes.extend(class.ok().map(Arc::new)));
        let (listed, kinds) = tokio::join!(listing, sender.send(Method::GET, "/apis/traefik.io/v1alpha1", None));
        let middlewares = kinds.map_or_else(|error| !error.is_not_found(), |kinds| kinds.contains(r#""middlewares""#));
        Self(listed.ok().map(|()| (classes, Installed { middlewares, ..Installed::EVERYTHING })))
    }

    pub fn problem_of(&self, server: &GameServer) -> Option<String> {
        let (classes, installed) = server.annotation(keys::STRIP_PATH).and(self.0.clone())?;
        let reading = routes::read(server, &Policy::allowing_everything()).into();
        let facts = Facts { reading, classes, installed, ..Default::default() };
        routes::strip_problem(facts.reading.route.as_ref()?, &facts)
    }
}
