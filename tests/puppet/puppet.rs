//! The example game, with controls that let a test steer it. Anyone who can reach it can do the same.
//!
//! | Port | Serves |
//! |---|---|
//! | `$PORT` | the game |
//! | `$PORT` + 1 | `POST /stop-pinging`, `POST /exit/{code}` |
//! | `$PORT` + 2, + 3 | the sidecar's REST and gRPC ports, which listen only on the pod's loopback |

#[path = "../../examples/game/arena.rs"]
mod arena;
#[path = "../../examples/game/sdk.rs"]
mod sdk;

use std::{env, net::Ipv4Addr, process::exit, time::Duration};

use anyhow::Result;
use axum::{Router, extract::Path, routing::post};
use clap::Parser;
use http::Method;
use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    time::sleep,
};

use crate::sdk::Sdk;

#[derive(Parser)]
struct Behaviour {
    /// Do not call Ready.
    #[arg(long)]
    never_ready: bool,
    /// Call Ready only once the server has the mark `octops.io/ingress-ready`.
    #[arg(long)]
    ready_when_routed: bool,
    /// Send no health pings.
    #[arg(long)]
    never_ping: bool,
    /// Exit at once with this code.
    #[arg(long)]
    exit: Option<i32>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let behaviour = Behaviour::parse();
    if let Some(code) = behaviour.exit {
        exit(code);
    }
    let game = arena::listen().await?;
    let port = game.local_addr()?.port();
    let listen = |offset| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port + offset));

    let sdk = Sdk::from_environment();
    let pings =
        sdk.clone().filter(|_| !behaviour.never_ping).map(|sdk| tokio::spawn(sdk.keep_healthy()).abort_handle());
    let controls = Router::new()
        .route("/stop-pinging", post(async move || pings.iter().for_each(|pings| pings.abort())))
        .route("/exit/{code}", post(exit_after_replying));
    tokio::spawn(axum::serve(listen(1).await?, controls).into_future());
    for (offset, variable) in [(2, "AGONES_SDK_HTTP_PORT"), (3, "AGONES_SDK_GRPC_PORT")] {
        if let Ok(sidecar_port) = env::var(variable) {
            tokio::spawn(relay(listen(offset).await?, sidecar_port.parse()?));
        }
    }

    if let Some(sdk) = sdk.filter(|_| !behaviour.never_ready) {
        tokio::spawn(async move {
            while behaviour.ready_when_routed && !is_routed(&sdk).await.unwrap_or(false) {
                sleep(Duration::from_millis(100)).await;
            }
            sdk.ready().await;
        });
    }
    arena::serve(game).await
}

async fn exit_after_replying(Path(code): Path<i32>) {
    tokio::spawn(async move {
        sleep(Duration::from_millis(50)).await;
        exit(code)
    });
}

async fn is_routed(sdk: &Sdk) -> Result<bool> {
    let server: Value = serde_json::from_slice(&sdk.call(Method::GET, "/gameserver").await?)?;
    Ok(server["object_meta"]["annotations"]["octops.io/ingress-ready"] == "true")
}

async fn relay(listener: TcpListener, port: u16) {
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut sidecar = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            // Nagle's algorithm would add 40 ms to each gRPC call.
            client.set_nodelay(true).and(sidecar.set_nodelay(true))?;
            copy_bidirectional(&mut client, &mut sidecar).await
        });
    }
}
