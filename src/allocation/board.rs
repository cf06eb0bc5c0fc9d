//! The servers as they will be once this replica's pending allocations are stored.
//!
//! A Ready server that someone has chosen is already Allocated here, with its counters changed. So nobody else
//! chooses it as Ready, and those who would share it see only the room that is left.

use std::{collections::HashMap, mem, sync::Arc};

use tokio::sync::{oneshot, watch};

use super::{
    Refusal, candidates::Candidates, request::Request, sessions::Claim, shortage::Shortage, waitlist::Waitlist,
};
use crate::{
    api::{GameServer, State, Timestamp},
    engine::Key,
};

/// One request's wait for one server.
pub struct Bid {
    pub request: Arc<Request>,
    /// Which of the request's selectors chose the server.
    pub selector: usize,
    /// The void claim that the request's session has to replace.
    pub old_claim: Option<Arc<Claim>>,
    pub answer: oneshot::Sender<Result<GameServer, Setback>>,
}

pub enum Setback {
    /// Nothing was changed, and the request should choose again.
    Overtaken,
    Refused(Refusal),
}

impl Bid {
    /// Applies the request to `draft`, if it still wants that server.
    pub fn apply_to(&self, draft: &mut GameServer) -> bool {
        let is_wanted = self.request.selectors[self.selector].matches(draft)
            && self.request.fits(draft)
            && !self.request.session.as_ref().is_some_and(|session| session.is_held_by(draft))
            && !self.answer.is_closed();
        if is_wanted {
            self.request.apply_to(draft);
        }
        is_wanted
    }
}

/// The bids that wait for a server's next write. It exists for as long as that server has a writer.
struct Line {
    bids: Vec<Bid>,
    stored: Arc<GameServer>,
    write_ended: watch::Sender<()>,
}

#[derive(Default)]
pub struct Board {
    candidates: Candidates,
    lines: HashMap<Key, Line>,
    pub waitlist: Waitlist,
}

impl Board {
    /// A server with a line is left as it is: the cache may or may not hold the write that is under way.
    /// Returns whether it has a new line, which needs a writer.
    pub fn observe(&mut self, key: &Key, server: Option<Arc<GameServer>>) -> bool {
        if self.lines.contains_key(key) {
            return false;
        }
        self.candidates.set(key, server);
        self.offer(key);
        self.lines.contains_key(key)
    }

    /// Gives the server to those who wait for it, before any later request can see it.
    fn offer(&mut self, key: &Key) {
        while let Some(server) = self.candidates.get(key).cloned()
            && let Some(bid) = self.waitlist.take_for(&server)
        {
            match bid.request.check_limits(&server) {
                Ok(()) => _ = self.join_line(server, bid),
                Err(refusal) => _ = bid.answer.send(Err(Setback::Refused(refusal))),
            }
        }
    }

    /// When the first in the server's line came, if it is one that may wait.
    pub fn waits_since(&self, key: &Key) -> Option<Timestamp> {
        let first = &self.lines.get(key)?.bids.first()?.request;
        first.wait.map(|_| first.arrival)
    }

    /// The server, and the index of the selector that it matches.
    pub fn choose(&mut self, request: &Request, among: usize) -> Option<(Arc<GameServer>, usize)> {
        request.selectors.iter().enumerate().find_map(|(index, selector)| {
            let key = self.candidates.choose(request, selector, among)?;
            Some((self.candidates.get(&key)?.clone(), index))
        })
    }

    /// As far as the Ready and Allocated servers tell. A few of them are enough to go by.
    pub fn shortage(&self, request: &Request) -> Shortage {
        let alike = |state| {
            request.selectors.iter().flat_map(move |one| self.candidates.alike(&request.namespace, one, state)).take(16)
        };
        match () {
            () if alike(State::Ready).any(|server| !server.is_free()) => Shortage::NoneAvailable,
            () if alike(State::Ready).chain(alike(State::Allocated)).next().is_some() => Shortage::AllTaken,
            () => Shortage::NoMatch,
        }
    }

    /// Returns whether the line is new, and so needs a writer.
    pub fn join_line(&mut self, server: Arc<GameServer>, bid: Bid) -> bool {
        let (key, mut draft) = (Key::of(&*server), GameServer::clone(&server));
        bid.apply_to(&mut draft);
        self.candidates.set(&key, Some(draft.into()));
        let is_new = !self.lines.contains_key(&key);
        let new_line = || Line { bids: Vec::new(), stored: server, write_ended: watch::Sender::new(()) };
        self.lines.entry(key).or_insert_with(new_line).bids.push(bid);
        is_new
    }

    pub fn take_bids(&mut self, key: &Key) -> Vec<Bid> {
        self.lines.get_mut(key).map(|line| mem::take(&mut line.bids)).unwrap_or_default()
    }

    /// Starts again from what is stored. Returns whether more bids wait; if not, the line is gone.
    pub fn end_write(&mut self, key: &Key, stored: Option<Arc<GameServer>>) -> bool {
        let line = self.lines.remove(key).filter(|line| !line.bids.is_empty());
        let Some(mut line) = line else {
            return self.observe(key, stored);
        };
        let mut draft = stored.as_deref().cloned();
        if let Some(draft) = &mut draft {
            line.bids.iter().for_each(|bid| _ = bid.apply_to(draft));
        }
        self.candidates.set(key, draft.map(Arc::new));
        line.stored = stored.unwrap_or(line.stored);
        line.write_ended.send_replace(());
        self.lines.insert(key.clone(), line);
        self.offer(key);
        true
    }

    /// Signals for the writes under way that would leave a server for `request` if they failed.
    pub fn writes_in_the_way(&self, request: &Request) -> Vec<watch::Receiver<()>> {
        let lines = self.lines.iter().filter(|(key, _)| key.namespace() == request.namespace).map(|(_, line)| line);
        let wanted = lines.filter(|line| {
            request.fits(&line.stored) && request.selectors.iter().any(|selector| selector.matches(&line.stored))
        });
        wanted.map(|line| line.write_ended.subscribe()).collect()
    }
}
