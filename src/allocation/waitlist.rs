//! The requests that found no server and may wait for one, in the order in which they came.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::sync::Notify;

use super::{
    board::{Bid, Setback},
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
    by_namespace: HashMap<String, BTreeMap<Turn, Bid>>,
    pub changed: Arc<Notify>,
}

impl Waitlist {
    /// A request that comes back after a setback gets its old place.
    pub fn add(&mut self, bid: Bid) {
        self.by_namespace.entry(bid.request.namespace.clone()).or_default().insert(turn_of(&bid.request), bid);
        self.changed.notify_one();
    }

    /// `None` if it is not waiting, as when it has been given a server to write to.
    pub fn remove(&mut self, request: &Arc<Request>) -> Option<Bid> {
        let waiting = self.by_namespace.get_mut(&request.namespace)?;
        let bid = waiting.remove(&turn_of(request))?;
        if waiting.is_empty() {
            self.by_namespace.remove(&request.namespace);
        }
        self.changed.notify_one();
        Some(bid)
    }

    /// The first that wants this server. Any whose session it already holds is sent to look for itself.
    pub fn take_for(&mut self, server: &GameServer) -> Option<Bid> {
        let waiting = self.by_namespace.get(server.namespace()).filter(|_| server.availability().takes_players())?;
        let requests = || waiting.values().map(|bid| &bid.request);
        let is_held = |request: &Request| request.session.as_ref().is_some_and(|session| session.is_held_by(server));
        let served = Vec::from_iter(requests().filter(|request| is_held(request)).cloned());
        let first = requests().find_map(|request| {
            let selector = request.selectors.iter().position(|selector| selector.matches(server))?;
            (request.fits(server) && !is_held(request)).then(|| (request.clone(), selector))
        });
        for bid in served.iter().filter_map(|request| self.remove(request)) {
            _ = bid.answer.send(Err(Setback::Overtaken));
        }
        let (request, selector) = first?;
        self.remove(&request).map(|bid| Bid { selector, ..bid })
    }

    /// Within each namespace, the oldest first.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.by_namespace.values().flat_map(BTreeMap::values).map(|bid| bid.request.clone()).collect()
    }
}
