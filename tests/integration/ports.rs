//! Host ports.

use std::collections::BTreeSet;

use crate::support::prelude::*;

tests! {
    each_port_policy_reaches_the_pod_and_the_status [own_controller],
    ports_survive_a_restart_outrun_the_nodes_and_come_back [own_controller],
    a_fleets_server_does_not_wait_for_a_shared_port_while_another_is_free [own_controller],
    host_network_servers_share_a_node [containers],
}

async fn each_port_policy_reaches_the_pod_and_the_status(t: &World) -> Result<()> {
    let first = *t.ports.start();
    let ranges = [format!("--port-range={first}-{}", first + 9), format!("--port-range=extra={0}-{0}", first + 10)];
    let _controller = t.controller(&[&ranges[0], &ranges[1]]).await?;
    let ports = json!([
        {"name": "dynamic", "containerPort": 1},
        {"name": "both", "containerPort": 2, "protocol": "TCPUDP"},
        {"name": "static", "containerPort": 3, "portPolicy": "Static", "hostPort": first + 20},
        {"name": "passthrough", "portPolicy": "Passthrough"},
        {"name": "none", "containerPort": 5, "portPolicy": "None", "protocol": "TCP"},
        {"name": "ranged", "containerPort": 6, "range": "extra"},
    ]);
    t.apply(&Server::simulated().spec(json!({"ports": ports})).named("game")).await?;
    let (server, pod) = (t.wait_for_state("game", "Ready").await?, t.get("Pod", "game").await?);

    let expected = [
        ("dynamic", 1, Some(first), "UDP"),
        ("both-tcp", 2, Some(first + 1), "TCP"),
        ("static", 3, Some(first + 20), "UDP"),
        ("passthrough", first + 2, Some(first + 2), "UDP"),
        ("none", 5, None, "TCP"),
        ("ranged", 6, Some(first + 10), "UDP"),
        ("both-udp", 2, Some(first + 1), "UDP"),
    ];
    let in_status = expected.map(|(name, inner, host, _)| json!({"name": name, "port": host.unwrap_or(inner)}));
    let in_pod = expected.map(|(_, inner, host, protocol)| {
        merged(json!({"containerPort": inner, "protocol": protocol}), json!({"hostPort": host}))
    });
    assert_eq!(server["status"]["ports"], json!(in_status));
    assert_eq!(pod["spec"]["containers"][0]["ports"], json!(in_pod));
    assert_eq!(pod.annotation("agones.dev/container-passthrough-port-assignment"), Some(r#"{"game":[3]}"#));
    Ok(())
}

async fn ports_survive_a_restart_outrun_the_nodes_and_come_back(t: &World) -> Result<()> {
    let first = *t.ports.start();
    let mut controller = t.controller(&[&format!("--port-range={first}-{}", first + 2)]).await?;
    let on_one_node = Server::simulated().pod(json!({"nodeSelector": {"kubernetes.io/hostname": "sim-2"}}));
    let start = async |name| {
        t.apply(&on_one_node.named(name)).await?;
        anyhow::Ok(t.wait_for_state(name, "Ready").await?["status"]["ports"][0]["port"].to_string())
    };
    let (a, b) = (start("a").await?, start("b").await?);
    controller.restart().await?;
    assert_eq!(BTreeSet::from([&a, &b, &start("c").await?]).len(), 3);

    t.delete("GameServer", "b").await?;
    t.wait_until_gone("GameServer", "b").await?;
    assert_eq!(start("d").await?, b);

    // A Pending pod is what makes a cluster autoscaler add a node.
    t.apply(&on_one_node.named("beyond")).await?;
    t.wait_for_warning("beyond", "free ports").await?;
    assert_eq!(t.get("Pod", "beyond").await?.text("/status/phase"), "Pending");
    Ok(())
}

async fn a_fleets_server_does_not_wait_for_a_shared_port_while_another_is_free(t: &World) -> Result<()> {
    let first = *t.ports.start();
    let _controller = t.controller(&[&format!("--port-range={first}-{}", first + 1)]).await?;
    let on_one_node = Server::simulated().pod(json!({"nodeSelector": {"kubernetes.io/hostname": "sim-2"}}));
    for name in ["a", "b"] {
        t.apply(&on_one_node.named(name)).await?;
        t.wait_for_state(name, "Ready").await?;
    }
    t.apply(&on_one_node.fleet("arena", 1)).await?;
    let port = |server: &Value| server["spec"]["ports"][0]["hostPort"].clone();
    let servers = t.wait_for_servers(3, |server| port(server).is_u64()).await?;
    let waiting = servers.iter().find(|server| server.name().starts_with("arena")).context("there is none")?;
    t.wait_for_warning(waiting.name(), "free ports").await?;

    let other = servers.iter().find(|server| port(server) != port(waiting)).context("all have one port")?;
    t.delete("GameServer", other.name()).await?;
    t.wait_until_gone("GameServer", other.name()).await?;
    let ready = t.wait_for_servers(2, Value::is_ready).await?;
    assert!(ready.iter().any(|server| server.name().starts_with("arena") && port(server) == port(other)), "{ready:?}");
    Ok(())
}

async fn host_network_servers_share_a_node(t: &World) -> Result<()> {
    for (name, port) in [("a", t.ports.start() + 10), ("b", t.ports.start() + 20)] {
        let ports = json!([{"portPolicy": "Static", "containerPort": port, "hostPort": port, "protocol": "TCP"}]);
        let server = Server::real().container(json!({"env": [{"name": "PORT", "value": port.to_string()}]}));
        t.apply(&server.spec(json!({"ports": ports})).pod(json!({"hostNetwork": true})).named(name)).await?;
    }
    for server in t.wait_for_servers(2, Value::is_ready).await? {
        let seen = t.puppet(server.name()).await?.sdk(Method::GET, "/gameserver", Value::Null).await?;
        assert_eq!(seen.text("/object_meta/name"), server.name());
    }
    Ok(())
}
