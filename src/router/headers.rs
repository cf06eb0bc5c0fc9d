//! What the router reads of a message's head, and what it changes.

use std::net::{IpAddr, SocketAddr};

use http::{
    HeaderMap, HeaderName, HeaderValue, Request, Version,
    header::{CONNECTION, CONTENT_TYPE, COOKIE, FORWARDED, HOST, InvalidHeaderValue, TE, TRANSFER_ENCODING, UPGRADE},
    request::Parts,
    uri::Authority,
};

use super::forward::Peer;

const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");
const ROOM: HeaderName = HeaderName::from_static("x-stadion-room");
const PLAYER: HeaderName = HeaderName::from_static("x-stadion-player");
const HOP_BY_HOP: [&str; 6] = ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().flat_map(|value| value.to_str().unwrap_or("?").split(',')).map(str::trim)
}

/// `None` unless the request names exactly one.
pub fn host(head: &Parts) -> Option<Authority> {
    let mut named = head
        .headers
        .get_all(HOST)
        .into_iter()
        .map(|host| Authority::try_from(host.as_bytes()).ok())
        .chain(head.uri.authority().cloned().map(Some));
    let first = named.next()??;
    (named.all(|other| other.as_ref() == Some(&first)) && !first.as_str().contains('@')).then_some(first)
}

/// hyper refuses lengths that disagree. It also takes codings before `chunked`, which a game may read otherwise.
pub fn is_framed_plainly(headers: &HeaderMap) -> bool {
    tokens(headers, TRANSFER_ENCODING)
        .enumerate()
        .all(|(index, coding)| index == 0 && coding.eq_ignore_ascii_case("chunked"))
}

/// An upgrade to HTTP/2 would take further requests past whatever the proxy in front checks.
pub fn wants_upgrade<B>(request: &Request<B>) -> bool {
    let has = |name, token: &str| tokens(request.headers(), name).any(|found| found.eq_ignore_ascii_case(token));
    request.version() == Version::HTTP_11
        && request.headers().contains_key(UPGRADE)
        && has(CONNECTION, "upgrade")
        && !has(UPGRADE, "h2c")
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    kind.strip_prefix(b"application/grpc").is_some_and(|rest| !rest.starts_with(b"-web"))
}

fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    for name in Vec::from_iter(headers.keys().filter(|name| is_unwanted(name)).cloned()) {
        headers.remove(name);
    }
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in Vec::from_iter(tokens(headers, CONNECTION).flat_map(HeaderName::try_from)) {
        headers.remove(name);
    }
    remove_where(headers, |name| HOP_BY_HOP.contains(&name.as_str()));
}

/// Each address that the request says it has come through, the nearest first.
pub fn forwarded_for(headers: &HeaderMap) -> impl Iterator<Item = Option<IpAddr>> {
    let address = |text: &str| text.parse().or_else(|_| text.parse().map(|it: SocketAddr| it.ip())).ok();
    Vec::from_iter(tokens(headers, FOR).map(address)).into_iter().rev()
}

/// Tells the game the room and the player. No client can, in any spelling that a framework might take for ours.
pub fn vouch(headers: &mut HeaderMap, room: Option<&String>, player: Option<&String>) {
    remove_where(headers, |name| name.as_str().starts_with('x') && name.as_str().get(2..9) == Some("stadion"));
    let value = |text: Option<&String>| HeaderValue::from_str(text?).ok();
    headers.extend(value(room).map(|room| (ROOM, room)).into_iter().chain(value(player).map(|id| (PLAYER, id))));
}

/// `stripped` is the prefix that the game will not see.
pub fn prepare_request(
    headers: &mut HeaderMap,
    host: &Authority,
    stripped: &str,
    peer: &Peer,
    upgrades: bool,
) -> Result<(), InvalidHeaderValue> {
    let upgrade = headers.get(UPGRADE).filter(|_| upgrades).cloned();
    let wants_trailers = tokens(headers, TE).any(|token| token == "trailers");
    remove_hop_by_hop(headers);
    if let Some(protocol) = upgrade {
        headers.extend([(CONNECTION, HeaderValue::from_static("Upgrade")), (UPGRADE, protocol)]);
    }
    headers.extend(wants_trailers.then_some((TE, HeaderValue::from_static("trailers"))));
    // HTTP/2 sends each cookie alone.
    if headers.get_all(COOKIE).iter().nth(1).is_some() {
        let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
        headers.insert(COOKIE, HeaderValue::from_bytes(&cookies)?);
    }

    if !peer.is_trusted {
        remove_where(headers, |name| name.as_str().starts_with("x-forwarded-") || name == FORWARDED || name == REAL_IP);
    }
    let (address, name) = (peer.address.to_string(), HeaderValue::from_str(host.as_str())?);
    let chain = HeaderValue::try_from(Vec::from_iter(tokens(headers, FOR).chain([&*address])).join(", "))?;
    let (scheme, usual_port) = if peer.is_tls { ("https", 443) } else { ("http", 80) };
    headers.insert(FOR, chain);
    headers.insert(HOST, name.clone());
    headers.entry(REAL_IP).or_insert(address.try_into()?);
    headers.entry("x-forwarded-host").or_insert(name);
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(scheme));
    headers.entry("x-forwarded-port").or_insert(host.port_u16().unwrap_or(usual_port).into());
    if !stripped.is_empty() {
        headers.insert("x-forwarded-prefix", stripped.try_into()?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(headers: &[(&str, &str)]) -> Parts {
        headers
            .iter()
            .fold(Request::get("/"), |request, (name, value)| request.header(*name, *value))
            .body(())
            .unwrap()
            .into_parts()
            .0
    }

    #[test]
    fn forwarded_headers_are_believed_only_from_a_trusted_peer() {
        for (is_trusted, expected) in
            [(false, ["192.0.2.1", "192.0.2.1", "http"]), (true, ["a, 192.0.2.1", "a", "https"])]
        {
            let mut headers = head(&[
                ("x-forwarded-for", "a"),
                ("x-real-ip", "a"),
                ("x-forwarded-proto", "https"),
                ("connection", "x-hop"),
                ("x-hop", "1"),
            ])
            .headers;
            let peer = Peer { address: [192, 0, 2, 1].into(), is_tls: false, is_trusted };
            prepare_request(&mut headers, &Authority::from_static("a.test"), "", &peer, false).unwrap();
            assert_eq!(
                ["x-forwarded-for", "x-real-ip", "x-forwarded-proto"].map(|name| headers[name].to_str().unwrap()),
                expected
            );
            assert!(!headers.contains_key("x-hop") && !headers.contains_key(CONNECTION));
        }
    }

    #[test]
    fn a_request_needs_exactly_one_host() {
        let has_host =
            |hosts: &[&str]| host(&head(&Vec::from_iter(hosts.iter().map(|host| ("host", *host))))).is_some();
        assert_eq!(
            [&["a.test:80"][..], &[], &["a.test", "b.test"], &["a.test/b"], &["a@b.test"]].map(has_host),
            [true, false, false, false, false]
        );
    }
}
