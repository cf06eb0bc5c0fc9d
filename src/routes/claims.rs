//! Keeps two servers from serving the same host and path. The present holder keeps it.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Child, HttpRoute, Route, ingress::Ingress};
use crate::{
    api::{GameServer, Meta, Timestamp},
    engine::{Index, Key, Store},
};

/// `host` or `host/name`, however the proxy needs the path spelt.
pub fn claim(host: Option<&str>, path: Option<&str>) -> String {
    let path = path.unwrap_or_default().split('(').next().unwrap_or_default().replace("[.]", ".");
    format!("{}{}", host.unwrap_or_default(), path.trim_end_matches('/'))
}

impl Route {
    pub fn claims(&self) -> Vec<String> {
        self.hosts.iter().map(|host| claim(Some(&host.name), Some(&self.prefix))).collect()
    }
}

pub struct Claims {
    ingresses: Index<Child<Ingress>>,
    http_routes: Index<Child<HttpRoute>>,
    /// Claims whose route is being written, and so is not in the cache yet.
    reserved: Arc<Mutex<HashMap<String, Key>>>,
}

/// Holds some claims until it is dropped.
pub struct Reservation {
    claims: Vec<String>,
    reserved: Arc<Mutex<HashMap<String, Key>>>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut reserved = self.reserved.lock();
        self.claims.iter().for_each(|claim| drop(reserved.remove(claim)));
    }
}

impl Claims {
    pub fn new(ingresses: &Store<Child<Ingress>>, http_routes: &Store<Child<HttpRoute>>) -> Self {
        Self {
            ingresses: Index::new(ingresses, |ingress| ingress.claims()),
            http_routes: Index::new(http_routes, |route| route.claims()),
            reserved: Arc::default(),
        }
    }

    /// Fails with the reason if another server holds one of these.
    pub fn check(&self, claims: &[String], server: &GameServer, servers: &Store<GameServer>) -> Result<(), String> {
        claims.iter().try_for_each(|claim| match self.holder(claim, servers) {
            Some(holder) if holder != Key::of(server) => Err(clash(claim, &holder, server)),
            _ => Ok(()),
        })
    }

    pub fn reserve(
        &self,
        claims: &[String],
        server: &GameServer,
        servers: &Store<GameServer>,
    ) -> Result<Reservation, String> {
        self.check(claims, server, servers)?;
        let mut reserved = self.reserved.lock();
        if let Some((claim, holder)) = claims.iter().find_map(|claim| reserved.get_key_value(claim)) {
            return Err(clash(claim, holder, server));
        }
        reserved.extend(claims.iter().map(|claim| (claim.clone(), Key::of(server))));
        Ok(Reservation { claims: claims.into(), reserved: self.reserved.clone() })
    }

    /// The server with the oldest route for this claim. A deleted server's route waits for the garbage collector, and
    /// holds nothing.
    fn holder(&self, claim: &str, servers: &Store<GameServer>) -> Option<Key> {
        fn tenure(route: &impl Meta, servers: &Store<GameServer>) -> Option<(Timestamp, Key)> {
            let server = servers.get(&Key::of_controller::<GameServer>(route)?)?;
            route.is_controlled_by(&*server).then(|| (route.created_at(), Key::of(&*server)))
        }
        let ingresses = self.ingresses.get(claim).into_iter().filter_map(|route| tenure(&*route, servers));
        let http_routes = self.http_routes.get(claim).into_iter().filter_map(|route| tenure(&*route, servers));
        ingresses.chain(http_routes).min().map(|(_, holder)| holder)
    }
}

fn clash(claim: &str, holder: &Key, server: &GameServer) -> String {
    // Names in another namespace are not this server's business.
    if holder.namespace() == server.namespace() {
        format!("{claim} is already routed to the GameServer {}", holder.name())
    } else {
        format!("{claim} is already routed to a GameServer in another namespace")
    }
}
