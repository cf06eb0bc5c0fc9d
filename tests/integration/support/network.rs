//! Reaching games: through Traefik by host name, or directly by address.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use http::{
    Method, Request, Uri,
    header::{CONTENT_TYPE, HOST},
};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use stadion_cluster::{
    Identity, PROXY_HTTP, PROXY_HTTPS, eventually,
    game::{Connection, Player},
    tls::handshake,
};
use tokio::net::TcpStream;

use super::{
    servers::{GAME_PORT, Object},
    world::World,
};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    /// The body of a successful reply. An empty one is `null`.
    pub fn json(&self) -> Result<Value> {
        ensure!(self.status == 200, "the reply is {self:?}");
        Ok(if self.body.is_empty() { Value::Null } else { serde_json::from_str(&self.body)? })
    }
}

/// One plain HTTP request to an address in the cluster.
pub async fn http(method: Method, address: SocketAddr, path: &str, body: &str) -> Result<Reply> {
    let connection = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
    exchange(Box::new(connection), method, &format!("http://{address}{path}").parse()?, body).await
}

/// One request for `url` over TLS to `address`, trusting the PEM certificate `trusted`.
pub async fn https(
    method: Method,
    address: SocketAddr,
    url: &str,
    body: &str,
    trusted: &str,
    client: Option<&Identity>,
) -> Result<Reply> {
    let url: Uri = url.parse()?;
    let connection = handshake(TcpStream::connect(address).await?, url.host().unwrap_or_default(), trusted, client);
    exchange(connection.await?, method, &url, body).await
}

async fn exchange(connection: Box<dyn Connection>, method: Method, url: &Uri, body: &str) -> Result<Reply> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
    tokio::spawn(connection);
    let request = Request::builder()
        .method(method)
        .uri(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(HOST, url.authority().context("the URL has no host")?.as_str())
        .header(CONTENT_TYPE, "application/json");
    let (head, body) = sender.send_request(request.body(body.to_owned())?).await?.into_parts();
    Ok(Reply { status: head.status.as_u16(), body: String::from_utf8_lossy(&body.collect().await?.to_bytes()).into() })
}

/// In these URLs, every host name leads to Traefik, and an IP address to itself. None of the methods tries twice.
impl World {
    /// GETs an `http` or `https` URL.
    pub async fn fetch(&self, url: &str) -> Result<Reply> {
        let url = url.parse()?;
        exchange(self.connect(&url).await?, Method::GET, &url, "").await
    }

    /// Joins the game at a `ws`, `wss`, `http` or `https` URL.
    pub async fn join(&self, url: &str) -> Result<Player> {
        Player::join(url, self.connect(&url.parse()?).await?).await
    }

    async fn connect(&self, url: &Uri) -> Result<Box<dyn Connection>> {
        let (host, secure) =
            (url.host().context("the URL has no host")?, matches!(url.scheme_str(), Some("https" | "wss")));
        let proxy = if secure { PROXY_HTTPS } else { PROXY_HTTP };
        let address = SocketAddr::new(host.parse().unwrap_or(proxy.ip()), url.port_u16().unwrap_or(proxy.port()));
        let connection = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        if !secure {
            return Ok(Box::new(connection));
        }
        handshake(connection, host, &self.cluster.layout.authority()?.certificate, None).await
    }

    /// The controls of the puppet in the pod `name`, once it listens.
    pub async fn puppet(&self, name: &str) -> Result<Puppet> {
        eventually(&format!("the puppet in {name}"), async || {
            let pod = self.get("Pod", name).await?;
            let mut variables = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
            let port = variables.find(|variable| variable["name"] == "PORT");
            let port = port.map_or(Ok(GAME_PORT), |port| port.text("/value").parse())?;
            let puppet = Puppet { ip: pod.text("/status/podIP").parse().context("the pod has no address")?, port };
            http(Method::GET, puppet.game(), "/", "").await?;
            Ok(puppet)
        })
        .await
    }
}

/// Steers a game that runs the image `PUPPET`.
pub struct Puppet {
    ip: IpAddr,
    port: u16,
}

impl Puppet {
    pub fn game(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }

    /// Leads to the sidecar's REST port.
    pub fn sdk_http(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port + 2)
    }

    /// Leads to the sidecar's gRPC port.
    pub fn sdk_grpc(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port + 3)
    }

    /// Makes an SDK call that must succeed. A `null` body sends none.
    pub async fn sdk(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        http(method, self.sdk_http(), path, &body).await?.json()
    }

    pub async fn stop_pinging(&self) -> Result<()> {
        self.control("/stop-pinging").await
    }

    pub async fn exit(&self, code: i32) -> Result<()> {
        self.control(&format!("/exit/{code}")).await
    }

    pub async fn control(&self, path: &str) -> Result<()> {
        http(Method::POST, SocketAddr::new(self.ip, self.port + 1), path, "").await?.json().map(drop)
    }
}
