//! The time until players get in, through Traefik as its chart sets it up.

use std::{collections::HashSet, future::ready, net::Ipv4Addr, time::Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use http::{Request, header::HOST};
use serde_json::Value;
use stadion_cluster::{Cluster, Kube, PROXY_HTTP, eventually, simulated};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller, template},
    measure::{cpu_time, private_memory, report, report_time, text},
};

pub async fn run(cluster: &Cluster, servers: usize) -> Result<()> {
    ensure!(cluster.layout.containers, "Traefik needs root on Linux");
    tokio::spawn(play_every_game(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 7654)).await?));
    let (controller, proxy) = (start_controller(cluster, &[]).await?, plain_client(&PROXY_HTTP.to_string())?);
    let is_there = async |server: &Value| {
        let host = text(server, "/metadata/annotations/stadion.dev~1url").trim_start_matches("http://");
        let reached = proxy.request_text(Request::get("/").header(HOST, host).body(Vec::new())?).await?;
        let mut addresses = server["status"]["addresses"].as_array().into_iter().flatten();
        Ok(addresses.any(|address| address["type"] == "PodIP" && address["address"] == reached))
    };
    let fleet = fleet("default", "arena", servers, &template(simulated::placement(), "game:1"));
    send_first_players(&cluster.kube, &fleet, is_there).await?;
    report_time("controller CPU", cpu_time(controller.pid())?);
    report("private memory", format_args!("{:.1} MiB", private_memory(controller.pid())?));
    Ok(())
}

/// Every simulated pod's address is this machine's. The reply says which of them was dialled.
async fn play_every_game(listener: TcpListener) {
    while let Ok((mut connection, _)) = listener.accept().await {
        tokio::spawn(async move {
            let (pod, _) = (connection.local_addr()?.ip().to_string(), connection.read(&mut [0; 2048]).await?);
            let reply = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{pod}", pod.len());
            connection.write_all(reply.as_bytes()).await
        });
    }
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
        let has_failed = try_once().await.is_err();
        if has_failed {
            eventually("a player to get in", try_once).await?;
        }
        anyhow::Ok(usize::from(has_failed))
    };
    let failures: Vec<_> = offered.take(servers).map(play).buffer_unordered(servers).collect().await;
    report_time(&format!("0 to {servers} servers with a player in"), began.elapsed());
    report("first players who failed", failures.into_iter().sum::<Result<usize>>()?);
    Ok(())
}
