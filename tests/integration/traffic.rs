//! Players, through the real proxy. Each joins once, at the first instant that it may, and never tries again.

use std::collections::HashSet;

use futures::{StreamExt, future::try_join_all};

use crate::support::prelude::*;

tests! {
    an_ingress_carries_websockets_in_both_modes_with_and_without_tls [containers],
    an_http_route_carries_websockets_in_both_modes_with_and_without_tls [containers, gateway],
    a_change_of_backend_makes_the_new_route_first_and_drops_nobody [containers, gateway],
    a_path_is_stripped_whatever_the_servers_name [containers],
    two_hundred_first_connections_succeed [own_controller, containers, alone, slow],
    twenty_players_stay_through_churn_and_a_restart [own_controller, containers, alone, slow],
}

/// Joins each of the next `count` servers the moment that it could be allocated.
pub async fn join_at_the_mark(t: &World, count: usize) -> Result<Vec<(Value, Player)>> {
    let (mut changes, mut joined, mut players) = (t.watch("GameServer").await?, HashSet::new(), Vec::new());
    while players.len() < count {
        let (server, _) = changes.next().await.context("the watch ended")?;
        if server.is_playable() && joined.insert(server.name().to_owned()) {
            let mut player = t.join(server.url()).await?;
            player.play().await?;
            players.push((server, player));
        }
    }
    Ok(players)
}

async fn play_in_each_mode(
    t: &World,
    plain: impl Fn(Server) -> Server,
    secure: impl Fn(Server) -> Server,
) -> Result<()> {
    let no_host_port = json!({"ports": [{"containerPort": 7654, "portPolicy": "None", "protocol": "TCP"}]});
    let by_path = Server::real().path_route(&t.domain).spec(no_host_port);
    let by_domain = Server::real().domain_route(&t.domain).behaving(&["--ready-when-routed"]);
    let stripped = by_path.clone().annotation("stadion.dev/strip-path", "true");
    let cases = [
        ("domain", plain(by_domain.clone()), "http", "/"),
        ("domain-tls", secure(by_domain), "https", "/"),
        ("game-1", plain(by_path), "http", "/game-1"),
        ("stripped-tls", secure(stripped), "https", "/"),
    ];
    try_join_all(cases.iter().map(async |(name, server, ..)| t.apply(&server.named(name)).await)).await?;
    for (server, player) in join_at_the_mark(t, cases.len()).await? {
        let (name, _, scheme, path) = cases.iter().find(|case| case.0 == server.name()).context("a stranger")?;
        assert_eq!((&*player.server, &*player.path), (*name, *path));
        assert!(server.url().starts_with(&format!("{scheme}://")), "{}", server.url());
    }
    assert_eq!(t.join(&format!("ws://{}/game-1/lobby", t.domain)).await?.path, "/game-1/lobby");
    assert_eq!(t.join(&format!("wss://{}/stripped-tls/lobby", t.domain)).await?.path, "/lobby");
    assert_eq!(t.fetch(&format!("http://{}/game-10", t.domain)).await?.status, 404);
    t.wait_for_servers(cases.len(), Value::is_ready).await.map(drop)
}

async fn an_ingress_carries_websockets_in_both_modes_with_and_without_tls(t: &World) -> Result<()> {
    t.tls_secret("cert").await?;
    play_in_each_mode(t, |server| server, |server| server.with_tls("cert")).await
}

async fn an_http_route_carries_websockets_in_both_modes_with_and_without_tls(t: &World) -> Result<()> {
    t.tls_secret("cert").await?;
    // Traefik offers every certificate that it knows, and the shared Gateway's does not cover the test's hosts.
    let tls = json!({"certificateRefs": [{"name": "cert"}]});
    let listeners = json!([
        {"name": "http", "protocol": "HTTP", "port": PROXY_HTTP.port()},
        {"name": "https", "protocol": "HTTPS", "port": PROXY_HTTPS.port(), "tls": tls},
    ]);
    t.apply(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": GATEWAY},
        "spec": {"gatewayClassName": GATEWAY, "listeners": listeners},
    }))
    .await?;
    let through = |section| {
        move |server: Server| {
            server
                .through_gateway()
                .annotation("octops.io/gateway-namespace", "")
                .annotation("octops.io/gateway-section-name", section)
        }
    };
    play_in_each_mode(t, through("http"), through("https")).await
}

async fn a_change_of_backend_makes_the_new_route_first_and_drops_nobody(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).named("game")).await?;
    let (server, mut player) = join_at_the_mark(t, 1).await?.remove(0);

    let to_gateway = json!({"octops.io/router-backend": "gateway", "octops.io/gateway-namespace": GATEWAY, "octops.io/gateway-section-name": "http"});
    t.annotate("game", merged(to_gateway, json!({"octops.io/gateway-name": "misspelt"}))).await?;
    t.wait_for("GameServer", "game", |server| server.route_problem().contains("misspelt")).await?;
    t.join(server.url()).await?;

    t.annotate("game", json!({"octops.io/gateway-name": GATEWAY})).await?;
    t.wait_until_gone("Ingress", "game").await?;
    t.join(server.url()).await?;
    t.annotate("game", json!({"octops.io/router-backend": null})).await?;
    t.wait_until_gone("HTTPRoute", "game").await?;
    t.get("Ingress", "game").await?;
    player.play().await.map(drop)
}

/// Traefik spells such names its own way where an Ingress refers to a middleware.
async fn a_path_is_stripped_whatever_the_servers_name(t: &World) -> Result<()> {
    let server = Server::real().path_route(&t.domain).annotation("stadion.dev/strip-path", "true");
    t.apply(&server.named("team--a.eu")).await?;
    assert_eq!(join_at_the_mark(t, 1).await?[0].1.path, "/");
    Ok(())
}

/// Servers with routes of their own that all lead to the pod `host`, since 200 real pods would not fit in a test.
async fn stand_ins(t: &World, host: &str) -> Result<Server> {
    t.apply(&Server::real().named(host)).await?;
    let game = t.puppet(host).await?.game();
    let ports = json!({"ports": [{"portPolicy": "Static", "hostPort": game.port(), "protocol": "TCP"}]});
    Ok(Server::real().domain_route(&t.domain).annotation("agones.dev/dev-address", &game.ip().to_string()).spec(ports))
}

const POD_ADDRESSES: &str = "--dev-address-cidrs=10.77.0.0/16";

async fn two_hundred_first_connections_succeed(t: &World) -> Result<()> {
    let _controller = t.controller(&[POD_ADDRESSES]).await?;
    t.apply(&stand_ins(t, "host").await?.set("arena", 200)).await?;
    let (mut changes, mut joined) = (t.watch("GameServer").await?, HashSet::new());
    while joined.len() < 200 {
        let (server, _) = changes.next().await.context("the watch ended")?;
        if server.is_routed() && joined.insert(server.name().to_owned()) {
            assert_eq!(t.join(server.url()).await?.server, "host");
        }
    }
    Ok(())
}

async fn twenty_players_stay_through_churn_and_a_restart(t: &World) -> Result<()> {
    let mut controller = t.controller(&[POD_ADDRESSES]).await?;
    t.apply(&Server::real().domain_route(&t.domain).set("arena", 4)).await?;
    let mut players = Vec::new();
    for (server, _) in join_at_the_mark(t, 4).await? {
        t.wait_for_state(server.name(), "Ready").await?;
        t.set_state(server.name(), "Allocated").await?;
        players.extend(try_join_all((0..5).map(|_| t.join(server.url()))).await?);
    }
    t.apply(&stand_ins(t, "host").await?.set("churn", 100)).await?;
    t.wait_for("GameServerSet", "churn", |set| set["status"]["replicas"].as_u64() > Some(0)).await?;
    controller.restart().await?;
    t.wait_for("GameServerSet", "churn", |set| set["status"]["routableReplicas"] == 100).await?;
    t.scale("GameServerSet", "churn", 0).await?;
    eventually("the other routes to go", async || {
        (t.list("Ingress").await?.len() == 4).then_some(()).context("some are left")
    })
    .await?;
    for player in &mut players {
        player.play().await?;
    }
    Ok(())
}
