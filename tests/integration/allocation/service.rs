//! The allocator service: gRPC, REST, Thundernetes' API, and who may call them.

use stadion::allocation::proto::{AllocationRequest, allocation_service_client::AllocationServiceClient};
use stadion_cluster::Identity;
use tonic::Code;

use super::matchmaker::{Replica, game, ready_servers, rooms_taken};
use crate::support::prelude::*;

tests! {
    rest_and_grpc_select_change_and_reallocate [own_controller],
    bad_requests_are_named_and_change_nothing [own_controller],
    thundernetes_clients_allocate_by_build [own_controller],
    only_trusted_clients_are_served_and_certificates_reload [own_controller],
}

pub async fn over_grpc(replica: &Replica, t: &World, request: Value) -> Result<Result<Value, tonic::Status>> {
    let request: AllocationRequest = serde_json::from_value(merged(json!({"namespace": t.namespace}), request))?;
    let mut client = AllocationServiceClient::connect(format!("http://{}", replica.address)).await?;
    Ok(client.allocate(request).await.map(|reply| json!(reply.into_inner())))
}

async fn rest_and_grpc_select_change_and_reallocate(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    for (name, map, rooms) in [("a", "docks", 9), ("b", "dunes", 2), ("c", "dunes", 5)] {
        t.apply(&game(rooms).label("map", map).annotation("agones.dev/sdk-stadion-write", "1").named(name)).await?;
    }
    t.wait_for_servers(3, |server| server.is_ready()).await?;

    let request = json!({
        "gameServerSelectors": [
            {"matchLabels": {"map": "moon"}},
            {"matchExpressions": [{"key": "map", "operator": "NotIn", "values": ["docks"]}]},
        ],
        "scheduling": "Distributed",
        "priorities": [{"type": "Counter", "key": "rooms", "order": "Descending"}],
        "metadata": {"labels": {"mode": "duel"}, "annotations": {"note": "hello"}},
        "counters": {"rooms": {"action": "Increment", "amount": "2"}, "missing": {"capacity": 1}},
        "lists": {"players": {"addValues": ["ann", "bob"]}},
    });
    let reply = replica.ask(request).await?.json()?;
    assert_eq!((reply.text("/gameServerName"), reply.text("/source")), ("c", "local"));
    assert_eq!(reply["counters"], json!({"rooms": {"count": "2", "capacity": "5"}}));
    assert!(!reply.to_string().contains("write"), "{reply}");
    let stored = t.get("GameServer", "c").await?;
    assert_eq!(
        (stored.state(), stored.label("mode"), stored.annotation("note")),
        ("Allocated", Some("duel"), Some("hello"))
    );
    assert_eq!((&reply["ports"], &reply["address"]), (&stored["status"]["ports"], &stored["status"]["address"]));
    t.wait_for_warning("c", "counter \"missing\"").await?;

    let request = json!({
        "requiredGameServerSelector": {"gameServerState": "ALLOCATED", "lists": {"players": {"containsValue": "ann"}}},
        "metaPatch": {"labels": {"mode": "rematch"}},
        "lists": {"players": {"deleteValues": ["ann"]}},
    });
    let again = over_grpc(&replica, t, request.clone()).await??;
    assert_eq!((&again["lists"]["players"]["values"], again.label("mode")), (&json!(["bob"]), Some("rematch")));
    assert!(again.annotation("agones.dev/last-allocated") > stored.annotation("agones.dev/last-allocated"));
    assert_eq!(over_grpc(&replica, t, request).await?.err().map(|status| status.code()), Some(Code::ResourceExhausted));
    Ok(())
}

async fn bad_requests_are_named_and_change_nothing(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    ready_servers(t, &game(1), 1).await?;
    for (request, field) in [
        (json!({"namespace": ""}), "namespace"),
        (json!({"namespace": "unwatched"}), "--namespaces"),
        (json!({"multiClusterSetting": {"enabled": true}}), "multiClusterSetting"),
        (json!({"gameServerSelectors": [{"matchLabels": {"a": "b&c"}}]}), "gameServerSelectors[0].matchLabels[a]"),
        (json!({"counters": {"rooms": {"action": "Double", "amount": 1}}}), "counters[rooms].action"),
        (json!({"metadata": {"annotations": {"octops.io/ingress-ready": "true"}}}), "octops.io/ingress-ready"),
        (json!({"lists": {"players": {"addValues": ["x".repeat(1 << 20)]}}}), "limit"),
    ] {
        let reply = replica.ask(request.clone()).await?;
        assert!(reply.status == 400 && reply.body.contains(field), "{field}: {reply:?}");
        let status = over_grpc(&replica, t, request).await?.err().context("gRPC accepted it")?;
        assert!(status.code() == Code::InvalidArgument && status.message().contains(field), "{field}: {status}");
    }
    for (body, named) in [("{", "body"), ("[]", "body"), (r#"{"scheduling": "Tight"}"#, "scheduling")] {
        let reply = http(Method::POST, replica.address, "/gameserverallocation", body).await?;
        assert!(reply.status == 400 && reply.body.contains(named), "{reply:?}");
    }
    assert!(replica.allocation_writes().is_empty());
    Ok(())
}

async fn thundernetes_clients_allocate_by_build(t: &World) -> Result<()> {
    let uuid = |number: u8| format!("85ffe8da-c82f-4035-86c5-9d2b5f42d6{number:02}");
    let replica = Replica::plain(t).await?;
    t.apply(&game(1).label("stadion.dev/build-id", &uuid(2)).set("empty", 0)).await?;
    let server = ready_servers(t, &game(1).label("stadion.dev/build-id", &uuid(1)), 1).await?.remove(0);
    let ask = async |build: &str, session: &str, cookie: &str| {
        let body = json!({"buildID": build, "SessionId": session, "sessionCookie": cookie, "initialPlayers": ["a,b"]});
        http(Method::POST, replica.address, "/api/v1/allocate", &body.to_string()).await
    };

    let ports = format!("7654:{}", server["status"]["ports"][0]["port"]);
    let wanted = json!({"IPV4Address": server["status"]["address"], "Ports": ports, "SessionID": uuid(10)});
    for cookie in ["first", "second"] {
        assert_eq!(ask(&uuid(1), &uuid(10), cookie).await?.json()?, wanted);
    }
    let stored = t.get("GameServer", server.name()).await?;
    let session =
        ["session-id", "session-cookie", "initial-players"].map(|key| stored.annotation(&format!("stadion.dev/{key}")));
    assert_eq!(session, [Some(&*uuid(10)), Some("first"), Some(r#"["a,b"]"#)]);

    for (build, session, code) in [
        (uuid(1), uuid(11), 429),
        (uuid(2), uuid(11), 429),
        (uuid(3), uuid(11), 404),
        (uuid(2), uuid(10), 409),
        (uuid(1), "x".into(), 400),
    ] {
        let reply = ask(&build, &session, "").await?;
        assert!(reply.status == code && reply.body.starts_with(&format!("{code} - ")), "{code}: {reply:?}");
    }
    assert_eq!(rooms_taken(t).await?.len(), 1);
    Ok(())
}

async fn only_trusted_clients_are_served_and_certificates_reload(t: &World) -> Result<()> {
    let (mutual, open) = (Replica::start(t, &[]).await?, Replica::start(t, &["--disable-mtls"]).await?);
    let (old, new) = (Identity::authority("old")?, Identity::authority("new")?);
    let (url, body) = ("https://allocator.test/gameserverallocation", json!({"namespace": t.namespace}).to_string());
    let call = async |replica: &Replica, trusted: &Identity, client: Option<&Identity>| {
        let reply = https(Method::POST, replica.address, url, &body, &trusted.certificate, client).await?;
        ensure!(reply.body.contains("no available GameServer"), "{reply:?}");
        Ok(())
    };
    let install = async |authority: &Identity| {
        t.apply(&authority.issue(&["allocator.test"])?.secret("allocator-tls")).await?;
        let (metadata, files) = (json!({"name": "allocator-client-ca"}), json!({"a.crt": authority.certificate}));
        t.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files})).await
    };
    let (old_client, new_client) = (old.issue(&["matchmaker"])?, new.issue(&["matchmaker"])?);

    assert!(call(&mutual, &old, Some(&old_client)).await.is_err());
    assert!(mutual.allocate(json!({})).await.is_err());
    eventually("the reason to be logged once", async || {
        ensure!(mutual.process.log().matches("the Secret allocator-tls is missing").count() == 1, "it is not");
        Ok(())
    })
    .await?;

    install(&old).await?;
    eventually("the first certificates", async || call(&mutual, &old, Some(&old_client)).await).await?;
    eventually("TLS with no client certificate", async || call(&open, &old, None).await).await?;
    call(&mutual, &old, Some(&old)).await.context("a self-signed certificate that is itself in the Secret")?;
    assert!(call(&mutual, &old, None).await.is_err());
    assert!(call(&mutual, &old, Some(&new_client)).await.is_err());

    install(&new).await?;
    eventually("the second certificates", async || call(&mutual, &new, Some(&new_client)).await).await?;
    assert!(call(&mutual, &new, Some(&old_client)).await.is_err());
    Ok(())
}
