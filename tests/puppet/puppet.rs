//! The example game, with controls that let a test steer it. Anyone who can reach it can do the same.
//!
//! | Port | Serves |
//! |---|---|
//! | `$PORT` | the game |
//! | `$PORT` + 1 | `POST /stop-pinging`, `POST /exit/{code}`, `POST /say/{text}`, `POST /exhaust-memory` |
//! | `$PORT` + 2, + 3 | the sidecar's REST and gRPC ports, which listen only on the pod's loopback |

#[path = "../../examples/game/arena.rs"]
mod arena;
#[path = "../../examples/game/sdk.rs"]
mod sdk;

use std::{env, net::Ipv4Addr, process::exit, thread, time::Duration};

use anyhow::Result;
use axum::{Router, extract::Path, routing::post};
use clap::{Parser, ValueEnum};
use http::Method;
use serde_json::Value;
use tokio::{
    io::{AsyncWriteExt, copy, copy_bidirectional, sink},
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
    /// Open no port until the server has that mark.
    #[arg(long)]
    listen_when_routed: bool,
    /// Call Ready, and open no port until the server is Allocated.
    #[arg(long)]
    listen_when_allocated: bool,
    /// Let players in only from the pod itself.
    #[arg(long)]
    on_loopback: bool,
    /// What to do with a request that is not for a WebSocket.
    #[arg(long)]
    otherwise: Option<Manner>,
    /// Send no health pings.
    #[arg(long)]
    never_ping: bool,
    /// Exit at once with this code.
    #[arg(long)]
    exit: Option<i32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Manner {
    NotFound,
    /// The 404 of Go's library, and so of Traefik.
    GoNotFound,
    Redirect,
    HangUp,
    Ignore,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let behaviour = Behaviour::parse();
    if let Some(code) = behaviour.exit {
        exit(code);
    }
    let mut sdk = Sdk::from_environment();
    let pings =
        sdk.clone().filter(|_| !behaviour.never_ping).map(|sdk| tokio::spawn(sdk.keep_healthy()).abort_handle());
    if let Some(sdk) = sdk.as_ref().filter(|_| behaviour.listen_when_routed) {
        until(sdk, is_routed).await;
    }
    if let Some(sdk) = sdk.take_if(|_| behaviour.listen_when_allocated) {
        sdk.clone().ready().await;
        until(&sdk, |server| server["status"]["state"] == "Allocated").await;
    }

    let mut game = arena::listen().await?;
    let port = game.local_addr()?.port();
    if behaviour.on_loopback {
        drop(game);
        game = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    }
    if let Some(manner) = behaviour.otherwise {
        let door = std::mem::replace(&mut game, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
        tokio::spawn(admit_only_websockets(door, game.local_addr()?.port(), manner));
    }
    let listen = |offset| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port + offset));
    let controls = Router::new()
        .route("/stop-pinging", post(async move || pings.iter().for_each(|pings| pings.abort())))
        .route("/say/{text}", post(async |Path(text): Path<String>| println!("{text}")))
        .route("/exhaust-memory", post(async || drop(thread::spawn(|| std::hint::black_box(vec![1_u8; 1 << 30])))))
        .route("/exit/{code}", post(exit_after_replying));
    tokio::spawn(axum::serve(listen(1).await?, controls).into_future());
    for (offset, variable) in [(2, "AGONES_SDK_HTTP_PORT"), (3, "AGONES_SDK_GRPC_PORT")] {
        if let Ok(sidecar_port) = env::var(variable) {
            tokio::spawn(relay(listen(offset).await?, sidecar_port.parse()?));
        }
    }

    if let Some(sdk) = sdk.filter(|_| !behaviour.never_ready) {
        tokio::spawn(async move {
            if behaviour.ready_when_routed {
                until(&sdk, is_routed).await;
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

fn is_routed(server: &Value) -> bool {
    server["object_meta"]["annotations"]["octops.io/ingress-ready"] == "true"
}

async fn until(sdk: &Sdk, condition: fn(&Value) -> bool) {
    let server = async || anyhow::Ok(serde_json::from_slice(&sdk.call(Method::GET, "/gameserver").await?)?);
    while !server().await.is_ok_and(|server| condition(&server)) {
        sleep(Duration::from_millis(100)).await;
    }
}

async fn relay(listener: TcpListener, port: u16) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(join(client, port));
    }
}

async fn join(mut client: TcpStream, port: u16) -> Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    // Nagle's algorithm would add 40 ms to each gRPC call.
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    Ok(copy_bidirectional(&mut client, &mut server).await.map(drop)?)
}

async fn admit_only_websockets(door: TcpListener, game: u16, manner: Manner) {
    let close = "Connection: close\r\n\r\n";
    let reply = match manner {
        Manner::NotFound => format!("HTTP/1.1 404 Not Found\r\nContent-Length: 12\r\n{close}Cannot GET /"),
        Manner::GoNotFound => format!(
            "HTTP/1.1 404 Not Found\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n\
             Content-Length: 19\r\n{close}404 page not found\n"
        ),
        Manner::Redirect => {
            format!("HTTP/1.1 302 Found\r\nLocation: https://studio.test/\r\nContent-Length: 0\r\n{close}")
        }
        Manner::HangUp | Manner::Ignore => String::new(),
    };
    while let Ok((mut client, _)) = door.accept().await {
        let reply = reply.clone();
        tokio::spawn(async move {
            let mut head = [0; 2048];
            let length = client.peek(&mut head).await?;
            if String::from_utf8_lossy(&head[..length]).to_lowercase().contains("upgrade: websocket") {
                return join(client, game).await;
            }
            client.write_all(reply.as_bytes()).await?;
            if !matches!(manner, Manner::Ignore) {
                client.shutdown().await?;
            }
            Ok(copy(&mut client, &mut sink()).await.map(drop)?)
        });
    }
}
