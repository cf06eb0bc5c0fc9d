//! A game for simulated pods, whose addresses are all the sandbox's own, and a client for its sockets.
//!
//! | Request | Reply |
//! |---|---|
//! | An upgrade | Every byte back, and [`FAREWELL`] once the player has finished |
//! | `/stream` | The body back, as it comes |
//! | `/never` | None |
//! | Any other | JSON: the `pod` that was dialled, and the request's `path`, `query`, `version` and `headers` |

use std::{future::pending, net::Ipv4Addr};

use anyhow::{Result, ensure};
use http::{
    Request, Response, StatusCode,
    header::{CONNECTION, UPGRADE},
};
use http_body_util::{Either, Full};
use hyper::{
    body::{Bytes, Incoming},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    task::JoinSet,
};

use crate::game::Connection;

pub const FAREWELL: &[u8] = b"farewell";

/// Takes no further connection once it is dropped.
pub struct Echo {
    pub port: u16,
    _task: JoinSet<Result<()>>,
}

impl Echo {
    pub async fn start() -> Result<Self> {
        let (listener, mut task) = (TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).await?, JoinSet::new());
        let port = listener.local_addr()?.port();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                let pod = stream.local_addr()?.ip().to_string();
                let service = service_fn(move |request| answer(request, pod.clone()));
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    Builder::new(TokioExecutor::new())
                        .serve_connection_with_upgrades(TokioIo::new(stream), service)
                        .await
                });
            }
        });
        Ok(Self { port, _task: task })
    }

    /// The part of a server's spec that leads here.
    pub fn spec(&self) -> Value {
        json!({"ports": [{"name": "web", "containerPort": self.port, "protocol": "TCP", "portPolicy": "None"}]})
    }
}

async fn answer(mut request: Request<Incoming>, pod: String) -> http::Result<Response<Either<Incoming, Full<Bytes>>>> {
    if let Some(protocol) = request.headers().get(UPGRADE).cloned() {
        tokio::spawn(echo(hyper::upgrade::on(&mut request)));
        let reply = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS);
        return reply.header(CONNECTION, "upgrade").header(UPGRADE, protocol).body(Either::Right(Full::default()));
    }
    match request.uri().path() {
        "/stream" => Ok(Response::new(Either::Left(request.into_body()))),
        "/never" => pending().await,
        path => {
            let headers =
                Value::from_iter(request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().ok())));
            let seen = json!({"pod": pod, "path": path, "query": request.uri().query(), "version": format!("{:?}", request.version()), "headers": headers});
            Ok(Response::new(Either::Right(seen.to_string().into())))
        }
    }
}

async fn echo(upgrade: OnUpgrade) -> Result<()> {
    let (mut from, mut to) = io::split(TokioIo::new(upgrade.await?));
    io::copy(&mut from, &mut to).await?;
    Ok(to.write_all(FAREWELL).await?)
}

/// Upgrades `connection` for a host, and perhaps a path. What follows needs no framing, since neither the router nor this game reads any.
pub async fn join<C: Connection>(mut connection: C, place: &str) -> Result<C> {
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    let request = format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    connection.write_all(request.as_bytes()).await?;
    let mut head = Vec::with_capacity(512);
    while !head.windows(4).any(|four| four == b"\r\n\r\n") && connection.read_buf(&mut head).await? > 0 {}
    ensure!(head.starts_with(b"HTTP/1.1 101"), "the reply is {}", String::from_utf8_lossy(&head));
    Ok(connection)
}

pub async fn round_trip(socket: &mut impl Connection, message: &[u8]) -> Result<()> {
    let mut back = vec![0; message.len()];
    socket.write_all(message).await?;
    socket.flush().await?;
    socket.read_exact(&mut back).await?;
    ensure!(back == message, "other bytes came back");
    Ok(())
}
