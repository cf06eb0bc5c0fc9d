//! The controller's own HTTP endpoints, for the kubelet.

use std::{str::FromStr, time::Duration};

use anyhow::Context;
use axum::{Router, routing::get};
use futures::FutureExt;
use http::StatusCode;
use tokio::net::TcpListener;
use tracing::info;

use crate::engine::{Cluster, Running};

/// Far longer than any burst keeps an object waiting without another being finished.
const LONGEST_STALL: Duration = Duration::from_secs(300);

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug)]
pub struct Address(String);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) =
            text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).ok_or("expected [HOST]:PORT")?;
        Ok(Self(format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { host })))
    }
}

impl Address {
    pub async fn listen(&self, purpose: &str) -> anyhow::Result<TcpListener> {
        let listener =
            TcpListener::bind(&self.0).await.with_context(|| format!("cannot serve {purpose} on {}", self.0))?;
        info!("serving {purpose} on {}", listener.local_addr()?);
        Ok(listener)
    }
}

/// Binds at once; the future serves.
pub async fn serve(
    address: &Address,
    cluster: &Cluster,
    controllers: &[Box<dyn Running>],
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>> + use<>> {
    let queues: Vec<_> = controllers.iter().map(|controller| controller.queue().clone()).collect();
    let synced = cluster.synced().shared();
    let answer = |is_well, otherwise| {
        if is_well { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
    };
    let is_moving = move || queues.iter().all(|queue| queue.stalled_for() < LONGEST_STALL);
    let router = Router::new()
        .route("/healthz", get(async move || answer(is_moving(), "a queue is stuck")))
        .route("/readyz", get(async move || answer(synced.now_or_never().is_some(), "the caches are still filling")));
    let listener = address.listen("health").await?;
    Ok(async { Ok(axum::serve(listener, router).await?) })
}
