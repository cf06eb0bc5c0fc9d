//! The two calls of the Agones SDK that every game needs, over its REST API.

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use axum::body::Bytes;
use http::{Method, Request, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::time::{sleep, timeout};

#[derive(Clone)]
pub struct Sdk {
    client: Client<HttpConnector, String>,
    port: String,
}

impl Sdk {
    /// There is no SDK outside a GameServer's pod.
    pub fn from_environment() -> Option<Self> {
        let port = env::var("AGONES_SDK_HTTP_PORT").ok()?;
        Some(Self { client: Client::builder(TokioExecutor::new()).build_http(), port })
    }

    /// Says that the game takes players. The sidecar may not be listening yet, so this tries until it is.
    pub async fn ready(self) {
        while let Err(error) = self.call(Method::POST, "/ready").await {
            eprintln!("cannot call Ready yet: {error:#}");
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Pings for ever. A failed ping is no reason to end a match.
    pub async fn keep_healthy(self) {
        loop {
            if let Err(error) = self.call(Method::POST, "/health").await {
                eprintln!("cannot send a health ping: {error:#}");
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn call(&self, method: Method, path: &str) -> Result<Bytes> {
        let body = if method == Method::GET { "" } else { "{}" };
        let request = Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_owned())?;
        let response = timeout(Duration::from_secs(10), self.client.request(request)).await??;
        ensure!(response.status().is_success(), "the sidecar answered {}", response.status());
        Ok(response.into_body().collect().await?.to_bytes())
    }
}
