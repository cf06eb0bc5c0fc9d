//! What a sidecar, the controller and a server's author may do, and what stays out of sight.

use stadion_cluster::{Kube, SYSTEM_NAMESPACE};

use crate::{allocation::matchmaker::Replica, manifests::render, support::prelude::*};

tests! {
    a_sidecars_token_changes_only_what_the_sdk_offers_on_its_own_server,
    the_controller_lists_only_its_own_secrets,
    a_game_runs_in_a_restricted_namespace_and_its_sidecar_logs_no_secret [containers],
    a_confined_controller_works_with_rights_in_its_namespace_alone [own_controller],
    another_namespaces_middleware_needs_the_installers_consent [own_controller],
    no_secret_shows_in_a_log_event_or_metric [own_controller],
}

/// How every service account token begins.
const TOKEN: &str = "eyJhbGci";
const COOKIE: &str = "a-cookie-for-the-game";

/// Writes a kubeconfig with a token of `account`, bound to `pod` if one is given.
async fn kubeconfig_of(t: &World, account: &str, pod: Option<&str>) -> Result<std::path::PathBuf> {
    let bound = pod.map(|name| json!({"apiVersion": "v1", "kind": "Pod", "name": name}));
    let request = json!({"spec": {"boundObjectRef": bound}});
    let reply = t.request(Method::POST, "ServiceAccount", &format!("/{account}/token"), Some(&request)).await?;
    let file = t.cluster.layout.dir.join(format!("kubeconfig-{}-{account}", t.namespace));
    t.cluster.layout.write_kubeconfig(&file, None, reply.text("/status/token"))?;
    Ok(file)
}

async fn may(t: &World, user: &str, action: Value) -> Result<bool> {
    let spec = json!({"user": format!("system:serviceaccount:{user}"), "resourceAttributes": action});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    Ok(t.create(&review).await?["status"]["allowed"] == true)
}

fn assert_denied(outcome: Result<Value>, what: &str) {
    let message = outcome.map_or_else(|error| format!("{error:#}"), |_| "it was accepted".into());
    assert!(message.contains("a game pod's token may"), "{what}: {message}");
}

async fn a_sidecars_token_changes_only_what_the_sdk_offers_on_its_own_server(t: &World) -> Result<()> {
    // Wider rights than either sidecar has, so that each refusal is the policy's.
    t.kubectl(&["create", "serviceaccount", "agones-sdk"]).await?;
    t.kubectl(&["create", "role", "wide", "--verb=*", "--resource=gameservers,gameservers/scale"]).await?;
    let group = format!("--group=system:serviceaccounts:{}", t.namespace);
    t.kubectl(&["create", "rolebinding", "wide", "--role=wide", &group]).await?;
    let game = Server::simulated()
        .domain_route(&t.domain)
        .spec(json!({"counters": {"rooms": {"capacity": 4}}, "lists": {"players": {"capacity": 4}}}));
    t.apply(&game.named("other")).await?;

    for account in ["stadion-sdk", "agones-sdk"] {
        t.apply(&game.clone().pod(json!({"serviceAccountName": account})).named(account)).await?;
        let server = t.wait_for("GameServer", account, |server| server.is_ready() && server.is_routed()).await?;
        let connect = async |pod| Kube::connect(&kubeconfig_of(t, account, pod).await?).await;
        let sidecar = connect(Some(account)).await?.in_namespace(&t.namespace);
        let edit = async |patch| sidecar.patch("GameServer", account, patch).await;
        let state = |state| json!({"status": {"state": state}});

        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"});
        for patch in [
            json!({"spec": {"health": {"disabled": true}}}),
            json!({"metadata": {"finalizers": null}}),
            json!({"metadata": {"ownerReferences": [owner]}}),
            json!({"metadata": {"labels": {"agones.dev/fleet": "arena"}}}),
            json!({"metadata": {"labels": null}}),
            json!({"metadata": {"annotations": {"octops.io/gameserver-ingress-domain": "example.test"}}}),
            json!({"metadata": {"annotations": {"octops.io/gameserver-ingress-mode": null}}}),
            json!({"status": {"address": "192.0.2.99"}}),
            json!({"status": {"ports": null}}),
            json!({"status": null}),
            state("Creating"),
            state("Error"),
        ] {
            assert_denied(edit(patch.clone()).await, &patch.to_string());
        }
        assert_denied(sidecar.patch("GameServer", "other", state("Shutdown")).await, "another server");
        assert_denied(sidecar.scale("GameServer", account, 1).await, "scale");
        assert_denied(sidecar.delete("GameServer", account).await, "delete");
        assert_denied(sidecar.create(&game.named("new")).await, "create");
        let unbound = connect(None).await?.in_namespace(&t.namespace);
        assert_denied(unbound.patch("GameServer", account, state("Shutdown")).await, "a token of no pod");

        // Agones' sidecar sends JSON patches, and Stadion's merge patches.
        edit(json!([
            {"op": "test", "path": "/metadata/uid", "value": server.uid()},
            {"op": "replace", "path": "/status/state", "value": "Reserved"},
            {"op": "add", "path": "/status/reservedUntil", "value": "2100-01-01T00:00:00Z"},
            {"op": "add", "path": "/metadata/labels/agones.dev~1sdk-map", "value": "dunes"},
            {"op": "add", "path": "/status/counters/rooms/count", "value": 1},
        ]))
        .await?;
        let annotations = json!({"agones.dev/sdk-note": "hello", "agones.dev/last-allocated": "2030-01-01T00:00:00Z"});
        let status = json!({"state": "Allocated", "reservedUntil": null, "lists": {"players": {"values": ["p1"]}}});
        edit(json!({"metadata": {"annotations": annotations}, "status": status})).await?;
        for offered in ["RequestReady", "Ready", "Unhealthy"] {
            edit(state(offered)).await?;
        }
        assert_denied(edit(state("Ready")).await, "a revival");
        edit(state("Shutdown")).await?;
    }
    Ok(())
}

async fn the_controller_lists_only_its_own_secrets(t: &World) -> Result<()> {
    for (namespace, name, is_allowed) in [
        (SYSTEM_NAMESPACE, "stadion-tls", true),
        (SYSTEM_NAMESPACE, "another", false),
        (SYSTEM_NAMESPACE, "", false),
        (&t.namespace, "stadion-tls", false),
    ] {
        let action = json!({"verb": "list", "resource": "secrets", "namespace": namespace, "name": name});
        assert_eq!(may(t, &format!("{SYSTEM_NAMESPACE}:stadion"), action).await?, is_allowed, "{namespace}/{name}");
    }
    Ok(())
}

async fn a_game_runs_in_a_restricted_namespace_and_its_sidecar_logs_no_secret(t: &World) -> Result<()> {
    let enforce = "pod-security.kubernetes.io/enforce";
    assert_eq!(t.get("Namespace", SYSTEM_NAMESPACE).await?.label(enforce), Some("restricted"));
    t.patch("Namespace", &t.namespace, json!({"metadata": {"labels": {enforce: "restricted"}}})).await?;
    let context = json!({
        "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    // The profile forbids host ports, and a route needs none.
    let ports = json!([{"name": "web", "portPolicy": "None", "containerPort": 7654, "protocol": "TCP"}]);
    let game = Server::real().domain_route(&t.domain).container(json!({"securityContext": context}));
    t.apply(&game.spec(json!({"ports": ports, "sdkServer": {"logLevel": "Trace"}})).named("game")).await?;
    let server = t.wait_for("GameServer", "game", |server| server.is_ready() && server.is_routed()).await?;
    t.join(server.url()).await?.play().await?;

    let (pod, controllers) = (t.get("Pod", "game").await?, t.in_namespace(SYSTEM_NAMESPACE).list("Pod").await?);
    for container in [&pod["spec"]["initContainers"][0], &controllers[0]["spec"]["containers"][0]] {
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    }
    assert_eq!(pod["spec"]["containers"][0]["volumeMounts"], Value::Null, "the game can see the token");

    t.annotate("game", json!({"stadion.dev/session-cookie": COOKIE})).await?;
    t.set_state("game", "Allocated").await?;
    let puppet = t.puppet("game").await?;
    eventually("the game to get its cookie", async || {
        ensure!(puppet.sdk(Method::GET, "/gameserver", Value::Null).await?.to_string().contains(COOKIE), "it has none");
        Ok(())
    })
    .await?;
    let log = t.kubectl(&["logs", "game", "--container=agones-gameserver-sidecar"]).await?;
    assert!(log.contains("state stored") && !log.contains(COOKIE) && !log.contains(TOKEN), "{log}");
    Ok(())
}

async fn a_confined_controller_works_with_rights_in_its_namespace_alone(t: &World) -> Result<()> {
    let rendered = render(&["--namespace", &t.namespace, &format!("--set=namespaces={{{}}}", t.namespace)])?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    for object in objects.iter().filter(|object| !["stadion-sdk", "stadion-failures"].contains(&object.name())) {
        // The installed ones have the same names.
        let rename = json!({"metadata": {"name": t.namespace}});
        match object.text("/kind") {
            "ClusterRole" => t.apply(&merged(object.clone(), rename)).await?,
            "ClusterRoleBinding" => {
                t.apply(&merged(merged(object.clone(), rename), json!({"roleRef": {"name": t.namespace}}))).await?
            }
            _ if object.text("/metadata/namespace") != t.namespace => continue,
            "ServiceAccount" | "Role" | "RoleBinding" => t.apply(object).await?,
            _ => continue,
        };
    }
    let (user, confinement) = (format!("{}:stadion", t.namespace), format!("--namespaces={}", t.namespace));
    assert!(rendered.contains(&confinement));
    let pods = |verb, namespace: &str| json!({"verb": verb, "resource": "pods", "namespace": namespace});
    eventually("the rights", async || may(t, &user, pods("create", &t.namespace)).await?.then_some(()).context("none"))
        .await?;
    assert!(!may(t, &user, pods("create", "default")).await? && !may(t, &user, pods("list", "")).await?);

    let flags = [&*confinement, &format!("--port-range={}-{}", t.ports.start(), t.ports.end())];
    let kubeconfig = kubeconfig_of(t, "stadion", None).await?;
    let mut controller = Controller::spawn(&t.cluster, &t.namespace, &t.namespace, &kubeconfig, &flags)?;
    controller.ready().await?;
    for version in ["1", "2"] {
        t.apply(&Server::simulated().domain_route(&t.domain).label("version", version).fleet("arena", 2)).await?;
        t.wait_for_servers(2, |server| {
            server.is_ready() && server.is_routed() && server.label("version") == Some(version)
        })
        .await
        .with_context(|| controller.log())?;
    }
    assert!(!controller.log().contains("forbidden"), "{}", controller.log());
    t.delete("ClusterRoleBinding", &t.namespace).await?;
    t.delete("ClusterRole", &t.namespace).await.map(drop)
}

async fn another_namespaces_middleware_needs_the_installers_consent(t: &World) -> Result<()> {
    let _controller = t.controller(&["--shared-namespaces=traefik"]).await?;
    let key = "octops-traefik.ingress.kubernetes.io/router.middlewares";
    let shared = t.in_namespace(GATEWAY);
    for (kube, name) in [(&**t, "headers"), (&shared, &t.namespace)] {
        let spec = json!({"headers": {"frameDeny": true}});
        kube.apply(&json!({"apiVersion": "traefik.io/v1alpha1", "kind": "Middleware", "metadata": {"name": name}, "spec": spec})).await?;
    }
    for (name, middleware) in [
        ("own", "{{ .Namespace }}-headers"),
        ("shared", "traefik-{{ .Namespace }}"),
        ("foreign", r#"{{ "blue" }}-headers"#),
    ] {
        let middleware = format!("{middleware}@kubernetescrd");
        t.apply(&Server::simulated().domain_route(&t.domain).annotation(key, &middleware).named(name)).await?;
    }
    t.wait_for("GameServer", "foreign", |server| server.route_problem().contains("--shared-namespaces")).await?;
    for name in ["own", "shared"] {
        t.wait_for("GameServer", name, Object::is_routed).await?;
    }
    assert_eq!(t.find("Ingress", "foreign").await?, None);
    Ok(())
}

async fn no_secret_shows_in_a_log_event_or_metric(t: &World) -> Result<()> {
    let authority = t.cluster.layout.authority()?;
    let identity = authority.issue(&["allocator.test"])?;
    t.apply(&identity.secret("allocator-tls")).await?;
    let replica = Replica::start(t, &["--disable-mtls", "--verbose"]).await?;
    t.apply(&Server::simulated().domain_route(&t.domain).fleet("arena", 1)).await?;
    let server = t.wait_for_servers(1, |server| server.is_ready() && server.is_routed()).await?.remove(0);

    // Failures are what gets logged.
    replica.spoil_writes(1, Fault::Fail(500));
    let annotations = json!({"stadion.dev/session-id": "match", "stadion.dev/session-cookie": COOKIE});
    let request = json!({"namespace": t.namespace, "metadata": {"annotations": annotations}}).to_string();
    let url = "https://allocator.test/gameserverallocation";
    let allocate =
        async || https(Method::POST, replica.address, url, &request, &authority.certificate, None).await?.json();
    eventually("an allocation", allocate).await?;
    t.patch("GameServer", server.name(), json!({"status": {"reservedUntil": "9999-12-31T23:59:59Z"}})).await?;
    t.wait_for_warning(server.name(), "").await?;

    let webhook = Webhook::start(t).await?;
    let url = format!("{}/error?key=a-password", webhook.url.replace("://", "://user:a-password@"));
    t.apply(&json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "scaler"},
        "spec": {"fleetName": "arena", "policy": {"type": "Webhook", "webhook": {"url": url}}},
    }))
    .await?;
    t.wait_for_warning("scaler", "500").await?;

    let metrics = http(Method::GET, replica.process.metrics, "/metrics", "").await?.body;
    let key = identity.key.lines().nth(1).context("the key is empty")?;
    // The last is how PEM begins in base64.
    let secrets = [COOKIE, TOKEN, "a-password", key, "LS0tLS1CRUdJTi"];
    for text in [replica.process.log(), json!(t.list("Event").await?).to_string(), metrics] {
        assert!(text.contains("arena") && !secrets.iter().any(|secret| text.contains(secret)), "{text}");
    }
    Ok(())
}
