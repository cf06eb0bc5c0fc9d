//! Keeps the ledger in step with the API server: one watch, and one write at a time.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use kube_runtime::watcher;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{
    change::Change,
    ledger::{Ledger, Write},
    store::Store,
};
use crate::{
    api::{GameServer, State},
    engine::{ApiError, client::within_deadline, follow_object, patch, retry::Backoff},
};

/// After a write, further labels, counters and lists gather for this long. A state change does not wait.
const GATHER: Duration = Duration::from_millis(500);
/// Rights take a moment to arrive, as does an API server that has just started.
const DENIAL_CONFIRMED: Duration = Duration::from_secs(10);

fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_secs(5))
}

/// Whether it is the sidecar that is refused, and not what it wrote.
fn is_denial(error: &ApiError) -> bool {
    error.code() == Some(401) || (error.is_forbidden() && error.to_string().contains("resource \"gameservers\""))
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

    /// Tells the ledger once requests have been denied for a while, and when they no longer are.
    fn note_outcome(&self, denied_since: &mut Option<Instant>, error: Option<&ApiError>) {
        let Some(error) = error.filter(|error| is_denial(error)) else {
            if denied_since.take().is_some() {
                self.store.edit(|ledger| ledger.denial = None);
            }
            return;
        };
        if denied_since.get_or_insert_with(Instant::now).elapsed() >= DENIAL_CONFIRMED {
            self.store.edit(|ledger| ledger.denial = Some(error.to_string()));
        }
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
        let (mut versions, mut backoff, mut denied_since) =
            (pin!(follow_object(self.api.clone(), self.name)), backoff(), None);
        let stored = || self.store.read(|ledger| ledger.stored().cloned());
        // The first version, and the first after a break, come from a new read.
        let mut known = stored();
        while let Some(version) = versions.next().await {
            let server = match version {
                Ok(server) => server,
                Err(error) => {
                    tracing::warn!("cannot follow the GameServer {}: {error}", self.name);
                    if let watcher::Error::InitialListFailed(error) = error {
                        self.note_outcome(&mut denied_since, Some(&error.into()));
                    }
                    backoff.wait().await;
                    known = stored();
                    continue;
                }
            };
            backoff.reset();
            self.note_outcome(&mut denied_since, None);
            let is_allocated = server.as_ref().is_some_and(|server| server.state() == State::Allocated);
            self.observe(server, known.take().as_deref());
            self.store.watch_caught_up();
            if is_allocated && self.watch_ends_at_allocation && self.store.release_watch() {
                return;
            }
        }
    }

    fn observe(&self, server: Option<GameServer>, known: Option<&GameServer>) {
        match server {
            Some(server) => self.store.edit(|ledger| ledger.observe_fresh(server, known)),
            None => {
                tracing::warn!("the GameServer {} does not exist", self.name);
                self.store.edit(Ledger::observe_deletion);
            }
        }
    }

    async fn write_changes(&self) {
        let (mut backoff, mut denied_since, mut has_failed) = (backoff(), None, false);
        loop {
            self.store.until(|ledger| (ledger.stored().is_some() && !ledger.is_idle()).then_some(())).await;
            let Some(write) = self.store.edit(Ledger::next_write) else { continue };
            let outcome = self.send(&write).await;
            self.note_outcome(&mut denied_since, outcome.as_ref().err());
            let has_failed_before = std::mem::replace(&mut has_failed, outcome.is_err());
            match outcome {
                Ok(Sent::Stored) => {
                    backoff.reset();
                    _ = timeout(GATHER, self.store.until(|ledger| ledger.is_pressing().then_some(()))).await;
                }
                Ok(Sent::Overtaken) => {}
                Err(error) => {
                    tracing::warn!("cannot write to the GameServer {}: {error}", self.name);
                    if has_failed_before {
                        self.end_regardless().await;
                    }
                    backoff.wait().await;
                }
            }
        }
    }

    async fn patch(&self, before: &GameServer, after: &GameServer) -> Result<GameServer, ApiError> {
        let mut body = patch::diff(&json!(before), &json!(after));
        body["metadata"]["resourceVersion"] = json!(before.metadata.resource_version);
        let server = within_deadline(self.api.patch(self.name, &PatchParams::default(), &Patch::Merge(body))).await?;
        if before.state() != server.state() {
            tracing::info!(state = %server.state(), "state stored");
        }
        Ok(server)
    }

    async fn end_regardless(&self) {
        if let Some((before, after)) = self.store.read(Ledger::ending_alone)
            && let Ok(server) = self.patch(&before, &after).await
        {
            self.observe(Some(server), None);
        }
    }

    async fn send(&self, write: &Write) -> Result<Sent, ApiError> {
        match self.patch(&write.before, &write.after).await {
            Ok(server) => {
                self.store.edit(|ledger| ledger.confirm(write, server));
                Ok(Sent::Stored)
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {
                if self.store.read(Ledger::has_open_write) {
                    let found = within_deadline(self.api.get(self.name)).await.map_err(ApiError::unless_stray);
                    let found =
                        found.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) });
                    self.observe(found?, Some(&write.before));
                }
                if self.store.read(Ledger::has_open_write) { Err(error) } else { Ok(Sent::Overtaken) }
            }
            Err(error) => {
                if (error.is_invalid() || (error.is_forbidden() && !is_denial(&error)))
                    && let Some(change) = self.store.edit(Ledger::refuse)
                    && !matches!(change, Change::Problem(_))
                {
                    let (kind, name) = change.target();
                    let problem = format!("the API server refuses the change to {kind} {name}, so it is dropped");
                    tracing::error!("{problem}");
                    _ = self.store.submit(Change::Problem(format!("{problem}: {:.300}", error.to_string())));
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
