//! Stores allocations: for each server one write at a time, on behalf of everyone who waits for it.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use kube::Resource;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    Refusal,
    allocator::DEADLINE,
    board::{Bid, Board, Setback},
    sessions::Sessions,
};
use crate::{
    api::{GameServer, Meta, Problem, Timestamp, keys},
    autoscaler::Autoscalers,
    engine::{ApiError, Events, Key, Limiter, Store, patch, retry::Backoff},
    fleet::fleet_of,
};

/// For one namespace; all together may have twice as many. Each takes a connection to the API server.
const WRITES_AT_ONCE: usize = 32;
const REMEMBERED_WRITERS: usize = 8;
/// The head start of a replica whose request came first.
const RIGHT_OF_WAY: Duration = Duration::from_millis(200);

pub struct Writer {
    pub board: Mutex<Board>,
    pub sessions: Sessions,
    servers: Store<GameServer>,
    events: Events,
    turns: Limiter,
    /// Stands for this process, in the marks on servers and in the name of its Lease.
    pub id: String,
    autoscalers: Arc<Autoscalers>,
}

impl Writer {
    pub fn new(sessions: Sessions, autoscalers: Arc<Autoscalers>, events: Events) -> Arc<Self> {
        let (turns, id) = (Limiter::new(WRITES_AT_ONCE, 2 * WRITES_AT_ONCE), format!("{:08x}", fastrand::u32(..)));
        let (board, servers) = (Mutex::default(), sessions.servers.clone());
        let writer = Arc::new(Self { board, sessions, servers, events, turns, id, autoscalers });
        let observer = writer.clone();
        writer.servers.subscribe(move |old, new| {
            let key = new.or(old).map(|server| Key::of(&**server));
            if let Some(key) = key.filter(|key| observer.board.lock().observe(key, new.cloned())) {
                tokio::spawn(observer.clone().serve_line(key));
            }
        });
        writer
    }

    /// Whether another replica has waited longer for the server's Fleet.
    fn must_give_way(&self, key: &Key) -> bool {
        let since = self.board.lock().waits_since(key);
        let wanted = since.and_then(|since| Some((fleet_of(&*self.servers.get(key)?)?, since)));
        wanted.is_some_and(|(fleet, since)| self.autoscalers.backlog.has_earlier(&fleet, &self.id, since))
    }

    /// Runs until nobody waits for the server.
    pub async fn serve_line(self: Arc<Self>, key: Key) {
        if self.must_give_way(&key) {
            sleep(RIGHT_OF_WAY).await;
        }
        loop {
            let _turn = self.turns.of(key.namespace()).enter().await;
            let mut batches = vec![self.board.lock().take_bids(&key)];
            while let Some(bids) = batches.pop() {
                batches.extend(self.write(&key, bids).await.into_iter().rev().map(|bid| vec![bid]));
            }
            if !self.board.lock().end_write(&key, self.servers.get(&key)) {
                return;
            }
        }
    }

    /// Answers the bids, or returns them if one has spoilt the write and each must be tried alone.
    async fn write(&self, key: &Key, bids: Vec<Bid>) -> Vec<Bid> {
        let Some(seen) = self.servers.get(key) else {
            bids.into_iter().for_each(|bid| _ = bid.answer.send(Err(Setback::Overtaken)));
            return Vec::new();
        };
        let mut draft = GameServer::clone(&seen);
        let bids = self.claim_sessions(&seen, bids).await;
        draft.set_annotation(keys::LAST_ALLOCATED, &*format!("{:.9}", Timestamp::now()));
        // Each caller sees the server as its own request left it.
        let granted = Vec::from_iter(bids.into_iter().filter_map(|bid| Some((admit(bid, &mut draft)?, draft.clone()))));
        if granted.is_empty() {
            return Vec::new();
        }
        let outcome = timeout(DEADLINE, self.store(&seen, draft)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(ApiError::Unknown("timed out".into())));
        if granted.len() > 1 && outcome.as_ref().is_err_and(ApiError::is_invalid) {
            return granted.into_iter().map(|(bid, _)| bid).collect();
        }
        for (Bid { request, answer, .. }, server) in granted {
            if let (Ok(true), Some(missing)) = (&outcome, request.missing_from(&server)) {
                let message = format!("an allocation tried to change the {missing}, which this server does not have");
                self.events.warn(seen.object_ref(&()), "AllocationActionSkipped", message);
            }
            let _ = answer.send(match &outcome {
                Ok(true) => Ok(server),
                Ok(false) => Err(Setback::Overtaken),
                Err(error) if error.is_invalid() => {
                    let message = format!("the server cannot take these changes: {error}");
                    Err(Setback::Refused(Refusal::Invalid(Problem { field: "metadata".into(), message }.into())))
                }
                Err(error) => Err(Setback::Refused(error.into())),
            });
        }
        Vec::new()
    }

    /// Keeps the bids that still want the server, and whose sessions now point at this version of it.
    async fn claim_sessions(&self, seen: &GameServer, bids: Vec<Bid>) -> Vec<Bid> {
        let mut trial = seen.clone();
        let bids = Vec::from_iter(bids.into_iter().filter_map(|bid| admit(bid, &mut trial)));
        let claims = bids.into_iter().map(async |bid| {
            let Some(session) = &bid.request.session else { return Some(bid) };
            let setback = match self.sessions.claim(session, bid.old_claim.as_ref(), seen).await {
                Ok(true) => return Some(bid),
                Ok(false) => Setback::Overtaken,
                Err(error) => Setback::Refused((&error).into()),
            };
            let _ = bid.answer.send(Err(setback));
            None
        });
        join_all(claims).await.into_iter().flatten().collect()
    }

    /// Returns whether the draft was stored. If not, it never will be, and the cache holds what came first.
    async fn store(&self, seen: &Arc<GameServer>, mut draft: GameServer) -> Result<bool, ApiError> {
        let (key, mark) = (Key::of(&**seen), mark(&mut draft, &self.id));
        let changes = changes(seen, &draft);
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
        let has_moved_on = |now: &GameServer| now.metadata.resource_version != seen.metadata.resource_version;
        loop {
            match self.servers.patch(seen, changes.clone()).await {
                Ok(_) => return Ok(true),
                Err(error) if error.is_not_found() => return Ok(false),
                Err(error) if error.is_conflict() => {}
                Err(error) if is_passing(&error) => backoff.wait().await,
                Err(error) => return Err(error),
            }
            let mut now = Ok(self.servers.get(&key).filter(|now| has_moved_on(now)));
            if matches!(now, Ok(None)) {
                now = self.servers.read_live(&key).await;
            }
            while now.as_ref().is_err_and(is_passing) {
                backoff.wait().await;
                now = self.servers.read_live(&key).await;
            }
            match now? {
                Some(now) if has_moved_on(&now) => return Ok(marks(&now).any(|found| found == mark)),
                // The write may yet arrive. Its copy has the same condition, so only one of them can be stored.
                Some(_) => {}
                None => return Ok(false),
            }
        }
    }

    /// Changes the server's version, so that no write made for the version `seen` can be stored any more.
    pub async fn fence(&self, seen: &Arc<GameServer>) -> Result<(), ApiError> {
        let mut draft = GameServer::clone(seen);
        mark(&mut draft, "fence");
        match self.servers.patch(seen, changes(seen, &draft)).await {
            Err(error) if !(error.is_conflict() || error.is_not_found() || is_passing(&error)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Applies the bid to the draft, or sends it back to choose again.
fn admit(bid: Bid, draft: &mut GameServer) -> Option<Bid> {
    if bid.apply_to(draft) {
        return Some(bid);
    }
    let _ = bid.answer.send(Err(Setback::Overtaken));
    None
}

/// Signs the draft. A server keeps each recent writer's last mark, so a write is recognised even after others.
fn mark(draft: &mut GameServer, writer: &str) -> String {
    let mark = format!("{writer}-{:08x}", fastrand::u32(..));
    let others = marks(draft).filter(|other| !other.starts_with(writer));
    let all = Vec::from_iter([&*mark].into_iter().chain(others).take(REMEMBERED_WRITERS)).join(" ");
    draft.set_annotation(keys::ALLOCATION_WRITES, &*all);
    mark
}

fn marks(server: &GameServer) -> impl Iterator<Item = &str> {
    server.annotation(keys::ALLOCATION_WRITES).unwrap_or_default().split_whitespace()
}

fn changes(before: &GameServer, after: &GameServer) -> Value {
    let changeable = |server: &GameServer, other: &GameServer| {
        let mut status = server.status.clone();
        // Lists can be long, and most stay as they are.
        status.lists.retain(|name, list| other.status.lists.get(name) != Some(list));
        json!({"metadata": {"labels": server.labels(), "annotations": server.annotations()}, "status": status})
    };
    patch::diff(&changeable(before, after), &changeable(after, before))
}

fn is_passing(error: &ApiError) -> bool {
    matches!(error, ApiError::Unknown(_)) || error.code() == Some(429)
}
