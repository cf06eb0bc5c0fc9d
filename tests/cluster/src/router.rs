//! `stadion router` as a plain process, and the objects that lead to it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Cluster, INGRESS_CLASS, Kube, PROXY_HTTP, free_port,
    process::{Process, free_address, with_defaults},
};

pub const ROUTER: &str = "stadion-router";

pub struct Router {
    pub http: SocketAddr,
    pub https: SocketAddr,
    /// Its health port serves the metrics too.
    pub process: Process,
}

impl Router {
    /// Starts one where the proxy can reach it, and waits until it is ready.
    pub async fn start(cluster: &Cluster, namespace: &str, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let host = if cluster.layout.containers { PROXY_HTTP.ip() } else { Ipv4Addr::LOCALHOST.into() };
        let beside_proxy = || anyhow::Ok(SocketAddr::new(host, free_port()?));
        let (http, https, health) = (beside_proxy()?, beside_proxy()?, free_address()?);
        let defaults: [&str; _] = [
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--http-addrs={http}"),
            &format!("--https-addrs={https}"),
            &format!("--metrics-addrs={health}"),
        ];
        let (name, arguments) =
            (format!("router-{}", http.port()), [vec!["router"], with_defaults(flags, &defaults)].concat());
        let mut process = Process::spawn(cluster, &name, namespace, &arguments, health)?;
        process.ready().await?;
        Ok(Self { http, https, process })
    }

    /// Makes it the one replica behind the router's Service.
    pub async fn publish(&self, home: &Kube) -> Result<()> {
        home.apply(&json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": ROUTER},
            "spec": {"ports": [{"name": "http", "port": 80}, {"name": "https", "port": 443}]},
        }))
        .await?;
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": ROUTER, "labels": {"kubernetes.io/service-name": ROUTER}},
            "ports": [{"name": "http", "port": self.http.port()}, {"name": "https", "port": self.https.port()}],
            "endpoints": [{"addresses": [self.http.ip()], "conditions": {"ready": true, "serving": true}}],
        });
        home.apply(&slice).await.map(drop)
    }

    /// Tells the routers of `home` of a controller that is to serve them, and returns the flag that has it do so.
    pub async fn add_allocator(cluster: &Cluster, home: &Kube) -> Result<(String, SocketAddr)> {
        let address = SocketAddr::new(cluster.layout.own_address().parse()?, free_port()?);
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"generateName": "rooms-", "labels": {"kubernetes.io/service-name": "stadion"}},
            "ports": [{"name": "rooms", "port": address.port()}], "endpoints": [{"addresses": [address.ip()]}],
        });
        home.create(&slice).await.map(|_| (format!("--rooms-addrs={address}"), address))
    }

    /// An Ingress that leads the hosts directly under `domain` to that Service.
    pub fn ingress(domain: &str) -> Value {
        let backend = json!({"service": {"name": ROUTER, "port": {"number": 80}}});
        let rule = json!({"host": format!("*.{domain}"), "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": ROUTER},
            "spec": {"ingressClassName": INGRESS_CLASS, "rules": [rule]},
        })
    }
}
