//! Traefik, as a plain process beside the node, with the settings and objects that its Helm chart gives it.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    process::{Child, Command},
};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{
    Kube, Layout,
    command::{Daemons, spawn_logged},
    eventually,
};

/// Traefik's entry points, on the node's address so that pods reach them too.
pub const PROXY_HTTP: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(10, 77, 0, 1)), 80);
pub const PROXY_HTTPS: SocketAddr = SocketAddr::new(PROXY_HTTP.ip(), 443);
pub const INGRESS_CLASS: &str = GATEWAY;
/// The name of the Gateway, of its namespace, of its class and of the proxy's Service. Its listeners are `http` and `https`.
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

pub const TRAEFIK_CONTROLLER: &str = "traefik.io/ingress-controller";
const QUIET: &str = "--global.checkNewVersion=false --global.sendAnonymousUsage=false --log.level=INFO --log.noColor";

/// A further Traefik for one class in one namespace. It writes no statuses, and is killed when dropped.
pub struct Traefik(Child);

impl Traefik {
    /// Its one entry point is not set up for TLS.
    pub async fn start(layout: &Layout, address: SocketAddr, namespace: &str, class: &str) -> Result<Self> {
        let arguments = format!(
            "{QUIET} --entryPoints.web.address={address} --providers.kubernetesIngress.namespaces={namespace}
             --providers.kubernetesIngress.ingressClass={class} --providers.kubernetesIngress.allowExternalNameServices"
        );
        let log = layout.log(&format!("traefik-{address}"));
        let traefik = Self(spawn_logged(Command::new("traefik").args(arguments.split_whitespace()), &log)?);
        eventually("Traefik", async || Ok(TcpStream::connect(address).await?)).await.map(|_| traefik)
    }
}

impl Drop for Traefik {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

pub async fn start(daemons: &mut Daemons<'_>) -> Result<()> {
    let gateway = format!(
        "--providers.kubernetesGateway --providers.kubernetesGateway.statusAddress.service.name={GATEWAY}
         --providers.kubernetesGateway.statusAddress.service.namespace={GATEWAY}"
    );
    let arguments = format!(
        "{QUIET} --entryPoints.web.address={PROXY_HTTP} --entryPoints.websecure.address={PROXY_HTTPS}
         --entryPoints.websecure.http.tls
         --providers.kubernetesIngress.ingressClass={INGRESS_CLASS} --providers.kubernetesIngress.allowEmptyServices
         --providers.kubernetesIngress.ingressEndpoint.publishedService={GATEWAY}/{GATEWAY}
         --providers.kubernetesCRD --providers.kubernetesCRD.allowEmptyServices {}",
        if daemons.layout.gateway_crds.is_some() { &gateway } else { "" },
    );
    daemons.start("traefik", "traefik", &arguments)?;
    daemons.wait_for("traefik", async || Ok(TcpStream::connect(PROXY_HTTP).await?)).await
}

/// Unless Traefik `will_run`, its class and Gateway ask to be trusted, as there is nothing to probe.
pub async fn declare(layout: &Layout, kube: &Kube, will_run: bool) -> Result<()> {
    for kind in KINDS {
        kube.apply(&schemaless_crd(kind)).await?;
    }
    let kube = kube.in_namespace(GATEWAY);
    let mut annotations = json!({"meta.helm.sh/release-name": GATEWAY, "meta.helm.sh/release-namespace": GATEWAY});
    if !will_run {
        annotations["stadion.dev/probe"] = json!("none");
    }
    let metadata = json!({"name": GATEWAY, "annotations": annotations});
    kube.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": GATEWAY}})).await?;
    kube.apply(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata,
        "spec": {"controller": TRAEFIK_CONTROLLER},
    }))
    .await?;
    if will_run {
        expose(&kube, &metadata).await?;
    }
    if layout.gateway_crds.is_none() {
        return Ok(());
    }

    let everyone = json!({"namespaces": {"from": "All"}});
    let objects = [
        layout.authority()?.issue(&[GATEWAY_DOMAIN, &format!("*.{GATEWAY_DOMAIN}")])?.secret(GATEWAY),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": {"name": GATEWAY},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        }),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata,
            "spec": {"gatewayClassName": GATEWAY, "listeners": [
                {"name": "http", "protocol": "HTTP", "port": PROXY_HTTP.port(), "allowedRoutes": everyone},
                {"name": "https", "protocol": "HTTPS", "port": PROXY_HTTPS.port(), "allowedRoutes": everyone,
                 "tls": {"certificateRefs": [{"name": GATEWAY}]}},
            ]},
        }),
    ];
    for object in &objects {
        eventually("the Gateway API to be served", async || kube.apply(object).await).await?;
    }
    Ok(())
}

/// The chart's LoadBalancer Service, with the address that a cloud would give it, and the process as its one pod.
async fn expose(kube: &Kube, metadata: &Value) -> Result<()> {
    let ports = json!([{"name": "web", "port": PROXY_HTTP.port()}, {"name": "websecure", "port": PROXY_HTTPS.port()}]);
    kube.create(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": ports},
    }))
    .await?;
    kube.create(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": GATEWAY, "labels": {"kubernetes.io/service-name": GATEWAY}},
        "addressType": "IPv4", "ports": ports, "endpoints": [{"addresses": [PROXY_HTTP.ip()]}],
    }))
    .await?;
    let status = json!({"loadBalancer": {"ingress": [{"ip": PROXY_HTTP.ip(), "ipMode": "Proxy"}]}});
    kube.patch("Service", &format!("{GATEWAY}/status"), json!({"status": status})).await.map(drop)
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
