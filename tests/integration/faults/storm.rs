//! One run: a routed Fleet on its own node, a bad neighbour, one or two controllers, and the steps that disturb them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::future::join_all;
use parking_lot::Mutex;
use stadion_cluster::nuisance::Nuisance;
use tokio::time::{sleep, timeout};

use super::weather::Weather;
use crate::{allocation::matchmaker::Replica, support::prelude::*};

pub const FLEET: &str = "arena";
pub const DOMAIN: &str = "octops.io/gameserver-ingress-domain";
/// The size of the controllers' port range.
pub const PORTS: u16 = 16;
const WATCHED: [&str; 7] =
    ["gameservers", "pods", "gameserversets", "fleets", "services", "ingresses", "endpointslices"];

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Scale,
    RollOut,
    Allocate,
    /// It may wait, and gives its match a `max-duration`.
    AllocateBriefly,
    EndMatch,
    EditRoute,
    /// An outsider deletes one object of this kind.
    Delete(&'static str),
    Garble,
    /// The node loses its address, or stops being Ready, for a moment.
    FlapNode,
    KillAfterRequests,
    Stop,
    HoldWatches,
    CutWatches,
    ExpireWatches,
}

const STEPS: [Step; 20] = {
    use Step::*;
    [
        Scale,
        Scale,
        RollOut,
        RollOut,
        Allocate,
        Allocate,
        AllocateBriefly,
        EndMatch,
        EditRoute,
        Delete("Pod"),
        Delete("Service"),
        Delete("Ingress"),
        Garble,
        FlapNode,
        FlapNode,
        KillAfterRequests,
        Stop,
        HoldWatches,
        CutWatches,
        ExpireWatches,
    ]
};

pub struct Storm<'a> {
    pub t: &'a World,
    pub controllers: Vec<(Replica, Arc<Mutex<Weather>>)>,
    pub replicas: usize,
    pub version: usize,
    /// The server in each answer to an allocation.
    pub granted: Vec<String>,
    /// Servers that the run has itself ended.
    pub ended: BTreeSet<String>,
    /// For each match with a limit, the earliest that it may end.
    pub limited: BTreeMap<String, Instant>,
    pub history: Vec<String>,
    pub node: String,
    garbled: Vec<String>,
    _neighbour: Nuisance,
    rng: Rng,
}

/// Adds a node that takes only this test's pods.
pub async fn add_node(t: &World) -> Result<String> {
    static ADDED: AtomicUsize = AtomicUsize::new(0);
    let node = simulated::add_node(t, (20 + ADDED.fetch_add(1, Relaxed) % 160).try_into()?, Some(&t.namespace)).await?;
    t.patch("Node", &node, json!({"metadata": {"labels": {"test": t.namespace}}})).await.map(|_| node)
}

impl<'a> Storm<'a> {
    /// Ends with a full Fleet and one match.
    pub async fn begin(t: &'a World, seed: u64) -> Result<Self> {
        let (node, _) = tokio::try_join!(add_node(t), t.neighbour())?;
        let _neighbour = Nuisance::move_in(&t.cluster, &t.neighbours_name(), 1, 14).await?;
        let server = Server::simulated()
            .pod(json!({"nodeSelector": {"test": t.namespace}, "tolerations": [{"key": t.namespace}]}));
        let namespaces = format!("--namespaces={},{}", t.namespace, t.neighbours_name());
        let (mut rng, mut controllers) = (Rng::with_seed(seed), Vec::new());
        let ports = format!("--port-range={}-{}", t.ports.start(), t.ports.start() + PORTS - 1);
        for _ in 0..if seed.is_multiple_of(3) { 2 } else { 1 } {
            let replica = Replica::start(t, &["--disable-tls", &ports, &namespaces]).await?;
            let weather = Weather::over(&replica.proxy, rng.fork());
            controllers.push((replica, weather));
        }
        let (replicas, strategy) = (rng.usize(2..4), if rng.u8(..4) == 0 { "Recreate" } else { "RollingUpdate" });
        let fleet = server.domain_route(&t.domain).label("version", "0").fleet(FLEET, replicas);
        let metadata = json!({"annotations": {"stadion.dev/min-ready": format!("{}s", rng.u8(..4))}});
        t.create(&merged(fleet, json!({"metadata": metadata, "spec": {"strategy": {"type": strategy}}}))).await?;
        t.wait_for_servers(replicas, |server| server.is_ready() && server.is_routed()).await?;
        let granted = vec![controllers[0].0.allocate(json!({})).await?.context("no server was allocated")?];
        let (ended, limited, history, garbled) = Default::default();
        Ok(Self {
            t,
            controllers,
            replicas,
            version: 0,
            granted,
            ended,
            limited,
            history,
            node,
            garbled,
            _neighbour,
            rng,
        })
    }

    /// Takes random steps while requests fail.
    pub async fn rage(&mut self, steps: usize) -> Result<()> {
        for (_, weather) in &self.controllers {
            let weather = &mut *weather.lock();
            (weather.odds, weather.hangs) = (0.05 + self.rng.f64() * 0.25, usize::from(self.rng.u8(..8) == 0));
        }
        for _ in 0..steps {
            let step = STEPS[self.rng.usize(..STEPS.len())];
            self.take(step).await?;
            // The pause is part of the input: it decides how much is under way at the next step.
            sleep(Duration::from_millis(self.rng.u64(..600))).await;
            self.restart_the_dead().await?;
            self.check_matches().await?;
        }
        Ok(())
    }

    pub async fn calm(&mut self) -> Result<()> {
        self.restart_the_dead().await?;
        for (replica, weather) in &self.controllers {
            *weather.lock() = Weather::default();
            replica.proxy.release_events();
        }
        for name in std::mem::take(&mut self.garbled) {
            unless_gone(self.t.patch("GameServer", &name, json!({"status": {"reservedUntil": null}})).await)?;
        }
        Ok(())
    }

    pub async fn take(&mut self, step: Step) -> Result<()> {
        // Each step draws from a generator of its own, so what it finds in the cluster does not change later steps.
        let (t, mut rng) = (self.t, self.rng.fork());
        let which = rng.usize(..self.controllers.len());
        let (replica, weather) = &mut self.controllers[which];
        let mut pick = async |kind| anyhow::Ok(rng.choice(t.list(kind).await?).map(|found| found.name().to_owned()));
        let mut target = None;
        match step {
            Step::Scale => {
                self.replicas = rng.usize(..6);
                t.scale("Fleet", FLEET, self.replicas).await?;
            }
            Step::RollOut => {
                self.version += 1;
                let template = json!({"metadata": {"labels": {"version": self.version.to_string()}}});
                t.patch("Fleet", FLEET, json!({"spec": {"template": template}})).await?;
            }
            Step::Allocate => _ = self.allocate_twice_at_once(json!({})).await?,
            Step::AllocateBriefly => {
                let seconds = rng.u64(1..8);
                let end = Instant::now() + Duration::from_secs(seconds);
                let annotations =
                    json!({"stadion.dev/wait": "1500ms", "stadion.dev/max-duration": format!("{seconds}s")});
                let granted = self.allocate_twice_at_once(json!({"metadata": {"annotations": annotations}})).await?;
                self.limited.extend(granted.into_iter().map(|name| (name, end)));
            }
            Step::EndMatch => {
                target = rng.choice(&self.granted).cloned();
                if let Some(name) = &target {
                    self.ended.insert(name.clone());
                    unless_gone(t.set_state(name, "Shutdown").await)?;
                }
            }
            Step::EditRoute => {
                target = pick("GameServer").await?;
                if let Some(name) = &target {
                    unless_gone(t.annotate(name, json!({DOMAIN: format!("d{}.{}", rng.u8(..), t.domain)})).await)?;
                }
            }
            Step::Delete(kind) => {
                target = pick(kind).await?;
                if let Some(name) = &target {
                    self.ended.extend((kind == "Pod").then(|| name.clone()));
                    unless_gone(t.delete(kind, name).await)?;
                }
            }
            Step::Garble => {
                target = pick("GameServer").await?;
                if let Some(name) = &target {
                    self.garble(name).await?;
                }
            }
            Step::FlapNode => {
                let (path, was) = (format!("{}/status", self.node), t.get("Node", &self.node).await?["status"].take());
                let moved = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.250"}]});
                let lost = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
                t.patch("Node", &path, json!({"status": rng.choice([moved, lost])})).await?;
                sleep(Duration::from_millis(rng.u64(..1500))).await;
                t.patch("Node", &path, json!({"status": was})).await?;
            }
            Step::KillAfterRequests => weather.lock().lifetime = Some(rng.usize(1..12)),
            Step::Stop => {
                replica.process.stop().await?;
                weather.lock().lifetime = Some(0);
            }
            Step::HoldWatches => replica.proxy.hold_events(&rng.choose_multiple(WATCHED, 2)),
            Step::CutWatches | Step::ExpireWatches => {
                weather.lock().expiries = if matches!(step, Step::ExpireWatches) { 12 } else { 0 };
                replica.proxy.cut_connections();
                replica.proxy.release_events();
            }
        }
        self.history.push(format!("{step:?} {}", target.unwrap_or_default()));
        Ok(())
    }

    /// Takes `steps`, and restores a snapshot from just before them. What was promised in between is void.
    pub async fn rage_and_restore(&mut self, steps: usize) -> Result<()> {
        let kept = (self.replicas, self.version, self.granted.clone(), self.ended.clone());
        self.take(Step::RollOut).await?;
        self.rage(steps).await?;
        self.calm().await?;
        (self.replicas, self.version, self.granted, self.ended) = kept;
        self.t.cluster.restore().await
    }

    /// Gives a server a time that the API server accepts and Stadion cannot read.
    pub async fn garble(&mut self, name: &str) -> Result<()> {
        self.garbled.push(name.into());
        let unreadable = json!({"status": {"reservedUntil": "9999-12-31T23:59:59Z"}});
        unless_gone(self.t.patch("GameServer", name, unreadable).await)
    }

    /// A caller may be refused, or give up. Only an answer with a server is a promise.
    async fn allocate_twice_at_once(&mut self, request: Value) -> Result<Vec<String>> {
        let (callers, before) = (self.controllers.iter().cycle().take(2), self.granted.len());
        let replies =
            join_all(callers.map(|(replica, _)| timeout(Duration::from_secs(2), replica.ask(request.clone()))));
        for reply in replies.await.into_iter().flatten().flatten().filter_map(|reply| reply.json().ok()) {
            ensure!(reply.is_routed(), "a server without the mark was allocated: {reply}");
            self.granted.push(reply.text("/gameServerName").into());
        }
        Ok(self.granted[before..].into())
    }

    async fn restart_the_dead(&mut self) -> Result<()> {
        for (replica, weather) in &mut self.controllers {
            if weather.lock().lifetime == Some(0) {
                replica.process.kill()?;
                weather.lock().lifetime = None;
                replica.process.restart().await?;
            }
        }
        Ok(())
    }
}

fn unless_gone(outcome: Result<Value>) -> Result<()> {
    outcome.map(drop).or_else(|error| if refusal_code(&error) == Some(404) { Ok(()) } else { Err(error) })
}
