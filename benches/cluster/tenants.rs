//! What one tenant at its worst costs another.

use std::time::Instant;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use serde_json::json;
use stadion_cluster::{Cluster, free_port, nuisance::Nuisance, simulated};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    allocation::{Ask, Door, plain_client},
    fleets::{fleet, start_controller, template},
    measure::{Observer, peak_memory, report, report_time},
};

const SERVERS: usize = 200;
const STALLED: usize = 500;
const LARGE: usize = 20;
const STUCK: usize = 200;

pub async fn run(cluster: &Cluster) -> Result<()> {
    let (kube, address) = (&cluster.kube, format!("127.0.0.1:{}", free_port()?));
    let controller = start_controller(cluster, &[&format!("--allocator-addrs={address}"), "--disable-tls"]).await?;
    let (observer, door) = (Observer::start(kube).await?, Door::Rest(plain_client(&address)?));
    let measure = async |name: &str| {
        let (fleet, began) =
            (fleet("default", name, SERVERS, &template(simulated::placement(), "game:1")), Instant::now());
        let wanted = observer.servers().iter().filter(|server| server.starts_with("default/")).count() + SERVERS;
        kube.create(&fleet).await?;
        observer.until(|census| census.are_routable(wanted)).await?;
        report_time(&format!("{name}: 0 to {SERVERS} routable servers"), began.elapsed());
        // Events and statuses trail behind.
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        door.time(&[fleet], Ask::Server, SERVERS, 1).await
    };
    measure("warm-up").await?;
    measure("alone").await?;

    kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nuisance"}})).await?;
    let _nuisance = Nuisance::move_in(cluster, "nuisance", LARGE, STUCK).await?;
    let is_ready = |server: &serde_json::Value| server["status"]["state"] == "Ready";
    kube.in_namespace("nuisance").wait_for("GameServer", &format!("large-{}", LARGE - 1), is_ready).await?;
    tokio::select! {
        measured = measure("beside") => measured?,
        _ = join_all((0..STALLED).map(|_| keep_stalling(&address))) => {}
    }

    let (client, began) = (plain_client(&address)?, Instant::now());
    let share = |state| json!({"namespace": "nuisance", "gameServerSelectors": [{"gameServerState": state, "lists": {"l0": {}}}]});
    let ask = |state| crate::allocation::post(&client, "/gameserverallocation", share(state));
    ask("READY").await?;
    let shared = try_join_all((0..200).map(|_| ask("ALLOCATED"))).await?;
    report_time(&format!("{} requests at once for the largest server", shared.len()), began.elapsed());
    report("the controller's peak memory", format_args!("{:.0} MiB", peak_memory(controller.pid())?));
    Ok(())
}

/// Sends most of a large body and then nothing, again each time that it has waited out the deadline.
async fn keep_stalling(address: &str) -> Result<()> {
    let request = format!(
        "POST /gameserverallocation HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n{}",
        " ".repeat(100_000)
    );
    loop {
        let mut connection = TcpStream::connect(address).await?;
        _ = connection.write_all(request.as_bytes()).await;
        tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    }
}
