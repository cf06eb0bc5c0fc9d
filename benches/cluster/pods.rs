//! Real pods, and their sidecars.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use http::{Method, Request};
use serde_json::json;
use stadion_cluster::{Cluster, image};

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller, template},
    measure::{Observer, closed_loop, private_memory, report, report_time, text},
};

/// The puppet relays this port to its sidecar's REST port.
const SDK_RELAY: u16 = 7656;

pub async fn run(cluster: &Cluster, servers: usize) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    let (kube, _controller) = (&cluster.kube, start_controller(cluster, &[]).await?);
    let (observer, began) = (Observer::start(kube).await?, Instant::now());
    kube.create(&fleet("default", "arena", servers, &template(json!({}), image::PUPPET))).await?;
    observer.until(|census| census.are_routable(servers)).await?;
    report_time(&format!("0 to {servers} routable pods"), began.elapsed());

    let pod = kube.list("Pod").await?.pop().context("there is no pod")?;
    let sdk = plain_client(&format!("{}:{SDK_RELAY}", text(&pod, "/status/podIP")))?;
    let call = async |method: Method, path: &str, body: String| {
        anyhow::Ok(sdk.request_text(Request::builder().method(method).uri(path).body(body.into())?).await.map(drop)?)
    };
    closed_loop("SDK GetGameServer over REST", 1000, 1, async |_| {
        call(Method::GET, "/gameserver", String::new()).await
    })
    .await?;
    let count = |number: usize| json!({"count": number % 10}).to_string();
    closed_loop("SDK UpdateCounter over REST", 1000, 1, async |n| {
        call(Method::PATCH, "/v1beta1/counters/rooms", count(n)).await
    })
    .await?;
    let state = |number: usize| ["/allocate", "/ready"][number % 2];
    closed_loop("SDK Allocate and Ready over REST", 100, 1, async |n| call(Method::POST, state(n), "{}".into()).await)
        .await?;

    let mut largest: f64 = 0.0;
    for process in fs::read_dir("/proc")? {
        let process = process?;
        if fs::read(process.path().join("cmdline")).is_ok_and(|line| line.starts_with(b"/stadion\0sidecar")) {
            largest = largest.max(private_memory(process.file_name().display())?);
        }
    }
    ensure!(largest > 0.0, "no sidecar was found");
    report("private memory of the largest sidecar", format_args!("{largest:.2} MiB"));
    Ok(())
}
