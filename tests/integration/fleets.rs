//! Fleets and their rollouts.

use futures::StreamExt;
use stadion::api::Timestamp;

use crate::support::prelude::*;

tests! {
    kubectl_scales_a_fleet_that_reports_totals_and_takes_its_servers_when_deleted,
    a_rolling_update_keeps_its_bounds_and_spares_taken_servers,
    recreate_removes_the_old_servers_without_waiting_for_new_ones,
    a_stalled_rollout_says_why_keeps_the_old_servers_and_can_be_undone [own_controller],
    a_fleet_that_agones_left_is_taken_over_with_no_rollout [own_controller],
    a_blind_controller_makes_one_set_with_the_template_as_written [own_controller],
    allocations_are_counted_once_across_a_restart [own_controller],
    an_invalid_fleet_says_why_and_changes_nothing [own_controller],
    only_a_server_that_is_unroutable_by_itself_is_replaced [own_controller],
    ready_servers_leave_a_cordoned_node_once_there_is_another [own_controller, alone],
}

fn version(number: &str) -> Server {
    Server::simulated().label("version", number)
}

fn is_version(server: &Value, number: &str) -> bool {
    server.label("version") == Some(number) && server.is_ready()
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Value::name).collect()
}

async fn wait_for_fleet(t: &World, condition: impl Fn(&Value) -> bool) -> Result<Value> {
    let is_current = |fleet: &Value| fleet["status"]["observedGeneration"] == fleet["metadata"]["generation"];
    t.wait_for("Fleet", "arena", |fleet| is_current(fleet) && condition(fleet)).await
}

async fn wait_for_sets(t: &World, count: usize) -> Result<Vec<Value>> {
    eventually("the sets", async || {
        Some(t.list("GameServerSet").await?).filter(|sets| sets.len() == count).context("there are more or fewer")
    })
    .await
}

async fn label(t: &World, server: &Value, key: &str, value: &str) -> Result<Value> {
    t.patch("GameServer", server.name(), json!({"metadata": {"labels": {key: value}}})).await
}

async fn kubectl_scales_a_fleet_that_reports_totals_and_takes_its_servers_when_deleted(t: &World) -> Result<()> {
    let usage = json!({"counters": {"rooms": {"count": 1, "capacity": 4}}, "lists": {"players": {"capacity": 8}}});
    t.apply(&Server::simulated().spec(usage).fleet("arena", 0)).await?;
    wait_for_fleet(t, |fleet| fleet["status"]["counters"]["rooms"]["capacity"] == 0).await?;
    t.kubectl(&["scale", "flt", "arena", "--replicas=3"]).await?;
    t.kubectl(&["wait", "fleet/arena", "--for=condition=Ready", "--timeout=120s"]).await?;
    let selector = t.get("Fleet", "arena/scale").await?["status"]["selector"].take();
    let servers = t.select("GameServer", selector.as_str().context("there is no selector")?).await?;
    assert_eq!(
        (selector, servers.iter().filter(|server| server.is_ready()).count()),
        (json!("agones.dev/fleet=arena"), 3)
    );

    t.set_state(servers[0].name(), "Allocated").await?;
    t.patch("GameServer", servers[2].name(), json!({"status": {"lists": {"players": {"values": ["a"]}}}})).await?;
    let status = wait_for_fleet(t, |fleet| fleet["status"]["lists"]["players"]["count"] == 1).await?["status"].take();
    assert_eq!(
        status["counters"]["rooms"],
        json!({"count": 3, "capacity": 12, "allocatedCount": 1, "allocatedCapacity": 4})
    );
    assert_eq!(["allocatedReplicas", "routableReplicas", "allocations"].map(|field| &status[field]), [1, 2, 1]);

    // By age and name the other would go.
    let fullest_first = json!([{"type": "List", "key": "players", "order": "Ascending"}]);
    t.patch(
        "Fleet",
        "arena",
        json!({"spec": {"replicas": 2, "scheduling": "Distributed", "priorities": fullest_first}}),
    )
    .await?;
    assert_eq!(names(&t.wait_for_servers(2, |_| true).await?), names(&servers[..2]));

    t.delete("Fleet", "arena").await?;
    t.wait_for_servers(0, |_| true).await?;
    wait_for_sets(t, 0).await.map(drop)
}

async fn a_rolling_update_keeps_its_bounds_and_spares_taken_servers(t: &World) -> Result<()> {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    let spec = json!({"spec": {"strategy": strategy, "allocationOverflow": {"labels": {"outdated": "true"}}}});
    t.apply(&merged(version("1").fleet("arena", 7), spec.clone())).await?;
    let old = t.wait_for_servers(7, Value::is_ready).await?;
    t.set_state(old[0].name(), "Allocated").await?;
    t.set_state(old[1].name(), "Reserved").await?;
    label(t, &old[2], "stadion.dev/ops-state", "Maintaining").await?;
    label(t, &old[3], "stadion.dev/update-priority", "0").await?;
    label(t, &old[6], "stadion.dev/update-priority", "9").await?;
    label(t, &old[3], "stadion.dev/deletion-priority", "9").await?;
    wait_for_fleet(t, |fleet| fleet["status"]["maintainingReplicas"] == 1).await?;

    let (mut changes, mut present, mut removed) =
        (t.watch("GameServer").await?, std::collections::HashMap::new(), Vec::new());
    while present.len() < 7 {
        let (server, _) = changes.next().await.context("the watch ended")?;
        present.insert(server.name().to_owned(), server);
    }
    t.apply(&merged(version("2").fleet("arena", 7), spec)).await?;
    while present.len() > 7 || present.values().filter(|server| is_version(server, "2")).count() < 4 {
        let (server, is_gone) = changes.next().await.context("the watch ended")?;
        if is_gone || server.is_deleting() || server.state() == "Shutdown" {
            removed.extend(present.remove(server.name()));
        } else {
            present.insert(server.name().to_owned(), server);
        }
        // One Ready server is under maintenance, and of the other four one may be missing.
        let ready = present.values().filter(|server| server.is_ready()).count();
        assert!(present.len() <= 8 && ready >= 4, "{ready} of {} are Ready", present.len());
    }
    assert_eq!(removed.len(), 4);
    assert!(names(&removed[..2]).contains(&old[6].name()), "the highest update priority went late");
    t.wait_for("GameServer", old[0].name(), |server| server.label("outdated").is_some()).await?;
    wait_for_fleet(t, |fleet| fleet.condition("Ready")["status"] == "True" && fleet["status"]["updatedReplicas"] == 4)
        .await?;

    for server in &old[..3] {
        t.delete("GameServer", server.name()).await?;
    }
    t.wait_for_servers(7, |server| is_version(server, "2")).await?;
    wait_for_sets(t, 1).await.map(drop)
}

async fn recreate_removes_the_old_servers_without_waiting_for_new_ones(t: &World) -> Result<()> {
    let recreate = json!({"spec": {"strategy": {"type": "Recreate"}}});
    t.apply(&merged(version("1").fleet("arena", 3), recreate.clone())).await?;
    let old = t.wait_for_servers(3, Value::is_ready).await?;
    t.set_state(old[0].name(), "Allocated").await?;
    t.apply(&merged(version("2").behaving(&["--never-ready"]).fleet("arena", 3), recreate)).await?;
    let servers =
        t.wait_for_servers(3, |server| server.label("version") == Some("2") || server.name() == old[0].name()).await?;
    assert_eq!(servers.iter().filter(|server| server.state() == "Allocated").count(), 1);
    Ok(())
}

async fn a_stalled_rollout_says_why_keeps_the_old_servers_and_can_be_undone(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&["--stuck-after=2s"]).await?;
    t.apply(&version("1").fleet("arena", 4)).await?;
    let old = t.wait_for_servers(4, Value::is_ready).await?;
    let stalls_with = async |server: Server, reason: &str| {
        t.apply(&server.fleet("arena", 4)).await?;
        wait_for_fleet(t, |fleet| {
            fleet.condition("Progressing")["reason"] == "Stalled"
                && fleet.condition("ReplicaFailure")["reason"] == reason
        })
        .await
    };
    let broken_route = version("2").annotation("octops.io/gameserver-ingress-mode", "domain");
    let fleet = stalls_with(broken_route, "NotRoutable").await?;
    assert!(fleet.condition("Progressing").text("/message").contains("gameserver-ingress-domain"), "{fleet}");
    stalls_with(version("3").behaving(&["--never-ready"]), "NeverReady").await?;
    proxy.settled().await?;
    assert_eq!(names(&t.select("GameServer", "version=1").await?), names(&old));

    t.apply(&version("1").fleet("arena", 4)).await?;
    assert_eq!(names(&t.wait_for_servers(4, |server| is_version(server, "1")).await?), names(&old));
    wait_for_sets(t, 1).await?;
    stalls_with(version("4").pod(json!({"nodeSelector": {"no": "such-node"}})), "Unschedulable").await.map(drop)
}

async fn a_fleet_that_agones_left_is_taken_over_with_no_rollout(t: &World) -> Result<()> {
    let with_cpu = |cpu: Value| version("1").container(json!({"resources": {"requests": {"cpu": cpu}}}));
    let fleet = t.create(&with_cpu(json!(0.5)).pod(json!({"hostNetwork": false})).fleet("arena", 2)).await?;
    let go_spec = json!({"health": {}, "sdkServer": {}, "template": {"metadata": {}}});
    let mut set = with_cpu(json!("500m")).spec(go_spec).set("arena-x7k2p", 2);
    set["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    set["metadata"]["labels"] = json!({"agones.dev/fleet": "arena"});
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": "agones.dev/v1", "kind": "Fleet", "name": "arena", "uid": fleet.uid(), "controller": true}]);
    t.create(&set).await?;
    t.create(&merged(set, json!({"metadata": {"name": "arena-duplicate"}, "spec": {"replicas": 0}}))).await?;

    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    wait_for_fleet(t, |fleet| fleet["status"]["readyReplicas"] == 2).await?;
    t.apply(&with_cpu(json!("0.50")).fleet("arena", 2)).await?;
    wait_for_fleet(t, |fleet| fleet.condition("Ready")["status"] == "True").await?;
    proxy.settled().await?;
    let sets = t.list("GameServerSet").await?;
    assert_eq!((names(&sets), &sets[0]["metadata"]["generation"]), (vec!["arena-x7k2p"], &json!(1)));
    Ok(())
}

async fn a_blind_controller_makes_one_set_with_the_template_as_written(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    proxy.hold_events(&["gameserversets"]);
    let mut faults = [Fault::Fail(500), Fault::LoseReply].into_iter();
    proxy.intercept(move |r| (r.method == Method::POST && r.resource() == "gameserversets").then(|| faults.next())?);
    let fleet = t.apply(&version("1").annotation("note", "kept").fleet("arena", 2)).await?;
    t.wait_for_servers(2, Value::is_ready).await?;
    proxy.release_events();
    proxy.settled().await?;
    let [set] = &t.list("GameServerSet").await?[..] else { bail!("there is not exactly one set") };
    assert_eq!(set["spec"]["template"], fleet["spec"]["template"]);
    assert_eq!(set["metadata"]["labels"], json!({"agones.dev/fleet": "arena", "version": "1"}));
    assert_eq!(
        merged(set["metadata"]["annotations"].clone(), json!({"stadion.dev/made-for": null})),
        json!({"note": "kept"})
    );
    Ok(())
}

async fn allocations_are_counted_once_across_a_restart(t: &World) -> Result<()> {
    let mut controller = t.controller(&[]).await?;
    t.apply(&version("1").fleet("arena", 3)).await?;
    let servers = t.wait_for_servers(3, Value::is_ready).await?;
    let allocate = async |index: usize| {
        let metadata = json!({"annotations": {"agones.dev/last-allocated": Timestamp::now().to_string()}});
        t.patch("GameServer", servers[index].name(), json!({"metadata": metadata, "status": {"state": "Allocated"}}))
            .await
    };
    allocate(0).await?;
    allocate(0).await?;
    wait_for_fleet(t, |fleet| fleet["status"]["allocations"] == 2).await?;
    controller.stop().await?;
    allocate(1).await?;
    let _successor = t.controller(&[]).await?;
    wait_for_fleet(t, |fleet| fleet["status"]["allocations"] == 3).await?;
    allocate(2).await?;
    wait_for_fleet(t, |fleet| fleet["status"]["allocatedReplicas"] == 3 && fleet["status"]["allocations"] == 4)
        .await
        .map(drop)
}

async fn an_invalid_fleet_says_why_and_changes_nothing(t: &World) -> Result<()> {
    let _controller = t.controller(&[]).await?;
    t.apply(&version("1").fleet("arena", 1)).await?;
    t.wait_for_servers(1, Value::is_ready).await?;
    t.apply(&version("2").spec(json!({"ports": [{"name": "web"}]})).fleet("arena", 3)).await?;
    t.wait_for_warning("arena", "spec.template.spec.ports[0].containerPort").await?;
    wait_for_fleet(t, |fleet| fleet.condition("Ready")["reason"] == "Invalid").await?;
    let sets = t.list("GameServerSet").await?;
    assert_eq!((sets.len(), &sets[0]["spec"]["replicas"]), (1, &json!(1)));

    let error = t.apply(&version("1").fleet("vast", 100_001)).await.err().context("it was accepted")?;
    assert!(format!("{error:#}").contains("100000"), "{error:#}");
    Ok(())
}

async fn only_a_server_that_is_unroutable_by_itself_is_replaced(t: &World) -> Result<()> {
    let _controller = t.controller(&["--stuck-after=2s"]).await?;
    let routed = Server::simulated().domain_route(&t.domain);
    t.apply(&Server::simulated().annotation("octops.io/gameserver-ingress-mode", "domain").fleet("broken", 2)).await?;
    t.apply(&routed.fleet("arena", 3)).await?;
    let before = t
        .wait_for_servers(5, |server| server.is_ready() && (server.is_routed() || server.name().starts_with("broken")))
        .await?;
    label(t, &before[0], "stadion.dev/network-disabled", "true").await?;
    t.wait_for("GameServer", before[0].name(), |server| !server.is_routed()).await?;
    let unready = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": null});
    t.patch("Pod", &format!("{}/status", before[1].name()), json!({"status": unready})).await?;
    t.wait_for("GameServer", before[1].name(), |server| !server.is_routed()).await?;

    let after = t.wait_for_servers(5, |server| server.is_ready() && server.name() != before[1].name()).await?;
    assert_eq!(names(&after).iter().filter(|name| names(&before).contains(name)).count(), 4);
    t.wait_for_warning(before[1].text("/metadata/ownerReferences/0/name"), "stayed unroutable").await.map(drop)
}

async fn ready_servers_leave_a_cordoned_node_once_there_is_another(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    let add_node = async |number| {
        let node = simulated::add_node(t, number, Some("simulated")).await?;
        t.patch("Node", &node, json!({"metadata": {"labels": {"pool": t.namespace}}})).await.map(|_| node)
    };
    let first = add_node(211).await?;
    t.apply(&Server::simulated().pod(json!({"nodeSelector": {"pool": t.namespace}})).fleet("arena", 3)).await?;
    let old = t.wait_for_servers(3, Value::is_ready).await?;
    t.set_state(old[0].name(), "Allocated").await?;
    t.kubectl(&["cordon", &first]).await?;
    t.wait_for_servers(4, |_| true).await?;
    proxy.settled().await?;
    assert_eq!(t.list("GameServer").await?.iter().filter(|server| names(&old).contains(&server.name())).count(), 3);

    let second = add_node(212).await?;
    let has_moved = |server: &Value| server.is_ready() && server.text("/status/nodeName") == second;
    t.wait_for_servers(3, |server| has_moved(server) || server.state() == "Allocated").await?;
    for node in [first, second] {
        t.delete("Node", &node).await?;
    }
    Ok(())
}
