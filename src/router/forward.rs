//! Takes one request to its game, and the reply back.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{
    HeaderValue, Method, Request, Response, StatusCode, Uri, Version,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
    request::Parts,
    uri::{Authority, Scheme},
};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{
    Shared, headers,
    listen::{KEEPALIVE, KEEPALIVE_INTERVAL},
    metered::{Metered, Stalled},
    table::{Backend, Load},
    tunnel::{self, End},
};
use crate::{
    api::text_enum,
    routes::{GREETING, PROBE_AGENT},
};

/// A player can be quicker than this replica's watch. So many may wait for it, for so long.
const WAITING: (usize, Duration) = (1024, Duration::from_secs(1));
/// Or for this long, given a sign that the watch is behind: a busy API server can delay it by seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than any long poll.
const REPLY_DEADLINE: Duration = Duration::from_secs(120);
const UPLOAD_PAUSE: Duration = Duration::from_secs(30);
/// Node closes an idle connection after five seconds, and a request must not meet that.
const POOLED_FOR: Duration = Duration::from_secs(4);

text_enum!(
    /// What became of a request.
    Outcome { Forwarded, Probe, Malformed, Stalled, Unknown, Disabled, Full, Unanswered }
);

type Reply = Response<Either<Metered<Seat>, Full<Bytes>>>;

impl Outcome {
    fn reply(self) -> Reply {
        let (status, sentence) = match self {
            Self::Forwarded | Self::Probe => (StatusCode::OK, GREETING.1),
            Self::Malformed => (StatusCode::BAD_REQUEST, "The request has no single host, path and framing.\n"),
            Self::Stalled => (StatusCode::REQUEST_TIMEOUT, "The request's body stopped coming.\n"),
            Self::Unknown => (StatusCode::NOT_FOUND, "There is no game at this address, or it has ended.\n"),
            Self::Disabled => (StatusCode::SERVICE_UNAVAILABLE, "This game has been taken off the network.\n"),
            Self::Full => (StatusCode::SERVICE_UNAVAILABLE, "There are too many connections; try again.\n"),
            Self::Unanswered => (StatusCode::BAD_GATEWAY, "The game does not answer.\n"),
        };
        let mut reply = Response::new(Either::Right(sentence.into()));
        *reply.status_mut() = status;
        let retry = (self == Self::Full).then_some((RETRY_AFTER, "1"));
        let headers =
            [(CONTENT_TYPE, "text/plain; charset=utf-8"), (CACHE_CONTROL, "no-store")].into_iter().chain(retry);
        reply.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}

/// Who a connection is from.
pub struct Peer {
    pub address: IpAddr,
    pub is_tls: bool,
    pub is_trusted: bool,
}

/// Held for as long as a socket or a reply is open to a game.
pub struct Seat {
    pub load: Arc<Load>,
    _permits: [OwnedSemaphorePermit; 2],
    /// Keeps its connection from counting as idle.
    _busy: Option<Arc<()>>,
}

impl AsRef<Load> for Seat {
    fn as_ref(&self) -> &Load {
        &self.load
    }
}

/// One worker's connections to games.
pub struct Forwarder {
    shared: Arc<Shared>,
    http1: Client<HttpConnector, Metered<Arc<Load>>>,
    http2: Client<HttpConnector, Metered<Arc<Load>>>,
    waiting: Semaphore,
}

impl Forwarder {
    pub fn new(shared: Arc<Shared>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_DEADLINE));
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        let mut builder = Client::builder(TokioExecutor::new());
        builder
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOLED_FOR)
            .http1_title_case_headers(true)
            .http1_max_buf_size(64 << 10);
        let (http1, http2) = (builder.build(connector.clone()), builder.http2_only(true).build(connector));
        Self { shared, http1, http2, waiting: Semaphore::new(WAITING.0) }
    }

    pub fn peer(&self, address: IpAddr, is_tls: bool) -> Peer {
        Peer { address, is_tls, is_trusted: self.shared.trusted_proxies.iter().any(|range| range.contains(&address)) }
    }

    /// `Stream` is what the request came over.
    pub async fn answer<Stream: End>(&self, request: Request<Incoming>, peer: &Peer, busy: Arc<()>) -> Reply {
        let reply = self.forward::<Stream>(request, peer, busy).await;
        self.shared.metrics.count(reply.as_ref().err().copied().unwrap_or(Outcome::Forwarded));
        reply.unwrap_or_else(Outcome::reply)
    }

    async fn forward<Stream: End>(
        &self,
        mut request: Request<Incoming>,
        peer: &Peer,
        busy: Arc<()>,
    ) -> Result<Reply, Outcome> {
        let (began, metrics) = (Instant::now(), &self.shared.metrics);
        let player = headers::wants_upgrade(&request).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let host = headers::host(&head)
            .filter(|_| head.method != Method::CONNECT && headers::is_framed_plainly(&head.headers));
        let host = host.ok_or(Outcome::Malformed)?;
        let (backend, pod) = self.find(&host, &head).await?;
        let take = |seats: &Arc<Semaphore>| seats.clone().try_acquire_owned().map_err(|_| Outcome::Full);
        let load = &backend.load;
        let seat =
            Seat { load: load.clone(), _permits: [take(&load.seats)?, take(&self.shared.seats)?], _busy: Some(busy) };
        let _unanswered = load.unanswered.try_acquire().map_err(|_| Outcome::Full)?;

        let stripped = if backend.served.strips_prefix { &*backend.served.prefix } else { "" };
        let is_grpc = head.version == Version::HTTP_2 && headers::is_grpc(&head.headers);
        headers::prepare_request(&mut head.headers, &host, stripped, peer, player.is_some())
            .map_err(|_| Outcome::Malformed)?;
        head.uri = target(&head.uri, pod, stripped).map_err(|_| Outcome::Malformed)?;
        head.version = if is_grpc { Version::HTTP_2 } else { Version::HTTP_11 };
        // A gRPC stream may be quiet for as long as a socket.
        let body = Metered::new(body, load.clone(), metrics.to_games.clone(), (!is_grpc).then_some(UPLOAD_PAUSE));
        let reply = if is_grpc { &self.http2 } else { &self.http1 }.request(Request::from_parts(head, body));
        let mut reply = timeout(REPLY_DEADLINE, reply).await.map_err(|_| Outcome::Unanswered)?.map_err(|error| {
            if anyhow::Error::from(error).root_cause().is::<Stalled>() { Outcome::Stalled } else { Outcome::Unanswered }
        })?;
        metrics.delay.observe(began.elapsed().as_secs_f64());

        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = (player.ok_or(Outcome::Unanswered)?, hyper::upgrade::on(&mut reply));
            tokio::spawn(tunnel::join::<Stream>(ends, Seat { _busy: None, ..seat }, self.shared.clone()));
            return Ok(reply.map(|_| Either::Right(Full::default())));
        }
        headers::remove_hop_by_hop(reply.headers_mut());
        *reply.version_mut() = Version::default();
        Ok(reply.map(|body| Either::Left(Metered::new(body, seat, metrics.to_players.clone(), None))))
    }

    async fn find(&self, host: &Authority, head: &Parts) -> Result<(Arc<Backend>, Authority), Outcome> {
        let is_probe = head.headers.get(USER_AGENT).is_some_and(|agent| agent == PROBE_AGENT);
        if is_probe && head.uri.path() == GREETING.0 {
            return Err(Outcome::Probe);
        }
        let (name, began, mut place) = (host.host().trim_end_matches('.').to_ascii_lowercase(), Instant::now(), None);
        let (table, mut patience) = (&self.shared.table, WAITING.1);
        loop {
            if began.elapsed() > WAITING.1 / 2 && table.may_be_behind(&name, head.uri.path(), LONGEST_WAIT) {
                patience = LONGEST_WAIT;
            }
            match table.find(&name, head.uri.path()).and_then(|backend| Some((backend.pod.clone()?, backend))) {
                Some((_, backend)) if backend.load.is_cut() && began.elapsed() > WAITING.1 => {
                    return Err(Outcome::Disabled);
                }
                Some((pod, backend)) if !backend.load.is_cut() => return Ok((backend, pod)),
                None if is_probe || began.elapsed() > patience => return Err(Outcome::Unknown),
                _ => {}
            }
            if place.is_none() {
                place = Some(self.waiting.try_acquire().map_err(|_| Outcome::Unknown)?);
            }
            sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50))).await;
        }
    }
}

/// The request's URL at the pod, less `stripped`, which its path begins with.
fn target(uri: &Uri, pod: Authority, stripped: &str) -> http::Result<Uri> {
    let whole = uri.path_and_query().cloned().unwrap_or_else(|| http::uri::PathAndQuery::from_static("/"));
    let builder = Uri::builder().scheme(Scheme::HTTP).authority(pod);
    match whole.as_str().strip_prefix(stripped).filter(|_| !stripped.is_empty()) {
        Some(rest) => builder.path_and_query(format!("/{}", rest.strip_prefix('/').unwrap_or(rest))),
        None => builder.path_and_query(whole),
    }
    .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stripped_path_keeps_its_query_and_begins_with_a_slash() {
        let at_pod =
            |path: &str| target(&path.parse().unwrap(), Authority::from_static("pod"), "/a").unwrap().to_string();
        assert_eq!(
            ["/a", "/a/", "/a?x=/a", "/a/b/a?x"].map(at_pod),
            ["http://pod/", "http://pod/", "http://pod/?x=/a", "http://pod/b/a?x"]
        );
    }
}
