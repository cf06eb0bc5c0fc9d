//! These run on a paused clock, with the default rules: a delay of 5 s, and 3 periods of 5 s.

use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::*;
use crate::{api::fixtures::server_with, sidecar::store::Mode};

fn in_state(state: State) -> Value {
    json!({"status": {"state": state}})
}

fn due(mut server: Value) -> Value {
    server["metadata"] = json!({"annotations": {keys::HEALTH_DUE: "true"}});
    server
}

/// The second at which the server is failed, given the seconds at which its versions and pings arrive.
async fn failure_time(versions: &[(u64, Value)], ping_times: &[u64]) -> Option<u64> {
    let (store, pings, start) = (Store::new(Mode::Cluster), Pings::default(), Instant::now());
    let at = |second: u64| tokio::time::sleep_until(start + Duration::from_secs(second));
    let cluster = async {
        for (second, changes) in versions {
            at(*second).await;
            store.edit(|ledger| ledger.observe(server_with("a", changes.clone())));
        }
    };
    let game = async {
        for second in ping_times {
            at(*second).await;
            pings.record();
        }
    };
    let failure = async {
        store.until(|ledger| ledger.expected().filter(|server| server.state() == State::Unhealthy).map(drop)).await;
        start.elapsed().as_secs()
    };
    let limit = Duration::from_secs(3600);
    tokio::join!(timeout(limit, failure), timeout(limit, enforce(&store, &pings)), cluster, game).0.ok()
}

#[tokio::test(start_paused = true)]
async fn a_slow_image_pull_does_not_count() {
    let starting = in_state(State::Scheduled);
    assert_eq!(failure_time(&[(0, starting.clone()), (600, due(starting))], &[]).await, Some(615));
}

#[tokio::test(start_paused = true)]
async fn checking_begins_one_delay_after_ready_and_a_ping_resets_the_count() {
    let versions = [(0, in_state(State::Scheduled)), (10, in_state(State::Ready))];
    assert_eq!(failure_time(&versions, &[]).await, Some(30));
    assert_eq!(failure_time(&versions, &[29, 44]).await, Some(60));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_match_is_judged_only_once_it_pings() {
    let versions = [(0, in_state(State::Allocated))];
    assert_eq!(failure_time(&versions, &[]).await, None);
    assert_eq!(failure_time(&versions, &[101]).await, Some(120));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_game_that_never_gets_ready_still_fails() {
    let starting = (0, due(in_state(State::Scheduled)));
    assert_eq!(failure_time(std::slice::from_ref(&starting), &[]).await, Some(20));
    assert_eq!(failure_time(&[starting, (12, in_state(State::Allocated))], &[]).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_game_with_its_own_probe_is_judged_only_once_it_pings() {
    let mut server = in_state(State::Scheduled);
    server["spec"] = json!({"template": {"spec": {"containers": [{"name": "game", "livenessProbe": {}}]}}});
    let versions = [(0, server.clone()), (5, due(server))];
    assert_eq!(failure_time(&versions, &[]).await, None);
    assert_eq!(failure_time(&versions, &[101]).await, Some(120));
}

#[tokio::test(start_paused = true)]
async fn disabled_health_is_never_judged() {
    let server = json!({"spec": {"health": {"disabled": true}}, "status": {"state": "Scheduled"}});
    assert_eq!(failure_time(&[(0, server.clone()), (5, due(server))], &[6]).await, None);
}
