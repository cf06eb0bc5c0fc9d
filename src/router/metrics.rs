//! The router's series. None names a server.

use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::outcome::Outcome;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub to_games: Counter,
    pub to_players: Counter,
    pub delay: Histogram,
    /// In the order of [`Outcome::ALL`].
    requests: Vec<Counter>,
    connections: Gauge,
    servers: Gauge,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Self {
        let (bytes, requests, connections, servers) =
            (Counters::default(), Counters::default(), Gauge::default(), Gauge::default());
        let (delay, mut registry) =
            (Histogram::new(exponential_buckets(0.00025, 4.0, 9)), Registry::with_prefix("stadion_router"));
        registry.register("connections", "Sockets and requests that are open to games", connections.clone());
        registry.register("servers", "Servers that this replica can lead to", servers.clone());
        registry.register("bytes", "Bytes of bodies and sockets", bytes.clone());
        registry.register("requests", "Requests, by what became of them", requests.clone());
        registry.register("delay_seconds", "From a request until the head of the game's reply", delay.clone());
        let [to_games, to_players] = ["game", "player"].map(|end| bytes.get_or_create_owned(&[("to", end)]));
        let requests =
            Outcome::ALL.iter().map(|outcome| requests.get_or_create_owned(&[("outcome", outcome.as_str())])).collect();
        Self { to_games, to_players, delay, requests, connections, servers, registry }
    }
}

impl Metrics {
    pub fn count(&self, outcome: Outcome) {
        self.requests[outcome as usize].inc();
    }

    pub fn page(&self, connections: usize, servers: usize) -> impl IntoResponse + use<> {
        self.connections.set(connections as i64);
        self.servers.set(servers as i64);
        let mut page = String::new();
        encode(&mut page, &self.registry).expect("a String takes any text");
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
    }
}
