//! The requests that found no server and may wait for one, in the order in which they came.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::sync::Notify;

use super::{
    board::{Setback, Ticket},
    request::Request,
};
use crate::api::{GameServer, Meta, Timestamp};

/// When a request came, and its address, which tells apart two that came together.
type Turn = (Timestamp, usize);

fn turn_of(request: &Arc<Request>) -> Turn {
    (request.arrival, Arc::as_ptr(request).addr())
}

#[derive(Default)]
pub struct Waitlist {
    by_namespace: HashMap<String, BTreeMap<Turn, Ticket>>,
    pub changed: Arc<Notify>,
}

impl Waitlist {
    /// A request that comes back after a setback gets its old place.
    pub fn add(&mut self, ticket: Ticket) {
        self.by_namespace.entry(ticket.request.namespace.clone()).or_default().insert(turn_of(&ticket.request), ticket);
        self.changed.notify_one();
    }

    /// `None` if it is not waiting, as when it has been given a server to write to.
    pub fn remove(&mut self, request: &Arc<Request>) -> Option<Ticket> {
        let waiting = self.by_namespace.get_mut(&request.namespace)?;
        let ticket = waiting.remove(&turn_of(request))?;
        if waiting.is_empty() {
            self.by_namespace.remove(&request.namespace);
        }
        self.changed.notify_one();
        Some(ticket)
    }

    /// The first that wants this server. Any whose session it already holds is sent to look for itself.
    pub fn take_for(&mut self, server: &GameServer) -> Option<Ticket> {
        let waiting = self.by_namespace.get(server.namespace()).filter(|_| server.availability().takes_players())?;
        let requests = || waiting.values().map(|ticket| &ticket.request);
        let is_held = |request: &Request| request.session.as_ref().is_some_and(|session| session.is_held_by(server));
        let served = Vec::from_iter(requests().filter(|request| is_held(request)).cloned());
        let first = requests().find_map(|request| {
            let selector = request.selectors.iter().position(|selector| selector.matches(server))?;
            (request.fits(server) && !is_held(request)).then(|| (request.clone(), selector))
        });
        for ticket in served.iter().filter_map(|request| self.remove(request)) {
            _ = ticket.answer.send(Err(Setback::Overtaken));
        }
        let (request, selector) = first?;
        self.remove(&request).map(|ticket| Ticket { selector, ..ticket })
    }

    /// Within each namespace, the oldest first.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.by_namespace.values().flat_map(BTreeMap::values).map(|ticket| ticket.request.clone()).collect()
    }
}
