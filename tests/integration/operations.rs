//! The labels that control single servers.

use crate::support::prelude::*;

tests! {
    a_server_under_maintenance_stays_whatever_happens,
    a_draining_server_goes_when_its_match_ends,
    kill_replaces_a_server_at_once,
    deletion_priority_picks_who_is_scaled_away,
    a_disabled_network_stops_the_route_and_keeps_the_url [containers],
    a_game_sets_its_own_state_but_the_operator_wins [containers],
    controls_reach_the_pod_and_cost_other_servers_nothing [own_controller],
}

const OPS_STATE: &str = "stadion.dev/ops-state";

async fn set_of(t: &World, replicas: usize) -> Result<Vec<Value>> {
    t.apply(&Server::simulated().set("arena", replicas)).await?;
    t.wait_for_servers(replicas, Value::is_ready).await
}

async fn a_server_under_maintenance_stays_whatever_happens(t: &World) -> Result<()> {
    let servers = set_of(t, 2).await?;
    let (kept, other) = (servers[0].name(), servers[1].name());
    t.relabel(kept, json!({OPS_STATE: "maintaining"})).await?;
    t.set_state(kept, "Unhealthy").await?;
    // The set has seen both by the time it replaces this one.
    t.set_state(other, "Unhealthy").await?;
    t.wait_for_servers(2, |server| server.name() == kept || (server.is_ready() && server.name() != other)).await?;
    t.scale("GameServerSet", "arena", 0).await?;
    t.wait_for_servers(1, |server| server.name() == kept && server.state() == "Unhealthy").await?;
    t.relabel(kept, json!({OPS_STATE: null})).await?;
    t.wait_for_servers(0, |_| true).await.map(drop)
}

async fn a_draining_server_goes_when_its_match_ends(t: &World) -> Result<()> {
    let servers = set_of(t, 2).await?;
    let (busy, idle) = (servers[0].name(), servers[1].name());
    t.set_state(busy, "Allocated").await?;
    for name in [busy, idle] {
        t.relabel(name, json!({OPS_STATE: "WaitToBeDeleted"})).await?;
    }
    t.wait_until_gone("GameServer", idle).await?;
    t.wait_for("Pod", busy, |pod| pod.label(OPS_STATE).is_some()).await?;
    assert_eq!(t.get("GameServer", busy).await?.state(), "Allocated");
    t.set_state(busy, "Ready").await?;
    t.wait_for_servers(2, |server| server.is_ready() && server.label(OPS_STATE).is_none()).await.map(drop)
}

async fn kill_replaces_a_server_at_once(t: &World) -> Result<()> {
    let doomed = set_of(t, 1).await?.remove(0);
    t.set_state(doomed.name(), "Allocated").await?;
    t.relabel(doomed.name(), json!({OPS_STATE: "KILL"})).await?;
    t.wait_for_servers(1, |server| server.is_ready() && server.name() != doomed.name()).await?;
    assert_eq!(t.get("GameServerSet", "arena").await?["metadata"]["generation"], 1);
    Ok(())
}

async fn deletion_priority_picks_who_is_scaled_away(t: &World) -> Result<()> {
    let servers = set_of(t, 4).await?;
    for (server, priority) in servers.iter().zip(["0", "10", "9", "2"]) {
        t.relabel(server.name(), json!({"stadion.dev/deletion-priority": priority})).await?;
        t.wait_for("Pod", server.name(), |pod| pod.label("stadion.dev/deletion-priority").is_some()).await?;
    }
    t.scale("GameServerSet", "arena", 2).await?;
    t.wait_for_servers(2, |server| [servers[0].name(), servers[3].name()].contains(&server.name())).await.map(drop)
}

async fn a_disabled_network_stops_the_route_and_keeps_the_url(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).named("game")).await?;
    let before = t.wait_for("GameServer", "game", Value::is_playable).await?;
    t.join(before.url()).await?;

    t.relabel("game", json!({"stadion.dev/network-disabled": "True"})).await?;
    t.wait_for("GameServer", "game", |server| {
        server.label("stadion.dev/routable") == Some("false") && !server.is_routed()
    })
    .await?;
    eventually("the route to stop", async || t.join(before.url()).await.err().context("it still serves")).await?;
    t.join(&format!("ws://{}:{}", before.text("/status/address"), before["status"]["ports"][0]["port"])).await?;

    t.relabel("game", json!({"stadion.dev/network-disabled": null})).await?;
    assert_eq!(t.wait_for("GameServer", "game", Value::is_routed).await?.url(), before.url());
    t.join(before.url()).await?.play().await.map(drop)
}

async fn a_game_sets_its_own_state_but_the_operator_wins(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).label(OPS_STATE, "Maintaining").named("game")).await?;
    let server = t.wait_for("GameServer", "game", |server| server.is_ready() && server.is_routed()).await?;
    let wide = t.kubectl(&["get", "gs", "-o", "wide"]).await?;
    assert!([server.url(), "true", "Maintaining"].iter().all(|cell| wide.contains(cell)), "{wide}");

    let game = t.puppet("game").await?;
    game.sdk(Method::PUT, "/metadata/label", json!({"key": "ops-state", "value": "Kill"})).await?;
    game.sdk(Method::PUT, "/metadata/label", json!({"key": "update-priority", "value": "3"})).await?;
    let pod = t.wait_for("Pod", "game", |pod| pod.label("stadion.dev/update-priority") == Some("3")).await?;
    assert_eq!((pod.label(OPS_STATE), pod.is_deleting()), (Some("Maintaining"), false));
    t.relabel("game", json!({OPS_STATE: null})).await?;
    t.wait_until_gone("GameServer", "game").await
}

async fn controls_reach_the_pod_and_cost_other_servers_nothing(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().named("plain")).await?;
    let own_label = json!({"template": {"metadata": {"labels": {"gs-sync/own": "1"}}}});
    t.apply(&Server::simulated().label("gs-sync/map", "dunes").spec(own_label).named("game")).await?;
    t.wait_for_servers(2, Value::is_ready).await?;
    t.set_state("plain", "Allocated").await?;
    t.wait_for("Pod", "game", |pod| {
        pod.label("gs-sync/map") == Some("dunes") && pod.label("stadion.dev/state") == Some("Ready")
    })
    .await?;

    t.annotate("game", json!({"gs-sync/motd": "Hello, all"})).await?;
    t.relabel("game", json!({OPS_STATE: "Drain"})).await?;
    t.wait_for("Pod", "game", |pod| pod.annotation("gs-sync/motd") == Some("Hello, all")).await?;
    t.wait_for_warning("game", "must be None, Maintaining, WaitToBeDeleted or Kill").await?;

    let none = json!({"labels": {"gs-sync/map": null, OPS_STATE: null}, "annotations": {"gs-sync/motd": null}});
    t.patch("GameServer", "game", json!({"metadata": none})).await?;
    let pod = t.wait_for("Pod", "game", |pod| pod.label("stadion.dev/state").is_none()).await?;
    assert_eq!(
        (pod.label("gs-sync/map"), pod.annotation("gs-sync/motd"), pod.label("gs-sync/own")),
        (None, None, Some("1"))
    );

    proxy.settled().await?;
    assert!(!proxy.requests().iter().any(|request| request.path.ends_with("/pods/plain")));
    let events = t.events("game").await?;
    for change in ["is now Drain", "was removed"] {
        assert!(events.iter().any(|event| event["message"] == format!("{OPS_STATE} {change}")), "{events:?}");
    }
    Ok(())
}
