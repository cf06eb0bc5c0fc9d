//! Prometheus metrics, under Agones' names where it has them.
//!
//! Gauges are counted from the caches at each scrape, so they cannot drift or outlive their object. Only the leader
//! reports on servers and fleets, so that a sum over replicas is right.

mod gauges;
mod history;

use std::{collections::HashSet, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use http::header::CONTENT_TYPE;
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use self::history::History;
use crate::{
    allocation::{Outcome, Refusal},
    api::{Fleet, GameServer, Meta, Node},
    autoscaler::Autoscalers,
    engine::{Key, Queue, Store, traffic},
};

type Labels = Vec<(&'static str, String)>;

const NO_FLEET: &str = "none";

pub struct Metrics {
    servers: Store<GameServer>,
    /// `None` beside Agones, which reports these itself.
    lifecycle: Option<LifecycleStores>,
    history: Arc<History>,
}

pub struct LifecycleStores {
    pub fleets: Store<Fleet>,
    pub autoscalers: Arc<Autoscalers>,
    pub nodes: Store<Node>,
}

impl Metrics {
    pub fn new(servers: Store<GameServer>, lifecycle: Option<LifecycleStores>) -> Arc<Self> {
        let metrics = Arc::new(Self { history: History::new(&servers), servers, lifecycle });
        let swept = metrics.clone();
        // Scrapes sweep too, but there may be none.
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(300)).await;
                swept.forget_deleted_fleets();
            }
        });
        metrics
    }

    pub fn count_allocation(&self, Outcome { namespace, fleet, region, scheduling, refusal, took, retries }: Outcome) {
        // A caller's own text must not make a series.
        let exists =
            |name: &&str| self.lifecycle.iter().any(|stores| stores.fleets.get(&Key::new(namespace, name)).is_some());
        let status = match refusal {
            None => "Allocated",
            Some(Refusal::NoneLeft(_)) => "UnAllocated",
            Some(Refusal::Contention) => "Contention",
            Some(_) => "error",
        };
        self.history.count_allocation(
            fleet.filter(exists).unwrap_or(NO_FLEET),
            region,
            status,
            scheduling.as_str(),
            took,
            retries,
        );
    }

    pub fn count_creation(&self, server: &GameServer, took: Duration) {
        self.history.count_creation(server, took);
    }

    /// Each queue comes with the plural of its kind.
    pub fn router(self: Arc<Self>, queues: Vec<(String, Queue)>) -> Router {
        let content_type = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        Router::new().route("/metrics", get(async move || (content_type, self.render(&queues))))
    }

    fn render(&self, queues: &[(String, Queue)]) -> String {
        self.forget_deleted_fleets();
        let mut page = Page(Registry::default());
        let is_leader = queues.iter().any(|(_, queue)| queue.is_open());
        page.gauge("stadion_leader", "Whether this replica reconciles").add(&[], is_leader);
        let depth = page.gauge("agones_k8s_client_workqueue_depth", "Objects that wait for a pass, or are in one");
        queues.iter().for_each(|(name, queue)| depth.add(&[("queue_name", name)], queue.depth() as i64));
        traffic::register(&mut page.0);
        self.history.register(&mut page.0, is_leader, self.lifecycle.is_some());
        if is_leader {
            let servers = self.servers.all();
            gauges::routes(&mut page, &servers);
            if let Some(LifecycleStores { fleets, autoscalers, nodes }) = &self.lifecycle {
                gauges::servers(&mut page, &servers, &fleets.all());
                gauges::nodes(&mut page, &servers, &nodes.all());
                gauges::fleets(&mut page, &fleets.all(), &autoscalers.backlog);
                gauges::autoscalers(&mut page, &autoscalers.store.all());
            }
        }
        let mut text = String::new();
        let _cannot_fail_for_a_string = encode(&mut text, &page.0);
        text
    }

    fn forget_deleted_fleets(&self) {
        let (servers, fleets) =
            (self.servers.all(), Vec::from_iter(self.lifecycle.iter().flat_map(|stores| stores.fleets.all())));
        let of_servers = servers.iter().map(|server| (server.namespace(), fleet_of(server)));
        let present: HashSet<_> =
            of_servers.chain(fleets.iter().map(|fleet| (fleet.namespace(), fleet.name()))).collect();
        self.history.retain(&present);
    }
}

fn fleet_of(server: &GameServer) -> &str {
    server.fleet_name().unwrap_or(NO_FLEET)
}

fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs.iter().map(|(name, value)| (*name, (*value).into())).collect()
}

/// One scrape.
struct Page(Registry);

struct Gauges(Family<Labels, Gauge>);

impl Page {
    fn gauge(&mut self, name: &str, help: &str) -> Gauges {
        let family = Family::default();
        self.0.register(name, help, family.clone());
        Gauges(family)
    }
}

impl Gauges {
    fn add(&self, pairs: &[(&'static str, &str)], amount: impl Into<i64>) {
        self.0.get_or_create(&labels(pairs)).inc_by(amount.into());
    }
}
