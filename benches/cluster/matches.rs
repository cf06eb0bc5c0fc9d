//! Single matches on real pods: how soon one starts from zero, and what counting its players costs.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stadion_cluster::{
    Cluster, GATEWAY_DOMAIN, PROXY_HTTP, Router, SYSTEM_NAMESPACE, game::Player, image, sidecars::sidecar_of,
};
use tokio::{net::TcpStream, time::sleep};

use crate::{
    fleets::template,
    measure::{cpu_time, private_memory, report, spread, text},
    router::start_router,
    waiters::{Matchmaker, from_zero},
};

const ROUNDS: usize = 9;
const SOCKETS: usize = 5000;
const WATCHED_FOR: Duration = Duration::from_secs(30);

async fn join(server: &Value) -> Result<Player> {
    let url = text(server, "/metadata/annotations/stadion.dev~1url");
    Player::join(url, Box::new(TcpStream::connect(PROXY_HTTP).await?)).await
}

pub async fn run(cluster: &Cluster) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (kube, matchmaker, _router) =
        (&cluster.kube, Matchmaker::start(cluster).await?, start_router(cluster, &[]).await?);
    kube.in_namespace(SYSTEM_NAMESPACE).apply(&Router::ingress(GATEWAY_DOMAIN)).await?;
    let mut template = template(json!({}), image::PUPPET);
    template["metadata"]["annotations"]["stadion.dev/router"] = json!("true");
    from_zero(cluster, "arena", &template).await?;
    join(&matchmaker.wait_for("arena").await?).await?;

    let (mut alone, mut waited) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (mut server, changes) = (template.clone(), kube.watch("GameServer").await?);
        let name = format!("alone-{round}");
        json_patch::merge(
            &mut server,
            &json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": name}}),
        );
        let began = Instant::now();
        kube.create(&server).await?;
        let is_offered = |server: &Value| {
            let is_routable = server["metadata"]["labels"]["stadion.dev/routable"] == "true";
            server["metadata"]["name"] == *name && server["status"]["state"] == "Ready" && is_routable
        };
        let mut offered = changes.filter(|(server, _)| std::future::ready(is_offered(server)));
        join(&offered.next().await.context("the watch ended")?.0).await?;
        alone.push(began.elapsed());

        let began = Instant::now();
        join(&matchmaker.wait_for("arena").await?).await?;
        waited.push(began.elapsed());
    }
    report("a server alone, until a player is in", spread(alone));
    report("an allocation with no server, until a player is in", spread(waited));
    count_sockets(cluster, "alone-0").await
}

async fn count_sockets(cluster: &Cluster, name: &str) -> Result<()> {
    let (kube, pid) = (&cluster.kube, sidecar_of("default", name)?);
    let address = format!("{}:7654", text(&kube.get("Pod", name).await?, "/status/podIP"));
    let _open: Vec<_> =
        stream::iter(0..SOCKETS).map(|_| TcpStream::connect(&address)).buffered(32).try_collect().await?;
    let limited =
        json!({"metadata": {"annotations": {"stadion.dev/idle-timeout": "1m"}}, "status": {"state": "Allocated"}});
    kube.patch("GameServer", name, limited).await?;
    let count = |server: &Value| text(server, "/metadata/annotations/stadion.dev~1connections").parse().unwrap_or(0);
    kube.wait_for("GameServer", name, |server| count(server) >= SOCKETS).await?;
    let before = cpu_time(pid)?;
    sleep(WATCHED_FOR).await;
    let share = 100.0 * (cpu_time(pid)? - before).div_duration_f64(WATCHED_FOR);
    let figures = format_args!("{share:.2}% of a core, {:.2} MiB", private_memory(pid)?);
    report(&format!("a sidecar that counts {SOCKETS} sockets"), figures);
    Ok(())
}
