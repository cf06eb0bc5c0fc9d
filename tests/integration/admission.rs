//! Mistakes caught at `kubectl apply`. The API server can reach the webhooks only in a pod.

use stadion_cluster::SYSTEM_NAMESPACE;

use crate::support::prelude::*;

tests! {
    defaults_are_applied_at_creation [containers],
    a_refusal_lists_every_problem_by_field [containers],
    an_update_is_judged_only_on_what_it_changes [containers],
    an_update_cannot_drop_a_fleets_strategy [containers],
    what_is_merely_suspicious_is_accepted_with_a_warning [containers],
    a_scale_up_calls_no_webhook [containers, alone],
    the_certificate_is_renewed_and_replaced_without_a_gap [containers, alone],
}

fn fleet(server: &Server) -> Value {
    merged(server.set("arena", 0), json!({"kind": "Fleet"}))
}

/// The fields named in the 422 that `outcome` must be.
fn refused_fields(outcome: Result<Value>) -> Result<Vec<String>> {
    let error = outcome.err().context("it was accepted")?;
    let Some(kube::Error::Api(status)) = error.downcast_ref() else { return Err(error) };
    assert_eq!((status.code, &*status.reason), (422, "Invalid"), "{status:?}");
    Ok(status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.field.clone()).collect())
}

async fn defaults_are_applied_at_creation(t: &World) -> Result<()> {
    let server = t
        .create(&merged(Server::simulated().named(""), json!({"metadata": {"name": null, "generateName": "game-"}})))
        .await?;
    assert_eq!((server.state(), server.text("/spec/container")), ("PortAllocation", "game"));
    assert_eq!(
        (&server["spec"]["sdkServer"]["httpPort"], server.text("/metadata/finalizers/0")),
        (&json!(9358), "agones.dev/controller")
    );

    let stored = t.create(&fleet(&Server::simulated())).await?;
    assert_eq!(stored["spec"]["strategy"]["rollingUpdate"], json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
    assert_eq!(stored["spec"]["template"]["spec"], Server::simulated().template()["spec"]);
    assert_eq!(t.create(&autoscaler(2, 5)).await?["spec"]["sync"]["fixedInterval"]["seconds"], 30);
    Ok(())
}

fn autoscaler(buffer: i32, most: i32) -> Value {
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": buffer, "maxReplicas": most}});
    json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "arena"},
        "spec": {"fleetName": "other", "policy": policy},
    })
}

async fn a_refusal_lists_every_problem_by_field(t: &World) -> Result<()> {
    let server = Server::simulated()
        .domain_route("https://example.test")
        .label("stadion.dev/ops-state", "Drain")
        .spec(json!({"ports": [{"containerPort": 1, "hostPort": 2}, {"containerPort": 2, "range": "absent"}]}))
        .container(json!({"imagePulPolicy": "Always"}));
    let fields = [
        "spec.ports[0].hostPort",
        "metadata.labels[stadion.dev/ops-state]",
        "spec.ports[1].range",
        "metadata.annotations[octops.io/gameserver-ingress-domain]",
        "spec.template.spec.containers[0].imagePulPolicy",
    ];
    assert_eq!(refused_fields(t.create(&server.named("game")).await)?, fields);
    for owner in [server.set("arena", 1), fleet(&server)] {
        assert_eq!(refused_fields(t.create(&owner).await)?, fields.map(|field| format!("spec.template.{field}")));
    }
    let resources = json!({"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}});
    let greedy = t.create(&Server::simulated().container(resources).named("game")).await;
    assert_eq!(refused_fields(greedy)?, ["spec.template.spec.containers[0].resources.requests"]);
    let mistyped = t.create(&Server::simulated().pod(json!({"affinity": {"nodeAffinity": "any"}})).named("game")).await;
    assert_eq!(refused_fields(mistyped)?, ["spec.template.spec.affinity.nodeAffinity"]);
    let unmountable = Server::simulated().container(json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]}));
    assert_eq!(
        refused_fields(t.create(&unmountable.named("game")).await)?,
        ["spec.template.spec.containers[0].volumeMounts[0].name"]
    );
    assert!(refused_fields(t.create(&autoscaler(5, 2)).await)?[0].starts_with("spec.policy.buffer"));
    Ok(())
}

async fn an_update_is_judged_only_on_what_it_changes(t: &World) -> Result<()> {
    let server = Server::simulated().domain_route(&t.domain);
    t.create(&server.named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    let typo = t.annotate("game", json!({"octops.io/gameserver-ingress-mode": "domian"})).await;
    assert_eq!(refused_fields(typo)?, ["metadata.annotations[octops.io/gameserver-ingress-mode]"]);
    t.annotate("game", json!({"octops.io/gameserver-ingress-domain": format!("new.{}", t.domain)})).await?;

    t.create(&server.set("set", 0)).await?;
    let relabelled = json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}});
    assert_eq!(refused_fields(t.patch("GameServerSet", "set", relabelled).await)?, ["spec.template"]);

    // As if it had been applied while Stadion was down.
    let faulty = server.clone().annotation("octops.io/terminate-tls", "maybe").set("arena", 0).to_string();
    let as_stadion = format!("--as=system:serviceaccount:{SYSTEM_NAMESPACE}:stadion");
    t.kubectl_with_input(&["create", "-f", "-", &as_stadion], &faulty).await?;
    t.patch("GameServerSet", "arena", json!({"spec": {"scheduling": "Distributed"}})).await?;

    t.create(&fleet(&server)).await?;
    let misspelt = fleet(&server.pod(json!({"nodeSelecter": {}})));
    assert_eq!(
        refused_fields(t.patch("Fleet", "arena", misspelt).await)?,
        ["spec.template.spec.template.spec.nodeSelecter"]
    );
    Ok(())
}

async fn an_update_cannot_drop_a_fleets_strategy(t: &World) -> Result<()> {
    t.create(&merged(fleet(&Server::simulated()), json!({"spec": {"strategy": {"type": "Recreate"}}}))).await?;
    let update = async |strategy| t.patch("Fleet", "arena", json!({"spec": {"strategy": strategy}})).await;
    for strategy in [Value::Null, json!({"type": null}), json!({"type": ""})] {
        assert_eq!(refused_fields(update(strategy).await)?, ["spec.strategy.type"]);
    }
    let stored = update(json!({"type": "RollingUpdate"})).await?;
    assert_eq!(stored["spec"]["strategy"]["rollingUpdate"]["maxSurge"], "25%");
    Ok(())
}

async fn what_is_merely_suspicious_is_accepted_with_a_warning(t: &World) -> Result<()> {
    let class = t.unserved_class("k8s.io/ingress-nginx").await?;
    let routed = Server::simulated().domain_route(&t.domain);
    let with_issuer =
        routed.clone().annotation("octops.io/terminate-tls", "true").annotation("octops.io/issuer-tls-name", "acme");
    let static_port = json!({"ports": [{"portPolicy": "Static", "containerPort": 1}]});
    for (object, warning) in [
        (merged(fleet(&Server::simulated()), json!({"metadata": routed.template()["metadata"]})), "belong in"),
        (fleet(&Server::simulated().spec(static_port)), "gets no host port"),
        (fleet(&with_issuer), "a certificate for every server"),
        (fleet(&routed.clone().class(&class)), "ingress-nginx reloads"),
    ] {
        t.wait_for_admission_warning(&object, warning).await?;
    }
    Ok(())
}

async fn webhook_calls(t: &World) -> Result<u64> {
    let metrics = t.text(Method::GET, "/metrics", None).await?;
    let counts = metrics.lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total{"));
    Ok(counts.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
}

async fn a_scale_up_calls_no_webhook(t: &World) -> Result<()> {
    t.create(&fleet(&Server::real().domain_route(&t.domain))).await?;
    let before = webhook_calls(t).await?;
    assert!(before >= 2, "the Fleet itself passes through both webhooks");
    t.scale("Fleet", "arena", 2).await?;
    let servers = t.wait_for_servers(2, |server| server.is_ready() && server.is_routed()).await?;
    t.puppet(servers[0].name())
        .await?
        .sdk(Method::PUT, "/metadata/label", json!({"key": "map", "value": "dunes"}))
        .await?;
    t.wait_for("GameServer", servers[0].name(), |server| server.label("agones.dev/sdk-map").is_some()).await?;
    assert_eq!(webhook_calls(t).await?, before);
    Ok(())
}

async fn the_certificate_is_renewed_and_replaced_without_a_gap(t: &World) -> Result<()> {
    let system = t.in_namespace(SYSTEM_NAMESPACE);
    let invalid = Server::simulated().spec(json!({"ports": [{}]})).named("game");
    let is_refused =
        async || refused_fields(t.request(Method::POST, "GameServer", "?dryRun=All", Some(&invalid)).await);
    let backdate = async |slot: &str, days: i64| {
        let issued = stadion::api::Timestamp::now() - stadion::api::SignedDuration::from_hours(24 * days);
        system
            .patch("Secret", "stadion-tls", json!({"stringData": {format!("{slot}.issued"): issued.to_string()}}))
            .await
    };
    let bundle = async || {
        anyhow::Ok(
            system.get("ValidatingWebhookConfiguration", "stadion").await?["webhooks"][0]["clientConfig"]["caBundle"]
                .take(),
        )
    };

    let first_bundle = bundle().await?;
    backdate("tls", 300).await?;
    let next = system.wait_for("Secret", "stadion-tls", |secret| secret["data"]["next.crt"].is_string()).await?;
    eventually("the next certificate to be published", async || {
        (bundle().await? != first_bundle).then_some(()).context("it is not")
    })
    .await?;
    is_refused().await?;
    backdate("next", 1).await?;
    system.wait_for("Secret", "stadion-tls", |secret| secret["data"]["tls.crt"] == next["data"]["next.crt"]).await?;
    is_refused().await?;

    system.delete("Secret", "stadion-tls").await?;
    let fresh = system.wait_for("Secret", "stadion-tls", |_| true).await?;
    eventually("the new certificate to be in use", async || {
        ensure!(bundle().await? == fresh["data"]["tls.crt"], "it is not published");
        is_refused().await.map(drop)
    })
    .await
}
