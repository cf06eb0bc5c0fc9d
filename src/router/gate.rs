//! Lets in the holders of a ticket, and keeps the ticket from the game.

use std::time::Duration;

use http::{
    HeaderMap, HeaderValue,
    header::{COOKIE, ORIGIN},
    request::Parts,
    uri::Authority,
};

use super::forward::Peer;
use crate::{
    api::{GameServer, LONGEST_TICKET, Meta, Timestamp},
    tickets::{Keyring, PARAMETER, Rejection, Ticket},
};

/// A page's files and sockets get in with this.
const COOKIE_NAME: &str = "stadion-ticket";
/// From the query, and likewise from cookies.
const MOST_TRIED: usize = 3;

/// Stands before a server that needs tickets.
pub struct Gate {
    server: String,
    /// `None` between matches.
    match_id: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Final,
    /// The ticket may be for a match, or under a key, that this replica has yet to hear of.
    Early,
}

pub struct Admission {
    pub ticket: Ticket,
    is_by_cookie: bool,
}

fn value_of<'a>(pair: &'a str, name: &str) -> Option<&'a str> {
    pair.trim_start().strip_prefix(name)?.strip_prefix('=')
}

fn in_query(head: &Parts) -> impl Iterator<Item = &str> {
    head.uri.query().unwrap_or_default().split('&').filter_map(|pair| value_of(pair, PARAMETER)).take(MOST_TRIED)
}

/// Another cookie may not be UTF-8, so a header is split before it is read.
fn cookies(headers: &HeaderMap) -> impl Iterator<Item = (&[u8], Option<&str>)> {
    let all = headers.get_all(COOKIE).into_iter().flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
    all.map(|pair| (pair.trim_ascii(), str::from_utf8(pair).ok().and_then(|pair| value_of(pair, COOKIE_NAME))))
}

/// A browser also sends its cookie with a socket that another site's page opens.
fn is_from_own_page(headers: &HeaderMap, host: &Authority) -> bool {
    let origin = headers.get(ORIGIN).map(|origin| http::Uri::try_from(origin.as_bytes()).ok());
    origin
        .is_none_or(|origin| origin.is_some_and(|it| it.host().is_some_and(|it| it.eq_ignore_ascii_case(host.host()))))
}

/// Whether the request has a true ticket that is younger than `age`.
pub fn has_new_ticket(keyring: &Keyring, head: &Parts, age: Duration) -> bool {
    let since = (Timestamp::now() - age).as_second();
    in_query(head).flat_map(|token| keyring.verify::<Ticket>(token)).any(|ticket| ticket.issued >= since)
}

impl Gate {
    pub fn of(server: &GameServer) -> Option<Self> {
        let gate = || Self { server: server.uid().into(), match_id: server.current_match().map(|current| current.id) };
        server.needs_tickets().then(gate)
    }

    /// `room` is the one in the request's path, if any.
    pub fn admit(
        &self,
        keyring: &Keyring,
        head: &Parts,
        host: &Authority,
        room: Option<&str>,
    ) -> Result<Admission, Denial> {
        let stored = cookies(&head.headers).filter_map(|(_, token)| token).take(MOST_TRIED);
        let stored = stored.filter(|_| is_from_own_page(&head.headers, host)).map(|token| (token, true));
        let mut denial = Denial::Final;
        for (token, is_by_cookie) in in_query(head).map(|token| (token, false)).chain(stored) {
            match self.check(keyring, token, room) {
                Ok(ticket) => return Ok(Admission { ticket, is_by_cookie }),
                Err(found) => denial = denial.max(found),
            }
        }
        Err(denial)
    }

    fn check(&self, keyring: &Keyring, token: &str, room: Option<&str>) -> Result<Ticket, Denial> {
        let ticket: Ticket = keyring.verify(token).map_err(|rejection| match rejection {
            Rejection::UnknownKey => Denial::Early,
            Rejection::Invalid => Denial::Final,
        })?;
        if ticket.server != self.server || room.is_some_and(|room| ticket.room.as_deref() != Some(room)) {
            return Err(Denial::Final);
        }
        // An id begins with its match's time.
        match Some(&ticket.match_id).cmp(&self.match_id.as_ref()) {
            std::cmp::Ordering::Less => Err(Denial::Final),
            std::cmp::Ordering::Equal => Ok(ticket),
            std::cmp::Ordering::Greater => Err(Denial::Early),
        }
    }
}

impl Admission {
    /// For a browser that came with a ticket in its URL. It outlasts that ticket, but not the match.
    pub fn cookie(&self, keyring: &Keyring, path: &str, headers: &HeaderMap, peer: &Peer) -> Option<HeaderValue> {
        let (seconds, path) = (LONGEST_TICKET.as_secs(), if path.is_empty() { "/" } else { path });
        // Counted from the allocation, so that a cookie cannot be traded for a longer one.
        let lasting = || Ticket { expires: self.ticket.issued + seconds.cast_signed(), ..self.ticket.clone() };
        let token = keyring.sign(&(!self.is_by_cookie).then(lasting)?)?;
        let scheme = headers.get("x-forwarded-proto").map(HeaderValue::as_bytes);
        // Only such a cookie works in a frame on another site.
        let is_secure = peer.is_tls || matches!(scheme, Some(b"https" | b"wss"));
        let reach = if is_secure { "Secure; SameSite=None; Partitioned" } else { "SameSite=Lax" };
        format!("{COOKIE_NAME}={token}; Path={path}; Max-Age={seconds}; HttpOnly; {reach}").try_into().ok()
    }
}

/// `None` if the URL has no ticket.
fn without_ticket(url: &str) -> Option<String> {
    let (path, query) = url.split_once('?')?;
    let (tickets, kept): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| value_of(pair, PARAMETER).is_some());
    (!tickets.is_empty()).then(|| if kept.is_empty() { path.into() } else { format!("{path}?{}", kept.join("&")) })
}

/// Also from `Referer`, and from whatever header a proxy has copied the URL into.
pub fn remove_tickets(head: &mut Parts) -> http::Result<()> {
    if let Some(rest) = head.uri.path_and_query().and_then(|whole| without_ticket(whole.as_str())) {
        head.uri = rest.try_into()?;
    }
    let others = cookies(&head.headers).filter_map(|(pair, token)| token.is_none().then_some(pair));
    let others = Vec::from_iter(others).join(&b"; "[..]);
    head.headers.remove(COOKIE);
    for value in head.headers.values_mut().filter(|value| value.as_bytes().contains(&b'?')) {
        if let Some(rest) = without_ticket(&String::from_utf8_lossy(value.as_bytes())) {
            *value = rest.try_into()?;
        }
    }
    if !others.is_empty() {
        head.headers.insert(COOKIE, others.try_into()?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;

    fn head(url: &str, headers: &[(&str, &str)]) -> Parts {
        let request = headers.iter().fold(Request::get(url), |request, (name, value)| request.header(*name, *value));
        request.body(()).unwrap().into_parts().0
    }

    #[test]
    fn only_a_true_ticket_for_this_match_and_room_gets_in() {
        let (keyring, now) = (Keyring::fresh(), Timestamp::now().as_second());
        let (server, match_id, room) = ("uid".to_owned(), "2".to_owned(), Some("red".into()));
        let gate = Gate { server: server.clone(), match_id: Some(match_id.clone()) };
        let good = Ticket { server, match_id, room, player: None, issued: now, expires: now + 600 };
        let changed = |change: fn(&mut Ticket)| {
            let mut ticket = good.clone();
            change(&mut ticket);
            keyring.sign(&ticket).unwrap()
        };
        let denial = |head: Parts| gate.admit(&keyring, &head, &Authority::from_static("a.test:80"), Some("red")).err();
        let (token, unsigned) = (changed(|_| {}), "eyJhbGciOiJub25lIn0");
        let claims = token.split('.').nth(1).unwrap();
        for (shown, expected) in [
            (token.clone(), None),
            (changed(|ticket| ticket.server = "other".into()), Some(Denial::Final)),
            (changed(|ticket| ticket.match_id = "1".into()), Some(Denial::Final)),
            (changed(|ticket| ticket.match_id = "3".into()), Some(Denial::Early)),
            (changed(|ticket| ticket.room = Some("blue".into())), Some(Denial::Final)),
            (changed(|ticket| ticket.room = None), Some(Denial::Final)),
            (changed(|ticket| ticket.expires = ticket.issued - 1), Some(Denial::Final)),
            (
                changed(|ticket| ticket.player = Some("x".into())).rsplit_once('.').unwrap().0.to_owned()
                    + &token[token.rfind('.').unwrap()..],
                Some(Denial::Final),
            ),
            (format!("{unsigned}.{claims}."), Some(Denial::Final)),
            (String::new(), Some(Denial::Final)),
        ] {
            assert_eq!(denial(head(&format!("/?a=b&ticket={shown}"), &[])), expected, "{shown}");
            assert_eq!(denial(head("/", &[("cookie", &format!("a=b; stadion-ticket={shown}"))])), expected);
        }
        assert!(denial(head(&format!("/?ticket={}", Keyring::fresh().sign(&good).unwrap()), &[])).is_some());
        let cookie = format!("stadion-ticket={token}");
        let from = |origin| denial(head("/?ticket=old", &[("cookie", &cookie), ("origin", origin)])).is_none();
        assert_eq!(["https://a.test", "https://b.a.test", "null"].map(from), [true, false, false]);
    }

    #[test]
    fn the_game_sees_everything_but_the_ticket() {
        let cookies = [("cookie", "a=b; stadion-ticket=T"), ("cookie", "c=?")];
        let copies = [("referer", "http://a.test/?ticket=T"), ("x-original-uri", "/?ticket=T&x")];
        let mut head = head("/p?ticket=T&tickets=2&ticket=T", &[cookies, copies].concat());
        remove_tickets(&mut head).unwrap();
        let headers = ["cookie", "referer", "x-original-uri"].map(|name| head.headers[name].to_str().unwrap());
        assert_eq!((&*head.uri.to_string(), headers), ("/p?tickets=2", ["a=b; c=?", "http://a.test/", "/?x"]));
    }
}
