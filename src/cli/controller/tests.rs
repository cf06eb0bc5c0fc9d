//! What takes the reconcilers minutes, with the default settings.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::json;

use super::{
    stage::{Stage, game, merged},
    *,
};
use crate::api::{keys, now};

async fn with_fleet(replicas: usize) -> (Stage, Vec<String>) {
    let stage = Stage::new().start();
    stage.fleet(replicas, "1");
    stage.pass(40).await;
    let servers = stage.ready("1");
    assert_eq!(servers.len(), replicas);
    (stage, servers)
}

fn state_of(stage: &Stage, name: &str) -> Option<State> {
    stage.servers().iter().find(|server| server.name() == name).map(GameServer::state)
}

#[tokio::test(start_paused = true)]
async fn a_match_ends_only_when_its_address_stays_lost() {
    let (stage, servers) = with_fleet(2).await;
    stage.set_state(&servers[0], State::Allocated);
    for (address, seconds) in [("192.0.2.9", 59), ("192.0.2.1", 1), ("192.0.2.9", 59)] {
        stage.node("a", true, address);
        stage.pass(seconds).await;
        assert_eq!(state_of(&stage, &servers[0]), Some(State::Allocated));
    }
    stage.pass(5).await;
    assert_eq!((state_of(&stage, &servers[0]), state_of(&stage, &servers[1])), (None, Some(State::Ready)));
    assert!(stage.servers().iter().all(|server| server.status.address == "192.0.2.9"));
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_loses_its_idle_servers_and_keeps_its_matches() {
    let (stage, servers) = with_fleet(2).await;
    stage.set_state(&servers[0], State::Allocated);
    for is_ready in [false, true, false] {
        stage.node("a", is_ready, "192.0.2.1");
        stage.pass(10).await;
        assert_eq!(stage.cluster.all("fleets")[0]["status"]["routableReplicas"], u8::from(is_ready));
        assert_eq!(stage.ready("1"), servers[1..]);
    }
    stage.pass(10).await;
    assert_eq!((state_of(&stage, &servers[1]), stage.ready("1").len()), (None, 1));
    stage.pass(280).await;
    assert_eq!(state_of(&stage, &servers[0]), Some(State::Allocated));
}

#[tokio::test(start_paused = true)]
async fn a_good_release_takes_over_once_it_has_stayed_available() {
    let (stage, old) = with_fleet(4).await;
    stage.fleet(4, "2");
    stage.pass(29).await;
    assert_eq!((stage.ready("1"), stage.reason("Progressing")), (old, json!("RollingOut")));
    stage.pass(15).await;
    assert_eq!((stage.servers().len(), stage.ready("2").len()), (4, 4));
}

#[tokio::test(start_paused = true)]
async fn a_release_that_crashes_after_ready_costs_no_server_and_says_so() {
    let (stage, old) = with_fleet(4).await;
    stage.fleet(4, "2");
    let crash = |server: &GameServer| {
        if server.label("version") == Some("2") && now().duration_since(server.created_at()).as_secs() >= 9 {
            stage.exit(server.name(), 1, 0);
        }
    };
    stage.pass_while(120, crash).await;
    // Also while the next doomed server is Ready.
    for _ in 0..40 {
        stage.pass_while(3, crash).await;
        assert_eq!((&stage.ready("1"), stage.reason("ReplicaFailure")), (&old, json!("CrashLoop")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_rollout_meets_demand_from_the_last_good_template() {
    let (stage, _) = with_fleet(2).await;
    stage.keep_buffer(2);
    stage.fleet(2, "never-ready");
    stage.pass(35).await;
    for _ in 0..8 {
        stage.set_state(stage.ready("1").first().expect("the matchmaker starves"), State::Allocated);
        stage.pass(4).await;
    }
    assert_eq!(stage.ready("1").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_autoscaled_fleet_ignores_its_manifests_replicas_and_starts_no_needless_server() {
    let (stage, servers) = with_fleet(3).await;
    stage.keep_buffer(3);
    stage.pass(2).await;
    stage.fleet(0, "1");
    stage.pass(40).await;
    assert_eq!(stage.ready("1"), servers);

    for state in [State::Allocated, State::Shutdown] {
        stage.set_state(&servers[0], state);
        stage.pass(40).await;
    }
    assert_eq!((stage.cluster.created("gameservers"), stage.ready("1").len()), (4, 3));
}

#[tokio::test(start_paused = true)]
async fn a_game_that_exits_cleanly_before_ready_is_replaced_ever_more_slowly() {
    let stage = Stage::new().start();
    stage.fleet(1, "never-ready");
    stage.pass_while(300, |server| stage.exit(server.name(), 0, 0)).await;
    assert!((3..20).contains(&stage.cluster.created("gameservers")), "{}", stage.cluster.created("gameservers"));
    assert_eq!(stage.reason("ReplicaFailure"), "CrashLoop");
    assert_eq!(stage.servers()[0].problem(), Some("the game exited before it called Ready"));
}

#[tokio::test(start_paused = true)]
async fn a_template_that_asks_for_restarts_gets_them_until_ready() {
    let stage = Stage::new().start();
    stage.server(
        "game",
        merged(game("never-ready"), json!({"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}})),
    );
    for restarts in [0, 1, 2] {
        stage.pass(2).await;
        stage.exit("game", 1, restarts);
    }
    stage.set_state("game", State::RequestReady);
    stage.pass(5).await;
    assert_eq!(state_of(&stage, "game"), Some(State::Ready));
    stage.exit("game", 1, 3);
    stage.pass(1).await;
    assert_eq!(state_of(&stage, "game"), Some(State::Unhealthy));
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_rewrites_a_sets_template_causes_no_further_set() {
    let stage = Stage::new().start();
    stage.cluster.set_policy(|plural, object| {
        if plural == "gameserversets" {
            object["spec"]["template"]["spec"]["template"]["spec"]["priorityClassName"] = json!("imposed");
        }
        true
    });
    stage.fleet(2, "1");
    stage.pass(60).await;
    assert_eq!((stage.cluster.created("gameserversets"), stage.ready("1").len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_namespace_whose_writes_hang_is_warned_and_delays_no_other() {
    for hanging in ["serviceaccounts", "pods"] {
        let stage = Stage::new().start();
        stage.cluster.set_policy(move |plural, object| plural != hanging || object["metadata"]["namespace"] != "stuck");
        (0..100).for_each(|number| stage.server(&format!("s{number}"), json!({"metadata": {"namespace": "stuck"}})));
        stage.pass(1).await;
        stage.server("game", json!({}));
        stage.pass(2).await;
        assert_eq!(stage.ready("1"), ["game"]);
        stage.pass(20).await;
        assert!(
            stage
                .cluster
                .all("events")
                .iter()
                .any(|event| event["type"] == "Warning" && event["metadata"]["namespace"] == "stuck")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_with_many_warnings_sends_each_once() {
    let (stage, sent) = (Stage::new().start(), Arc::new(AtomicUsize::new(0)));
    let counted = sent.clone();
    stage
        .cluster
        .set_policy(move |_, object| counted.fetch_add((object["reason"] == "Suspicious").into(), Relaxed) < 1000);
    let typos = serde_json::Map::from_iter((0..100).map(|number| (format!("octops.io/typo-{number}"), json!("1"))));
    let route = json!({keys::INGRESS_MODE: "domain", keys::INGRESS_DOMAIN: "games.test"});
    stage.server("game", json!({"metadata": {"annotations": merged(route, typos.into())}}));
    stage.pass(20).await;
    assert_eq!(sent.load(Relaxed), 32);
}

#[tokio::test(start_paused = true)]
async fn large_and_deep_objects_do_not_stop_the_first_list() {
    let stage = Stage::new();
    let deep = (0..130).fold(json!(1), |inner, _| json!({"x": inner}));
    stage.server("deep", json!({"metadata": {"managedFields": [{"fieldsV1": deep}]}, "spec": {"template": deep}}));
    let large = json!({"status": {"state": "Error", "lists": {"a": {"values": ["a".repeat(500_000)]}}}});
    (0..20).for_each(|number| stage.server(&format!("large-{number}"), large.clone()));
    stage.server("sound", json!({}));
    let stage = stage.start();
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert!(stage.cluster.all("pods").iter().any(|pod| pod["metadata"]["name"] == "sound"));
}
