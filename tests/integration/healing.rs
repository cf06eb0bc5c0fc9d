//! Routes that repair themselves, and leave alone what is not theirs.

use futures::StreamExt;

use crate::support::prelude::*;

tests! {
    a_match_gets_back_whatever_is_deleted_or_edited,
    annotations_update_the_route_and_opting_out_removes_it,
    what_others_add_stays_and_causes_no_writes [own_controller],
    a_typo_or_a_new_rule_keeps_the_last_good_route [own_controller],
    a_service_with_no_selector_gets_one_and_no_player_is_cut [own_controller, containers],
    a_deleted_servers_route_does_not_wait_for_the_garbage_collector [own_controller],
    nor_does_its_http_route_or_middleware [own_controller, gateway],
    a_fight_with_another_writer_ends_in_a_warning [own_controller],
    a_failing_route_does_not_hold_up_the_server [own_controller],
    the_mark_follows_the_games_container_and_the_pod_only_where_the_proxy_does,
}

async fn allocated(t: &World, name: &str, server: Server) -> Result<Value> {
    t.apply(&server.domain_route(&t.domain).named(name)).await?;
    t.wait_for("GameServer", name, |server| server.is_ready() && server.is_routed()).await?;
    t.set_state(name, "Allocated").await
}

async fn a_match_gets_back_whatever_is_deleted_or_edited(t: &World) -> Result<()> {
    allocated(t, "game", Server::simulated()).await?;
    let no_label = json!({"metadata": {"labels": null}});
    for (kind, edits) in [
        (
            "Service",
            [
                json!({"spec": {"selector": {"also": "this"}}}),
                json!({"spec": {"ports": [{"port": 1}]}}),
                no_label.clone(),
            ],
        ),
        (
            "Ingress",
            [
                json!({"spec": {"rules": [{"host": "other.test"}]}}),
                json!({"spec": {"ingressClassName": "x"}}),
                no_label,
            ],
        ),
    ] {
        let good = t.get(kind, "game").await?;
        let is_good = |found: &Value| found["spec"] == good["spec"] && found.label("agones.dev/gameserver").is_some();
        for edit in edits {
            t.patch(kind, "game", edit).await?;
            assert_eq!(t.wait_for(kind, "game", is_good).await?.uid(), good.uid());
        }
        t.delete(kind, "game").await?;
        t.wait_for(kind, "game", |found| is_good(found) && found.uid() != good.uid()).await?;
    }
    t.wait_for("GameServer", "game", |server| server.is_routed() && server.state() == "Allocated").await.map(drop)
}

async fn annotations_update_the_route_and_opting_out_removes_it(t: &World) -> Result<()> {
    allocated(t, "game", Server::simulated().annotation("octops-example.com/old", "1")).await?;
    let before = t.get("Ingress", "game").await?;
    let domain = format!("new.{}", t.domain);
    t.annotate("game", json!({"octops.io/gameserver-ingress-domain": domain, "octops-example.com/old": null})).await?;
    t.wait_for("GameServer", "game", |server| server.is_routed() && server.url().ends_with(&domain)).await?;
    let after = t.get("Ingress", "game").await?;
    assert_eq!((after.uid(), after.text("/spec/rules/0/host")), (before.uid(), &*format!("game.{domain}")));
    assert_eq!(after["metadata"]["annotations"], Value::Null);

    t.annotate("game", json!({"octops.io/gameserver-ingress-mode": null})).await?;
    t.wait_until_gone("Ingress", "game").await?;
    t.wait_until_gone("Service", "game").await?;
    let is_bare = |server: &Value| {
        server.url().is_empty() && server.label("stadion.dev/routable").is_none() && !server.is_routed()
    };
    t.wait_for("GameServer", "game", is_bare).await.map(drop)
}

async fn what_others_add_stays_and_causes_no_writes(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    allocated(t, "game", Server::simulated()).await?;
    let backend = json!({"service": {"name": "solver", "port": {"number": 8089}}});
    let challenge = json!({"path": "/.well-known/acme-challenge/token", "pathType": "Exact", "backend": backend});
    t.patch("Ingress", "game", json!([{"op": "add", "path": "/spec/rules/0/http/paths/0", "value": challenge}]))
        .await?;
    let foreign = json!({"metadata": {"annotations": {"cloud.example/neg": "1"}, "labels": {"cost": "2"}}});
    let ingress = t.patch("Ingress", "game", foreign.clone()).await?;
    let service =
        t.patch("Service", "game", merged(foreign, json!({"spec": {"trafficDistribution": "PreferClose"}}))).await?;
    proxy.settled().await?;
    assert_eq!(
        (&t.get("Ingress", "game").await?["spec"], &t.get("Service", "game").await?),
        (&ingress["spec"], &service)
    );
    let repairs = proxy.requests().into_iter().filter(|r| r.method == Method::PATCH && r.resource() != "gameservers");
    assert_eq!(repairs.count(), 0);
    Ok(())
}

async fn a_typo_or_a_new_rule_keeps_the_last_good_route(t: &World) -> Result<()> {
    let mut controller = t.controller(&[]).await?;
    let url = allocated(t, "game", Server::simulated()).await?.url().to_owned();
    let good = t.get("Ingress", "game").await?;
    let is_kept_despite = async |problem: &str| {
        let server = t.wait_for("GameServer", "game", |server| server.route_problem().contains(problem)).await?;
        assert_eq!((server.is_routed(), server.url()), (true, &*url));
        assert_eq!(t.get("Ingress", "game").await?["spec"], good["spec"]);
        anyhow::Ok(())
    };
    t.annotate("game", json!({"octops.io/gameserver-ingress-domain": "https://oops"})).await?;
    is_kept_despite("not a usable host name").await?;

    controller.stop().await?;
    t.annotate("game", json!({"octops.io/gameserver-ingress-domain": t.domain})).await?;
    let _stricter = t.controller(&["--allowed-domains=elsewhere.test"]).await?;
    is_kept_despite("--allowed-domains").await?;

    // With no good annotations to rebuild it from, the mark must fall with the route.
    t.delete("Ingress", "game").await?;
    t.wait_for("GameServer", "game", |server| !server.is_routed()).await.map(drop)
}

/// The objects are those that `--endpoints direct` stored in format version 1.
async fn a_service_with_no_selector_gets_one_and_no_player_is_cut(t: &World) -> Result<()> {
    let mut controller = t.controller(&[]).await?;
    let server = allocated(t, "game", Server::real()).await?;
    controller.stop().await?;
    let (pod, service) =
        (t.get("Pod", "game").await?, t.patch("Service", "game", json!({"spec": {"selector": null}})).await?);
    let labels = json!({
        "agones.dev/gameserver": "game", "kubernetes.io/service-name": "game",
        "endpointslice.kubernetes.io/managed-by": "stadion.dev",
    });
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "game", "uid": pod.uid(), "controller": true});
    let conditions = json!({"ready": true, "serving": true, "terminating": false});
    t.create(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "game", "labels": labels, "ownerReferences": [owner]},
        "addressType": "IPv4", "ports": [{"name": "gameserver", "port": 7654, "protocol": "TCP"}],
        "endpoints": [{"addresses": [pod["status"]["podIP"]], "conditions": conditions}],
    }))
    .await?;
    t.delete("Endpoints", "game").await?;
    t.kubectl(&["delete", "endpointslice", "--selector=endpointslice.kubernetes.io/managed-by!=stadion.dev"]).await?;
    let before = t.get("GameServer", "game").await?;
    let mut player = t.join(server.url()).await?;

    let mut slices = t.watch("EndpointSlice").await?;
    controller.restart().await?;
    let mut has_successor = false;
    while let (slice, false) = slices.next().await.context("the watch ended")? {
        has_successor |= slice.name() != "game" && slice["endpoints"][0]["conditions"]["serving"] == true;
    }
    assert!(has_successor, "the old slice went first");
    let after = t.get("Service", "game").await?;
    assert_eq!((after.uid(), &after["spec"]["selector"]), (service.uid(), &json!({"agones.dev/gameserver": "game"})));
    assert_eq!((t.find("EndpointSlice", "game").await?, t.get("GameServer", "game").await?), (None, before));
    player.play().await?;
    t.join(server.url()).await?;

    let mut outdated = t.spawn_controller(None, &["--endpoints=direct"]).await?;
    assert!(!outdated.exited().await?.success() && outdated.log().contains("remove this flag"));
    Ok(())
}

async fn a_deleted_servers_route_does_not_wait_for_the_garbage_collector(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    allocated(t, "game", Server::simulated()).await?;
    assert_eq!(deleted_with(t, &proxy, "game").await?, ["pods", "ingresses", "services"]);
    Ok(())
}

async fn nor_does_its_http_route_or_middleware(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    let stripped = Server::simulated().path_route(&t.domain).annotation("stadion.dev/strip-path", "true");
    for (name, server, expected) in [
        ("ingress", stripped.clone(), &["pods", "ingresses", "middlewares", "services"][..]),
        (
            "gateway",
            stripped.through_gateway().annotation("octops.io/gateway-section-name", "http"),
            &["pods", "httproutes", "services"],
        ),
    ] {
        t.apply(&server.named(name)).await?;
        t.wait_for("GameServer", name, |server| server.is_routed()).await?;
        assert_eq!(deleted_with(t, &proxy, name).await?, expected);
    }
    Ok(())
}

/// Deletes a server, and returns what the controller deleted first, and then the rest by name.
async fn deleted_with(t: &World, proxy: &ApiProxy, server: &str) -> Result<Vec<String>> {
    let earlier = proxy.all_requests().len();
    t.delete("GameServer", server).await?;
    t.wait_until_gone("GameServer", server).await?;
    let deletions = proxy.requests_from(earlier).into_iter().filter(|request| request.method == Method::DELETE);
    let mut deleted = Vec::from_iter(deletions.map(|request| request.resource().to_owned()));
    deleted[1..].sort();
    Ok(deleted)
}

async fn a_fight_with_another_writer_ends_in_a_warning(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    allocated(t, "game", Server::simulated()).await?;
    eventually("Stadion to give up the Ingress", async || {
        t.patch("Ingress", "game", json!({"spec": {"ingressClassName": "rival"}})).await?;
        let server = t.get("GameServer", "game").await?;
        ensure!(server.route_problem().contains("keeps changing the Ingress") && !server.is_routed(), "it has not");
        Ok(())
    })
    .await?;
    // As Octops does with a mark that is false.
    eventually("Stadion to give up the mark", async || {
        t.annotate("game", json!({"octops.io/ingress-ready": "true"})).await?;
        let gave_up = |event: &Value| event.text("/message").contains("is Octops still running?");
        t.events("game").await?.into_iter().find(gave_up).context("it has not")
    })
    .await?;
    proxy.settled().await?;
    assert_eq!(t.get("GameServer", "game").await?.label("stadion.dev/routable"), Some("false"));
    Ok(())
}

async fn a_failing_route_does_not_hold_up_the_server(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    proxy.intercept(|request| (request.is_write() && request.resource() == "ingresses").then_some(Fault::Fail(500)));
    t.apply(&Server::simulated().domain_route(&t.domain).named("game")).await?;
    t.wait_for_warning("game", "cannot write the Ingress").await?;
    assert!(!t.wait_for_state("game", "Ready").await?.is_routed());
    proxy.intercept(|_| None);
    t.wait_for("GameServer", "game", Value::is_routed).await.map(drop)
}

async fn the_mark_follows_the_games_container_and_the_pod_only_where_the_proxy_does(t: &World) -> Result<()> {
    allocated(t, "game", Server::simulated().class(&t.trusted_class("k8s.io/ingress-nginx").await?)).await?;
    allocated(t, "traefik", Server::simulated()).await?;
    let set_ready = async |pod: &str, list: &str, ready: bool, is_pod_ready: &str| {
        let change = json!([
            {"op": "replace", "path": format!("/status/{list}/0/ready"), "value": ready},
            {"op": "replace", "path": "/status/conditions", "value": [{"type": "Ready", "status": is_pod_ready}]},
        ]);
        t.patch("Pod", &format!("{pod}/status"), change).await
    };
    let is_well = |server: &Value| server.is_routed() && server.route_problem().is_empty();
    set_ready("game", "initContainerStatuses", false, "False").await?;
    set_ready("game", "containerStatuses", false, "False").await?;
    assert!(!t.wait_for_problem("game", "game is not ready").await?.is_routed());
    set_ready("game", "containerStatuses", true, "False").await?;
    t.wait_for("GameServer", "game", is_well).await?;

    set_ready("traefik", "initContainerStatuses", false, "False").await?;
    assert!(!t.wait_for_problem("traefik", "while the pod is not ready").await?.is_routed());
    set_ready("traefik", "initContainerStatuses", true, "True").await?;
    t.wait_for("GameServer", "traefik", is_well).await.map(drop)
}
