//! Two Fleets, with an Ingress for each server and with the router, become servers that a player reaches by URL.
//! A third has rooms.

use std::{
    future::pending,
    io::{IsTerminal, stdout},
    net::SocketAddr,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use http::Uri;
use serde_json::Value;
use stadion_cluster::{Cluster, Installed, PROXY_HTTP, Run, Settings, eventually, game::Player, last_lines, project};
use tokio::{net::TcpStream, time::timeout};

use crate::plain_demo;

const MANIFEST: &str = "examples/fleet.yaml";
const ALLOCATION: &str = "examples/allocation.yaml";
const ROOMS_DOMAIN: &str = "routed.localhost";

pub async fn run(check: bool) -> Result<()> {
    let plain_pods = cfg!(target_os = "linux");
    let cluster = Cluster::enter(&Settings { simulated_nodes: 1, plain_pods, ..Settings::default() }).await?;
    let layout = &cluster.layout;
    let (mut _stadion, mut _processes) = (None, None);
    if !layout.containers && plain_pods {
        let proxy = _processes.insert(plain_demo::start(&cluster, ROOMS_DOMAIN).await?).proxy;
        println!("\nWithout root, each game and its sidecar are plain processes.");
        share_a_room(&cluster, proxy, proxy.port()).await?;
    } else {
        show_fleets(&cluster, _stadion.insert(cluster.install(&[]).await?)).await?;
    }
    if check || !stdout().is_terminal() {
        return Ok(());
    }
    println!("\nTo look around:  export KUBECONFIG={}", layout.host_kubeconfig().display());
    println!("With no kubectl: {} kubectl get gs", layout.run_script().display());
    println!("Ctrl-C removes the cluster.");
    pending().await
}

async fn show_fleets(cluster: &Cluster, stadion: &Installed) -> Result<()> {
    let layout = &cluster.layout;
    kubectl(cluster, &["apply", "-f", MANIFEST])?;
    if layout.containers {
        kubectl(cluster, &["apply", "-f", "manifests/router.yaml", "-f", "examples/router.yaml"])?;
    }
    let servers = eventually("the servers to be Ready and routed", async || routed_servers(cluster).await).await;
    kubectl(cluster, &["get", "fleet,fleetautoscaler,gs,ingress"])?;
    let servers = servers.inspect_err(|_| eprintln!("{}", last_lines(&stadion.log(cluster), 20)))?;

    println!();
    if !layout.containers {
        servers.iter().for_each(|(_, url)| println!("{url}  marked octops.io/ingress-ready"));
        println!("\nThese servers are on a simulated node, so their URLs do not answer. On Linux you can play.");
        return Ok(());
    }
    for (name, url) in &servers {
        play_and_tell(cluster, name, url).await?;
    }
    allocate_and_play(cluster).await?;
    share_a_room(cluster, PROXY_HTTP, layout.host_http_port).await
}

fn kubectl(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    println!("\n$ kubectl {}", arguments.join(" "));
    let output = cluster.kubectl().args(arguments).current_dir(project::file("")).text()?;
    print!("{output}");
    Ok(output)
}

/// As a matchmaker would: it knows only what the reply says.
async fn allocate_and_play(cluster: &Cluster) -> Result<()> {
    let fields = r"jsonpath={.metadata.name} {.status.state} {.status.metadata.annotations.stadion\.dev/url}";
    let reply = kubectl(cluster, &["create", "-f", ALLOCATION, "-o", fields])?;
    let [name, "Allocated", url] = Vec::from_iter(reply.split_whitespace())[..] else {
        bail!("no server was allocated");
    };
    println!("\n");
    play_and_tell(cluster, name, &url.parse()?).await
}

/// As two browser tabs would. The first is held while the Fleet's first server starts.
/// The user's browser finds `proxy` at `port`.
async fn share_a_room(cluster: &Cluster, proxy: SocketAddr, port: u16) -> Result<()> {
    kubectl(cluster, &["apply", "-f", "examples/rooms.yaml"])?;
    cluster.kube.wait_for("Fleet", "party", |fleet| fleet["spec"]["replicas"] == 1).await?;
    let url = format!("http://party.{ROOMS_DOMAIN}:{port}/rooms/demo/").parse()?;
    let (first, mut second) = (join(proxy, &url).await?, join(proxy, &url).await?);
    ensure!(first.server == second.server, "{url} leads to both {} and {}", first.server, second.server);
    second.play().await?;
    println!(
        "\nTwo players shared this room, on {}. Open it in two tabs, or change its name for another:",
        first.server
    );
    println!("{url}");
    Ok(())
}

async fn join(proxy: SocketAddr, url: &Uri) -> Result<Player> {
    Player::join(&url.to_string(), Box::new(TcpStream::connect(proxy).await?)).await
}

async fn play_and_tell(cluster: &Cluster, name: &str, url: &Uri) -> Result<()> {
    let score = timeout(Duration::from_secs(30), play(name, url)).await.context("the game does not answer")??;
    let (host, port) = (url.host().unwrap_or_default(), cluster.layout.host_http_port);
    println!("http://{host}:{port}{}  played through Traefik, score {score}", url.path());
    Ok(())
}

/// Each server's name and URL, once all are Ready and marked.
async fn routed_servers(cluster: &Cluster) -> Result<Vec<(String, Uri)>> {
    let fleets = cluster.kube.list("Fleet").await?;
    ensure!(fleets.iter().all(|fleet| fleet["spec"]["replicas"].as_u64() > Some(0)), "a Fleet has no size yet");
    let wanted: u64 = fleets.iter().filter_map(|fleet| fleet["spec"]["replicas"].as_u64()).sum();
    let servers = cluster.kube.list("GameServer").await?;
    ensure!(wanted > 0 && servers.len() as u64 == wanted, "there are {} of {wanted} servers", servers.len());
    servers.iter().map(name_and_url).collect()
}

fn name_and_url(server: &Value) -> Result<(String, Uri)> {
    let (name, state) = (server["metadata"]["name"].as_str().unwrap_or_default(), &server["status"]["state"]);
    let annotations = &server["metadata"]["annotations"];
    ensure!(
        state == "Ready" && annotations["octops.io/ingress-ready"] == "true",
        "{name} is {state}, with {annotations}"
    );
    Ok((name.into(), annotations["stadion.dev/url"].as_str().context("a marked server has no URL")?.parse()?))
}

/// There is no second try: the mark promises that the URL works.
async fn play(name: &str, url: &Uri) -> Result<u64> {
    let mut player = join(PROXY_HTTP, url).await?;
    ensure!(player.server == name, "{url} leads to {}, not to {name}", player.server);
    player.play().await
}
