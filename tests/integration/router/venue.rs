//! What the tests of rooms and tickets share: an allocator, a router, and a visitor who comes straight to it.

use std::net::SocketAddr;

use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use stadion_cluster::{ROUTER, Router, echo::Echo};
use tokio::net::TcpStream;

use crate::{allocation::matchmaker::Replica, support::prelude::*};

pub struct Venue<'a> {
    t: &'a World,
    pub replica: Replica,
    /// Where that replica takes the router's orders.
    pub door: SocketAddr,
    pub router: Router,
    game: Echo,
}

#[derive(Debug)]
pub struct Visit {
    pub status: u16,
    pub headers: HeaderMap,
    /// What the game saw, or the router's sentence.
    pub seen: Value,
}

pub async fn start_allocator(t: &World) -> Result<(Replica, SocketAddr)> {
    let (flag, door) = Router::add_allocator(&t.cluster, t).await?;
    Ok((Replica::start(t, &["--disable-tls", &flag]).await?, door))
}

pub async fn visit(router: SocketAddr, url: &str, headers: &[(&str, &str)]) -> Result<Visit> {
    let (url, connection) = (url.parse::<http::Uri>()?, TokioIo::new(TcpStream::connect(router).await?));
    let (mut sender, connection) = hyper::client::conn::http1::handshake(connection).await?;
    tokio::spawn(connection);
    let request = Request::get(url.path_and_query().context("no path")?.as_str());
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request = request.header("host", url.host().context("no host")?).body(String::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = body.collect().await?.to_bytes();
    let seen = serde_json::from_slice(&body).unwrap_or_else(|_| json!(String::from_utf8_lossy(&body)));
    Ok(Visit { status: head.status.as_u16(), headers: head.headers, seen })
}

impl<'a> Venue<'a> {
    pub async fn open(t: &'a World, router_flags: &[&str]) -> Result<Self> {
        let ((replica, door), router) = (start_allocator(t).await?, t.router(None, router_flags).await?);
        router.publish(t).await?;
        t.patch("Service", ROUTER, json!({"spec": {"type": "NodePort"}})).await?;
        Ok(Self { t, replica, door, router, game: Echo::start().await? })
    }

    pub fn server(&self) -> Server {
        Server::simulated().by_router().domain_route(&self.t.domain).spec(self.game.spec())
    }

    pub fn with_rooms(&self, kind: &str) -> Server {
        self.server().annotation("stadion.dev/rooms", kind)
    }

    pub fn url(&self, fleet: &str, path: &str) -> String {
        format!("http://{fleet}.{}{path}", self.t.domain)
    }

    pub async fn visit(&self, url: &str) -> Result<Visit> {
        visit(self.router.http, url, &[]).await
    }

    pub async fn wait_for_status(&self, url: &str, status: u16) -> Result<Visit> {
        eventually(&format!("{status} from {url}"), async || {
            let visit = self.visit(url).await?;
            ensure!(visit.status == status, "the reply is {visit:?}");
            Ok(visit)
        })
        .await
    }

    /// The server's name, and the URL in the reply.
    pub async fn allocate(&self, fleet: &str, annotations: Value) -> Result<(String, String)> {
        let selectors = json!([{"matchLabels": {"agones.dev/fleet": fleet}}]);
        let request = json!({"gameServerSelectors": selectors, "metadata": {"annotations": annotations}});
        let reply = self.replica.ask(request).await?.json()?;
        Ok((reply.text("/gameServerName").into(), reply.url().into()))
    }

    pub async fn allocated(&self) -> Result<Vec<Value>> {
        Ok(self.t.list("GameServer").await?.into_iter().filter(|server| server.state() == "Allocated").collect())
    }
}
