//! What a room and a ticket add to an allocation, and to a connection.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use stadion_cluster::{Cluster, GATEWAY_DOMAIN, Kube, ROUTER, Router, SYSTEM_NAMESPACE, echo, free_port};
use tokio::{net::TcpStream, time::sleep};

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller},
    measure::{Observer, report, spread, text},
    router::{echoing_template, start_router},
};

const ROOMS: usize = 200;
const JOINS: usize = 3000;

/// Requests for Stadion's kinds and for Secrets, other than watches.
async fn api_requests(kube: &Kube) -> Result<f64> {
    let page = kube.text(Method::GET, "/metrics", None).await?;
    let is_counted = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && (line.contains(r#"group="agones.dev""#) || line.contains(r#"resource="secrets""#))
            && !line.contains(r#"verb="WATCH""#)
    };
    Ok(page.lines().filter(is_counted).filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

async fn timed<T>(times: &mut Vec<Duration>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let began = Instant::now();
    work.await.inspect(|_| times.push(began.elapsed()))
}

pub async fn run(cluster: &Cluster) -> Result<()> {
    ensure!(cluster.layout.containers, "the simulated pods' addresses need root on Linux");
    cluster.install_stopped().await?;
    let (kube, home) = (&cluster.kube, cluster.kube.in_namespace(SYSTEM_NAMESPACE));
    let (address, (rooms, _)) = (format!("127.0.0.1:{}", free_port()?), Router::add_allocator(cluster, &home).await?);
    let _controller =
        start_controller(cluster, &["--disable-tls", &format!("--allocator-addrs={address}"), &rooms]).await?;
    // One client opens them all.
    let (router, game) =
        (start_router(cluster, &[&format!("--rooms-per-client={ROOMS}")]).await?, echo::Echo::start().await?);
    home.patch("Service", ROUTER, json!({"spec": {"type": "NodePort"}})).await?;
    let observer = Observer::start(kube).await?;
    for (name, size, key, value) in
        [("plain", ROOMS, "rooms", ""), ("open", ROOMS, "rooms", "open"), ("closed", 1, "tickets", "true")]
    {
        let mut template = echoing_template(&game, true);
        template["metadata"]["annotations"][format!("stadion.dev/{key}")] = json!(value);
        kube.create(&fleet("default", name, size, &template)).await?;
    }
    observer.until(|census| census.marked.len() > 2 * ROOMS).await?;

    let allocator = plain_client(&address)?;
    let allocate = async |fleet: &str, session: usize| {
        let body = json!({
            "namespace": "default", "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}],
            "metadata": {"annotations": {"stadion.dev/session-id": format!("{fleet}-{session}")}},
        });
        let request = Request::post("/gameserverallocation").header(CONTENT_TYPE, "application/json");
        let reply: Value = allocator.request(request.body(body.to_string().into())?).await?;
        Ok(text(&reply, "/metadata/annotations/stadion.dev~1url").trim_start_matches("http://").to_owned())
    };
    let join = async |place: &str| echo::join(TcpStream::connect(router.http).await?, place).await.map(drop);
    let (mut places, [mut sessions, mut openings]) = (Vec::new(), [(); 2].map(|()| Vec::new()));
    // In turns, so that both meet the same machine.
    for number in 0..ROOMS {
        let room = format!("open.{GATEWAY_DOMAIN}/rooms/room-{number}/");
        let plain = timed(&mut sessions, allocate("plain", number)).await?;
        timed(&mut openings, join(&room)).await?;
        places.push((plain, room));
    }
    report("a session's allocation", spread(sessions));
    report("a new room, until its socket is open", spread(openings));

    let ticketed = allocate("closed", 0).await?;
    // The Fleets' statuses follow the allocations.
    sleep(Duration::from_secs(5)).await;
    let (before, mut times) = (api_requests(kube).await?, [(); 3].map(|()| Vec::new()));
    for (plain, room) in places.iter().cycle().take(JOINS) {
        for (times, place) in times.iter_mut().zip([plain, room, &ticketed]) {
            timed(times, join(place)).await?;
        }
    }
    for (what, times) in ["a server", "a room", "a server with a ticket"].into_iter().zip(times) {
        report(&format!("a socket to {what}"), spread(times));
    }
    report("requests to the API server meanwhile", api_requests(kube).await? - before);
    Ok(())
}
