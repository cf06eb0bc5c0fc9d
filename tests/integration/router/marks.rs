//! Servers that opt in to the router: their marks, and their players through the real proxy.

use futures::future::try_join_all;
use stadion_cluster::{ROUTER, Router, SYSTEM_NAMESPACE, echo::Echo};

use crate::{manifests::render, status::blames, support::prelude::*, traffic::join_at_the_mark};

tests! {
    the_charts_router_serves_every_mode_and_an_upgrade_drops_nobody [own_controller, containers, slow],
    each_missing_link_is_named_until_the_mark_is_true [own_controller, containers, alone],
    the_charts_http_route_leads_to_the_router [own_controller, containers, gateway],
    a_fleet_moves_to_the_router_and_back_and_its_match_goes_on [own_controller, containers],
    a_host_goes_to_one_server_whatever_the_kinds_of_route [own_controller, containers],
    beside_agones_the_mark_waits_until_the_game_listens [own_controller, containers],
}

/// What the chart makes of these `router` values, for the test's namespace.
pub fn chart(t: &World, template: &str, values: Value) -> Result<String> {
    let values = json!({"namespaces": [t.namespace], "router": merged(json!({"enabled": true}), values)});
    let rendered = render(&[&format!("--set-json={values}"), &format!("--show-only=templates/{template}.yaml")])?;
    Ok(rendered.replace(SYSTEM_NAMESPACE, &t.namespace))
}

/// A router that the test's domain leads to.
async fn reachable_router(t: &World) -> Result<Router> {
    let router = t.router(None, &[]).await?;
    router.publish(t).await?;
    t.apply(&Router::ingress(&t.domain)).await.map(|_| router)
}

/// How many Services, Ingresses and HTTPRoutes belong to servers.
async fn children(t: &World) -> Result<usize> {
    let kinds = ["Service", "Ingress"].map(|kind| t.select(kind, "agones.dev/gameserver"));
    Ok(try_join_all(kinds).await?.concat().len())
}

async fn the_charts_router_serves_every_mode_and_an_upgrade_drops_nobody(t: &World) -> Result<()> {
    let (_controller, plain) = (t.controller(&[]).await?, format!("plain.{}", t.domain));
    t.tls_secret("cert").await?;
    let domains = json!([
        {"name": t.domain, "tlsSecret": "cert", "ingressClassName": INGRESS_CLASS},
        {"name": t.domain, "mode": "path", "tlsSecret": "cert", "ingressClassName": INGRESS_CLASS},
        {"name": plain, "ingressClassName": INGRESS_CLASS},
        {"name": plain, "mode": "path", "ingressClassName": INGRESS_CLASS},
    ]);
    t.apply_yaml(&chart(t, "router", json!({"resources": {"requests": {"cpu": "1m"}}}))?).await?;
    t.apply_yaml(&chart(t, "router-domains", json!({"domains": domains}))?).await?;
    let server = || Server::real().by_router();
    let cases = [
        ("a", server().domain_route(&plain).behaving(&["--ready-when-routed"]), format!("http://a.{plain}"), "/"),
        ("b", server().domain_route(&t.domain), format!("https://b.{}", t.domain), "/"),
        ("c", server().path_route(&plain), format!("http://{plain}/c"), "/c"),
        (
            "d",
            server().path_route(&t.domain).annotation("stadion.dev/strip-path", "true"),
            format!("https://{}/d", t.domain),
            "/",
        ),
    ];
    try_join_all(cases.iter().map(async |(name, server, ..)| t.apply(&server.named(name)).await)).await?;
    let mut players = join_at_the_mark(t, cases.len()).await?;
    for (server, player) in &players {
        let (name, _, url, path) = cases.iter().find(|case| case.0 == server.name()).context("a stranger")?;
        assert_eq!((&*player.server, server.url().trim_end_matches('/'), &*player.path), (*name, &**url, *path));
    }
    assert_eq!(t.join(&format!("wss://{}/d/lobby", t.domain)).await?.path, "/lobby");
    assert_eq!(t.fetch(&format!("http://{plain}/cc")).await?.status, 404);
    assert_eq!(children(t).await?, 0);
    for role in t.list("Role").await?.iter().filter(|role| role.name().starts_with(ROUTER)) {
        assert!(role["rules"].as_array().into_iter().flatten().all(|rule| rule["verbs"] == json!(["list", "watch"])));
    }

    let replicas = async || t.select("Pod", &format!("app.kubernetes.io/name={ROUTER}")).await;
    let old = replicas().await?;
    t.kubectl(&["rollout", "restart", "deployment", ROUTER]).await?;
    // Players keep coming, each with one try, until no old replica takes a connection.
    eventually("the old replicas to close their doors", async || {
        t.join(&cases[0].2).await.expect("a player is turned away during the upgrade");
        for pod in &old {
            let door = tokio::net::TcpStream::connect((pod.text("/status/podIP"), 8000));
            let is_open = async { anyhow::Ok(t.find("Pod", pod.name()).await?.is_some() && door.await.is_ok()) };
            ensure!(!tokio::time::timeout(std::time::Duration::from_secs(2), is_open).await??, "one is open");
        }
        Ok(())
    })
    .await?;
    try_join_all(players.iter_mut().map(|(_, player)| player.play())).await?;
    drop(players);
    try_join_all(old.iter().map(|pod| t.wait_until_gone("Pod", pod.name()))).await.map(drop)
}

/// `stadion status` looks for the router in every namespace, so no other test may have one.
async fn each_missing_link_is_named_until_the_mark_is_true(t: &World) -> Result<()> {
    eventually("other tests' routers to go", async || {
        let services = t.in_all_namespaces().list("Service").await?;
        for service in services.iter().filter(|service| service.name() == ROUTER) {
            t.in_namespace(service.text("/metadata/namespace")).delete("Service", ROUTER).await?;
        }
        Ok(())
    })
    .await?;
    let (_controller, game) = (t.controller(&[]).await?, Echo::start().await?);
    t.apply(&Server::simulated().by_router().domain_route(&t.domain).spec(game.spec()).named("game")).await?;
    blames(t, "game", "router", "not installed").await?;

    let mut router = t.router(None, &[]).await?;
    router.publish(t).await?;
    blames(t, "game", "entrance", &format!("leads *.{} to the router", t.domain)).await?;

    router.process.kill()?;
    t.apply(&Router::ingress(&t.domain)).await?;
    blames(t, "game", "entrance", "does not reach the router").await?;
    assert!(!t.get("GameServer", "game").await?.is_routed());

    router.process.restart().await?;
    let server = t.wait_for("GameServer", "game", Value::is_playable).await?;
    assert_eq!(t.fetch(server.url()).await?.json()?["pod"], t.get("Pod", "game").await?["status"]["podIP"]);
    let report = t.stadion().args(["status", "-n", &t.namespace, "game"]).text()?;
    assert!(report.contains(&format!("Ingress {}/{ROUTER}", t.namespace)), "{report}");

    t.delete("Ingress", ROUTER).await?;
    t.wait_for("GameServer", "game", |server| !server.is_routed()).await?;

    // A route that comes back is proved like the first.
    router.process.kill()?;
    t.apply(&Router::ingress(&t.domain)).await?;
    assert!(!t.wait_for_problem("game", "does not reach the router").await?.is_routed());
    router.process.restart().await?;
    let server = t.wait_for("GameServer", "game", Value::is_playable).await?;
    assert_eq!(t.fetch(server.url()).await?.status, 200);
    Ok(())
}

async fn the_charts_http_route_leads_to_the_router(t: &World) -> Result<()> {
    let (_controller, router) = (t.controller(&[]).await?, t.router(None, &[]).await?);
    router.publish(t).await?;
    let gateway = json!({"name": GATEWAY, "namespace": GATEWAY, "sectionName": "http"});
    t.apply_yaml(&chart(t, "router-domains", json!({"domains": [{"name": t.domain, "gateway": gateway}]}))?).await?;
    t.apply(&Server::real().by_router().domain_route(&t.domain).named("game")).await?;
    assert_eq!(join_at_the_mark(t, 1).await?[0].0.url(), format!("http://game.{}", t.domain));
    Ok(())
}

async fn a_fleet_moves_to_the_router_and_back_and_its_match_goes_on(t: &World) -> Result<()> {
    let (_controller, _router, game) = (t.controller(&[]).await?, reachable_router(t).await?, Echo::start().await?);
    let (own, mut matches) = (Server::simulated().domain_route(&t.domain).spec(game.spec()), Vec::<Value>::new());
    for (server, wanted_children) in [(own.clone(), 2), (own.clone().by_router(), 2), (own, 4)] {
        let fleet = server.fleet("arena", matches.len() + 1);
        t.apply(&merged(fleet, json!({"metadata": {"annotations": {"stadion.dev/min-ready": "0s"}}}))).await?;
        let choice = server.template().annotation("stadion.dev/router").map(str::to_owned);
        let is_wanted = |one: &Value| {
            one.is_playable() && one.is_ready() && one.annotation("stadion.dev/router") == choice.as_deref()
        };
        let servers = t.wait_for_servers(matches.len() + 1, |one| is_wanted(one) || one.state() == "Allocated").await?;
        let new = servers.into_iter().find(is_wanted).context("none is new")?;
        matches.push(t.set_state(new.name(), "Allocated").await?);
        for server in &matches {
            let reached = t.fetch(server.url()).await?.json()?;
            assert_eq!(reached["pod"], t.get("Pod", server.name()).await?["status"]["podIP"]);
        }
        eventually("only servers with a route of their own to have children", async || {
            (children(t).await? == wanted_children).then_some(()).context("there are others")
        })
        .await?;
    }
    Ok(())
}

async fn a_host_goes_to_one_server_whatever_the_kinds_of_route(t: &World) -> Result<()> {
    let (neighbour, game) = (t.neighbour().await?, Echo::start().await?);
    let both = format!("--namespaces={},{}", t.namespace, t.neighbours_name());
    let (_controller, router) = (t.controller(&[&both]).await?, t.router(None, &[&both]).await?);
    router.publish(t).await?;
    t.apply(&Router::ingress(&t.domain)).await?;
    let own = Server::simulated().domain_route(&t.domain).spec(game.spec());
    let routed = own.clone().by_router();
    for (name, first, second) in [("a", &routed, &own), ("b", &own, &routed), ("c", &routed, &routed)] {
        t.apply(&first.named(name)).await?;
        let holder = t.wait_for("GameServer", name, Value::is_playable).await?;
        neighbour.apply(&second.named(name)).await?;
        let is_refused =
            |server: &Value| server.is_ready() && server.route_problem().contains(&format!("{name}.{}", t.domain));
        assert!(!neighbour.wait_for("GameServer", name, is_refused).await?.is_routed());
        assert_eq!(t.fetch(holder.url()).await?.json()?["pod"], t.get("Pod", name).await?["status"]["podIP"]);
    }
    t.delete("GameServer", "c").await?;
    let heir = neighbour.wait_for("GameServer", "c", Value::is_playable).await?;
    assert_eq!(t.fetch(heir.url()).await?.json()?["pod"], neighbour.get("Pod", "c").await?["status"]["podIP"]);
    Ok(())
}

/// The test plays Agones, whose sidecar says nothing of the game's port.
async fn beside_agones_the_mark_waits_until_the_game_listens(t: &World) -> Result<()> {
    let (_companion, _router) = (crate::companion::companion(t, &[]).await?, reachable_router(t).await?);
    for (name, port) in [("deaf", 7000), ("game", 7654)] {
        let ports = json!([{"name": "web", "containerPort": port, "container": "game", "protocol": "TCP", "portPolicy": "None"}]);
        let server =
            Server::real().by_router().domain_route(&t.domain).spec(json!({"container": "game", "ports": ports}));
        let server = t.apply(&merged(server.named(name), json!({"status": {"state": "Ready"}}))).await?;
        let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": name, "uid": server.uid(), "controller": true});
        let labels = json!({"agones.dev/gameserver": name, "agones.dev/role": "gameserver"});
        t.apply(&json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "game", "image": image::GAME}]},
        }))
        .await?;
    }
    assert_eq!(join_at_the_mark(t, 1).await?[0].0.name(), "game");
    assert!(!t.wait_for_problem("deaf", "does not listen").await?.is_routed());
    Ok(())
}
