//! One object, client or tenant stops no other, and reaches nothing that is not its own.

use std::net::SocketAddr;

use futures::future::try_join_all;
use stadion_cluster::nuisance::{deep_server, slow_server};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    allocation::matchmaker::{Replica, game},
    sidecar::process::{NAME, Sidecar},
    support::prelude::*,
};

tests! {
    admission_refuses_what_is_too_deep_or_too_slow [containers],
    stalled_bodies_are_given_up_on_every_port [own_controller],
    a_call_that_cannot_be_stored_is_refused_or_reported_and_blocks_no_shutdown [own_controller],
    another_operators_service_is_left_alone,
    a_copied_build_id_takes_nothing_from_its_first_user [own_controller],
    adoption_takes_the_right_to_create_a_server,
    a_field_that_narrows_an_allocation_is_honoured_or_refused [own_controller],
    harmless_allocation_bodies_are_accepted [containers],
}

async fn admission_refuses_what_is_too_deep_or_too_slow(t: &World) -> Result<()> {
    for (server, cause) in [(deep_server(), "recursion limit"), (slow_server(), "octops-example.com/a9")] {
        let refusal = t.create(&server).await.err().context("it was accepted")?;
        assert!(refusal_code(&refusal) == Some(422) && format!("{refusal:#}").contains(cause), "{refusal:#}");
    }
    Ok(())
}

/// Begins a request, and returns what waits for the status of its reply.
async fn stall(address: SocketAddr, path: &str) -> Result<impl Future<Output = Result<String>>> {
    let mut connection = TcpStream::connect(address).await?;
    connection.write_all(format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{{").as_bytes()).await?;
    Ok(async move {
        let mut reply = String::new();
        connection.read_to_string(&mut reply).await?;
        Ok(reply.split(' ').nth(1).unwrap_or_default().to_owned())
    })
}

async fn stalled_bodies_are_given_up_on_every_port(t: &World) -> Result<()> {
    let (replica, sidecar) = (Replica::plain(t).await?, Sidecar::start(&["--local"]).await?);
    let ports = [
        (replica.address, "/gameserverallocation"),
        (replica.process.metrics, "/metrics"),
        (sidecar.http, "/ready"),
        (sidecar.health, "/healthz"),
    ];
    let stalled = try_join_all(ports.iter().cycle().take(200).map(|(address, path)| stall(*address, path))).await?;
    assert_eq!(replica.allocate(json!({})).await?, None);
    sidecar.post("/ready").await?;
    // A port that takes no body answers at its first byte.
    assert_eq!(try_join_all(stalled).await?, ["408", "405", "408", "405"].repeat(50));
    Ok(())
}

async fn a_call_that_cannot_be_stored_is_refused_or_reported_and_blocks_no_shutdown(t: &World) -> Result<()> {
    let (sidecar, proxy) = Sidecar::for_server(t, json!({"status": {"state": "Allocated"}}), &[]).await?;
    let value = json!({"value": "<".repeat(300_000)}).to_string();
    let reply = http(Method::POST, sidecar.http, "/v1beta1/lists/players:addValue", &value).await?;
    assert!(reply.status == 400 && reply.body.contains("512 KiB"), "{reply:?}");

    proxy.intercept(|request| {
        let has = |key| request.body.label(key).is_some();
        has("agones.dev/sdk-refused")
            .then_some(Fault::Fail(422))
            .or(has("agones.dev/sdk-failing").then_some(Fault::Fail(500)))
    });
    let label = async |key| sidecar.call(Method::PUT, "/metadata/label", json!({"key": key, "value": "1"})).await;
    label("refused").await?;
    let is_reported = |server: &Value| {
        server.annotation("agones.dev/sdk-stadion-problem").is_some_and(|problem| problem.contains("sdk-refused"))
    };
    t.wait_for("GameServer", NAME, is_reported).await?;
    label("failing").await?;
    sidecar.post("/shutdown").await?;
    t.wait_for_state(NAME, "Shutdown").await.map(drop)
}

async fn another_operators_service_is_left_alone(t: &World) -> Result<()> {
    let server = t.apply(&Server::simulated().named("game")).await?;
    let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": "game", "uid": server.uid(), "controller": true});
    let metadata =
        json!({"name": "game-voice", "labels": {"agones.dev/gameserver": "game"}, "ownerReferences": [owner]});
    let theirs = t
        .create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 9}]}}))
        .await?;
    t.annotate("game", Server::simulated().domain_route(&t.domain).template()["metadata"]["annotations"].take())
        .await?;
    t.wait_for("GameServer", "game", Value::is_playable).await?;
    t.annotate("game", json!({"octops.io/gameserver-ingress-mode": null})).await?;
    t.wait_until_gone("Service", "game").await?;
    assert_eq!(t.get("Service", "game-voice").await?, theirs);
    Ok(())
}

async fn a_copied_build_id_takes_nothing_from_its_first_user(t: &World) -> Result<()> {
    let uuid = |number: u8| format!("85ffe8da-c82f-4035-86c5-9d2b5f42d6{number:02}");
    let (neighbour, server) = (t.neighbour().await?, game(1).label("stadion.dev/build-id", &uuid(0)));
    let mut replica =
        Replica::start(t, &["--disable-tls", &format!("--namespaces={},{}", t.namespace, t.neighbours_name())]).await?;
    t.apply(&server.set("arena", 2)).await?;
    t.wait_for_servers(2, Value::is_ready).await?;
    for session in [1, 2] {
        let body = json!({"buildID": uuid(0), "sessionID": uuid(session)}).to_string();
        http(Method::POST, replica.address, "/api/v1/allocate", &body).await?.json()?;
        neighbour.apply(&server.named("copy")).await?;
        neighbour.wait_for("GameServer", "copy", Value::is_ready).await?;
        replica.process.restart().await?;
    }
    t.wait_for_servers(2, |server| server.state() == "Allocated").await.map(drop)
}

async fn adoption_takes_the_right_to_create_a_server(t: &World) -> Result<()> {
    t.kubectl(&["create", "role", "pods", "--verb=*", "--resource=pods,deployments"]).await?;
    t.kubectl(&["create", "role", "servers", "--verb=create", "--resource=gameservers"]).await?;
    t.kubectl(&["create", "rolebinding", "pods", "--role=pods", "--user=plain", "--user=author"]).await?;
    t.kubectl(&["create", "rolebinding", "servers", "--role=servers", "--user=author"]).await?;
    let labels = json!({"stadion.dev/adopt": "true"});
    let template =
        merged(Server::simulated().template()["spec"]["template"].take(), json!({"metadata": {"labels": labels}}));
    let pod = merged(template.clone(), json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "world"}}));
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    let deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "worlds"}, "spec": spec});
    let is_refused =
        |outcome: Result<String>| outcome.is_err_and(|error| error.to_string().contains("right to create GameServers"));
    for object in [pod, deployment] {
        let create =
            async |user| t.kubectl_with_input(&["create", "--filename=-", "--as", user], &object.to_string()).await;
        eventually("a refusal by the policy", async || {
            is_refused(create("plain").await).then_some(()).context("there is none")
        })
        .await?;
        eventually("the author's rights", async || create("author").await).await?;
    }
    t.kubectl(&["annotate", "pod/world", "--as=plain", "note=harmless"]).await?;
    assert!(is_refused(
        t.kubectl(&["annotate", "pod/world", "--as=plain", "octops.io/gameserver-ingress-mode=domain"]).await
    ));
    Ok(())
}

async fn a_field_that_narrows_an_allocation_is_honoured_or_refused(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    t.apply(&game(1).named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    let none = json!({"matchLabels": {"pool": "none"}});
    assert_eq!(replica.allocate(json!({"selectors": [none]})).await?, None);
    for (request, field) in [
        (json!({"fleetName": "other"}), "fleetName"),
        (json!({"spec": {"selectors": [none]}}), "spec"),
        (json!({"gameServerSelectors": [{"matchLabel": {"pool": "none"}}]}), "matchLabel"),
    ] {
        let reply = replica.ask(request).await?;
        assert!(reply.status == 400 && reply.body.contains(field), "{reply:?}");
    }
    assert_eq!(replica.allocate(json!({"requestId": "7"})).await?.as_deref(), Some("game"));
    Ok(())
}

async fn harmless_allocation_bodies_are_accepted(t: &World) -> Result<()> {
    let path = format!("/apis/allocation.agones.dev/v1/namespaces/{}/gameserverallocations", t.namespace);
    for (format, body) in [
        ("json", r#"{"api_version": "allocation.agones.dev/v1", "spec": {}}"#),
        ("json", r#"{"spec": {"metadata": {"labels": {"agones.dev/arena": "dunes"}}}}"#),
        ("yaml", "spec: {selectors: [{matchLabels: {pool: none}}]}"),
    ] {
        let request =
            http::Request::post(&path).header("content-type", format!("application/{format}")).body(body.into())?;
        assert_eq!(t.client.request::<Value>(request).await?.state(), "UnAllocated");
    }
    Ok(())
}
