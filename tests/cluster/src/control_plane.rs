//! etcd, the API server, the controller manager and the scheduler.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use http::Method;

use crate::{
    Kube, Layout, Run, Settings,
    command::{Daemons, recorded},
    free_port, node,
};

pub const DAEMONS: [&str; 4] = ["etcd", "apiserver", "controller-manager", "scheduler"];

pub async fn start(daemons: &mut Daemons<'_>, kube: &Kube, settings: &Settings) -> Result<()> {
    let unless_stock = |flags| if settings.stock_limits { "" } else { flags };
    let (etcd, peer) = (format!("http://127.0.0.1:{}", free_port()?), format!("http://127.0.0.1:{}", free_port()?));
    // etcd 3.4 cannot report a watch's progress on request. Without the interval, watches of quiet kinds time out.
    let arguments = format!(
        "--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}
         --initial-advertise-peer-urls {peer} --initial-cluster default={peer} --quota-backend-bytes 8000000000
         --experimental-watch-progress-notify-interval 1s {}",
        unless_stock("--unsafe-no-fsync"),
    );
    daemons.start("etcd", "etcd", &arguments)?;

    // The request-header and proxy-client flags serve aggregated APIs.
    let arguments = format!(
        "--etcd-servers {etcd} --secure-port {port} --advertise-address {node_ip} {reach}
         --tls-cert-file apiserver.crt --tls-private-key-file apiserver.key --token-auth-file tokens.csv
         --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement
         --service-cluster-ip-range {services} --allow-privileged --kubelet-preferred-address-types InternalIP
         --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key
         --service-account-issuer https://kubernetes.default.svc
         --requestheader-client-ca-file front-proxy-ca.crt --requestheader-allowed-names front-proxy
         --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group
         --requestheader-extra-headers-prefix X-Remote-Extra- --enable-aggregator-routing
         --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key",
        port = daemons.layout.api_port,
        node_ip = node::IP,
        services = node::SERVICE_CIDR,
        reach = if daemons.layout.containers { "" } else { "--bind-address 127.0.0.1 --endpoint-reconciler-type none" },
    );
    daemons.start("apiserver", "kube-apiserver", &arguments)?;
    daemons.wait_for("apiserver", async || kube.text(Method::GET, "/readyz", None).await).await?;

    let shared = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0";
    let limits = unless_stock("--kube-api-qps 1000 --kube-api-burst 1000");
    // Simulated nodes send no heartbeats.
    let arguments = format!(
        "{shared} {limits} --service-account-private-key-file accounts.key --root-ca-file ca.crt
         --use-service-account-credentials --node-monitor-grace-period 240h --flex-volume-plugin-dir volume-plugins"
    );
    daemons.start("controller-manager", "kube-controller-manager", &arguments)?;
    daemons.start("scheduler", "kube-scheduler", &format!("{shared} {limits}"))
}

/// `etcdctl snapshot <verb>`, with `flags` taken from etcd's own, each under its name for etcdctl.
fn snapshot(layout: &Layout, verb: &str, flags: &[(&str, &str)]) -> Result<()> {
    let (mut etcdctl, arguments) = (Command::new("etcdctl"), recorded(layout, "etcd")?.2);
    for (own, flag) in flags {
        etcdctl
            .args([flag, arguments.split_whitespace().skip_while(|word| word != own).nth(1).context(own.to_string())?]);
    }
    etcdctl.args(["snapshot", verb, "backup"]).current_dir(&layout.dir).text().map(drop)
}

pub fn back_up(layout: &Layout) -> Result<()> {
    snapshot(layout, "save", &[("--listen-client-urls", "--endpoints")])
}

/// Kubernetes' own parts are restarted, as its manual says.
pub async fn restore(daemons: &mut Daemons<'_>, kube: &Kube) -> Result<()> {
    for name in DAEMONS.into_iter().rev() {
        daemons.kill(name).await?;
    }
    fs::remove_dir_all(daemons.layout.dir.join("etcd"))?;
    snapshot(
        daemons.layout,
        "restore",
        &["--data-dir", "--initial-cluster", "--initial-advertise-peer-urls"].map(|flag| (flag, flag)),
    )?;
    DAEMONS[..2].iter().try_for_each(|name| daemons.start_again(name))?;
    daemons.wait_for("apiserver", async || kube.text(Method::GET, "/readyz", None).await).await?;
    DAEMONS[2..].iter().try_for_each(|name| daemons.start_again(name))
}
