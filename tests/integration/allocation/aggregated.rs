//! GameServerAllocation. The API server can reach Stadion only in a pod.

use std::{cell::Cell, fs, net::SocketAddr};

use k8s_openapi::ByteString;
use stadion_cluster::{Identity, SYSTEM_NAMESPACE};

use super::matchmaker::{game, ready_servers, rooms_taken};
use crate::support::prelude::*;

tests! {
    kubectl_gets_only_routable_servers_and_their_urls [containers],
    discovery_and_namespace_deletion_stay_clean [containers],
    a_bad_allocation_is_refused_by_field [containers],
    nobody_can_go_round_the_api_server [containers],
    a_rolling_restart_fails_no_allocation_and_drops_no_player [containers, alone],
}

pub fn allocation(spec: Value) -> Value {
    json!({"apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation", "spec": spec})
}

async fn kubectl_gets_only_routable_servers_and_their_urls(t: &World) -> Result<()> {
    let routed = game(1).label("agones.dev/fleet", "arena").domain_route(&t.domain);
    t.apply(&routed.named("a.a")).await?;
    let server = t.wait_for("GameServer", "a.a", |server| server.is_ready() && server.is_routed()).await?;
    // This one sorts first, but its host name is taken.
    t.apply(&routed.named("a-a")).await?;
    t.wait_for_state("a-a", "Ready").await?;

    let example = fs::read_to_string(project::file("examples/allocation.yaml"))?;
    let create = async |flag| {
        let reply = t.kubectl_with_input(&["create", "--filename=-", "--output=json", flag], &example).await?;
        anyhow::Ok(serde_json::from_str::<Value>(&reply)?)
    };
    assert_eq!(create("--dry-run=server").await?.name(), "a.a");
    assert!(rooms_taken(t).await?.is_empty());
    let reply = create("--dry-run=none").await?;
    assert_eq!((reply.state(), reply.name(), reply["status"].url()), ("Allocated", "a.a", server.url()));
    for field in ["address", "ports", "nodeName", "counters"] {
        assert_eq!(reply["status"][field], server["status"][field]);
    }
    assert_eq!(t.get("GameServer", "a.a").await?.state(), "Allocated");

    // As a Go client writes it.
    let spec = json!({"multiClusterSetting": {"policySelector": {}}, "required": {}, "scheduling": "", "metadata": {}});
    let mut from_go = allocation(spec);
    (from_go["metadata"], from_go["status"]) =
        (json!({"creationTimestamp": null}), json!({"state": "", "ports": null}));
    from_go["spec"]["selectors"] = json!([{"gameServerState": null, "counters": null}]);
    assert_eq!(t.create(&from_go).await?.state(), "UnAllocated");

    t.apply(&Server::simulated().fleet("empty", 0)).await?;
    t.apply(&Server::simulated().class("absent").domain_route(&t.domain).fleet("unrouted", 1)).await?;
    for (fleet, reason) in [("absent", "NoMatch"), ("empty", "AllTaken"), ("unrouted", "NoneAvailable")] {
        eventually(reason, async || {
            let reply =
                t.create(&allocation(json!({"selectors": [{"matchLabels": {"agones.dev/fleet": fleet}}]}))).await?;
            ensure!(reply.state() == "UnAllocated" && reply["status"]["reason"] == reason, "{reply}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn discovery_and_namespace_deletion_stay_clean(t: &World) -> Result<()> {
    assert!(t.kubectl(&["api-resources", "--verbs=create"]).await?.contains("gameserverallocations"));
    t.kubectl(&["get", "all"]).await?;
    t.kubectl(&["explain", "pods"]).await?;
    let listed = t.list("GameServerAllocation").await.err().context("allocations were listed")?;
    assert_eq!(refusal_code(&listed), Some(405));
    t.delete("Namespace", &t.namespace).await?;
    t.wait_until_gone("Namespace", &t.namespace).await
}

async fn a_bad_allocation_is_refused_by_field(t: &World) -> Result<()> {
    ready_servers(t, &game(1), 1).await?;
    for (spec, code, field) in [
        (json!({"selectors": [{"matchLabel": {"a": "b"}}]}), 422, "spec.selectors[0].matchLabel"),
        (json!({"scheduling": "Tight"}), 422, "spec.scheduling"),
        (json!({"multiClusterSetting": {"enabled": true}}), 422, "multiClusterSetting.policySelector"),
        (json!({"metadata": {"labels": {"agones.dev/fleet": "b"}}}), 422, "spec.metadata.labels[agones.dev/fleet]"),
        (json!({"metadata": {"annotations": {"a": "x".repeat(1 << 20)}}}), 400, "body"),
    ] {
        let error = t.create(&allocation(spec)).await.err().context("it was accepted")?;
        assert!(refusal_code(&error) == Some(code) && format!("{error:#}").contains(field), "{field}: {error:#}");
    }
    assert!(rooms_taken(t).await?.is_empty());
    Ok(())
}

async fn nobody_can_go_round_the_api_server(t: &World) -> Result<()> {
    let as_nobody = ["create", "--filename=-", "--as=nobody", "--validate=false"];
    let refusal = t.kubectl_with_input(&as_nobody, &allocation(json!({})).to_string()).await.err();
    assert!(refusal.context("RBAC was not applied")?.to_string().contains("Forbidden"));

    let system = t.in_namespace(SYSTEM_NAMESPACE);
    let pod = system.list("Pod").await?.into_iter().find(|pod| !pod.is_deleting()).context("there is no pod")?;
    let address = SocketAddr::new(pod.text("/status/podIP").parse()?, 10250);
    let served: ByteString =
        serde_json::from_value(system.get("Secret", "stadion-tls").await?["data"]["tls.crt"].take())?;
    let (served, url) =
        (String::from_utf8(served.0)?, "https://stadion.stadion-system.svc/apis/allocation.agones.dev/v1");
    let call = async |client: Option<&Identity>| {
        https(Method::GET, address, url, "", &served, client).await.map(|it| it.status)
    };

    let read = |name| fs::read_to_string(t.cluster.layout.dir.join(name));
    let authority = Identity { certificate: read("front-proxy-ca.crt")?, key: read("front-proxy-ca.key")? };
    assert_eq!(call(Some(&authority.issue(&["front-proxy"])?)).await?, 200);
    assert_eq!(call(None).await?, 403);
    assert!(call(Some(&t.cluster.layout.authority()?.issue(&["front-proxy"])?)).await.is_err());
    let newcomer = authority.issue(&[&t.namespace])?;
    assert_eq!(call(Some(&newcomer)).await?, 403);

    let names = json!({"data": {"requestheader-allowed-names": json!(["front-proxy", t.namespace]).to_string()}});
    t.in_namespace("kube-system").patch("ConfigMap", "extension-apiserver-authentication", names).await?;
    eventually("the new name to be allowed", async || {
        ensure!(call(Some(&newcomer)).await? == 200, "it is refused");
        Ok(())
    })
    .await
}

async fn a_rolling_restart_fails_no_allocation_and_drops_no_player(t: &World) -> Result<()> {
    let server = ready_servers(t, &game(1_000_000), 1).await?.remove(0);
    t.set_state(server.name(), "Allocated").await?;
    t.apply(&Server::real().domain_route(&t.domain).named("match")).await?;
    let game = t.wait_for("GameServer", "match", |server| server.is_ready() && server.is_routed()).await?;
    let mut player = eventually("the route", async || t.join(game.url()).await).await?;
    let (system, is_over) = (t.in_namespace(SYSTEM_NAMESPACE), Cell::new(false));
    let restart = async {
        let old_pods = system.list("Pod").await?;
        t.kubectl(&["rollout", "restart", "deployment/stadion", "--namespace", SYSTEM_NAMESPACE]).await?;
        for pod in old_pods {
            system.wait_until_gone("Pod", pod.name()).await?;
        }
        is_over.set(true);
        anyhow::Ok(())
    };
    let allocate = async {
        let increment = json!({"rooms": {"action": "Increment", "amount": 1}});
        let request = allocation(json!({"required": {"gameServerState": "Allocated"}, "counters": increment}));
        let mut granted = 0;
        while !is_over.get() {
            // Unlike the test's own client, kubectl does not hide a 503 by trying again.
            let reply =
                t.kubectl_with_input(&["create", "--filename=-", "--validate=false"], &request.to_string()).await?;
            ensure!(reply.contains(server.name()), "{reply}");
            granted += 1;
            player.play().await?;
        }
        Ok(granted)
    };
    let ((), granted) = tokio::try_join!(restart, allocate)?;
    assert_eq!(rooms_taken(t).await?, [granted]);
    Ok(())
}
