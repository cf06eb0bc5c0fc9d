//! The time until players get in, through Traefik as its chart sets it up.

use std::{collections::HashSet, future::ready, time::Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use http::{Request, header::HOST};
use serde_json::Value;
use stadion_cluster::{Cluster, GATEWAY_DOMAIN, Kube, PROXY_HTTP, Router, SYSTEM_NAMESPACE, echo::Echo, eventually};

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller},
    measure::{cpu_time, private_memory, report, report_time, report_writes, text, writes},
    router::{echoing_template, host_of, start_router},
};

pub async fn run(cluster: &Cluster, servers: usize, by_router: bool) -> Result<()> {
    ensure!(cluster.layout.containers, "Traefik needs root on Linux");
    let (controller, proxy) = (start_controller(cluster, &[]).await?, plain_client(&PROXY_HTTP.to_string())?);
    let (game, mut router) = (Echo::start().await?, None);
    if by_router {
        router = Some(start_router(cluster, &[]).await?);
        cluster.kube.in_namespace(SYSTEM_NAMESPACE).apply(&Router::ingress(GATEWAY_DOMAIN)).await?;
    }
    let is_there = async |server: &Value| {
        let reply: Value = proxy.request(Request::get("/").header(HOST, host_of(server)).body(Vec::new())?).await?;
        let mut addresses = server["status"]["addresses"].as_array().into_iter().flatten();
        Ok(addresses.any(|address| address["type"] == "PodIP" && address["address"] == reply["pod"]))
    };
    let (fleet, before) =
        (fleet("default", "arena", servers, &echoing_template(&game, by_router)), writes(&cluster.kube).await?);
    send_first_players(&cluster.kube, &fleet, is_there).await?;
    report_writes(&cluster.kube, before, servers).await?;
    let router = router.as_ref().map(|router| ("router", router.process.pid()));
    for (name, pid) in [("controller", controller.pid())].into_iter().chain(router) {
        report(name, format_args!("{:.2?} of CPU, {:.1} MiB", cpu_time(pid)?, private_memory(pid)?));
    }
    Ok(())
}

/// Creates the Fleet, and sends a player to each server the moment that it could be allocated. `is_there` is one try,
/// and says whether the player came to that very server.
pub async fn send_first_players(
    kube: &Kube,
    fleet: &Value,
    is_there: impl AsyncFn(&Value) -> Result<bool>,
) -> Result<()> {
    let servers = fleet["spec"]["replicas"].as_u64().context("the Fleet has no size")?.try_into()?;
    let (changes, mut seen, began) = (kube.watch("GameServer").await?, HashSet::new(), Instant::now());
    kube.create(fleet).await?;
    let offered = changes.map(|(server, _)| server).filter(|server| {
        let is_offered =
            server["status"]["state"] == "Ready" && server["metadata"]["labels"]["stadion.dev/routable"] == "true";
        ready(is_offered && seen.insert(text(server, "/metadata/name").to_owned()))
    });
    let play = async |server: Value| {
        let try_once = async || is_there(&server).await?.then_some(()).context("another server answered");
        let Err(error) = try_once().await else { return Ok(0) };
        eprintln!("after {:.1?}, at {}: {error:#}", began.elapsed(), text(&server, "/metadata/name"));
        eventually("a player to get in", try_once).await.map(|()| 1)
    };
    let failures: Vec<_> = offered.take(servers).map(play).buffer_unordered(servers).collect().await;
    report_time(&format!("0 to {servers} servers with a player in"), began.elapsed());
    report("first players who failed", failures.into_iter().sum::<Result<usize>>()?);
    Ok(())
}
