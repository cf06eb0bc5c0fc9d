//! The URL that a caller is given: its room's, and with a ticket. Neither is stored.

use std::time::Duration;

use tokio::time::timeout;

use super::{Allocator, Refusal, request::Request};
use crate::{
    api::{GameServer, Meta, Problems, StringMap, Timestamp, keys, ticket_lifetime_in},
    tickets::{PARAMETER, Ticket},
};

const LONGEST_PLAYER_ID: usize = 128;
/// Longer than nearly every match, so that a player can reconnect with the same URL.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(4 * 3600);
/// The first key is made when Stadion first starts.
const WAIT_FOR_KEY: Duration = Duration::from_secs(5);

/// What a request says of its ticket.
#[derive(Debug)]
pub struct Guest {
    player: Option<String>,
    lifetime: Option<Duration>,
}

impl Guest {
    pub fn read(annotations: &StringMap) -> Self {
        let lifetime = ticket_lifetime_in(annotations).and_then(Result::ok);
        Self { player: annotations.get(keys::PLAYER_ID).cloned(), lifetime }
    }

    pub fn problems_in(annotations: &StringMap) -> Problems {
        let (mut problems, field) = (Problems::default(), |key| format!("annotations[{key}]"));
        let fits_a_header =
            |id: &String| (1..=LONGEST_PLAYER_ID).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
        if !annotations.get(keys::PLAYER_ID).is_none_or(fits_a_header) {
            let rule = format_args!("must be 1 to {LONGEST_PLAYER_ID} ASCII letters, digits or signs, with no space");
            problems.add(field(keys::PLAYER_ID), rule);
        }
        problems.check(field(keys::TICKET_LIFETIME), ticket_lifetime_in(annotations).transpose().map(drop));
        problems
    }

    fn ticket(&self, server: &GameServer, room: Option<&str>) -> Option<Ticket> {
        let lifetime = self.lifetime.or(Self::read(server.annotations()).lifetime).unwrap_or(DEFAULT_LIFETIME);
        let (match_id, now) = (server.current_match().filter(|_| server.needs_tickets())?.id, Timestamp::now());
        let (server, room, player) = (server.uid().into(), room.map(Into::into), self.player.clone());
        Some(Ticket { server, match_id, room, player, issued: now.as_second(), expires: (now + lifetime).as_second() })
    }
}

fn with_ticket(url: &str, token: &str) -> String {
    let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    // Some WebSocket clients would lose a query that follows the host directly.
    let slash = if url.matches('/').count() == 2 && !url.contains('?') { "/" } else { "" };
    format!("{url}{slash}{}{PARAMETER}={token}{fragment}", if url.contains('?') { '&' } else { '?' })
}

impl Allocator {
    /// The server as the request's caller is told of it.
    pub(super) async fn invite(&self, request: &Request, server: GameServer) -> Result<GameServer, Refusal> {
        let room = request.booking.as_ref().and_then(|booking| Some((&*booking.room.name, booking.lobby.as_ref()?)));
        let ticket = request.guest.ticket(&server, room.map(|(name, _)| name)).filter(|_| !request.is_dry_run);
        let mut view = request.view_of(server);
        let Some(stored) = view.annotation(keys::URLS).filter(|_| room.is_some() || ticket.is_some()) else {
            return Ok(view);
        };
        // A URL template may have a comma, so the first URL is taken from where it stands alone.
        let first = view.annotation(keys::URL).unwrap_or_default();
        let others = stored.strip_prefix(first).unwrap_or_default().split(',').skip(1);
        let mut urls = Vec::from_iter([first].into_iter().chain(others).map(String::from));
        if let Some((name, lobby)) = room {
            urls = lobby.urls(name, &Vec::from_iter(urls.iter().flat_map(|url| url.parse())));
        }
        if let Some(ticket) = ticket {
            _ = timeout(WAIT_FOR_KEY, self.keyring.filled()).await;
            let no_key = || Refusal::Unavailable("there is no key to sign a ticket with; see Stadion's log".into());
            let token = self.keyring.sign(&ticket).ok_or_else(no_key)?;
            urls.iter_mut().for_each(|url| *url = with_ticket(url, &token));
        }
        view.set_annotation(keys::URL, urls.first().map(String::as_str));
        view.set_annotation(keys::URLS, &*urls.join(","));
        Ok(view)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_joins_the_query_of_any_url() {
        assert_eq!(
            ["ws://a.test", "ws://a.test/b", "ws://a.test/?c=d#e"].map(|url| with_ticket(url, "T")),
            ["ws://a.test/?ticket=T", "ws://a.test/b?ticket=T", "ws://a.test/?c=d&ticket=T#e"]
        );
    }
}
