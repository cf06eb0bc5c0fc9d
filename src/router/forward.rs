//! Takes one request to its game, and the reply back.

use std::{net::IpAddr, sync::Arc, time::Duration};

use http::{
    Method, Request, Response, StatusCode, Uri, Version,
    header::SET_COOKIE,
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
    time::{Instant, timeout},
};

use super::{
    Shared,
    find::{Destination, Finder},
    gate, headers,
    listen::{KEEPALIVE, KEEPALIVE_INTERVAL},
    metered::{Metered, Stalled},
    outcome::{Outcome, OwnReply},
    table::Load,
    tunnel::{self, End},
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than any long poll.
const REPLY_DEADLINE: Duration = Duration::from_secs(120);
const UPLOAD_PAUSE: Duration = Duration::from_secs(30);
/// Node closes an idle connection after five seconds, and a request must not meet that.
const POOLED_FOR: Duration = Duration::from_secs(4);

type Reply = Response<Either<Metered<Seat>, Full<Bytes>>>;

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
    finder: Finder,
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
        Self { finder: Finder::new(shared.clone()), shared, http1, http2 }
    }

    pub fn peer(&self, address: IpAddr, is_tls: bool) -> Peer {
        Peer { address, is_tls, is_trusted: self.shared.trusted_proxies.iter().any(|range| range.contains(&address)) }
    }

    /// `Stream` is what the request came over.
    pub async fn answer<Stream: End>(&self, request: Request<Incoming>, peer: &Peer, busy: Arc<()>) -> Reply {
        let reply = self.forward::<Stream>(request, peer, busy).await;
        self.shared.metrics.count(reply.as_ref().map_or_else(|own| own.outcome, |_| Outcome::Forwarded));
        reply.unwrap_or_else(|own| own.into_response().map(|sentence| Either::Right(sentence.into())))
    }

    async fn forward<Stream: End>(
        &self,
        mut request: Request<Incoming>,
        peer: &Peer,
        busy: Arc<()>,
    ) -> Result<Reply, OwnReply> {
        let (began, metrics) = (Instant::now(), &self.shared.metrics);
        let player = headers::wants_upgrade(&request).then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let host = headers::host(&head)
            .filter(|_| head.method != Method::CONNECT && headers::is_framed_plainly(&head.headers));
        let host = host.ok_or(Outcome::Malformed)?;
        let Destination { backend, pod, room, admission } = self.finder.find(&host, &head, peer).await?;
        let take = |seats: &Arc<Semaphore>| seats.clone().try_acquire_owned().map_err(|_| Outcome::Full);
        let load = &backend.load;
        let seat =
            Seat { load: load.clone(), _permits: [take(&load.seats)?, take(&self.shared.seats)?], _busy: Some(busy) };
        let _unanswered = load.unanswered.try_acquire().map_err(|_| Outcome::Full)?;

        let prefix = room.as_ref().map_or(&*backend.served.prefix, |room| &room.path);
        let stripped = if room.is_some() || backend.served.strips_prefix { prefix } else { "" };
        let cookie = admission.as_ref().and_then(|it| it.cookie(&self.shared.keyring, prefix, &head.headers, peer));
        if admission.is_some() {
            gate::remove_tickets(&mut head).map_err(|_| Outcome::Malformed)?;
        }
        let is_grpc = head.version == Version::HTTP_2 && headers::is_grpc(&head.headers);
        headers::prepare_request(&mut head.headers, &host, stripped, peer, player.is_some())
            .map_err(|_| Outcome::Malformed)?;
        let ticket = admission.as_ref().map(|admission| &admission.ticket);
        let room = room.as_ref().map(|found| &found.room.name).or(ticket.and_then(|ticket| ticket.room.as_ref()));
        headers::vouch(&mut head.headers, room, ticket.and_then(|ticket| ticket.player.as_ref()));
        head.uri = target(&head.uri, pod, stripped).map_err(|_| Outcome::Malformed)?;
        head.version = if is_grpc { Version::HTTP_2 } else { Version::HTTP_11 };
        // A gRPC stream may be quiet for as long as a socket.
        let body = Metered::new(body, load.clone(), metrics.to_games.clone(), (!is_grpc).then_some(UPLOAD_PAUSE));
        let reply = if is_grpc { &self.http2 } else { &self.http1 }.request(Request::from_parts(head, body));
        let mut reply = timeout(REPLY_DEADLINE, reply).await.map_err(|_| Outcome::Unanswered)?.map_err(|error| {
            if anyhow::Error::from(error).root_cause().is::<Stalled>() { Outcome::Stalled } else { Outcome::Unanswered }
        })?;
        metrics.delay.observe(began.elapsed().as_secs_f64());
        cookie.into_iter().for_each(|cookie| _ = reply.headers_mut().append(SET_COOKIE, cookie));

        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = (player.ok_or(Outcome::Unanswered)?, hyper::upgrade::on(&mut reply));
            tokio::spawn(tunnel::join::<Stream>(ends, Seat { _busy: None, ..seat }, self.shared.clone()));
            return Ok(reply.map(|_| Either::Right(Full::default())));
        }
        headers::remove_hop_by_hop(reply.headers_mut());
        *reply.version_mut() = Version::default();
        Ok(reply.map(|body| Either::Left(Metered::new(body, seat, metrics.to_players.clone(), None))))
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
