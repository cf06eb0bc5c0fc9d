//! Allocations that wait for Fleets that have no server.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use http::{Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use stadion_cluster::{Cluster, Controller, ROUTER, SYSTEM_NAMESPACE, echo::Echo, free_port};

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller},
    measure::{cpu_time, private_memory, report, report_time, report_writes, spread, writes},
    router::{echoing_template, start_router},
};

/// A controller, and a client of its allocator service.
pub struct Matchmaker(kube::Client, pub Controller);

impl Matchmaker {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let controller = start_controller(cluster, &[&format!("--allocator-addrs={address}"), "--disable-tls"]).await?;
        Ok(Self(plain_client(&address)?, controller))
    }

    pub async fn wait_for(&self, fleet: &str) -> Result<Value> {
        let body = json!({
            "namespace": "default", "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}],
            "metadata": {"annotations": {"stadion.dev/wait": "4m"}},
        });
        let request = Request::post("/gameserverallocation").header(CONTENT_TYPE, "application/json");
        Ok(self.0.request(request.body(body.to_string().into())?).await?)
    }
}

/// Creates an empty Fleet with an autoscaler that keeps no buffer.
pub async fn from_zero(cluster: &Cluster, name: &str, template: &Value) -> Result<()> {
    cluster.kube.create(&fleet("default", name, 0, template)).await?;
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": 0, "maxReplicas": 10_000}});
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": name},
        "spec": {"fleetName": name, "policy": policy},
    });
    cluster.kube.create(&autoscaler).await?;
    cluster.kube.wait_for("FleetAutoscaler", name, |it| it["status"]["ableToScale"] == true).await.map(drop)
}

pub async fn run(cluster: &Cluster, waiters: usize, fleets: usize) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (kube, matchmaker, game) = (&cluster.kube, Matchmaker::start(cluster).await?, Echo::start().await?);
    let (_router, trusted) = (start_router(cluster, &[]).await?, json!({"stadion.dev/probe": "none"}));
    kube.in_namespace(SYSTEM_NAMESPACE).patch("Service", ROUTER, json!({"metadata": {"annotations": trusted}})).await?;
    let (names, template) = (Vec::from_iter((0..fleets).map(|n| format!("arena-{n}"))), echoing_template(&game, true));
    try_join_all(names.iter().map(|name| from_zero(cluster, name, &template))).await?;

    let (before, began) = (writes(kube).await?, Instant::now());
    let wait = async |name: &String| matchmaker.wait_for(name).await.map(|_| began.elapsed());
    let times: Vec<Duration> = try_join_all(names.iter().cycle().take(waiters).map(wait)).await?;
    report_time(&format!("{waiters} waiters over {fleets} Fleets, until all are served"), began.elapsed());
    report("each one's wait", spread(times));
    report_writes(kube, before, waiters).await?;
    let (servers, pid) = (kube.list("GameServer").await?.len(), matchmaker.1.pid());
    ensure!(servers >= waiters, "a server was given twice");
    report("servers that nobody needed", servers - waiters);
    report("controller", format_args!("{:.2?} of CPU, {:.1} MiB", cpu_time(pid)?, private_memory(pid)?));
    Ok(())
}
