//! Short matches on real pods, each played through Traefik by a process of its own.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use stadion_cluster::{Cluster, Kube, PROXY_HTTP, eventually, free_port, game::Player, image};
use tokio::net::TcpStream;

use crate::{
    allocation::{plain_client, post},
    fleets::{fleet, start_controller, template},
    measure::{private_memory, report, spread, text, writes},
};

const SERVERS: usize = 4;
/// The puppet's port and path for each way to end a match.
const BY_SHUTDOWN: (u16, &str) = (7656, "/shutdown");
const BY_EXIT: (u16, &str) = (7655, "/exit/0");

struct Arena<'a> {
    kube: &'a Kube,
    allocator: kube::Client,
}

impl Arena<'_> {
    async fn play(&self, (port, path): (u16, &str)) -> Result<()> {
        let body = json!({"namespace": "default", "metadata": {"annotations": {"stadion.dev/wait": "2m"}}});
        let request = Request::post("/gameserverallocation").header(CONTENT_TYPE, "application/json");
        let server: Value = self.allocator.request(request.body(body.to_string().into())?).await?;
        let url = text(&server, "/metadata/annotations/stadion.dev~1url");
        let score = Player::join(url, Box::new(TcpStream::connect(PROXY_HTTP).await?)).await?.play().await?;
        ensure!(score == 1, "the process has had a match before");
        let pod = server["addresses"].as_array().into_iter().flatten().find(|address| address["type"] == "PodIP");
        // The game may be stopped before it has passed the reply on.
        _ = post(&plain_client(&format!("{}:{port}", text(pod.context("no pod")?, "/address")))?, path, json!({}))
            .await;
        Ok(())
    }

    /// Returns the matches a minute.
    async fn time(&self, what: &str, matches: usize, ending: (u16, &str)) -> Result<f64> {
        let (before, began) = (writes(self.kube).await?.0, Instant::now());
        stream::iter(0..matches).map(|_| self.play(ending)).buffer_unordered(SERVERS).try_collect::<()>().await?;
        let rate = matches as f64 * 60.0 / began.elapsed().as_secs_f64();
        let each = (writes(self.kube).await?.0 - before) / matches as f64;
        report(&format!("{matches} matches {what}"), format_args!("{rate:.0} a minute, {each:.2} writes each"));
        Ok(rate)
    }

    async fn until_ready(&self, count: usize) -> Result<()> {
        eventually("the servers", async || {
            let servers = self.kube.list("GameServer").await?;
            let is_free = |server: &Value| {
                server["status"]["state"] == "Ready" && server["metadata"]["labels"]["stadion.dev/routable"] == "true"
            };
            ensure!(servers.len() == count && servers.iter().all(is_free), "they are not ready");
            Ok(())
        })
        .await
    }

    /// Of the last `count` turns of each pod, as its supervisor logged them.
    async fn report_gaps(&self, count: usize) -> Result<()> {
        self.until_ready(SERVERS).await?;
        let mut gaps = Vec::new();
        for pod in self.kube.list("Pod").await? {
            let path = format!("/api/v1/namespaces/default/pods/{}/log?container=game", text(&pod, "/metadata/name"));
            let log = self.kube.text(Method::GET, &path, None).await?;
            let logged =
                log.lines().rev().filter_map(|line| line.split_once("begins, ")?.1.split(' ').next()?.parse().ok());
            gaps.extend(logged.take(count).map(|millis: f64| Duration::from_secs_f64(millis / 1e3)));
        }
        report("  from one process's end to the next one's start", spread(gaps));
        Ok(())
    }
}

fn report_memory() -> Result<()> {
    let largest = |role: &str| {
        let processes = fs::read_dir("/proc")?.flatten().filter(|process| {
            fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| line.split('\0').nth(1) == Some(role))
        });
        let sizes = processes.filter_map(|process| private_memory(process.file_name().display()).ok());
        anyhow::Ok(sizes.fold(0.0, f64::max))
    };
    report(
        "  private memory of the largest supervisor; sidecar",
        format_args!("{:.2}; {:.2} MiB", largest("supervise")?, largest("sidecar")?),
    );
    Ok(())
}

pub async fn run(cluster: &Cluster, matches: usize) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    let address = format!("127.0.0.1:{}", free_port()?);
    let _controller = start_controller(cluster, &["--disable-tls", &format!("--allocator-addrs={address}")]).await?;
    let (arena, mut game) =
        (Arena { kube: &cluster.kube, allocator: plain_client(&address)? }, template(json!({}), image::PUPPET));
    game["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["/puppet"]);
    game["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(30);
    arena.kube.create(&fleet("default", "plain", SERVERS, &game)).await?;
    arena.until_ready(SERVERS).await?;
    let plain = arena.time("without reuse", 40, BY_SHUTDOWN).await?;
    report_memory()?;
    arena.kube.delete("Fleet", "plain").await?;
    arena.until_ready(0).await?;

    game["metadata"]["annotations"]["stadion.dev/reuse"] = json!("1000000");
    arena.kube.create(&fleet("default", "reused", SERVERS, &game)).await?;
    arena.until_ready(SERVERS).await?;
    arena.time("with reuse, ended by an exit", 200, BY_EXIT).await?;
    arena.report_gaps(200).await?;
    report_memory()?;
    let reused = arena.time("with reuse, ended by Shutdown", matches, BY_SHUTDOWN).await?;
    arena.report_gaps(matches / SERVERS / 2).await?;
    report_memory()?;
    report("turnover with reuse", format_args!("{:.1} times that without", reused / plain));
    Ok(())
}
