//! A webhook on the node's address, or on loopback where the cluster has no network of its own.

use std::{future::pending, sync::Arc};

use anyhow::Result;
use axum::{Json, Router, extract::Path, http::StatusCode, routing::post};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use super::world::World;

/// Answers by its path: `/<number>` asks for that many replicas, and `/slow`, `/error`, `/redirect`, `/garbage` and
/// `/huge` misbehave. Stops when dropped.
pub struct Webhook {
    pub url: String,
    reviews: Arc<Mutex<Vec<Value>>>,
    _server: JoinSet<()>,
}

impl Webhook {
    /// In the body of each bad answer.
    pub const PRIVATE: &str = "for-the-caller-only";

    pub async fn start(t: &World) -> Result<Self> {
        Self::serve(t, None).await
    }

    /// With a certificate from the cluster's authority.
    pub async fn start_with_tls(t: &World) -> Result<Self> {
        let identity = t.cluster.layout.authority()?.issue(&[t.cluster.layout.own_address()])?;
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        #[allow(deprecated, reason = "kube's client uses the same provider")]
        let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?;
        Self::serve(t, Some(Arc::new(tls.with_no_client_auth().with_single_cert(chain, key)?).into())).await
    }

    /// What it has been sent.
    pub fn reviews(&self) -> Vec<Value> {
        self.reviews.lock().clone()
    }

    async fn serve(t: &World, tls: Option<TlsAcceptor>) -> Result<Self> {
        let (listener, reviews) =
            (TcpListener::bind((t.cluster.layout.own_address(), 0)).await?, Arc::<Mutex<Vec<_>>>::default());
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let log = reviews.clone();
        let handler = async move |Path(path): Path<String>, Json(review): Json<Value>| {
            log.lock().push(review);
            let (status, body) = answer(&path).await;
            (status, [("location", "/9")], body)
        };
        let (service, mut server) =
            (TowerToHyperService::new(Router::new().route("/{path}", post(handler))), JoinSet::new());
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), service.clone());
                connections.spawn(async move {
                    let socket: Box<dyn stadion_cluster::game::Connection> = match tls {
                        Some(tls) => Box::new(tls.accept(socket).await?),
                        None => Box::new(socket),
                    };
                    anyhow::Ok(
                        hyper::server::conn::http1::Builder::new()
                            .serve_connection(TokioIo::new(socket), service)
                            .await?,
                    )
                });
            }
        });
        Ok(Self { url, reviews, _server: server })
    }
}

async fn answer(path: &str) -> (StatusCode, String) {
    let scale = |replicas: Value| json!({"response": {"scale": true, "replicas": replicas}}).to_string();
    match path {
        "slow" => pending().await,
        "error" => (StatusCode::INTERNAL_SERVER_ERROR, Webhook::PRIVATE.into()),
        "redirect" => (StatusCode::TEMPORARY_REDIRECT, Webhook::PRIVATE.into()),
        "garbage" => (StatusCode::OK, scale(Webhook::PRIVATE.into())),
        "huge" => (StatusCode::OK, scale(9.into()) + &" ".repeat(2 << 20)),
        number => (StatusCode::OK, scale(number.parse::<i64>().ok().into())),
    }
}
