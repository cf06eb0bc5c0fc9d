//! A host and path stay with whoever serves them.

use crate::support::prelude::*;

tests! {
    the_present_holder_keeps_a_host,
    a_site_keeps_its_host_and_lends_paths_only_in_its_own_namespace,
    a_path_cannot_sit_on_another_servers_host,
    an_http_route_holds_a_host_too [gateway],
}

/// An Ingress of the studio's own, for all of `host`.
fn site(name: &str, host: &str) -> Value {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name},
        "spec": {"ingressClassName": INGRESS_CLASS, "rules": [{"host": host, "http": {"paths": [path]}}]},
    })
}

/// Applies a server, once admission has seen what is in its way, and expects it to be refused its route.
async fn is_refused(t: &World, server: &Value, holder: &str) -> Result<()> {
    if t.cluster.layout.containers {
        t.wait_for_admission_warning(server, holder).await?;
    }
    t.apply(server).await?;
    assert!(!t.wait_for_problem(server.name(), holder).await?.is_routed());
    assert_eq!(t.select("Ingress", &format!("agones.dev/gameserver={}", server.name())).await?.len(), 0);
    Ok(())
}

async fn the_present_holder_keeps_a_host(t: &World) -> Result<()> {
    let server = Server::simulated().domain_route(&t.domain);
    t.apply(&server.named("z.z")).await?;
    t.wait_for("GameServer", "z.z", Value::is_routed).await?;
    is_refused(t, &server.named("z-z"), &format!("the GameServer {}/z.z", t.namespace)).await?;
    assert!(t.get("GameServer", "z.z").await?.is_routed());

    t.delete("GameServer", "z.z").await?;
    t.wait_for("GameServer", "z-z", |server| server.is_routed() && server.route_problem().is_empty()).await.map(drop)
}

async fn a_site_keeps_its_host_and_lends_paths_only_in_its_own_namespace(t: &World) -> Result<()> {
    let (www, shop, elsewhere) = (format!("www.{}", t.domain), format!("shop.{}", t.domain), t.in_namespace("default"));
    t.apply(&site("home", &www)).await?;
    elsewhere.apply(&site(&t.namespace, &shop)).await?;
    let (own, foreign) = (format!("the Ingress {}/home", t.namespace), format!("the Ingress default/{}", t.namespace));
    is_refused(t, &Server::simulated().domain_route(&t.domain).named("www"), &own).await?;
    is_refused(t, &Server::simulated().domain_route(&t.domain).named("shop"), &foreign).await?;
    is_refused(t, &Server::simulated().path_route(&shop).named("checkout"), &foreign).await?;

    t.apply(&Server::simulated().path_route(&www).named("arena")).await?;
    t.wait_for("GameServer", "arena", Value::is_routed).await?;
    elsewhere.delete("Ingress", &t.namespace).await.map(drop)
}

async fn a_path_cannot_sit_on_another_servers_host(t: &World) -> Result<()> {
    t.apply(&Server::simulated().domain_route(&t.domain).named("first")).await?;
    t.apply(&Server::simulated().path_route(&format!("second.{}", t.domain)).named("lobby")).await?;
    t.wait_for_servers(2, Value::is_routed).await?;
    let under = Server::simulated().path_route(&format!("first.{}", t.domain)).named("login");
    is_refused(t, &under, &format!("the GameServer {}/first", t.namespace)).await?;
    let over = Server::simulated().domain_route(&t.domain).named("second");
    is_refused(t, &over, &format!("the GameServer {}/lobby", t.namespace)).await
}

async fn an_http_route_holds_a_host_too(t: &World) -> Result<()> {
    t.apply(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "home"},
        "spec": {"hostnames": [format!("www.{}", t.domain)], "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]},
    }))
    .await?;
    let server = Server::simulated().domain_route(&t.domain).named("www");
    is_refused(t, &server, &format!("the HTTPRoute {}/home", t.namespace)).await
}
