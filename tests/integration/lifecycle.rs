//! One server's states, pod and health.

use std::process::Command;

use futures::StreamExt;

use crate::support::prelude::*;

tests! {
    a_server_passes_through_each_state_and_goes_with_its_pod,
    request_ready_before_the_pod_has_a_node_waits_for_the_address,
    the_pod_has_the_sidecar_and_only_the_sidecar_has_the_token [containers],
    a_games_exit_ends_the_server_while_its_pod_still_runs [containers],
    a_sidecar_restart_costs_no_match [containers],
    a_game_that_never_pings_fails_but_an_image_pull_does_not_count [containers],
    a_deleted_or_evicted_pod_makes_the_server_unhealthy,
    a_node_that_loses_its_address_for_a_moment_costs_no_server,
    a_development_server_is_ready_with_no_pod,
    a_namespace_gets_its_account_binding_and_budget_back,
    a_refused_pod_puts_the_server_in_error,
    managed_fields_are_dropped_only_where_they_name_nobody_else,
    a_server_is_not_ready_before_its_pods_ip_is_known [own_controller],
    a_stale_cache_does_not_fail_an_allocated_server [own_controller],
    an_invalid_server_goes_to_error_and_says_why [own_controller],
    an_unreadable_server_affects_no_other [own_controller],
}

async fn a_server_passes_through_each_state_and_goes_with_its_pod(t: &World) -> Result<()> {
    let mut changes = t.watch("GameServer").await?;
    let seen = tokio::spawn(async move {
        let mut states = Vec::new();
        while let Some((server, false)) = changes.next().await {
            states.push(server.state().to_owned());
        }
        states.dedup();
        states
    });
    // With nowhere to go, the pod holds the server in Starting.
    let placement = json!({"nodeSelector": {"test": t.namespace}});
    t.apply(&Server::simulated().behaving(&["--never-ready"]).pod(placement).named("game")).await?;
    t.wait_for_warning("game", "cannot be scheduled").await?;
    t.wait_for_state("game", "Starting").await?;
    t.patch("Node", "sim-1", json!({"metadata": {"labels": {"test": t.namespace}}})).await?;

    let has_pod_ip = |server: &Value| server["status"]["addresses"][1]["type"] == "PodIP";
    let server = t.wait_for("GameServer", "game", |server| server.state() == "Scheduled" && has_pod_ip(server)).await?;
    assert_eq!((server.text("/status/address"), server.text("/status/nodeName")), ("192.0.2.1", "sim-1"));
    assert_eq!(server["status"]["ports"], json!([{"name": "web", "port": server["spec"]["ports"][0]["hostPort"]}]));
    assert_eq!(server["spec"]["health"], json!({"initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3}));
    assert_eq!(server.annotation("stadion.dev/problem"), None);
    let table = t.kubectl(&["get", "gs", "--field-selector=status.state=Scheduled,status.nodeName=sim-1"]).await?;
    assert!(table.contains("game") && table.contains("192.0.2.1"), "{table}");

    t.set_state("game", "RequestReady").await?;
    t.wait_for_state("game", "Ready").await?;
    for state in ["Reserved", "Allocated", "RequestReady"] {
        t.set_state("game", state).await?;
    }
    t.wait_for_state("game", "Ready").await?;
    t.set_state("game", "Shutdown").await?;
    t.wait_until_gone("GameServer", "game").await?;
    assert_eq!(t.find("Pod", "game").await?, None);

    let seen = seen.await?.join(" ");
    let expected = "Starting Scheduled RequestReady Ready Reserved Allocated RequestReady Ready Shutdown";
    assert!(seen.ends_with(expected), "{seen}");
    eventually("an Event for Ready", async || {
        t.events("game").await?.into_iter().find(|event| event["reason"] == "Ready").context("there is none")
    })
    .await
    .map(drop)
}

async fn request_ready_before_the_pod_has_a_node_waits_for_the_address(t: &World) -> Result<()> {
    t.apply(&Server::simulated().pod(json!({"schedulingGates": [{"name": "test"}]})).named("game")).await?;
    t.wait_for_state("game", "Starting").await?;
    t.set_state("game", "RequestReady").await?;
    t.patch("Pod", "game", json!({"spec": {"schedulingGates": null}})).await?;
    assert!(t.wait_for_state("game", "Ready").await?.text("/status/address").starts_with("192.0.2."));
    Ok(())
}

async fn a_server_is_not_ready_before_its_pods_ip_is_known(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().behaving(&["--never-start"]).set("arena", 1)).await?;
    let name = t.wait_for_servers(1, |server| server.state() == "Scheduled").await?[0].name().to_owned();
    t.set_state(&name, "RequestReady").await?;
    proxy.settled().await?;
    assert_eq!(t.get("GameServer", &name).await?.state(), "RequestReady");

    let address = json!({"podIP": "198.18.9.9", "podIPs": [{"ip": "198.18.9.9"}]});
    t.patch("Pod", &format!("{name}/status"), json!({"status": address})).await?;
    let server = t.wait_for_state(&name, "Ready").await?;
    assert_eq!(server["status"]["addresses"][1], json!({"type": "PodIP", "address": "198.18.9.9"}));
    Ok(())
}

async fn the_pod_has_the_sidecar_and_only_the_sidecar_has_the_token(t: &World) -> Result<()> {
    let on_8080 = Server::real().container(json!({"env": [{"name": "PORT", "value": "8080"}]}));
    let ports = json!({"ports": [{"containerPort": 8080, "protocol": "TCP"}]});
    let server = t.apply(&on_8080.spec(ports).pod(json!({"hostAliases": [{"ip": "127.0.0.2"}]})).named("game")).await?;
    let ready = t.wait_for_state("game", "Ready").await?;
    let url = format!("ws://{}:{}", ready.text("/status/address"), ready["status"]["ports"][0]["port"]);
    assert_eq!(t.join(&url).await?.play().await?, 1);

    let pod = t.get("Pod", "game").await?;
    let (sidecar, game) = (&pod["spec"]["initContainers"][0], &pod["spec"]["containers"][0]);
    assert_eq!(pod.text("/metadata/ownerReferences/0/uid"), server.uid());
    assert_eq!((sidecar.text("/name"), sidecar.text("/restartPolicy")), ("agones-gameserver-sidecar", "Always"));
    assert!(sidecar.text("/volumeMounts/0/mountPath").ends_with("serviceaccount"));
    assert_eq!((&game["volumeMounts"], &game["livenessProbe"]), (&Value::Null, &Value::Null));
    assert_eq!(pod.text("/spec/hostAliases/0/ip"), "127.0.0.2");
    assert_eq!(
        pod["spec"]["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"][0]["weight"],
        100
    );

    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "game"}});
    let path = format!("/api/v1/namespaces/{}/pods/game/eviction", t.namespace);
    eventually("the budget to count the pod", async || {
        // Kubernetes takes up to 30 s to notice a new CRD, and then looks at a budget again only when it changes.
        let nudge = json!({"metadata": {"annotations": {"nudge": fastrand::u64(..).to_string()}}});
        let budget = t.patch("PodDisruptionBudget", BUDGET, nudge).await?;
        ensure!(budget["status"]["currentHealthy"] == 1, "it is {budget}");
        Ok(())
    })
    .await?;
    let refusal = t.kubectl_with_input(&["create", "--raw", &path, "-f", "-"], &eviction.to_string()).await;
    assert!(refusal.is_err_and(|error| format!("{error:#}").contains("disruption budget")));
    Ok(())
}

const BUDGET: &str = "agones-gameserver-safe-to-evict-false";

async fn a_games_exit_ends_the_server_while_its_pod_still_runs(t: &World) -> Result<()> {
    let other = json!({"name": "other", "image": image::GAME, "env": [{"name": "PORT", "value": "7000"}]});
    let containers = json!({"containers": [{"name": "game", "image": image::PUPPET}, other]});
    let server = Server::real().spec(json!({"container": "game"})).pod(containers);
    for (name, code) in [("crashes", 3), ("finishes", 0)] {
        t.apply(&server.named(name)).await?;
        t.wait_for_state(name, "Ready").await?;
        t.puppet(name).await?.exit(code).await?;
    }
    t.wait_for_state("crashes", "Unhealthy").await?;
    t.wait_for_warning("crashes", "exited with code 3").await?;
    assert_eq!(t.get("Pod", "crashes").await?.text("/status/phase"), "Running");
    t.wait_until_gone("GameServer", "finishes").await
}

async fn a_sidecar_restart_costs_no_match(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).named("game")).await?;
    t.wait_for("GameServer", "game", |server| server.is_ready() && server.is_routed()).await?;
    let server = t.set_state("game", "Allocated").await?;
    let mut player = t.join(server.url()).await?;
    assert_eq!(player.play().await?, 1);

    let pod = t.get("Pod", "game").await?;
    let sidecar = pod.text("/status/initContainerStatuses/0/containerID").trim_start_matches("containerd://");
    Command::new("ctr").args(["--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", sidecar]).text()?;
    t.wait_for("Pod", "game", |pod| pod["status"]["initContainerStatuses"][0]["restartCount"] == 1).await?;

    let puppet = t.puppet("game").await?;
    let label = json!({"key": "survived", "value": "yes"});
    eventually("the new sidecar", async || puppet.sdk(Method::PUT, "/metadata/label", label.clone()).await).await?;
    let is_settled = |server: &Value| server.label("agones.dev/sdk-survived").is_some() && server.is_routed();
    assert_eq!(t.wait_for("GameServer", "game", is_settled).await?.state(), "Allocated");
    assert_eq!(player.play().await?, 2);
    Ok(())
}

async fn a_game_that_never_pings_fails_but_an_image_pull_does_not_count(t: &World) -> Result<()> {
    let impatient =
        Server::real().spec(json!({"health": {"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 1}}));
    t.apply(&impatient.clone().container(json!({"image": "localhost/absent:1"})).named("pulling")).await?;
    t.wait_for_warning("pulling", "image cannot be pulled").await?;
    // It starts later and has the same limits, so by its failure the other is long overdue.
    t.apply(&impatient.behaving(&["--never-ready", "--never-ping"]).named("silent")).await?;
    t.wait_for_state("silent", "Unhealthy").await?;
    t.wait_for_warning("silent", "health pings").await?;
    assert_eq!(t.get("GameServer", "pulling").await?.state(), "Scheduled");
    Ok(())
}

async fn a_deleted_or_evicted_pod_makes_the_server_unhealthy(t: &World) -> Result<()> {
    for name in ["deleted", "evicted"] {
        t.apply(&Server::simulated().named(name)).await?;
        t.wait_for_state(name, "Ready").await?;
        t.set_state(name, "Allocated").await?;
    }
    t.delete("Pod", "deleted").await?;
    t.patch("Pod", "evicted/status", json!({"status": {"phase": "Failed", "reason": "Evicted"}})).await?;
    for (name, cause) in [("deleted", "pod was deleted"), ("evicted", "Evicted")] {
        let server = t.wait_for_state(name, "Unhealthy").await?;
        assert!(server.annotation("stadion.dev/problem").is_some_and(|problem| problem.contains(cause)), "{server}");
    }
    Ok(())
}

async fn a_node_that_loses_its_address_for_a_moment_costs_no_server(t: &World) -> Result<()> {
    let node = simulated::add_node(t, 201, Some("moving")).await?;
    let server = Server::real().pod(json!({"nodeName": node}));
    t.apply(&server.named("match")).await?;
    t.apply(&server.behaving(&["--never-ready"]).named("starting")).await?;
    t.wait_for_state("match", "Ready").await?;
    let before = t.set_state("match", "Allocated").await?;
    t.wait_for_state("starting", "Scheduled").await?;
    for address in ["192.0.2.250", "192.0.2.201"] {
        let addresses = json!([{"type": "InternalIP", "address": address}]);
        t.patch("Node", &format!("{node}/status"), json!({"status": {"addresses": addresses}})).await?;
        t.wait_for("GameServer", "starting", |server| server.text("/status/address") == address).await?;
    }
    assert_eq!(t.get("GameServer", "match").await?["status"], before["status"]);
    Ok(())
}

async fn a_development_server_is_ready_with_no_pod(t: &World) -> Result<()> {
    let ports = json!({"ports": [{"name": "web", "portPolicy": "Static", "hostPort": 7777}]});
    t.apply(&Server::real().annotation("agones.dev/dev-address", "192.0.2.99").spec(ports).named("laptop")).await?;
    let status = t.wait_for_state("laptop", "Ready").await?["status"].take();
    assert_eq!((status.text("/address"), status.text("/nodeName")), ("192.0.2.99", "192.0.2.99"));
    assert_eq!(status["ports"][0]["port"], 7777);
    assert_eq!(t.find("Pod", "laptop").await?, None);
    t.delete("GameServer", "laptop").await?;
    t.wait_until_gone("GameServer", "laptop").await
}

async fn a_namespace_gets_its_account_binding_and_budget_back(t: &World) -> Result<()> {
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    for (kind, name) in
        [("ServiceAccount", "stadion-sdk"), ("RoleBinding", "stadion-sdk"), ("PodDisruptionBudget", BUDGET)]
    {
        let before = t.get(kind, name).await?;
        t.delete(kind, name).await?;
        t.wait_for(kind, name, |after| after.uid() != before.uid()).await?;
    }
    Ok(())
}

async fn managed_fields_are_dropped_only_where_they_name_nobody_else(t: &World) -> Result<()> {
    t.apply(&Server::simulated().set("arena", 1)).await?;
    let member = t.wait_for_servers(1, Value::is_ready).await?.remove(0);
    assert_eq!(member["metadata"]["managedFields"], Value::Null);

    // Server-side apply removes a label only if it remembers who set it.
    t.apply(&Server::simulated().label("map", "dunes").named("own")).await?;
    t.wait_for_state("own", "Ready").await?;
    let applied = t.get("GameServer", "own").await?;
    let owns_label = |entry: &Value| entry["fieldsV1"]["f:metadata"]["f:labels"]["f:map"].is_object();
    let managers = applied["metadata"]["managedFields"].as_array().context("there are no managed fields")?;
    assert!(managers.iter().any(|entry| entry["operation"] == "Apply" && owns_label(entry)));
    Ok(())
}

async fn a_refused_pod_puts_the_server_in_error(t: &World) -> Result<()> {
    t.apply(&Server::simulated().pod(json!({"serviceAccountName": "absent"})).named("no-account")).await?;
    let stranger = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "taken"}});
    let stranger = t.apply(&merged(stranger, Server::simulated().template()["spec"]["template"].take())).await?;
    t.apply(&Server::simulated().named("taken")).await?;
    for (name, cause) in [("no-account", "absent"), ("taken", "unrelated pod")] {
        assert!(t.wait_for_state(name, "Error").await?.annotation("agones.dev/errored-at").is_some());
        t.wait_for_warning(name, cause).await?;
    }
    t.delete("GameServer", "taken").await?;
    t.wait_until_gone("GameServer", "taken").await?;
    let after = t.get("Pod", "taken").await?;
    assert!(after.uid() == stranger.uid() && !after.is_deleting());
    Ok(())
}

async fn a_stale_cache_does_not_fail_an_allocated_server(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    t.set_state("game", "Allocated").await?;
    // To a watch that selects by label, this looks exactly like a deletion.
    t.patch("Pod", "game", json!({"metadata": {"labels": {"agones.dev/role": null}}})).await?;
    t.wait_for("Pod", "game", |pod| pod.label("agones.dev/role").is_some()).await?;
    proxy.settled().await?;
    assert_eq!(t.get("GameServer", "game").await?.state(), "Allocated");
    Ok(())
}

async fn an_invalid_server_goes_to_error_and_says_why(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    let with_port = |port| Server::simulated().spec(json!({"ports": [port]}));
    for (name, server, cause) in [
        ("host-port", with_port(json!({"containerPort": 1, "hostPort": 2})), "spec.ports[0].hostPort: cannot be set"),
        (
            "range",
            with_port(json!({"containerPort": 1, "range": "absent"})),
            "spec.ports[0].range: there is no port range",
        ),
        (
            "shape",
            Server::simulated().pod(json!({"containers": "game"})),
            "spec.template.spec.containers: invalid type",
        ),
        ("image", Server::simulated().container(json!({"image": null})), "spec.containers[0].image: Required"),
    ] {
        t.apply(&server.named(name)).await?;
        t.wait_for_state(name, "Error").await?;
        t.wait_for_warning(name, cause).await?;
    }
    proxy.settled().await?;
    assert_eq!(t.list("Pod").await?, [] as [Value; 0]);
    Ok(())
}

async fn an_unreadable_server_affects_no_other(t: &World) -> Result<()> {
    // The schema allows this time, but it is beyond the range of our clock.
    let unreadable = json!({"status": {"reservedUntil": "9999-12-31T23:59:59Z"}});
    t.apply(&merged(Server::simulated().named("listed"), unreadable.clone())).await?;
    let _controller = t.controller(&[]).await?;
    t.apply(&merged(Server::simulated().named("watched"), unreadable)).await?;
    t.apply(&Server::simulated().named("good")).await?;
    t.wait_for_state("good", "Ready").await?;
    for name in ["listed", "watched"] {
        t.wait_for_warning(name, "ignores this object").await?;
        t.patch("GameServer", name, json!({"status": {"reservedUntil": null}})).await?;
        t.wait_for_state(name, "Ready").await?;
    }
    Ok(())
}
