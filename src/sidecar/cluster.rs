//! Keeps the ledger in step with the API server: one watch, and one write at a time.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use kube_runtime::watcher::watch_object;
use serde_json::json;
use tokio::time::timeout;

use super::{
    ledger::{Ledger, Write},
    store::Store,
};
use crate::{
    api::{GameServer, State},
    engine::{ApiError, client::within_deadline, patch, retry::Backoff},
};

/// After a write, further labels, counters and lists gather for this long. A state change does not wait.
const GATHER: Duration = Duration::from_millis(500);

fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_secs(5))
}

pub struct Link<'a> {
    pub store: &'a Store,
    pub api: Api<GameServer>,
    pub name: &'a str,
    /// A GSDK game has nothing more to learn once it is allocated.
    pub watch_ends_at_allocation: bool,
}

impl Link<'_> {
    pub async fn run(&self) {
        tokio::join!(self.follow(), self.write_changes());
    }

    async fn follow(&self) {
        loop {
            self.watch().await;
            tracing::debug!("allocated, so the watch is closed");
            self.store.until_watch_needed().await;
        }
    }

    /// Returns only when the watch is no longer needed.
    async fn watch(&self) {
        let (mut versions, mut backoff) = (pin!(watch_object(self.api.clone(), self.name)), backoff());
        while let Some(version) = versions.next().await {
            let server = match version {
                Ok(server) => server,
                Err(error) => {
                    tracing::warn!("cannot follow the GameServer {}: {error}", self.name);
                    backoff.wait().await;
                    continue;
                }
            };
            backoff.reset();
            let is_allocated = server.as_ref().is_some_and(|server| server.state() == State::Allocated);
            self.observe(server);
            self.store.watch_caught_up();
            if is_allocated && self.watch_ends_at_allocation && self.store.release_watch() {
                return;
            }
        }
    }

    fn observe(&self, server: Option<GameServer>) {
        match server {
            Some(server) => self.store.edit(|ledger| ledger.observe(server)),
            None => {
                tracing::warn!("the GameServer {} does not exist", self.name);
                self.store.edit(Ledger::observe_deletion);
            }
        }
    }

    async fn write_changes(&self) {
        let mut backoff = backoff();
        loop {
            self.store.until(|ledger| (ledger.stored().is_some() && !ledger.is_idle()).then_some(())).await;
            let Some(write) = self.store.edit(Ledger::next_write) else { continue };
            match self.send(&write).await {
                Ok(Sent::Stored) => {
                    backoff.reset();
                    _ = timeout(GATHER, self.store.until(|ledger| ledger.is_pressing().then_some(()))).await;
                }
                Ok(Sent::Overtaken) => {}
                Err(error) => {
                    tracing::warn!("cannot write to the GameServer {}: {error}", self.name);
                    backoff.wait().await;
                }
            }
        }
    }

    async fn send(&self, write: &Write) -> Result<Sent, ApiError> {
        let mut body = patch::diff(&json!(write.before), &json!(write.after));
        body["metadata"]["resourceVersion"] = json!(write.before.metadata.resource_version);
        match within_deadline(self.api.patch(self.name, &PatchParams::default(), &Patch::Merge(body))).await {
            Ok(server) => {
                if write.before.state() != server.state() {
                    tracing::info!(state = %server.state(), "state stored");
                }
                self.store.edit(|ledger| ledger.confirm(write, server));
                Ok(Sent::Stored)
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {
                if self.store.read(Ledger::has_open_write) {
                    self.observe(within_deadline(self.api.get_opt(self.name)).await?);
                }
                if self.store.read(Ledger::has_open_write) { Err(error) } else { Ok(Sent::Overtaken) }
            }
            Err(error) => {
                if error.is_invalid()
                    && let Some(change) = self.store.edit(Ledger::refuse)
                {
                    let (kind, name) = change.target();
                    tracing::error!("the API server refuses the change to {kind} {name}, so it is dropped");
                }
                Err(error)
            }
        }
    }
}

enum Sent {
    Stored,
    /// Another write came first. What is left of ours is built again on top of it.
    Overtaken,
}
