//! Real pods, and their sidecars.

use std::fs;

use anyhow::{Context, Result, ensure};
use http::{Method, Request};
use serde_json::{Value, json};
use stadion::sidecar::proto::{beta, stable};
use stadion_cluster::{Cluster, PROXY_HTTP, game::Player, image};
use tokio::net::TcpStream;

use crate::{
    allocation::plain_client,
    fleets::{fleet, start_controller, template},
    measure::{closed_loop, private_memory, report, text},
    players::send_first_players,
};

/// The puppet relays these ports to its sidecar's.
const REST_RELAY: u16 = 7656;
const GRPC_RELAY: u16 = 7657;

pub async fn run(cluster: &Cluster, servers: usize) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    let (kube, _controller) = (&cluster.kube, start_controller(cluster, &[]).await?);
    let is_there = async |server: &Value| {
        let url = text(server, "/metadata/annotations/stadion.dev~1url");
        let player = Player::join(url, Box::new(TcpStream::connect(PROXY_HTTP).await?)).await?;
        Ok(player.server == text(server, "/metadata/name"))
    };
    send_first_players(kube, &fleet("default", "arena", servers, &template(json!({}), image::PUPPET)), is_there)
        .await?;

    let pod = kube.list("Pod").await?.pop().context("there is no pod")?;
    time_rest(text(&pod, "/status/podIP")).await?;
    time_grpc(text(&pod, "/status/podIP")).await?;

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

async fn time_rest(address: &str) -> Result<()> {
    let sdk = plain_client(&format!("{address}:{REST_RELAY}"))?;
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
        .await
}

async fn time_grpc(address: &str) -> Result<()> {
    let url = format!("http://{address}:{GRPC_RELAY}");
    let sdk = stable::sdk_client::SdkClient::connect(url.clone()).await?;
    let counters = beta::sdk_client::SdkClient::connect(url).await?;
    let get = async |_| Ok(sdk.clone().get_game_server(stable::Empty {}).await.map(drop)?);
    closed_loop("SDK GetGameServer over gRPC", 1000, 1, get).await?;
    let count = async |number: usize| {
        let update = json!({"counterUpdateRequest": {"name": "rooms", "count": number % 10}});
        let update: beta::UpdateCounterRequest = serde_json::from_value(update)?;
        Ok(counters.clone().update_counter(update).await.map(drop)?)
    };
    closed_loop("SDK UpdateCounter over gRPC", 1000, 1, count).await?;
    let change_state = async |number: usize| {
        let (mut sdk, empty) = (sdk.clone(), stable::Empty {});
        Ok(if number.is_multiple_of(2) { sdk.allocate(empty).await } else { sdk.ready(empty).await }.map(drop)?)
    };
    closed_loop("SDK Allocate and Ready over gRPC", 100, 1, change_state).await
}
