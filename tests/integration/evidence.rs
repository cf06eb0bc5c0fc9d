//! What a mark needs, and what cannot take it away.

use std::net::SocketAddr;

use futures::{StreamExt, future::try_join_all};
use stadion_cluster::{TRAEFIK_CONTROLLER, Traefik, free_port};

use crate::{status::blames, support::prelude::*, traffic::join_at_the_mark};

tests! {
    a_game_is_marked_whatever_it_answers [containers],
    so_is_an_adopted_one_but_only_once_it_answers [containers],
    a_game_may_wait_for_the_mark_or_for_its_match_before_it_listens [containers],
    a_game_that_listens_elsewhere_is_never_offered [containers],
    a_class_needs_a_proxy_that_can_be_asked_or_is_trusted [containers],
    a_certificate_must_exist_and_cover_the_host [containers],
    a_release_with_a_broken_route_stalls_and_keeps_every_working_server [containers],
    each_replica_must_have_the_route_and_an_outage_unmarks_nothing [own_controller, containers],
    a_proxy_that_publishes_nothing_can_be_named [own_controller, containers],
}

/// The puppet's own answers to a request that is not for a WebSocket.
const MANNERS: [&str; 5] = ["not-found", "go-not-found", "redirect", "hang-up", "ignore"];

fn on_the_wrong_port(t: &World) -> Server {
    Server::real().domain_route(&t.domain).container(json!({"env": [{"name": "PORT", "value": "3001"}]}))
}

async fn a_game_is_marked_whatever_it_answers(t: &World) -> Result<()> {
    for manner in MANNERS {
        let server = Server::real().domain_route(&t.domain).behaving(&["--otherwise", manner]);
        t.apply(&server.named(manner)).await?;
    }
    for (server, player) in join_at_the_mark(t, MANNERS.len()).await? {
        assert_eq!(player.server, server.name());
    }
    Ok(())
}

async fn so_is_an_adopted_one_but_only_once_it_answers(t: &World) -> Result<()> {
    let adopt = async |name: &str, server: Server| {
        let template = server.label("stadion.dev/adopt", "true").template();
        let mut pod = merged(template["spec"]["template"].clone(), json!({"metadata": template["metadata"]}));
        pod["spec"]["containers"][0]["ports"] = json!([{"name": "web", "containerPort": 7654}]);
        t.create(&merged(pod, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))).await
    };
    adopt("deaf", on_the_wrong_port(t)).await?;
    for manner in MANNERS {
        adopt(manner, Server::real().domain_route(&t.domain).behaving(&["--otherwise", manner])).await?;
    }
    for (server, player) in join_at_the_mark(t, MANNERS.len()).await? {
        assert_eq!(player.server, server.name());
    }
    assert!(!t.wait_for_problem("deaf", "answers 502").await?.is_routed());
    Ok(())
}

async fn a_game_may_wait_for_the_mark_or_for_its_match_before_it_listens(t: &World) -> Result<()> {
    let routed = Server::real().domain_route(&t.domain);
    t.apply(&routed.clone().behaving(&["--listen-when-routed"]).named("patient")).await?;
    join_at_the_mark(t, 1).await?;

    let late = routed.behaving(&["--listen-when-allocated"]);
    t.apply(&late.named("unannounced")).await?;
    t.apply(&late.annotation("stadion.dev/listens", "after-allocation").named("late")).await?;
    let server = t.wait_for("GameServer", "late", Value::is_playable).await?;
    assert!(!t.wait_for_problem("unannounced", "does not listen").await?.is_routed());
    for name in ["late", "unannounced"] {
        t.set_state(name, "Allocated").await?;
    }
    eventually("the game to open its port", async || t.join(server.url()).await).await?;
    let server = t.wait_for("GameServer", "unannounced", Value::is_routed).await?;
    t.join(server.url()).await.map(drop)
}

async fn a_game_that_listens_elsewhere_is_never_offered(t: &World) -> Result<()> {
    let mut changes = t.watch("GameServer").await?;
    // These call Ready while they have the mark, which leaves the least room for the sidecar's word.
    let ports = json!({"ports": [{"name": "web", "containerPort": 7654, "protocol": "TCP"}, {"name": "true", "containerPort": 3001, "protocol": "TCP"}]});
    t.apply(&on_the_wrong_port(t).spec(ports).behaving(&["--ready-when-routed"]).named("wrong-port")).await?;
    let on_loopback = Server::real().domain_route(&t.domain).behaving(&["--on-loopback", "--ready-when-routed"]);
    t.apply(&on_loopback.named("loopback")).await?;
    for (name, cause) in [("wrong-port", "port 7654, but on 3001"), ("loopback", "only at 127.0.0.1")] {
        t.wait_for_state(name, "Ready").await?;
        t.wait_for_warning(name, cause).await?;
        blames(t, name, "listener", cause).await?;
    }

    t.annotate("wrong-port", json!({"stadion.dev/route-port": "true"})).await?;
    loop {
        let (server, _) = changes.next().await.context("the watch ended")?;
        if server.is_ready() && (server.is_routed() || server.label("stadion.dev/routable") == Some("true")) {
            assert_eq!(server.annotation("stadion.dev/route-port"), Some("true"), "{server}");
            return t.join(server.url()).await.map(drop);
        }
    }
}

async fn a_class_needs_a_proxy_that_can_be_asked_or_is_trusted(t: &World) -> Result<()> {
    let (routed, class) = (Server::simulated().domain_route(&t.domain), t.unserved_class("example.com/proxy").await?);
    let misspelt = routed.clone().class("traefk").named("misspelt");
    t.wait_for_admission_warning(&misspelt, "did you mean traefik?").await?;
    t.apply(&misspelt).await?;
    t.apply(&routed.class(&class).named("unserved")).await?;
    assert!(!t.wait_for_problem("misspelt", "no IngressClass traefk").await?.is_routed());
    let server = t.wait_for_problem("unserved", "no proxy serves").await?;
    let names_both = ["--probe-proxy", "stadion.dev/probe: none"].map(|remedy| server.route_problem().contains(remedy));
    assert_eq!((server.is_routed(), names_both), (false, [true; 2]));

    t.patch("IngressClass", &class, json!({"metadata": {"annotations": {"stadion.dev/probe": "none"}}})).await?;
    t.annotate("misspelt", json!({"octops.io/ingress-class-name": INGRESS_CLASS})).await?;
    t.wait_for_servers(2, |server| server.is_routed() && server.route_problem().is_empty()).await.map(drop)
}

async fn a_certificate_must_exist_and_cover_the_host(t: &World) -> Result<()> {
    t.apply(&t.cluster.layout.authority()?.issue(&["other.test"])?.secret("other")).await?;
    for secret in ["absent", "other"] {
        t.apply(&Server::real().domain_route(&t.domain).with_tls(secret).named(secret)).await?;
    }
    for secret in ["absent", "other"] {
        assert!(!t.wait_for_problem(secret, &format!("the TLS Secret {secret}")).await?.is_routed());
    }
    try_join_all(["absent", "other"].map(|secret| t.tls_secret(secret))).await?;
    join_at_the_mark(t, 2).await.map(drop)
}

async fn a_release_with_a_broken_route_stalls_and_keeps_every_working_server(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).fleet("arena", 3)).await?;
    let working = t.wait_for_servers(3, Value::is_playable).await?;
    for (release, cause) in [
        (on_the_wrong_port(t), "does not listen on TCP port 7654"),
        (Server::real().domain_route(&t.domain).class("traefk"), "no IngressClass traefk"),
    ] {
        t.apply(&release.fleet("arena", 3)).await?;
        t.wait_for("Fleet", "arena", |fleet| fleet["status"]["conditions"].to_string().contains(cause)).await?;
        for server in &working {
            assert!(t.get("GameServer", server.name()).await?.is_playable());
            t.join(server.url()).await?;
        }
    }
    Ok(())
}

/// A class whose proxy is the pods `replicas`, behind a Service of the same Helm release.
async fn class_behind_a_service(t: &World, port: u16, replicas: &[&str]) -> Result<String> {
    let release = json!({"meta.helm.sh/release-name": "proxy", "meta.helm.sh/release-namespace": t.namespace});
    let class = t.unserved_class(TRAEFIK_CONTROLLER).await?;
    t.patch("IngressClass", &class, json!({"metadata": {"annotations": release}})).await?;
    let metadata = json!({"name": "proxy", "annotations": release});
    t.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}}))
        .await?;
    t.apply(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": "proxy", "labels": {"kubernetes.io/service-name": "proxy"}},
        "addressType": "IPv4", "ports": [{"port": port}],
        "endpoints": Vec::from_iter(replicas.iter().map(|address| json!({"addresses": [address]}))),
    }))
    .await?;
    Ok(class)
}

async fn each_replica_must_have_the_route_and_an_outage_unmarks_nothing(t: &World) -> Result<()> {
    let (mut controller, api) = t.proxied_controller(&["--stuck-after=1s"]).await?;
    let (port, addresses) = (free_port()?, ["198.19.255.1", "198.19.255.2"]);
    let class = class_behind_a_service(t, port, &addresses).await?;
    let replica = async |number: usize, class: &str| {
        Traefik::start(&t.cluster.layout, SocketAddr::new(addresses[number].parse()?, port), &t.namespace, class).await
    };
    let first = replica(0, &class).await?;
    // It runs, but has none of this class's routes.
    let lagging = replica(1, "another").await?;
    t.apply(&Server::real().domain_route(&t.domain).class(&class).set("arena", 1)).await?;
    let has_not_loaded = |server: &Value| server.is_ready() && server.route_problem().contains("has not loaded");
    let server = t.wait_for_servers(1, has_not_loaded).await?.remove(0);
    assert!(!server.is_routed());

    drop(lagging);
    let second = replica(1, &class).await?;
    let working = t.wait_for("GameServer", server.name(), Value::is_playable).await?;

    drop((first, second));
    controller.stop().await?;
    controller.restart().await?;
    t.scale("GameServerSet", "arena", 2).await?;
    let is_withheld = |one: &Value| one.is_ready() && one.route_problem().contains("cannot be reached");
    let during = t.wait_for_servers(2, |one| one.is_playable() || is_withheld(one)).await?;
    api.settled().await?;
    assert_eq!((during.iter().filter(|one| is_withheld(one)).count(), during.contains(&working)), (1, true));
    assert_eq!(t.list("GameServer").await?, during);

    let _back = replica(0, &class).await?;
    t.wait_for_servers(2, |one| one.is_playable() && during.iter().any(|old| old.uid() == one.uid())).await.map(drop)
}

async fn a_proxy_that_publishes_nothing_can_be_named(t: &World) -> Result<()> {
    let (address, class) =
        (SocketAddr::new(PROXY_HTTP.ip(), free_port()?), t.unserved_class(TRAEFIK_CONTROLLER).await?);
    let _proxy = Traefik::start(&t.cluster.layout, address, &t.namespace, &class).await?;
    let [plain, secure] = ["http", "https"].map(|scheme| format!("--probe-proxy={class}={scheme}://{address}"));
    let _controller = t.controller(&[&plain, &secure]).await?;
    let server = Server::real().domain_route(&t.domain).class(&class);
    t.tls_secret("cert").await?;
    t.apply(&server.named("plain")).await?;
    t.apply(&server.with_tls("cert").named("secure")).await?;
    for name in ["plain", "secure"] {
        let server = t.wait_for("GameServer", name, Value::is_playable).await?;
        assert_eq!(t.join(&format!("{}:{}", server.url(), address.port())).await?.server, name);
    }
    Ok(())
}
