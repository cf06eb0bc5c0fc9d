//! `stadion status`.

use futures::future::try_join_all;

use crate::support::prelude::*;

tests! {
    each_fault_is_traced_to_its_link [own_controller, containers],
    a_gateway_that_is_missing_or_refuses_is_named [gateway, containers],
    the_overview_counts_fleets_and_lists_problems [containers],
    a_probe_tries_the_url [containers],
    a_full_fleet_a_stuck_autoscaler_an_unstripped_path_and_a_rollout_are_shown [containers],
    an_outage_of_stadion_itself_is_named [own_controller, containers, alone],
}

/// Whether it exited with 0, and all that it printed.
pub async fn status(t: &World, arguments: &[&str]) -> Result<(bool, String)> {
    let mut command = t.stadion();
    command.args(["status", "-n", &t.namespace]).args(arguments);
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

pub async fn blames(t: &World, name: &str, link: &str, cause: &str) -> Result<()> {
    eventually(&format!("{name} to be traced to its {link}"), async || {
        let (is_well, text) = status(t, &[name, "-o", "json"]).await?;
        let report: Value = serde_json::from_str(&text)?;
        let found = report["links"].as_array().into_iter().flatten().find(|found| found["link"] == link);
        let says_why =
            found.is_some_and(|found| found.text("/detail").contains(cause) && !found.text("/advice").is_empty());
        ensure!(!is_well && report["firstBroken"] == link && says_why, "{text}");
        Ok(())
    })
    .await
}

async fn each_fault_is_traced_to_its_link(t: &World) -> Result<()> {
    let mut controller = t.controller(&["--sidecar-image=localhost/absent:1"]).await?;
    let routed = || Server::simulated().domain_route(&t.domain);
    let unserved = t.unserved_class("example.com/proxy").await?;
    let faults = [
        ("unplaced", routed().pod(json!({"nodeSelector": {"absent": "true"}})), "pod", "cannot be scheduled"),
        ("no-sidecar", Server::real(), "sidecar", "Image"),
        ("never-ready", routed().behaving(&["--never-ready"]), "state", "Scheduled"),
        ("invalid", routed().spec(json!({"ports": [{}]})), "state", "containerPort"),
        ("isolated", routed().label("stadion.dev/network-disabled", "true"), "state", "network disabled"),
        ("typo", routed().annotation("octops.io/gameserver-ingress-mode", "domian"), "annotations", "domian"),
        ("no-class", routed().class("absent"), "class", "no IngressClass absent"),
        ("no-secret", routed().with_tls("absent"), "tls", "no Secret absent"),
        ("other-host", routed().domain_route(&format!("eu.{}", t.domain)).with_tls("cert"), "tls", "does not cover"),
        ("no-proxy", routed().class(&unserved), "proxy", "no proxy serves"),
    ];
    t.tls_secret("cert").await?;
    try_join_all(faults.iter().map(async |(name, server, ..)| t.apply(&server.named(name)).await)).await?;
    for name in ["well", "no-service", "no-ingress", "no-endpoint"] {
        t.apply(&routed().named(name)).await?;
        t.wait_for("GameServer", name, |server| server.is_ready() && server.is_routed()).await?;
    }
    for (name, _, link, cause) in &faults {
        blames(t, name, link, cause).await?;
    }
    let (is_well, text) = status(t, &["well"]).await?;
    assert!(is_well && text.contains(&format!("Players connect at http://well.{}", t.domain)), "{text}");

    controller.stop().await?;
    t.delete("Service", "no-service").await?;
    t.delete("Ingress", "no-ingress").await?;
    t.patch("Service", "no-endpoint", json!({"spec": {"selector": {"also": "this"}}})).await?;
    blames(t, "no-service", "service", "there is no Service").await?;
    blames(t, "no-ingress", "route", "there is no Ingress").await?;
    blames(t, "no-endpoint", "endpoint", "no EndpointSlice").await
}

async fn a_gateway_that_is_missing_or_refuses_is_named(t: &World) -> Result<()> {
    let server = Server::simulated().domain_route(&t.domain).through_gateway();
    t.apply(&server.clone().annotation("octops.io/gateway-name", "absent").named("missing")).await?;
    t.apply(&server.annotation("octops.io/gateway-section-name", "absent").named("refused")).await?;
    blames(t, "missing", "gateway", "there is no Gateway absent").await?;
    blames(t, "refused", "gateway", "not Accepted").await
}

async fn the_overview_counts_fleets_and_lists_problems(t: &World) -> Result<()> {
    t.apply(&merged(Server::simulated().domain_route(&t.domain).set("arena", 3), json!({"kind": "Fleet"}))).await?;
    let servers = t.wait_for_servers(3, |server| server.is_ready() && server.is_routed()).await?;
    t.set_state(servers[0].name(), "Allocated").await?;
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (is_well, text) = status(t, &[]).await?;
    assert_eq!(
        (is_well, words(&text)),
        (true, "FLEET DESIRED CURRENT READY ROUTABLE ALLOCATED arena 3 3 2 2 1".into())
    );

    t.relabel(servers[1].name(), json!({"stadion.dev/network-disabled": "true"})).await?;
    let (is_well, text) = status(t, &["arena"]).await?;
    assert!(!is_well && words(&text).contains("arena 3 3 2 1 1") && text.contains(servers[1].name()), "{text}");
    assert!(words(&status(t, &["-A"]).await?.1).contains(&format!("{} arena 3", t.namespace)));
    let (is_well, text) = status(t, &["absent"]).await?;
    assert!(!is_well && text.contains("there is no GameServer or Fleet named absent"), "{text}");
    assert!(status(t, &["--context=absent"]).await?.1.contains("absent"));
    Ok(())
}

async fn a_probe_tries_the_url(t: &World) -> Result<()> {
    // The cluster has no DNS, so the URL names the node.
    let at_port = |port: &str| format!("ws://{}:{port}", PROXY_HTTP.ip());
    t.apply(
        &Server::real()
            .domain_route(&t.domain)
            .annotation("stadion.dev/url-template", &at_port("{{ .Port }}"))
            .named("game"),
    )
    .await?;
    t.wait_for("GameServer", "game", |server| server.is_ready() && server.is_routed()).await?;
    let (is_well, text) = status(t, &["game", "--probe"]).await?;
    assert!(is_well && text.contains("answers"), "{text}");

    t.annotate("game", json!({"stadion.dev/url-template": at_port("1")})).await?;
    t.wait_for("GameServer", "game", |server| server.url() == at_port("1")).await?;
    let (is_well, text) = status(t, &["game", "--probe"]).await?;
    assert!(!is_well && text.contains("The first broken link is: probe"), "{text}");
    Ok(())
}

/// Waits until it exits with 1, and says all of these.
async fn complains(t: &World, arguments: &[&str], of: &[&str]) -> Result<String> {
    eventually(&format!("a complaint of {of:?}"), async || {
        let (is_well, text) = status(t, arguments).await?;
        ensure!(!is_well && of.iter().all(|words| text.contains(words)), "{text}");
        Ok(text)
    })
    .await
}

async fn a_full_fleet_a_stuck_autoscaler_an_unstripped_path_and_a_rollout_are_shown(t: &World) -> Result<()> {
    let one_at_most = json!({"spec": {"policy": {"buffer": {"bufferSize": 1}}}});
    t.apply(&Server::simulated().fleet("arena", 1)).await?;
    t.apply(&merged(from_zero("arena", 1), one_at_most)).await?;
    t.set_state(t.wait_for_servers(1, Value::is_ready).await?[0].name(), "Allocated").await?;
    complains(t, &["arena"], &["it is full", "autoscaler's maximum"]).await?;
    t.apply(&Server::simulated().label("version", "2").fleet("arena", 1)).await?;
    complains(t, &["arena"], &["UPDATED", " 0/1"]).await?;

    let class = t.trusted_class("example.com/proxy").await?;
    t.apply(
        &Server::simulated()
            .class(&class)
            .path_route(&t.domain)
            .annotation("stadion.dev/strip-path", "true")
            .named("game"),
    )
    .await?;
    t.wait_for("GameServer", "game", Value::is_playable).await?;
    blames(t, "game", "strip-path", "cannot strip").await?;
    t.apply(&from_zero("absent", 1)).await?;
    let text = complains(t, &[], &["strip-path has no effect", "FleetAutoscaler   absent", "it cannot scale"]).await?;
    assert!(!text.contains("Stadion  "), "{text}");
    Ok(())
}

async fn an_outage_of_stadion_itself_is_named(t: &World) -> Result<()> {
    let mut controller = t.controller(&[]).await?;
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    let text = complains(t, &[], &["admission cannot be reached", "GameServerAllocation is not installed"]).await?;
    assert!(!text.contains("no controller leads"), "{text}");

    controller.kill()?;
    let allocation = crate::manifests::render(&["--show-only=templates/allocation.yaml"])?;
    t.cluster.kubectl().args(["apply", "--filename=-"]).input(&allocation)?.text()?;
    let outcome = complains(t, &[], &["no controller leads", "GameServerAllocations fail"]).await;
    t.delete("APIService", "v1.allocation.agones.dev").await?;
    outcome.and(blames(t, "game", "controller", "no controller leads").await)
}
