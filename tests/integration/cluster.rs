//! The test cluster and the tests' own tools, with no Stadion running.

use std::time::Duration;

use futures::StreamExt;
use stadion_cluster::Kube;

use crate::support::prelude::*;

tests! {
    the_game_answers_through_an_ingress [containers, own_controller],
    the_game_answers_through_the_gateway [containers, gateway, own_controller],
    host_ports_and_cluster_ips_lead_to_the_game [containers, own_controller],
    the_puppet_exits_when_told [containers, own_controller],
    a_simulated_node_starts_and_ends_a_pod [own_controller],
    the_api_proxy_records_and_injects_faults [own_controller],
    the_api_proxy_holds_events_back [own_controller],
}

fn pod(name: &str, server: Server) -> Value {
    let spec = &server.template()["spec"]["template"]["spec"];
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

async fn serve_game(t: &World) -> Result<()> {
    t.apply(&pod("game", Server::real().container(json!({"image": image::GAME})))).await?;
    t.apply_yaml(
        "{apiVersion: v1, kind: Service, metadata: {name: game}, spec: {selector: {app: game}, ports: [port: 7654]}}",
    )
    .await
}

async fn play_with_and_without_tls(t: &World) -> Result<()> {
    for (scheme, score) in [("ws", 1), ("wss", 2)] {
        let url = format!("{scheme}://{}/any/path", t.domain);
        let mut player = eventually(&url, async || t.join(&url).await).await?;
        assert_eq!((player.server.as_str(), player.path.as_str()), ("game", "/any/path"));
        assert_eq!(player.play().await?, score);
    }
    assert!(t.fetch(&format!("https://{}/", t.domain)).await?.body.contains("Hit the light"));
    assert_eq!(t.fetch(&format!("http://other.{}/", t.domain)).await?.status, 404);
    Ok(())
}

async fn the_game_answers_through_an_ingress(t: &World) -> Result<()> {
    serve_game(t).await?;
    t.tls_secret("tls").await?;
    t.apply_yaml(
        "{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: strip}, spec: {stripPrefix: {prefixes: [/x]}}}",
    )
    .await?;
    let middleware = format!("traefik.ingress.kubernetes.io/router.middlewares={}-strip@kubernetescrd", t.namespace);
    let rule = format!("{}/*=game:7654,tls=tls", t.domain);
    t.kubectl(&["create", "ingress", "game", "--class", INGRESS_CLASS, "--rule", &rule, "--annotation", &middleware])
        .await?;
    play_with_and_without_tls(t).await?;
    assert_eq!(t.join(&format!("ws://{}/x/y", t.domain)).await?.path, "/y");
    Ok(())
}

async fn the_game_answers_through_the_gateway(t: &World) -> Result<()> {
    serve_game(t).await?;
    t.apply(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "game"},
        "spec": {
            "parentRefs": [{"name": GATEWAY, "namespace": GATEWAY}],
            "hostnames": [t.domain],
            "rules": [{"backendRefs": [{"name": "game", "port": 7654}]}],
        },
    }))
    .await?;
    play_with_and_without_tls(t).await
}

async fn host_ports_and_cluster_ips_lead_to_the_game(t: &World) -> Result<()> {
    serve_game(t).await?;
    let service = t.get("Service", "game").await?;
    let ports = json!({"ports": [{"containerPort": 7654, "hostPort": t.ports.start()}]});
    t.apply(&pod("published", Server::real().container(ports))).await?;
    let published = t.wait_for("Pod", "published", |pod| !pod.text("/status/hostIP").is_empty()).await?;
    for (url, server) in [
        (format!("ws://{}:7654/", service.text("/spec/clusterIP")), "game"),
        (format!("ws://{}:{}/", published.text("/status/hostIP"), t.ports.start()), "published"),
    ] {
        assert_eq!(eventually(&url, async || t.join(&url).await).await?.server, server);
    }
    Ok(())
}

async fn the_puppet_exits_when_told(t: &World) -> Result<()> {
    t.apply(&pod("game", Server::real().pod(json!({"restartPolicy": "Never"})))).await?;
    t.puppet("game").await?.exit(3).await?;
    let pod = t.wait_for("Pod", "game", |pod| pod["status"]["phase"] == "Failed").await?;
    assert_eq!(pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"], 3);
    Ok(())
}

async fn a_simulated_node_starts_and_ends_a_pod(t: &World) -> Result<()> {
    t.apply(&pod("game", Server::simulated())).await?;
    let pod = t.wait_for("Pod", "game", |pod| pod["status"]["phase"] == "Running").await?;
    assert!(pod.text("/status/podIP").starts_with("198.1"), "{pod}");
    assert_eq!(pod["status"]["containerStatuses"][0]["ready"], true);
    t.delete("Pod", "game").await?;
    t.wait_until_gone("Pod", "game").await
}

async fn client_of(t: &World, proxy: &ApiProxy) -> Result<Kube> {
    let kubeconfig = tempfile::NamedTempFile::new()?;
    t.cluster.layout.write_kubeconfig(kubeconfig.path(), Some(&proxy.url), "unused")?;
    Ok(Kube::connect(kubeconfig.path()).await?.in_namespace(&t.namespace))
}

fn service(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"clusterIP": "None"}})
}

async fn the_api_proxy_records_and_injects_faults(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    let client = client_of(t, &proxy).await?;
    proxy.intercept(|request| match request.body.name() {
        "delayed" => Some(Fault::Delay(Duration::from_millis(10))),
        "failed" => Some(Fault::Fail(500)),
        "dropped" => Some(Fault::Drop),
        "lost" => Some(Fault::LoseReply),
        _ => None,
    });
    let cases = [("delayed", true, true), ("failed", false, false), ("dropped", false, false), ("lost", false, true)];
    for (name, answered, stored) in cases {
        assert_eq!(client.create(&service(name)).await.is_ok(), answered, "{name}");
        assert_eq!(t.find("Service", name).await?.is_some(), stored, "{name}");
    }
    let writes = proxy.requests().into_iter().filter(|request| request.is_write() && request.resource() == "services");
    assert_eq!(writes.map(|write| write.status).collect::<Vec<_>>(), [Some(201), Some(500), None, Some(201)]);

    let beyond_its_rights = client.list("ConfigMap").await.err().context("the proxy has an administrator's rights")?;
    assert_eq!(refusal_code(&beyond_its_rights), Some(403));
    Ok(())
}

async fn the_api_proxy_holds_events_back(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    let client = client_of(t, &proxy).await?;
    t.create(&service("first")).await?;
    let (mut services, mut accounts) = (client.watch("Service").await?, client.watch("ServiceAccount").await?);
    services.next().await;
    accounts.next().await;

    proxy.hold_events(&["services"]);
    t.create(&service("held")).await?;
    let later_event = async {
        t.apply_yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: later}}").await?;
        accounts.next().await.context("the watch ended")
    };
    tokio::select! {
        early = services.next() => bail!("{early:?} was not held back"),
        later = later_event => assert_eq!(later?.0.name(), "later"),
    }
    proxy.release_events();
    assert_eq!(services.next().await.context("the watch ended")?.0.name(), "held");
    Ok(())
}
