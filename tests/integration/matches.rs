//! No match is lost by mistake, and no doomed server is handed out.

use std::time::Duration;

use crate::{
    allocation::matchmaker::{Replica, game, ready_servers},
    support::prelude::*,
};

tests! {
    no_replica_hands_out_a_server_whose_pod_node_or_fleet_is_going [own_controller],
    applying_or_replacing_a_manifest_again_changes_nothing [containers],
    a_port_lost_while_admission_is_away_is_taken_from_the_pod [own_controller],
    a_session_outlasts_its_lease [own_controller],
    a_mark_falls_while_its_repair_hangs [own_controller],
    a_stray_404_hides_no_server [own_controller],
    a_game_gets_the_restart_that_its_template_asks_for [containers],
    a_sidecar_with_no_rights_says_so_and_agones_account_is_stood_in_for [containers],
    a_match_ends_though_its_sidecars_token_is_void [containers],
}

async fn no_replica_hands_out_a_server_whose_pod_node_or_fleet_is_going(t: &World) -> Result<()> {
    let (mut leader, standby) = (Replica::plain(t).await?, Replica::plain(t).await?);
    let node = simulated::add_node(t, 202, Some(&t.namespace)).await?;
    t.apply(&game(1).named("pod")).await?;
    t.apply(&game(1).pod(json!({"nodeName": node})).named("node")).await?;
    t.apply(&game(1).fleet("arena", 1)).await?;
    t.apply(&game(1).named("sound")).await?;
    t.wait_for_servers(4, Value::is_ready).await?;

    // With no leader, nothing on the servers themselves changes.
    leader.process.signal("STOP")?;
    standby.proxy.intercept(|request| (request.resource() == "leases" && request.is_write()).then_some(Fault::Drop));
    for (kind, name) in [("Pod", "pod"), ("Fleet", "arena")] {
        t.patch(kind, name, json!({"metadata": {"finalizers": ["example.test/hold"]}})).await?;
        t.delete(kind, name).await?;
    }
    t.patch(
        "Node",
        &format!("{node}/status"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .await?;
    for (name, why) in [("node", "node is not Ready"), ("pod", "being deleted")] {
        let report = t.stadion().args(["status", "-n", &t.namespace, name]).output()?;
        assert!(!report.status.success() && String::from_utf8(report.stdout)?.contains(why), "{name}");
    }
    assert_eq!([standby.allocate(json!({})).await?, standby.allocate(json!({})).await?], [Some("sound".into()), None]);

    for (kind, name) in [("Pod", "pod"), ("Fleet", "arena")] {
        t.patch(kind, name, json!({"metadata": {"finalizers": null}})).await?;
    }
    t.delete("Node", &node).await.map(drop)
}

async fn applying_or_replacing_a_manifest_again_changes_nothing(t: &World) -> Result<()> {
    let server = Server::simulated().domain_route(&t.domain);
    let manifests =
        json!({"apiVersion": "v1", "kind": "List", "items": [server.named("game"), server.fleet("arena", 0)]})
            .to_string();
    t.kubectl_with_input(&["apply", "--filename=-"], &manifests).await?;
    t.wait_for("GameServer", "game", Value::is_playable).await?;
    let before = t.set_state("game", "Allocated").await?;
    for command in [&["apply"][..], &["apply", "--server-side", "--force-conflicts"], &["replace"]] {
        t.kubectl_with_input(&[command, &["--filename=-"]].concat(), &manifests).await?;
        let after = t.get("GameServer", "game").await?;
        for part in ["/spec", "/status", "/metadata/labels", "/metadata/finalizers"] {
            assert_eq!(after.pointer(part), before.pointer(part), "{command:?}");
        }
        assert!(after.is_routed() && after.url() == before.url(), "{after}");
    }
    Ok(())
}

async fn a_port_lost_while_admission_is_away_is_taken_from_the_pod(t: &World) -> Result<()> {
    let _controller = t.controller(&[]).await?;
    let manifest = Server::simulated().pod(json!({"schedulingGates": [{"name": "test"}]})).named("game").to_string();
    t.kubectl_with_input(&["apply", "--filename=-"], &manifest).await?;
    let pod = t.wait_for("Pod", "game", |_| true).await?;
    t.kubectl_with_input(&["apply", "--filename=-"], &manifest).await?;
    t.patch("Pod", "game", json!({"spec": {"schedulingGates": null}})).await?;
    let server = t.wait_for_state("game", "Ready").await?;
    assert_eq!(server["status"]["ports"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["hostPort"]);
    Ok(())
}

async fn a_session_outlasts_its_lease(t: &World) -> Result<()> {
    let mut replica = Replica::plain(t).await?;
    ready_servers(t, &game(1), 2).await?;
    let session = json!({"metadata": {"annotations": {"stadion.dev/session-id": "match"}}});
    let first = replica.allocate(session.clone()).await?.context("none was left")?;
    replica.process.stop().await?;
    t.kubectl(&["delete", "leases", "--all"]).await?;
    replica.process.restart().await?;
    assert_eq!(replica.allocate(session).await?, Some(first));
    Ok(())
}

async fn a_mark_falls_while_its_repair_hangs(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&game(1_000_000).domain_route(&t.domain).named("game")).await?;
    t.wait_for("GameServer", "game", Value::is_playable).await?;
    proxy.intercept(|request| {
        (request.is_write() && request.resource() == "ingresses").then_some(Fault::Delay(Duration::from_secs(600)))
    });
    t.delete("Ingress", "game").await?;
    let mut count = 0;
    eventually("the mark to fall under a game that keeps writing", async || {
        count += 1;
        let server =
            t.patch("GameServer", "game", json!({"status": {"counters": {"rooms": {"count": count}}}})).await?;
        ensure!(!server.is_routed(), "it stands");
        Ok(())
    })
    .await
}

async fn a_stray_404_hides_no_server(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    let mut faults = [Fault::Fail(404); 2].into_iter();
    proxy.intercept(move |request| (request.method == Method::PATCH).then(|| faults.next())?);
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await.map(drop)
}

async fn a_game_gets_the_restart_that_its_template_asks_for(t: &World) -> Result<()> {
    t.apply(&Server::real().behaving(&["--never-ready"]).pod(json!({"restartPolicy": "OnFailure"})).named("game"))
        .await?;
    t.puppet("game").await?.exit(1).await?;
    t.wait_for("Pod", "game", |pod| pod["status"]["containerStatuses"][0]["restartCount"] == 1).await?;
    let puppet = t.puppet("game").await?;
    puppet.sdk(Method::POST, "/ready", json!({})).await?;
    t.wait_for_state("game", "Ready").await?;
    puppet.exit(1).await?;
    t.wait_for_state("game", "Unhealthy").await.map(drop)
}

async fn a_sidecar_with_no_rights_says_so_and_agones_account_is_stood_in_for(t: &World) -> Result<()> {
    t.kubectl(&["create", "serviceaccount", "unbound"]).await?;
    for account in ["unbound", "agones-sdk"] {
        t.apply(&Server::real().pod(json!({"serviceAccountName": account})).named(account)).await?;
    }
    t.wait_for_state("agones-sdk", "Ready").await?;
    let why = "may not read its GameServer";
    t.wait_for("GameServer", "unbound", |server| {
        server.annotation("stadion.dev/problem").is_some_and(|problem| problem.contains(why))
    })
    .await?;
    assert!(
        String::from_utf8(t.stadion().args(["status", "-n", &t.namespace, "unbound"]).output()?.stdout)?.contains(why)
    );
    Ok(())
}

async fn a_match_ends_though_its_sidecars_token_is_void(t: &World) -> Result<()> {
    t.apply(&Server::real().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    t.set_state("game", "Allocated").await?;
    let (puppet, born) = (t.puppet("game").await?, t.get("Pod", "game").await?["metadata"]["creationTimestamp"].take());
    eventually("an account that is newer than the pod", async || {
        t.delete("ServiceAccount", "stadion-sdk").await?;
        let account = t.wait_for("ServiceAccount", "stadion-sdk", |_| true).await?;
        ensure!(account["metadata"]["creationTimestamp"] != born, "it is of the same second");
        Ok(())
    })
    .await?;
    t.wait_for_warning("game", "token is void").await?;
    // The API server remembers a good token for a while.
    eventually("a call to be refused", async || {
        let label = json!({"key": "try", "value": fastrand::u32(..).to_string()}).to_string();
        let reply = http(Method::PUT, puppet.sdk_http(), "/metadata/label", &label).await?;
        ensure!(reply.status == 403, "{reply:?}");
        Ok(())
    })
    .await?;
    // The sidecar may exit before it answers.
    _ = puppet.sdk(Method::POST, "/shutdown", json!({})).await;
    t.wait_until_gone("GameServer", "game").await
}
