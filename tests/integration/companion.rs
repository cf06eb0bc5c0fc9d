//! Routes only, beside another lifecycle controller. The test plays Agones and Octops.

use crate::support::prelude::*;

tests! {
    octops_routes_are_taken_over_in_place_after_a_dry_run [own_controller, containers],
}

/// Starts a controller with only the rights in `manifests/companion.yaml`.
pub async fn companion(t: &World, flags: &[&str]) -> Result<Controller> {
    let manifest = std::fs::read_to_string(project::file("manifests/companion.yaml"))?;
    for mut object in serde_saphyr::from_multiple::<Value>(&manifest)? {
        let kind = object.text("/kind").to_owned();
        ensure!(kind != "CustomResourceDefinition", "the CRDs belong to Agones");
        if kind == "ServiceAccount" || kind.contains("Role") {
            object["metadata"] = json!({"name": t.namespace});
            if kind.ends_with("Binding") {
                object["roleRef"]["name"] = json!(t.namespace);
                object["subjects"] = json!([{"kind": "ServiceAccount", "name": t.namespace, "namespace": t.namespace}]);
            }
            t.apply(&object).await?;
        }
    }
    let account = format!("--as=system:serviceaccount:{0}:{0}", t.namespace);
    for resource in ["ingresses", "leases"] {
        eventually("the rights", async || t.kubectl(&["auth", "can-i", "create", resource, &account]).await).await?;
    }
    let kubeconfig = t.cluster.layout.dir.join(format!("kubeconfig-{}-companion", t.namespace));
    t.cluster.layout.write_kubeconfig(
        &kubeconfig,
        None,
        t.kubectl(&["create", "token", &t.namespace]).await?.trim(),
    )?;
    let octops_flags =
        ["--sync-period=15s", "--webhook-port=30234", "--max-concurrent-reconciles=10", "--verbose=false"];
    t.controller(
        &[&["--companion", &format!("--kubeconfig={}", kubeconfig.display())], &octops_flags[..], flags].concat(),
    )
    .await
}

async fn octops_routes_are_taken_over_in_place_after_a_dry_run(t: &World) -> Result<()> {
    let ports =
        json!([{"name": "web", "containerPort": 7654, "hostPort": 7001, "container": "game", "protocol": "TCP"}]);
    let server = Server::real().domain_route(&t.domain).annotation("octops.io/ingress-ready", "true");
    let server = server.spec(json!({"container": "game", "ports": ports})).named("game");
    let server = t
        .apply(&merged(server, json!({"status": {"state": "Allocated", "ports": [{"name": "web", "port": 7001}]}})))
        .await?;
    let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": "game", "uid": server.uid(), "controller": true});
    let child = |api_version, kind, spec: Value| {
        json!({
            "apiVersion": api_version, "kind": kind, "spec": spec,
            "metadata": {"name": "game", "labels": {"agones.dev/gameserver": "game"}, "ownerReferences": [owner]},
        })
    };
    let pod = child("v1", "Pod", json!({"containers": [{"name": "game", "image": image::GAME}]}));
    t.apply(&merged(pod, json!({"metadata": {"labels": {"agones.dev/role": "gameserver"}}}))).await?;
    let service = t
        .apply(&child(
            "v1",
            "Service",
            json!({
                "clusterIP": "None", "selector": {"agones.dev/gameserver": "game"},
                "ports": [{"name": "gameserver", "port": 7001, "targetPort": 7654}],
            }),
        ))
        .await?;
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "game", "port": {"number": 7001}}}});
    let rules = json!([{"host": format!("game.{}", t.domain), "http": {"paths": [path]}}]);
    let ingress = t
        .apply(&child("networking.k8s.io/v1", "Ingress", json!({"ingressClassName": INGRESS_CLASS, "rules": rules})))
        .await?;
    let url = format!("http://game.{}", t.domain);
    let mut player = eventually("Octops' route", async || t.join(&url).await).await?;

    let mut dry_run = companion(t, &["--dry-run"]).await?;
    for line in ["would change Service", "would change GameServer"] {
        eventually(line, async || dry_run.log().contains(line).then_some(()).context("it is not in the log")).await?;
    }
    dry_run.stop().await?;
    assert_eq!((t.get("Service", "game").await?, t.get("GameServer", "game").await?), (service.clone(), server));
    assert_eq!(t.list("Lease").await?.len(), 0);

    let _companion = companion(t, &[]).await?;
    let server =
        t.wait_for("GameServer", "game", |server| server.label("stadion.dev/routable") == Some("true")).await?;
    assert_eq!((server.url(), &server["metadata"]["finalizers"]), (&*url, &Value::Null));
    assert_eq!(t.get("Service", "game").await?.uid(), service.uid());
    let after = t.get("Ingress", "game").await?;
    assert_eq!((after.uid(), &after["metadata"]["generation"]), (ingress.uid(), &json!(1)));
    player.play().await?;

    t.relabel("game", json!({"stadion.dev/network-disabled": "true"})).await?;
    t.wait_for("GameServer", "game", |server| !server.is_routed()).await?;
    eventually("the route to stop", async || t.join(&url).await.err().context("it still serves")).await?;

    t.delete("Ingress", "game").await?;
    t.wait_for("Ingress", "game", |restored| restored["spec"] == ingress["spec"]).await.map(drop)
}
