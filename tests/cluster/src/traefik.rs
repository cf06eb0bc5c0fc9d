//! Traefik, as a plain process beside the node, and the objects that lead routes to it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{Kube, Layout, command::Daemons, eventually};

/// Traefik's entry points, on the node's address so that pods reach them too.
pub const PROXY_HTTP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 77, 0, 1)), 80);
pub const PROXY_HTTPS: SocketAddr = SocketAddr::new(PROXY_HTTP.ip(), 443);
pub const INGRESS_CLASS: &str = "traefik";
/// The name of the Gateway, of its namespace and of its class. Its listeners are `http` and `https`.
pub const GATEWAY: &str = "traefik";
/// The Gateway's certificate covers this domain and the names directly under it.
pub const GATEWAY_DOMAIN: &str = "example.test";

/// Traefik's CRD provider does not start until it can list all of these.
const KINDS: &[&str] = &[
    "IngressRoute",
    "IngressRouteTCP",
    "IngressRouteUDP",
    "Middleware",
    "MiddlewareTCP",
    "ServersTransport",
    "ServersTransportTCP",
    "TLSOption",
    "TLSStore",
    "TraefikService",
];

pub async fn start(daemons: &mut Daemons<'_>) -> Result<()> {
    let arguments = format!(
        "--global.checkNewVersion=false --global.sendAnonymousUsage=false --log.level=INFO --log.noColor
         --entryPoints.web.address={PROXY_HTTP} --entryPoints.websecure.address={PROXY_HTTPS}
         --entryPoints.websecure.http.tls --providers.providersThrottleDuration=100ms
         --providers.kubernetesIngress --providers.kubernetesIngress.ingressEndpoint.ip={ip}
         --providers.kubernetesCRD {gateway}",
        ip = PROXY_HTTP.ip(),
        gateway = if daemons.layout.gateway_crds.is_some() { "--providers.kubernetesGateway" } else { "" },
    );
    daemons.start("traefik", "traefik", &arguments)?;
    daemons.wait_for("traefik", async || Ok(TcpStream::connect(PROXY_HTTP).await?)).await
}

pub async fn declare(layout: &Layout, kube: &Kube) -> Result<()> {
    for kind in KINDS {
        kube.apply(&schemaless_crd(kind)).await?;
    }
    kube.apply(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": INGRESS_CLASS},
        "spec": {"controller": "traefik.io/ingress-controller"},
    }))
    .await?;
    if layout.gateway_crds.is_none() {
        return Ok(());
    }

    let everyone = json!({"namespaces": {"from": "All"}});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": GATEWAY}}),
        layout.authority()?.issue(&[GATEWAY_DOMAIN, &format!("*.{GATEWAY_DOMAIN}")])?.secret(GATEWAY),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": {"name": GATEWAY},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        }),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": GATEWAY},
            "spec": {"gatewayClassName": GATEWAY, "listeners": [
                {"name": "http", "protocol": "HTTP", "port": PROXY_HTTP.port(), "allowedRoutes": everyone},
                {"name": "https", "protocol": "HTTPS", "port": PROXY_HTTPS.port(), "allowedRoutes": everyone,
                 "tls": {"certificateRefs": [{"name": GATEWAY}]}},
            ]},
        }),
    ];
    let kube = kube.in_namespace(GATEWAY);
    for object in &objects {
        eventually("the Gateway API to be served", async || kube.apply(object).await).await?;
    }
    Ok(())
}

fn schemaless_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.traefik.io")},
        "spec": {
            "group": "traefik.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}
