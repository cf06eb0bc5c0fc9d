//! One request, and what can be told from its answer.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use http::{
    HeaderValue, Response,
    header::{CONNECTION, CONTENT_TYPE, HOST, LOCATION, SERVER, UPGRADE, USER_AGENT},
};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use crate::engine::server::cryptography;

pub const AGENT: &str = "stadion-probe";
const CONNECT_DEADLINE: Duration = Duration::from_secs(1);
pub const REPLY_DEADLINE: Duration = Duration::from_secs(2);
/// A game may stream its reply for ever.
const BODY_DEADLINE: Duration = Duration::from_millis(250);
const COMPARED_BYTES: usize = 1024;
/// Stands for the server's name in a request that no route should match.
pub const NOBODY: &str = "stadion-probe-no-route";
/// Whether these are present says nothing of who answered.
const FICKLE_HEADERS: [&str; 7] =
    ["age", "connection", "content-length", "date", "keep-alive", "set-cookie", "transfer-encoding"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub address: SocketAddr,
    pub is_tls: bool,
    pub host: String,
    pub path: String,
    /// Asks to upgrade to a protocol with no valid name. Traefik refuses that with a 500 as it is about to forward it.
    pub is_odd: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Reply(Reply),
    /// The connection was taken, and ended with no reply in HTTP.
    Closed,
    /// The connection was taken, and nothing came.
    Silence,
    Refused,
    Unreachable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub header_names: String,
    pub content_type: String,
    pub server: String,
    pub location: String,
    /// Its start. `None` if that did not come in time.
    pub body: Option<String>,
    pub certificate: Option<CertificateDer<'static>>,
}

impl Reply {
    pub async fn read(response: Response<impl Body<Data = Bytes>>) -> Self {
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        let mut names = Vec::from_iter(head.headers.keys().map(|name| name.as_str()));
        names.retain(|name| !FICKLE_HEADERS.contains(name));
        names.sort_unstable();
        let start = async {
            let (mut body, mut start) = (pin!(body), Vec::new());
            // Twice what is compared, since putting a name in may shorten it.
            while start.len() < 2 * COMPARED_BYTES
                && let Some(frame) = body.frame().await
            {
                start.extend(frame.ok()?.data_ref().into_iter().flatten().take(2 * COMPARED_BYTES));
            }
            Some(String::from_utf8_lossy(&start).into_owned())
        };
        Self {
            status: head.status.as_u16(),
            header_names: names.join(","),
            content_type: header(CONTENT_TYPE).unwrap_or_default(),
            server: header(SERVER).unwrap_or_default(),
            location: header(LOCATION).unwrap_or_default(),
            body: timeout(BODY_DEADLINE, start).await.ok().flatten(),
            certificate: None,
        }
    }

    /// As they would be had the request been for `name`.
    fn traits(&self, name: &str) -> [Option<String>; 5] {
        let for_name = |text: &String| {
            let mut text = text.replace(NOBODY, name);
            text.truncate(text.floor_char_boundary(COMPARED_BYTES));
            text
        };
        let Self { header_names, content_type, server, location, body, .. } = self;
        [body.as_ref(), Some(header_names), Some(content_type), Some(server), Some(location)]
            .map(|one| one.map(for_name))
    }

    /// Whether it has the status and body of `other`, which a proxy leaves as they are.
    pub fn resembles(&self, other: &Self, name: &str) -> bool {
        self.status == other.status && self.traits(name)[0] == other.traits(name)[0]
    }
}

impl Answer {
    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Reply(reply) = self { Some(reply) } else { None }
    }

    pub fn status(&self) -> Option<u16> {
        self.reply().map(|reply| reply.status)
    }

    /// Whether this answer for the server `name` differs from those for [`NOBODY`] just before and after it. What
    /// differs between those two, such as a request's id, does not count.
    pub fn stands_out(&self, before: &Self, after: &Self, name: &str) -> bool {
        match (self, before, after) {
            (Self::Reply(ours), Self::Reply(before), Self::Reply(after)) if before.status == after.status => {
                let controls = before.traits(name).into_iter().zip(after.traits(name));
                let is_telling = |(ours, (before, after)): (Option<_>, (Option<_>, _))| {
                    before == after && ours.zip(before).is_some_and(|(ours, theirs)| ours != theirs)
                };
                ours.status != before.status || ours.traits(name).into_iter().zip(controls).any(is_telling)
            }
            // Some proxies refuse the handshake for a host that they do not know.
            (Self::Reply(_), Self::Closed, Self::Closed) => true,
            (Self::Silence, Self::Reply(_) | Self::Closed, Self::Reply(_) | Self::Closed) => true,
            _ => false,
        }
    }
}

/// Follows no redirect, and has no credentials to send.
pub struct Dialler(TlsConnector);

impl Dialler {
    pub fn new() -> anyhow::Result<Self> {
        let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions()?;
        let mut tls =
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate)).with_no_client_auth();
        // A resumed session would show an earlier certificate.
        tls.resumption = Resumption::disabled();
        Ok(Self(Arc::new(tls).into()))
    }

    pub async fn ask(&self, request: &Request) -> Answer {
        let connection = match timeout(CONNECT_DEADLINE, TcpStream::connect(request.address)).await {
            Ok(Ok(connection)) => connection,
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => return Answer::Refused,
            Ok(Err(error)) => return Answer::Unreachable(error.kind().to_string()),
            Err(_) => return Answer::Unreachable("timed out".into()),
        };
        let reply = timeout(REPLY_DEADLINE, self.converse(connection, request)).await;
        reply.map_or(Answer::Silence, |reply| reply.map_or(Answer::Closed, Answer::Reply))
    }

    async fn converse(&self, connection: TcpStream, request: &Request) -> anyhow::Result<Reply> {
        connection.set_nodelay(true)?;
        if !request.is_tls {
            return exchange(connection, request).await;
        }
        let connection = self.0.connect(ServerName::try_from(request.host.clone())?, connection).await?;
        let certificate = connection.get_ref().1.peer_certificates().and_then(|chain| chain.first().cloned());
        Ok(Reply { certificate, ..exchange(connection, request).await? })
    }
}

pub fn get(host: &str, path: &str) -> http::request::Builder {
    http::Request::get(path).header(HOST, host).header(USER_AGENT, AGENT)
}

async fn exchange(connection: impl AsyncRead + AsyncWrite + Unpin, request: &Request) -> anyhow::Result<Reply> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
    let mut head = get(&request.host, &request.path);
    if request.is_odd {
        head = head.header(CONNECTION, "upgrade").header(UPGRADE, HeaderValue::from_bytes(b"\xff")?);
    }
    let reply = async move { anyhow::Ok(Reply::read(sender.send_request(head.body(String::new())?).await?).await) };
    // The reply may be whole though the connection has ended.
    let drive = async {
        _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        reply = reply => reply,
        never = drive => never,
    }
}

/// A probe sends no secret, and a studio may have an authority of its own. The names are checked afterwards.
#[derive(Debug)]
struct AnyCertificate;

type Checked = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Checked {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Checked {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        cryptography().signature_verification_algorithms.supported_schemes()
    }
}
