//! GameServers for the pods of other workloads.

use crate::support::prelude::*;

tests! {
    a_persistent_world_answers_again_at_the_same_url [containers],
    a_world_goes_with_its_ordinal_or_its_workload,
    under_a_replica_set_a_match_is_scaled_away_last,
    the_server_follows_a_bare_pod_and_never_harms_it,
}

fn workload(kind: &str, replicas: usize, server: &Server) -> Value {
    let mut pod = server.template()["spec"]["template"].take();
    pod["spec"]["containers"][0]["ports"] = json!([{"name": "web", "containerPort": 7654}]);
    let labels = json!({"app": "world", "stadion.dev/adopt": "true"});
    pod["metadata"] = json!({"labels": labels, "annotations": server.template()["metadata"]["annotations"]});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "world"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": "world"}}, "template": pod},
    })
}

async fn a_persistent_world_answers_again_at_the_same_url(t: &World) -> Result<()> {
    t.create(&workload("StatefulSet", 1, &Server::real().domain_route(&t.domain))).await?;
    let before = t.wait_for("GameServer", "world-0", |server| server.is_ready() && server.is_routed()).await?;
    assert_eq!(
        (before.label("app"), &before["status"]["ports"]),
        (Some("world"), &json!([{"name": "web", "port": 7654}]))
    );
    t.join(before.url()).await?.play().await?;
    let pod = t.get("Pod", "world-0").await?;
    assert_eq!((&pod["spec"]["initContainers"], &pod["spec"]["containers"][0]["env"]), (&Value::Null, &Value::Null));

    t.relabel("world-0", json!({"season": "3"})).await?;
    t.set_state("world-0", "Allocated").await?;
    let mut changes = t.watch("GameServer").await?;
    futures::StreamExt::next(&mut changes).await;
    t.delete("Pod", "world-0").await?;
    while futures::StreamExt::next(&mut changes).await.is_some_and(|(server, _)| server.is_routed()) {}
    t.wait_for("Pod", "world-0", |again| again.uid() != pod.uid()).await?;
    let after = t.wait_for("GameServer", "world-0", Value::is_routed).await?;
    assert_eq!((after.uid(), after.url(), after.state()), (before.uid(), before.url(), "Allocated"));
    assert_eq!(after.label("season"), Some("3"));
    t.join(before.url()).await?.play().await.map(drop)
}

async fn a_world_goes_with_its_ordinal_or_its_workload(t: &World) -> Result<()> {
    t.create(&workload("StatefulSet", 2, &Server::simulated())).await?;
    let servers = t.wait_for_servers(2, Value::is_ready).await?;
    let pod = t.get("Pod", "world-0").await?;
    t.relabel("world-0", json!({"stadion.dev/ops-state": "Kill"})).await?;
    let replacement = t.wait_for("Pod", "world-0", |again| again.uid() != pod.uid()).await?;
    let server = t.wait_for_state("world-0", "Ready").await?;
    assert_eq!((server.uid(), server.label("stadion.dev/ops-state")), (servers[0].uid(), None));

    t.scale("StatefulSet", "world", 1).await?;
    t.wait_for_servers(1, |server| server.uid() == servers[0].uid()).await?;
    assert_eq!(t.get("Pod", "world-0").await?.uid(), replacement.uid());
    t.delete("StatefulSet", "world").await?;
    t.wait_for_servers(0, |_| true).await.map(drop)
}

async fn under_a_replica_set_a_match_is_scaled_away_last(t: &World) -> Result<()> {
    t.create(&workload("ReplicaSet", 4, &Server::simulated())).await?;
    let servers = t.wait_for_servers(4, Value::is_ready).await?;
    let cost = |pod: &Value| {
        pod.annotation("controller.kubernetes.io/pod-deletion-cost").and_then(|cost| cost.parse::<i32>().ok())
    };
    t.set_state(servers[2].name(), "Allocated").await?;
    t.relabel(servers[0].name(), json!({"stadion.dev/deletion-priority": "7"})).await?;
    t.wait_for("Pod", servers[2].name(), |pod| cost(pod) > Some(0)).await?;
    t.wait_for("Pod", servers[0].name(), |pod| cost(pod) == Some(-7)).await?;
    t.scale("ReplicaSet", "world", 3).await?;
    t.wait_for_servers(3, |server| server.name() != servers[0].name()).await?;
    t.scale("ReplicaSet", "world", 1).await?;
    t.wait_for_servers(1, |server| server.state() == "Allocated").await.map(drop)
}

async fn the_server_follows_a_bare_pod_and_never_harms_it(t: &World) -> Result<()> {
    let template = workload("Pod", 1, &Server::simulated())["spec"]["template"].take();
    let pod =
        t.create(&merged(template, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "lone"}}))).await?;
    let first = t.wait_for_state("lone", "Ready").await?;
    t.delete("GameServer", "lone").await?;
    t.wait_for("GameServer", "lone", |server| server.uid() != first.uid() && server.is_ready()).await?;
    t.patch("Pod", "lone/status", json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})).await?;
    t.wait_for_state("lone", "Scheduled").await?;

    t.patch("Pod", "lone", json!({"metadata": {"labels": {"stadion.dev/adopt": null}}})).await?;
    t.wait_until_gone("GameServer", "lone").await?;
    let after = t.get("Pod", "lone").await?;
    assert!(after.uid() == pod.uid() && !after.is_deleting());
    Ok(())
}
