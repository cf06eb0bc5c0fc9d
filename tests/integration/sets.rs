//! GameServerSets.

use std::collections::BTreeSet;

use crate::support::prelude::*;

tests! {
    kubectl_scales_a_set_and_taken_servers_stay,
    packed_scale_down_empties_the_least_used_node [own_controller],
    failed_servers_are_replaced,
    a_crash_loop_is_slowed_reported_and_ends_by_itself,
    a_deleted_set_takes_its_servers_unless_they_are_orphaned,
    two_hundred_routed_servers_cost_exactly_their_writes_and_then_nothing [own_controller, slow],
    a_blind_controller_does_not_overshoot [own_controller],
    a_server_allocated_a_moment_ago_is_not_removed [own_controller],
    a_set_that_cannot_create_says_why_and_recovers [own_controller],
}

fn is_creation(request: &ApiRequest, resource: &str) -> bool {
    request.method == Method::POST && request.resource() == resource
}

fn names(objects: &[Value]) -> BTreeSet<&str> {
    objects.iter().map(Value::name).collect()
}

async fn kubectl_scales_a_set_and_taken_servers_stay(t: &World) -> Result<()> {
    let marks = json!({"spec": {"allocationOverflow": {"labels": {"old": "true"}}}});
    t.apply(&merged(Server::simulated().label("mode", "duel").set("arena", 1), marks)).await?;
    t.kubectl(&["scale", "gss", "arena", "--replicas=4"]).await?;
    let servers = t.wait_for_servers(4, |server| server.is_ready() && server.label("mode") == Some("duel")).await?;
    t.kubectl(&["wait", "gsset/arena", "--for=condition=Ready", "--timeout=120s"]).await?;
    t.set_state(servers[0].name(), "Allocated").await?;
    t.set_state(servers[1].name(), "Reserved").await?;

    t.kubectl(&["scale", "gss", "arena", "--replicas=0"]).await?;
    let left = t.wait_for_servers(2, |server| server.state() == "Reserved" || server.label("old").is_some()).await?;
    assert_eq!(names(&left), names(&servers[..2]));
    let counts = |set: &Value| {
        ["", "ready", "reserved", "allocated", "shutdown"].map(|kind| {
            set["status"][if kind.is_empty() { "replicas".into() } else { format!("{kind}Replicas") }].as_u64()
        })
    };
    t.wait_for("GameServerSet", "arena", |set| counts(set) == [2, 0, 1, 1, 0].map(Some)).await?;
    assert_eq!(t.get("GameServerSet", "arena/scale").await?["status"]["selector"], "agones.dev/gameserverset=arena");
    Ok(())
}

async fn packed_scale_down_empties_the_least_used_node(t: &World) -> Result<()> {
    let _controller = t.controller(&[]).await?;
    // With no scheduler of that name, the test places each pod itself.
    t.apply(&Server::simulated().pod(json!({"schedulerName": "test"})).set("arena", 3)).await?;
    let servers = t.wait_for_servers(3, |_| true).await?;
    for (server, node) in servers.iter().zip(["sim-1", "sim-2", "sim-1"]) {
        t.wait_for("Pod", server.name(), |_| true).await?;
        let binding = json!({"metadata": {"name": server.name()}, "target": {"name": node}});
        t.request(Method::POST, "Pod", &format!("/{}/binding", server.name()), Some(&binding)).await?;
    }
    t.wait_for("GameServerSet", "arena", |set| set["status"]["readyReplicas"] == 3).await?;
    t.scale("GameServerSet", "arena", 2).await?;
    t.wait_for_servers(2, |server| server.text("/status/nodeName") == "sim-1").await.map(drop)
}

async fn failed_servers_are_replaced(t: &World) -> Result<()> {
    t.apply(&Server::simulated().set("arena", 2)).await?;
    let before = t.wait_for_servers(2, Value::is_ready).await?;
    t.set_state(before[0].name(), "Unhealthy").await?;
    let long_ago = json!({"annotations": {"agones.dev/errored-at": "2020-01-01T00:00:00Z"}});
    t.patch("GameServer", before[1].name(), json!({"metadata": long_ago, "status": {"state": "Error"}})).await?;
    t.wait_for_servers(2, |server| server.is_ready() && !names(&before).contains(server.name())).await.map(drop)
}

async fn a_crash_loop_is_slowed_reported_and_ends_by_itself(t: &World) -> Result<()> {
    t.apply(&Server::simulated().behaving(&["--never-ready"]).set("arena", 1)).await?;
    let mut births = Vec::<Value>::new();
    for _ in 0..4 {
        let is_new = |server: &Value| server.state() == "Scheduled" && !names(&births).contains(server.name());
        let server = t.wait_for_servers(1, is_new).await?.remove(0);
        t.set_state(server.name(), "Unhealthy").await?;
        births.push(server);
    }
    t.wait_for("GameServerSet", "arena", |set| set.condition("ReplicaFailure")["reason"] == "CrashLoop").await?;
    let last = t.wait_for_servers(1, |server| server.state() == "Scheduled").await?.remove(0);
    let born = |server: &Value| server.text("/metadata/creationTimestamp").parse::<stadion::api::Timestamp>();
    assert!(born(&last)?.duration_since(born(&births[3])?).as_secs() >= 5, "the fourth replacement was not held back");

    t.set_state(last.name(), "RequestReady").await?;
    t.wait_for("GameServerSet", "arena", |set| set.condition("ReplicaFailure")["status"] == "False").await.map(drop)
}

async fn a_deleted_set_takes_its_servers_unless_they_are_orphaned(t: &World) -> Result<()> {
    // The garbage collector takes up to 30 s to notice a new CRD, and until then would orphan nothing.
    let absent = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"});
    t.create(&merged(Server::simulated().named("canary"), json!({"metadata": {"ownerReferences": [absent]}}))).await?;
    t.wait_until_gone("GameServer", "canary").await?;

    for name in ["cascade", "orphan"] {
        t.apply(&Server::simulated().set(name, 3)).await?;
    }
    t.wait_for_servers(6, Value::is_ready).await?;
    t.kubectl(&["delete", "gss", "orphan", "--cascade=orphan"]).await?;
    t.delete("GameServerSet", "cascade").await?;
    t.wait_for_servers(3, |server| server.is_ready() && server.name().starts_with("orphan")).await.map(drop)
}

async fn two_hundred_routed_servers_cost_exactly_their_writes_and_then_nothing(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    // Traefik would take 40 s over so many routes, and load no other test's meanwhile.
    let class = t.trusted_class("example.com/proxy").await?;
    t.apply(&Server::simulated().domain_route(&t.domain).class(&class).set("arena", 200)).await?;
    t.wait_for("GameServerSet", "arena", |set| set["status"]["routableReplicas"] == 200).await?;
    proxy.settled().await?;

    let requests = proxy.requests();
    let stored = |resource: &str| {
        requests
            .iter()
            .filter(|r| r.is_write() && r.resource() == resource && r.status.is_some_and(|code| code < 300))
            .count()
    };
    assert_eq!(["pods", "services", "ingresses"].map(stored), [200; 3]);
    // With those three, the game's RequestReady, and Kubernetes' Endpoints and EndpointSlice, that makes ten.
    assert!(stored("gameservers") <= 4 * 200, "{} writes to 200 servers", stored("gameservers"));

    t.scale("GameServerSet", "arena", 0).await?;
    t.wait_for_servers(0, |_| true).await?;
    assert_eq!(t.list("Pod").await?.len(), 0);
    proxy.settled().await?;
    assert_eq!(proxy.requests().iter().filter(|request| is_creation(request, "gameservers")).count(), 200);
    Ok(())
}

async fn a_blind_controller_does_not_overshoot(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    proxy.hold_events(&["gameservers", "pods"]);
    let mut creations = 0;
    proxy.intercept(move |request| {
        creations += usize::from(is_creation(request, "gameservers"));
        let faults = [Some(Fault::LoseReply), None, None, None, Some(Fault::Fail(500)), None, None];
        faults[creations % faults.len()].filter(|_| is_creation(request, "gameservers"))
    });
    t.apply(&Server::simulated().set("arena", 20)).await?;
    t.wait_for("GameServerSet", "arena", |set| set["status"]["replicas"] == 20).await?;
    let made = t.list("GameServer").await?;
    proxy.release_events();
    assert_eq!(names(&t.wait_for_servers(20, Value::is_ready).await?), names(&made));
    Ok(())
}

async fn a_server_allocated_a_moment_ago_is_not_removed(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().set("arena", 2)).await?;
    let servers = t.wait_for_servers(2, Value::is_ready).await?;
    proxy.settled().await?;
    proxy.hold_events(&["gameservers"]);
    t.set_state(servers[0].name(), "Allocated").await?;
    t.scale("GameServerSet", "arena", 0).await?;
    eventually("a refused removal", async || {
        let is_refused = |request: &ApiRequest| request.body.state() == "Shutdown" && request.status == Some(409);
        proxy.requests().into_iter().find(is_refused).context("there is none")
    })
    .await?;
    proxy.release_events();
    t.wait_for_servers(1, |server| server.state() == "Allocated" && !server.is_deleting()).await.map(drop)
}

async fn a_set_that_cannot_create_says_why_and_recovers(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().spec(json!({"ports": [{"name": "web"}]})).set("invalid", 1)).await?;
    t.wait_for_warning("invalid", "spec.template.spec.ports[0].containerPort").await?;

    proxy.intercept(|request| is_creation(request, "gameservers").then_some(Fault::Fail(403)));
    t.apply(&Server::simulated().set("arena", 2)).await?;
    t.wait_for("GameServerSet", "arena", |set| set.condition("ReplicaFailure")["reason"] == "FailedCreate").await?;
    proxy.intercept(|_| None);
    t.wait_for("GameServerSet", "arena", |set| set.condition("Ready")["status"] == "True").await?;
    assert_eq!(t.list("GameServer").await?.len(), 2);
    Ok(())
}
