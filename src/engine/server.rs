//! Serves every port: HTTP/1 and HTTP/2, with or without TLS, within limits, and letting requests finish at shutdown.

mod crowd;
mod intake;

use std::{
    convert::Infallible,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
use axum::{Router, response::IntoResponse};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
};
use k8s_openapi::api::core::v1::Secret;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ResolvesServerCert, danger::ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tower::ServiceExt;
use tracing::{debug, info};

pub use self::crowd::{Activity, Crowd};
use self::intake::Intake;
pub use self::intake::step_aside;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
const HEADER_BYTES: u32 = 32 << 10;
const STREAMS: u32 = 256;

/// What one port allows its clients.
#[derive(Clone, Copy)]
pub struct Limits {
    /// With one more, the connection that has been idle for longest is closed.
    pub connections: usize,
    /// On each HTTP/2 connection.
    pub requests: u32,
    /// A handler gets little more of a body than this, and must refuse it in its own terms.
    pub body_bytes: usize,
    /// How long a connection may wait with its next request.
    pub idle: Duration,
    /// The paths whose bodies are streams, which their handlers limit.
    pub streams: &'static [&'static str],
}

impl Limits {
    /// The wait is longer than Go's clients keep an idle connection, so that they never reuse one as we close it.
    pub const API: Self = Self {
        connections: 2048,
        requests: STREAMS,
        body_bytes: super::gateway::MAX_REQUEST_BYTES,
        idle: Duration::from_secs(120),
        streams: &[],
    };
    /// For health checks and metrics.
    pub const PROBES: Self = Self { connections: 64, body_bytes: 0, ..Self::API };
}

pub struct Port {
    pub listener: TcpListener,
    pub tls: Option<Tls>,
    pub router: Router,
    pub limits: Limits,
}

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug, PartialEq)]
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

/// The certificate in a TLS Secret.
pub fn key_in(secret: Secret) -> anyhow::Result<CertifiedKey> {
    let files = secret.data.unwrap_or_default();
    let file = |name| files.get(name).map(|file| &file.0[..]).with_context(|| format!("there is no {name}"));
    let chain = CertificateDer::pem_slice_iter(file("tls.crt")?).collect::<Result<_, _>>().context("tls.crt")?;
    // The parser's error could quote the key.
    let key = PrivateKeyDer::from_pem_slice(file("tls.key")?).ok().context("tls.key holds no private key in PEM")?;
    Ok(CertifiedKey::from_der(chain, key, &cryptography())?)
}

pub fn tls_settings(key: Arc<CertifiedKey>, clients: Arc<dyn ClientCertVerifier>) -> anyhow::Result<Arc<ServerConfig>> {
    tls_settings_among(Arc::new(SingleCertAndKey::from(key)), clients)
}

pub fn tls_settings_among(
    keys: Arc<dyn ResolvesServerCert>,
    clients: Arc<dyn ClientCertVerifier>,
) -> anyhow::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
    let mut settings = builder.with_client_cert_verifier(clients).with_cert_resolver(keys);
    settings.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(settings))
}

/// The settings for each new connection. While there are none, connections are closed.
pub type Tls = watch::Receiver<Option<Arc<ServerConfig>>>;

/// An extension on each request: the client's certificate, if it showed one and the TLS settings accepted it.
#[derive(Clone)]
pub struct ClientCertificate(pub Option<Arc<CertificateDer<'static>>>);

pub async fn handshake(stream: TcpStream, settings: Arc<ServerConfig>) -> anyhow::Result<TlsStream<TcpStream>> {
    Ok(timeout(HANDSHAKE_DEADLINE, Box::pin(TlsAcceptor::from(settings).accept(stream))).await??)
}

/// HTTP/1 and HTTP/2, with limits on headers and streams.
pub fn protocols() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(HEADER_BYTES as usize);
    builder.http2().max_header_list_size(HEADER_BYTES).max_concurrent_streams(STREAMS);
    builder
}

static ACCEPTED: AtomicU64 = AtomicU64::new(0);

/// How many connections this process has taken, on all its ports.
pub fn accepted() -> u64 {
    ACCEPTED.load(Relaxed)
}

/// The next connection.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                ACCEPTED.fetch_add(1, Relaxed);
                return stream;
            }
            // Out of file descriptors, most likely.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}

/// What the connections of one port share.
struct Door {
    tls: Option<Tls>,
    router: Router,
    intake: Intake,
    limits: Limits,
}

impl Port {
    /// Serves until `shutdown`, and then until the requests under way are answered.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) {
        let Self { listener, tls, router, limits } = self;
        let door = Arc::new(Door { tls, router, intake: Intake::new(limits), limits });
        let (connections, mut crowd) = (GracefulShutdown::new(), Crowd::new(limits.connections));
        let admit = async {
            loop {
                let stream = accept(&listener).await;
                crowd.admit(|activity| door.clone().greet(stream, activity, connections.watcher()));
            }
        };
        tokio::select! {
            () = admit => {}
            () = shutdown => {}
        }
        drop(listener);
        let _abandoned_if_slow = timeout(DRAIN_DEADLINE, connections.shutdown()).await;
    }
}

impl Door {
    async fn greet(self: Arc<Self>, stream: TcpStream, activity: Activity, watcher: Watcher) {
        let outcome = async {
            stream.set_nodelay(true)?;
            let peer: Arc<str> = stream.peer_addr()?.ip().to_string().into();
            let Some(tls) = &self.tls else {
                timeout(self.limits.idle, stream.readable()).await??;
                return self.converse(stream, peer, ClientCertificate(None), activity, watcher).await;
            };
            let settings = tls.borrow().clone().context("there is no certificate yet")?;
            let stream = handshake(stream, settings).await?;
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
            Box::pin(self.converse(stream, peer, ClientCertificate(certificate.map(Arc::new)), activity, watcher)).await
        };
        if let Err(error) = outcome.await {
            debug!(%error, "a connection ended badly");
        }
    }

    async fn converse(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Arc<str>,
        client: ClientCertificate,
        activity: Activity,
        watcher: Watcher,
    ) -> anyhow::Result<()> {
        let mut builder = protocols();
        builder.http1().timer(TokioTimer::new()).header_read_timeout(self.limits.idle);
        builder.http2().max_concurrent_streams(self.limits.requests);
        let door = self.clone();
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(client.clone());
            let (door, peer, activity) = (door.clone(), peer.clone(), activity.clone());
            async move {
                let (request, mut places) = match door.intake.receive(request, &peer).await {
                    Ok(received) => received,
                    Err(refusal) => return Ok::<_, Infallible>(refusal.into_response()),
                };
                let _busy = activity.begin();
                intake::holding(places.swap_remove(0), door.router.clone().oneshot(request)).await
            }
        });
        let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
        watcher.watch(connection).await.map_err(|error| anyhow::anyhow!(error))
    }
}
