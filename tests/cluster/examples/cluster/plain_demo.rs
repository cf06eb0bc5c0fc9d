//! The demo where there are no containers: Stadion, its router, Traefik and the games are processes on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use http::{Request, header::HOST};
use serde_json::json;
use stadion_cluster::{
    Cluster, INGRESS_CLASS, Installed, ROUTER, Router, SYSTEM_NAMESPACE, Traefik, eventually, free_port,
};

/// They end when this is dropped.
pub struct Processes {
    pub proxy: SocketAddr,
    _running: (Installed, Router, Traefik),
}

/// Leads the hosts under `domain` through Traefik to the router.
pub async fn start(cluster: &Cluster, domain: &str) -> Result<Processes> {
    let on_loopback = || anyhow::Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()?)));
    let (rooms, proxy, layout) = (on_loopback()?, on_loopback()?, &cluster.layout);
    let stadion = cluster.install(&[&format!("--rooms-addrs={rooms}")]).await?;
    let router =
        Router::start(cluster, SYSTEM_NAMESPACE, &layout.kubeconfig(), &[&format!("--allocators={rooms}")]).await?;

    // No EndpointSlice may hold a loopback address, so the router goes by a name.
    let (port, mut ingress) = (router.http.port(), Router::ingress(domain));
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"]["number"] = json!(port);
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": ROUTER},
        "spec": {"type": "ExternalName", "externalName": "localhost", "ports": [{"name": "http", "port": port}]},
    });
    let replica = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "FQDN",
        "metadata": {"name": ROUTER, "labels": {"kubernetes.io/service-name": ROUTER}},
        "endpoints": [{"addresses": ["router.localhost"]}],
    });
    for object in [service, replica, ingress] {
        cluster.kube.in_namespace(SYSTEM_NAMESPACE).apply(&object).await?;
    }
    let traefik = Traefik::start(layout, proxy, SYSTEM_NAMESPACE, INGRESS_CLASS).await?;
    let client = kube::Client::try_from(kube::Config::new(format!("http://{proxy}").parse()?))?;
    eventually("Traefik to lead to the router", async || {
        let reply =
            client.send(Request::get("/").header(HOST, format!("nobody.{domain}")).body(Vec::new().into())?).await?;
        ensure!(reply.headers().contains_key("cache-control"), "it answers by itself");
        Ok(())
    })
    .await?;
    Ok(Processes { proxy, _running: (stadion, router, traefik) })
}
