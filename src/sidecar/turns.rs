//! Answers the supervisor, and so knows which turn's process is calling the SDK.

use std::{future::pending, time::Duration};

use axum::{
    Router,
    extract::{Path, State},
    routing::post,
};
use http::StatusCode;
use tokio::time::sleep;

use super::{
    change::{Change, Transition},
    health,
    ledger::Ledger,
    sdk::Sdk,
};
use crate::{
    api,
    supervisor::{REPORT_PATH, Standing},
};

/// Lets what a process sent before it died be read, and dropped, before the next may speak.
const LAST_WORDS: Duration = Duration::from_millis(2);

pub fn router(sdk: Sdk) -> Router {
    Router::new().route(&format!("{REPORT_PATH}/{{turn}}/{{standing}}"), post(hear)).with_state(sdk)
}

async fn hear(State(Sdk { store, .. }): State<Sdk>, Path((turn, standing)): Path<(u32, Standing)>) -> StatusCode {
    store.edit(|ledger| ledger.process = Some(turn));
    let is_later = |ledger: &Ledger| ledger.stored().is_some_and(|server| server.turn() > Some(turn));
    if standing == Standing::Running {
        store.until(|ledger| is_later(ledger).then_some(())).await;
        return StatusCode::OK;
    }
    store.until_stored(|_| true).await;
    // An exit with 0 ends a match as Shutdown does. Outside a match it is the container's own exit.
    let ends = store.read(|ledger| ledger.expected().filter(|_| !is_later(ledger))?.current_match());
    if ends.is_some() && store.submit(Change::State(Transition::Shutdown { ends })).is_err() {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    let verdict = |ledger: &Ledger| {
        let may_go_on = ledger.expected().is_some_and(|server| server.is_live() && server.is_match_over());
        (is_later(ledger) || !may_go_on || ledger.denial.is_some()).then(|| is_later(ledger))
    };
    if !tokio::join!(store.until(verdict), sleep(LAST_WORDS)).0 {
        return StatusCode::GONE;
    }
    store.edit(|ledger| ledger.process = Some(turn + 1));
    StatusCode::OK
}

/// Never ends. Each process is judged from its own start, and not once its match is over.
pub async fn enforce_health(Sdk { store, pings, .. }: &Sdk) {
    let speaker = |ledger: &Ledger| ledger.expected().filter(|_| ledger.is_game_current()).map(api::GameServer::turn);
    let first = store.until_stored(|_| true).await;
    // Only a process that is already this far along can have had a sidecar before this one.
    let inherited = first.turn().filter(|_| !first.is_reused() || first.state().has_called_ready());
    let mut turn = store.until(speaker).await;
    drop(first);
    loop {
        let judge = async {
            if turn.is_none() || turn == inherited {
                health::enforce(store, pings).await;
            } else {
                health::enforce_afresh(store, pings).await;
            }
            pending().await
        };
        tokio::select! {
            () = judge => {}
            () = store.until(|ledger| (speaker(ledger) != Some(turn)).then_some(())) => {}
        }
        turn = store.until(speaker).await;
    }
}
