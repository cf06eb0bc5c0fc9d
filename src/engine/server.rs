//! Serves HTTP/1 and HTTP/2, with or without TLS, and lets requests finish at shutdown.

use std::{str::FromStr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
    service::TowerToHyperService,
};
use rustls::{
    ServerConfig,
    pki_types::CertificateDer,
    server::danger::ClientCertVerifier,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, info};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug)]
pub struct Address(String);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if has_port { Ok(Self(text.into())) } else { Err("expected [HOST]:PORT") }
    }
}

impl Address {
    pub async fn listen(&self, purpose: &str) -> anyhow::Result<TcpListener> {
        // The first takes IPv4 too, but a host may have no IPv6.
        let listener = match self.0.strip_prefix(':').and_then(|port| port.parse().ok()) {
            Some(port) => TcpListener::bind(&[([0_u16; 8], port).into(), ([0_u8; 4], port).into()][..]).await,
            None => TcpListener::bind(&self.0).await,
        };
        let listener = listener.with_context(|| format!("cannot serve {purpose} on {}", self.0))?;
        info!("serving {purpose} on {}", listener.local_addr()?);
        Ok(listener)
    }
}

/// The one source of cryptography for every TLS connection that Stadion sets up itself.
#[expect(deprecated, reason = "ring has no post-quantum algorithms, but it is what kube's client uses")]
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn tls_settings(key: Arc<CertifiedKey>, clients: Arc<dyn ClientCertVerifier>) -> anyhow::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
    let mut settings =
        builder.with_client_cert_verifier(clients).with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    settings.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(settings))
}

/// The settings for each new connection. While there are none, connections are closed.
pub type Tls = watch::Receiver<Option<Arc<ServerConfig>>>;

/// An extension on each request: the client's certificate, if it showed one and the TLS settings accepted it.
#[derive(Clone)]
pub struct ClientCertificate(pub Option<Arc<CertificateDer<'static>>>);

/// Serves until `shutdown`, and then until the requests under way are answered.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, router: Router, shutdown: impl Future<Output = ()>) {
    let connections = GracefulShutdown::new();
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    drop(tokio::spawn(greet(stream, tls.clone(), router.clone(), connections.watcher())))
                }
                // Out of file descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = shutdown => {}
    }
    drop(listener);
    let _abandoned_if_slow = timeout(DRAIN_DEADLINE, connections.shutdown()).await;
}

async fn greet(stream: TcpStream, tls: Option<Tls>, router: Router, watcher: Watcher) {
    let outcome = async {
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return converse(stream, ClientCertificate(None), router, watcher).await };
        let settings = tls.borrow().clone().context("there is no certificate yet")?;
        let stream = timeout(HANDSHAKE_DEADLINE, TlsAcceptor::from(settings).accept(stream)).await??;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        converse(stream, ClientCertificate(certificate.map(Arc::new)), router, watcher).await
    };
    if let Err(error) = outcome.await {
        debug!(%error, "a connection ended badly");
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    client: ClientCertificate,
    router: Router,
    watcher: Watcher,
) -> anyhow::Result<()> {
    let mut builder = Builder::new(TokioExecutor::new());
    // Longer than Go's clients keep an idle connection, so that they never reuse one as we close it.
    builder.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(120));
    let service = TowerToHyperService::new(tower::Layer::layer(&Extension(client), router));
    watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await.map_err(|error| anyhow::anyhow!(error))
}
