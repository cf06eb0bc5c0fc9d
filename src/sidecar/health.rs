//! Judges the game by its pings.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::time::sleep;

use super::{
    change::{Change, Transition},
    store::Store,
};
use crate::api::{GameServer, Meta, State, keys};

#[derive(Default)]
pub struct Pings(AtomicU64);

impl Pings {
    pub fn record(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    fn count(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

fn has_called_ready(server: &GameServer) -> bool {
    server.state() >= State::RequestReady
}

/// The controller's word that the game has run for its initial delay. Unlike a timer here, it leaves out image pulls.
fn is_due(server: &GameServer) -> bool {
    server.annotation(keys::HEALTH_DUE).is_some()
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or(0))
}

/// Makes the server Unhealthy once the game has missed too many pings in a row.
pub async fn enforce(store: &Store, pings: &Pings) {
    let first = store.until_stored(|_| true).await;
    let mut spec = first.spec.clone();
    spec.apply_defaults();
    let (rules, has_own_probe) = (spec.health, spec.game_has_own_liveness_probe());
    // The game starts after its sidecar, so a server that is this far along has had a sidecar before this one.
    let is_restart = has_called_ready(&first) || is_due(&first);
    drop((first, spec));
    if rules.disabled {
        return;
    }

    let delay = seconds(rules.initial_delay_seconds);
    if is_restart {
        sleep(delay).await;
    } else {
        let delay_after_ready = async {
            store.until_stored(has_called_ready).await;
            sleep(delay).await;
        };
        tokio::select! {
            _ = store.until_stored(is_due) => {}
            _ = delay_after_ready => {}
        }
    }

    // Counting periods, not time, means that a stall of the sidecar itself costs the game one miss at most.
    let (mut seen, mut missed) = (pings.count(), 0);
    while missed < rules.failure_threshold.max(1) {
        sleep(seconds(rules.period_seconds.max(1))).await;
        let count = pings.count();
        // Some SDKs never reopen a health stream that a restart has cut, so that silence says nothing of the game.
        let may_be_cut_off = is_restart && store.read(|ledger| ledger.expected().is_some_and(has_called_ready));
        let is_excused = count == 0 && (has_own_probe || may_be_cut_off);
        missed = if count > seen || is_excused { 0 } else { missed + 1 };
        seen = count;
    }
    if store.read(|ledger| ledger.expected().is_some_and(GameServer::is_live)) {
        tracing::error!("the game sent no health ping for {missed} periods of {} s", rules.period_seconds);
        while store.submit(Change::State(Transition::Unhealthy)).is_err() {
            store.until_idle().await;
        }
    }
}

#[cfg(test)]
mod tests;
