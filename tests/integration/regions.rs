//! Allocation across clusters, and the ping service.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use k8s_openapi::ByteString;
use stadion_cluster::{SYSTEM_NAMESPACE, free_port};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream, UdpSocket},
    sync::Notify,
    time::timeout,
};

use crate::{
    allocation::{aggregated::allocation, matchmaker::Replica},
    manifests::render,
    metrics::{scrape, sum},
    status::status,
    support::prelude::*,
};

tests! {
    regions_are_tried_in_turn_and_none_that_fails_takes_two_servers [own_controller],
    a_policy_is_checked_and_stays_in_its_namespace [containers],
    the_charts_ping_answers_http_and_udp [containers],
}

fn policy(name: &str, priority: u8, namespace: &str, endpoint: Option<SocketAddr>) -> Value {
    let endpoints = endpoint.map(|address| [format!("localhost:{}", address.port())]);
    let info =
        json!({"clusterName": name, "namespace": namespace, "allocationEndpoints": endpoints, "secretName": "client"});
    json!({
        "apiVersion": "multicluster.agones.dev/v1", "kind": "GameServerAllocationPolicy",
        "metadata": {"name": name, "labels": {"region": name}},
        "spec": {"priority": priority, "weight": 1, "connectionInfo": merged(json!({}), info)},
    })
}

/// Leads to `target`, and breaks its connections each time that it is told to.
async fn line_to(target: SocketAddr) -> Result<(SocketAddr, Arc<Notify>)> {
    let (listener, cut) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Notify::new()));
    let (address, told) = (listener.local_addr()?, cut.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let told = told.clone();
            tokio::spawn(async move {
                let carry = async { copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await };
                tokio::select! {
                    _ = carry => {}
                    () = told.notified() => {}
                }
            });
        }
    });
    Ok((address, cut))
}

async fn regions_are_tried_in_turn_and_none_that_fails_takes_two_servers(t: &World) -> Result<()> {
    let abroad = World::create(Arc::new(t.cluster.another(&t.namespace).await?), "abroad").await?;
    let authority = t.cluster.layout.authority()?;
    let trusted = json!({"ca.crt": ByteString(authority.certificate.clone().into())});
    abroad.apply(&authority.issue(&["localhost"])?.secret("allocator-tls")).await?;
    abroad.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "allocator-client-ca"}, "data": trusted})).await?;
    let mut far = Replica::start(&abroad, &["--http-unallocated-status-code=404"]).await?;
    let near =
        Replica::start(t, &["--disable-tls", "--http-unallocated-status-code=503", "--remote-allocation-timeout=10s"])
            .await?;
    t.apply(&Server::simulated().fleet("arena", 1)).await?;
    abroad.apply(&Server::simulated().domain_route(&t.domain).fleet("arena", 3)).await?;
    tokio::try_join!(t.wait_for_servers(1, Value::is_ready), abroad.wait_for_servers(3, Value::is_playable))?;

    let ((line, cut), dead) = (line_to(far.address).await?, SocketAddr::from(([127, 0, 0, 1], free_port()?)));
    t.apply(&policy("dead", 0, "any", Some(dead))).await?;
    t.apply(&policy("home", 1, &t.namespace, None)).await?;
    t.apply(&policy("far", 2, &abroad.namespace, Some(line))).await?;
    t.wait_for_warning("far", "there is no Secret client").await?;
    assert!(status(t, &[]).await?.1.contains("there is no Secret client"));
    let secret = authority.issue(&["matchmaker"])?.secret("client");
    t.apply(&merged(secret, json!({"data": trusted}))).await?;
    t.wait_for_warning("dead", "does not answer").await?;

    let anywhere = json!({"multiClusterSetting": {"enabled": true}, "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]});
    let allocate =
        async |request: &Value| eventually("a server", async || near.ask(request.clone()).await?.json()).await;
    let taken =
        async || anyhow::Ok(abroad.list("GameServer").await?.iter().filter(|one| one.state() == "Allocated").count());
    assert_eq!(allocate(&anywhere).await?["source"], "local");
    let reply = allocate(&anywhere).await?;
    assert_eq!(reply["source"], format!("localhost:{}", line.port()));
    assert_eq!(reply.url(), abroad.get("GameServer", reply.text("/gameServerName")).await?.url());

    // The line breaks while the write is on its way.
    far.spoil_writes(1, Fault::Delay(Duration::from_secs(1)));
    let lose_the_reply = async { far.wait_for_writes(2).await.map(|()| cut.notify_waiters()) };
    let (reply, ()) = tokio::try_join!(near.ask(anywhere.clone()), lose_the_reply)?;
    assert_eq!((reply.status, taken().await?), (200, 2), "{reply:?}");

    // It does not wait at home while another region has a server.
    let waiting = merged(anywhere.clone(), json!({"metadata": {"annotations": {"stadion.dev/wait": "9m"}}}));
    assert_eq!((near.ask(waiting.clone()).await?.status, taken().await?), (200, 3));
    let none = near.ask(anywhere.clone()).await?;
    assert!(none.status == 503 && none.body.contains("all that match are taken"), "{none:?}");
    let only_far =
        merged(waiting, json!({"multiClusterSetting": {"policySelector": {"matchLabels": {"region": "far"}}}}));
    let grow = async {
        eventually("demand abroad", async || {
            abroad.list("Lease").await?.iter().find(|it| it.name().starts_with("demand-")).map(drop).context("none")
        })
        .await?;
        abroad.apply(&merged(from_zero("arena", 5), json!({"spec": {"policy": {"buffer": {"minReplicas": 5}}}}))).await
    };
    abroad.apply(&merged(from_zero("arena", 3), json!({"spec": {"policy": {"buffer": {"minReplicas": 3}}}}))).await?;
    let (reply, _) = tokio::try_join!(near.ask(only_far), grow)?;
    assert_eq!((reply.status, taken().await?), (200, 4), "{reply:?}");

    // A region that hangs is skipped, and used again once it is back.
    far.process.signal("STOP")?;
    t.wait_for_warning("far", "does not answer").await?;
    t.scale("Fleet", "arena", 2).await?;
    t.patch("GameServerAllocationPolicy", "home", json!({"spec": {"priority": 3}})).await?;
    assert_eq!(allocate(&anywhere).await?["source"], "local");
    far.process.signal("CONT")?;
    assert_eq!((allocate(&anywhere).await?["source"] != "local", taken().await?), (true, 5));
    let series = ["cluster_name=\"far\"", "status=\"Allocated\"", "fleet_name=\"arena\""];
    assert_eq!(
        sum(&scrape(&near.process).await?, "agones_gameserver_allocations_duration_seconds_count", &series),
        Some(5.0)
    );
    Ok(())
}

async fn a_policy_is_checked_and_stays_in_its_namespace(t: &World) -> Result<()> {
    let with_scheme = json!({"spec": {"connectionInfo": {"allocationEndpoints": ["https://eu.test"]}}});
    let refusal =
        t.create(&merged(policy("eu", 0, "games", None), with_scheme)).await.err().context("it is accepted")?;
    assert!(format!("{refusal:#}").contains("allocationEndpoints[0]"), "{refusal:#}");
    let request = allocation(json!({"multiClusterSetting": {"enabled": true}}));
    let is_refused = async |says: &str| {
        eventually(says, async || {
            let answer = t.create(&request).await;
            ensure!(answer.as_ref().is_err_and(|error| format!("{error:#}").contains(says)), "{answer:?}");
            Ok(())
        })
        .await
    };
    is_refused("matches no GameServerAllocationPolicy").await?;
    t.apply(&policy("other", 0, "default", None)).await?;
    is_refused("--shared-namespaces").await?;

    t.apply(&policy("home", 1, &t.namespace, None)).await?;
    t.apply(&Server::simulated().named("game")).await?;
    eventually("a server", async || {
        let reply = t.create(&request).await?;
        ensure!(reply.state() == "Allocated" && reply["status"]["source"] == "local", "{reply}");
        Ok(())
    })
    .await
}

async fn the_charts_ping_answers_http_and_udp(t: &World) -> Result<()> {
    let values = "--set=ping.enabled=true,ping.replicas=1,ping.serviceType=ClusterIP,ping.httpResponse=eu";
    t.apply_yaml(&render(&[values, "--show-only=templates/ping.yaml"])?.replace(SYSTEM_NAMESPACE, &t.namespace))
        .await?;
    let address = async |service: &str, port| {
        anyhow::Ok(format!("{}:{port}", t.get("Service", service).await?.text("/spec/clusterIP")))
    };
    let (http, udp) = (address("stadion-ping-http", 80).await?, address("stadion-ping-udp", 50000).await?);
    let reply = eventually("an HTTP reply", async || {
        let (mut connection, mut reply) =
            (timeout(Duration::from_secs(2), TcpStream::connect(&http)).await??, String::new());
        connection.write_all(b"GET /any HTTP/1.0\r\n\r\n").await?;
        Ok(connection.read_to_string(&mut reply).await.map(|_| reply)?)
    })
    .await?;
    assert!(reply.contains("access-control-allow-origin: *") && reply.ends_with("\r\n\r\neu"), "{reply}");
    for (sent, echoed) in [(&b"a\0b\0\0"[..], &b"a\0b"[..]), (&[7; 1200], &[7; 1024])] {
        let back = eventually("an echo", async || {
            let (socket, mut back) = (UdpSocket::bind("0.0.0.0:0").await?, Vec::with_capacity(2048));
            socket.send_to(sent, &udp).await?;
            Ok(timeout(Duration::from_secs(2), socket.recv_buf(&mut back)).await??).map(|_| back)
        });
        assert_eq!(back.await?, echoed);
    }
    Ok(())
}
