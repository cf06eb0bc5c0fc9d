//! The sidecar's state machine: the stored server, the changes not yet in it, and the write that is under way.
//!
//! A write is conditional on the version that it was built from, and carries a random mark. So the next version seen
//! tells what became of it, even if its reply was lost: with the mark it was stored, and without it it never will be.

use std::{collections::VecDeque, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{change::Change, replay};
use crate::api::{GameServer, Meta, Timestamp, keys};

/// How many changes may wait, after merging.
pub const QUEUE_LIMIT: usize = 4096;
/// Further places that only urgent changes may take.
const STATE_RESERVE: usize = 64;

/// A place in the order of all changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Ticket(usize);

#[derive(Clone, Debug)]
pub struct Write {
    pub before: Arc<GameServer>,
    pub after: Arc<GameServer>,
    /// Covers every change up to this one.
    pub through: Ticket,
}

#[derive(Debug, PartialEq)]
pub struct QueueFull;

#[derive(Default)]
pub struct Ledger {
    stored: Option<Arc<GameServer>>,
    /// `stored` with `queue` applied.
    expected: Option<GameServer>,
    queue: VecDeque<Change>,
    /// The last change that has left the queue.
    settled: Ticket,
    open_write: Option<Write>,
    /// Changes up to here go one to a write, to find the one that the API server refuses.
    suspect: Ticket,
    is_gone: bool,
    is_hurried: bool,
    /// Why the API server keeps refusing the sidecar itself, if it does.
    pub denial: Option<String>,
}

fn version(server: &GameServer) -> Option<u64> {
    server.metadata.resource_version.as_ref()?.parse().ok()
}

impl Ledger {
    pub fn stored(&self) -> Option<&Arc<GameServer>> {
        self.stored.as_ref()
    }

    /// The server as it will be once everything is written.
    pub fn expected(&self) -> Option<&GameServer> {
        self.expected.as_ref()
    }

    pub fn is_settled(&self, ticket: Ticket) -> bool {
        ticket <= self.settled
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_open_write(&self) -> bool {
        self.open_write.is_some()
    }

    /// Whether the next write should go without waiting for more changes.
    pub fn is_pressing(&self) -> bool {
        self.is_hurried || self.queue.len() >= QUEUE_LIMIT / 4 || self.queue.iter().any(Change::is_urgent)
    }

    /// The process is about to end.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    pub fn push(&mut self, change: Change) -> Result<Ticket, QueueFull> {
        let sent = self.open_write.as_ref().map_or(0, |write| write.through.0 - self.settled.0);
        let previous = self.queue.range_mut(sent..).rfind(|previous| previous.target() == change.target());
        let is_absorbed = previous.is_some_and(|previous| previous.absorb(&change));
        if !is_absorbed && self.queue.len() >= QUEUE_LIMIT + if change.is_urgent() { STATE_RESERVE } else { 0 } {
            return Err(QueueFull);
        }
        if let Some(expected) = &mut self.expected {
            change.apply(expected);
        }
        if !is_absorbed {
            self.queue.push_back(change);
        }
        Ok(self.last_ticket())
    }

    /// Takes in the answer to a read that began when `known` was stored. If it is older, the cluster was restored.
    pub fn observe_fresh(&mut self, server: GameServer, known: Option<&GameServer>) {
        let has_gone_back = |known: &GameServer| known.uid() == server.uid() && version(&server) < version(known);
        if !known.is_some_and(has_gone_back) {
            return self.observe(server);
        }
        (self.is_gone, self.open_write) = (false, None);
        self.replay_on(server);
    }

    fn replay_on(&mut self, mut server: GameServer) {
        server.metadata.managed_fields = None;
        let again = self.stored.as_ref().map(|known| replay::changes(known, &server)).unwrap_or_default();
        // Tickets count places in the queue, so those given out now stand for earlier changes, and may settle early.
        again.into_iter().rev().for_each(|change| self.queue.push_front(change));
        self.replace(server);
    }

    /// Takes in a version from the API server, by whichever way it came. Versions may arrive out of order.
    pub fn observe(&mut self, mut server: GameServer) {
        if let Some(stored) = &self.stored {
            if stored.uid() != server.uid() {
                return self.observe_deletion();
            }
            if self.is_gone || version(&server).zip(version(stored)).is_some_and(|(new, old)| new <= old) {
                return;
            }
        }
        server.metadata.managed_fields = None;
        if let Some(write) = self.open_write.take()
            && server.annotation(keys::SDK_WRITE) == write.after.annotation(keys::SDK_WRITE)
        {
            self.drop_through(write.through);
        }
        let has_forgotten =
            |stored: &Arc<GameServer>| stored.state().has_called_ready() && !server.state().has_called_ready();
        if self.stored.as_ref().is_some_and(has_forgotten) && server.annotation(keys::SDK_WRITE).is_none() {
            return self.replay_on(server);
        }
        self.replace(server);
    }

    /// The last known version stays, marked as deleted, so that the game can still be answered.
    pub fn observe_deletion(&mut self) {
        if let Some(stored) = self.stored.as_deref().filter(|_| !self.is_gone) {
            let mut last = stored.clone();
            last.metadata.deletion_timestamp.get_or_insert(Time(Timestamp::now()));
            self.is_gone = true;
            self.drop_through(self.last_ticket());
            self.replace(last);
        }
    }

    /// Stores a version without question.
    pub fn replace(&mut self, server: GameServer) {
        self.stored = Some(Arc::new(server));
        self.recompute();
    }

    /// What to send now. A write whose outcome is still unknown is sent again exactly as it was.
    pub fn next_write(&mut self) -> Option<Write> {
        while self.open_write.is_none() && !self.is_idle() {
            let before = self.stored.clone()?;
            let count = if self.settled < self.suspect { 1 } else { self.queue.len() };
            let through = Ticket(self.settled.0 + count);
            let mut after = GameServer::clone(&before);
            self.queue.range(..count).for_each(|change| change.apply(&mut after));
            if after == *before || self.is_gone {
                self.drop_through(through);
            } else {
                after.set_annotation(keys::SDK_WRITE, &*format!("{:016x}", fastrand::u64(..)));
                self.open_write = Some(Write { before, after: Arc::new(after), through });
            }
        }
        self.open_write.clone()
    }

    /// The server's end alone, if that waits behind a write that keeps failing. Only one of the two can be stored.
    pub fn ending_alone(&self) -> Option<(Arc<GameServer>, GameServer)> {
        let before = self.stored.clone().filter(|stored| stored.is_live())?;
        let mut after = GameServer::clone(&before);
        // The game's earlier states decide what its ending means.
        self.queue.iter().filter(|change| change.is_state()).for_each(|change| change.apply(&mut after));
        after.state().is_final().then_some((before, after))
    }

    /// The API server stored the write, and answered with `server`.
    pub fn confirm(&mut self, write: &Write, server: GameServer) {
        self.drop_through(write.through);
        self.observe(server);
        self.recompute();
    }

    /// The API server will never take the write. Returns the change that is given up, once it has been singled out.
    pub fn refuse(&mut self) -> Option<Change> {
        let write = self.open_write.take()?;
        if write.through.0 - self.settled.0 > 1 {
            self.suspect = write.through;
            return None;
        }
        let refused = self.queue.front().cloned();
        self.drop_through(write.through);
        self.recompute();
        refused
    }

    fn last_ticket(&self) -> Ticket {
        Ticket(self.settled.0 + self.queue.len())
    }

    fn drop_through(&mut self, ticket: Ticket) {
        if ticket > self.settled {
            self.queue.drain(..ticket.0 - self.settled.0);
            self.queue.shrink_to_fit();
            self.settled = ticket;
            self.open_write = None;
        }
    }

    fn recompute(&mut self) {
        self.expected = self.stored.as_deref().cloned();
        if let Some(expected) = &mut self.expected {
            self.queue.iter().for_each(|change| change.apply(expected));
        }
    }
}

#[cfg(test)]
mod tests;
