//! Taking over from Agones, and never running beside its controller.

use crate::{startup::complaint, support::prelude::*};

tests! {
    stadion_acts_only_while_agones_is_stopped [own_controller],
    servers_and_pods_that_agones_left_are_kept [own_controller],
}

async fn stadion_acts_only_while_agones_is_stopped(t: &World) -> Result<()> {
    let labels = json!({"agones.dev/role": "controller"});
    let pod = json!({"nodeSelector": {"pool": "absent"}, "containers": [{"name": "agones", "image": image::PUPPET}]});
    t.apply(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "agones-controller"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }))
    .await?;
    let flag = format!("--agones-namespace={}", t.namespace);
    let running = t.controller(&[&flag]).await?;
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;

    t.scale("Deployment", "agones-controller", 1).await?;
    let advice = format!("Agones is running: scale the Deployment {}/agones-controller to zero", t.namespace);
    let line = complaint(running).await?;
    assert!(line.contains(&advice), "{line}");

    let proxy = t.api_proxy().await?;
    let line = complaint(t.spawn_controller(Some(&proxy), &[&flag]).await?).await?;
    assert!(line.contains(&advice), "{line}");
    assert!(!proxy.requests().iter().any(|request| ["gameservers", "leases"].contains(&request.resource())));
    t.controller(&[&flag, "--companion"]).await.map(drop)
}

fn owned_by(owner: &Value) -> Value {
    json!([{"apiVersion": "agones.dev/v1", "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true}])
}

/// A server of `set` and its running pod, which has Agones' sidecar and a liveness probe that points at it.
async fn leave_server(t: &World, set: &Value, state: &str, port: u16) -> Result<()> {
    let name = state.to_lowercase();
    let version = json!({"agones.dev/sdk-version": "1.61.0"});
    let ports = json!([{"name": "web", "portPolicy": "Dynamic", "container": "game", "containerPort": 7654, "hostPort": port, "protocol": "TCP"}]);
    let metadata = json!({
        "labels": {"agones.dev/fleet": "arena", "agones.dev/gameserverset": set.name()},
        "annotations": version, "finalizers": ["agones.dev/controller"], "ownerReferences": owned_by(set),
    });
    let server = Server::simulated().spec(json!({"container": "game", "ports": ports})).named(&name);
    let mut server = merged(server, json!({"metadata": metadata}));
    let status = json!({"state": "Starting", "addresses": null, "ports": null, "reservedUntil": null, "players": null});
    server["status"] = status.clone();
    let server = t.create(&server).await?;
    // On the way back, Agones' webhook adds these nulls too late for the API server to drop them.
    for (field, value) in status.as_object().into_iter().flatten() {
        assert_eq!(server["status"].get(field), Some(value), "the CRD does not allow a null {field}");
    }

    let game = json!({
        "name": "game", "image": image::PUPPET, "args": ["--never-ready"],
        "ports": [{"containerPort": 7654, "hostPort": port}],
        "livenessProbe": {"httpGet": {"path": "/gshealthz", "port": 8080}},
    });
    let containers = json!({
        "restartPolicy": "Never", "containers": [game],
        "initContainers": [{"name": "agones-gameserver-sidecar", "image": "agones-sdk", "restartPolicy": "Always"}],
    });
    let metadata = json!({
        "name": name, "ownerReferences": owned_by(&server),
        "labels": {"agones.dev/role": "gameserver", "agones.dev/gameserver": name},
        "annotations": merged(version, json!({"agones.dev/container": "game"})),
    });
    let spec = merged(simulated::placement(), containers);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    eventually("the namespace to admit pods", async || t.create(&pod).await).await?;
    let pod = t.wait_for("Pod", &name, |pod| pod["status"]["phase"] == "Running").await?;
    let node = t.get("Node", pod.text("/spec/nodeName")).await?;
    let status = json!({
        "state": state, "nodeName": node.name(), "address": node.text("/status/addresses/0/address"),
        "ports": [{"name": "web", "port": port}],
    });
    t.patch("GameServer", &name, json!({"status": status})).await.map(drop)
}

async fn servers_and_pods_that_agones_left_are_kept(t: &World) -> Result<()> {
    let states = ["Allocated", "Ready", "RequestReady", "Reserved", "Scheduled"];
    let fleet = t.create(&Server::simulated().fleet("arena", states.len())).await?;
    let metadata = json!({"labels": {"agones.dev/fleet": "arena"}, "ownerReferences": owned_by(&fleet)});
    let set = merged(Server::simulated().set("arena-x7k2p", states.len()), json!({"metadata": metadata}));
    let set = t.create(&set).await?;
    for (state, port) in states.into_iter().zip(t.ports.clone()) {
        leave_server(t, &set, state, port).await?;
    }

    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.wait_for("Fleet", "arena", |fleet| fleet["status"]["readyReplicas"] == 2).await?;
    proxy.settled().await?;
    let servers = t.list("GameServer").await?;
    let found = Vec::from_iter(servers.iter().map(Value::state));
    assert_eq!(found, ["Allocated", "Ready", "Ready", "Reserved", "Scheduled"]);
    let replaces = |request: &ApiRequest| {
        [Method::POST, Method::DELETE].contains(&request.method)
            && ["pods", "gameservers", "gameserversets"].contains(&request.resource())
    };
    assert!(!proxy.requests().iter().any(replaces), "something was created or deleted");

    t.scale("Fleet", "arena", states.len() + 1).await?;
    let servers = t.wait_for_servers(states.len() + 1, |server| !server.text("/status/nodeName").is_empty()).await?;
    let ports = std::collections::HashSet::<_>::from_iter(servers.iter().map(|s| &s["spec"]["ports"][0]["hostPort"]));
    assert_eq!(ports.len(), servers.len(), "a host port was given twice");
    Ok(())
}
