//! The real node: containerd, the kubelet and kube-proxy.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{Kube, Layout, Run, command::Daemons, image, tools::on_path};

pub const IP: &str = "10.77.0.1";
pub const SERVICE_CIDR: &str = "10.96.0.0/16";
pub const API_SERVICE_IP: &str = "10.96.0.1";
const POD_CIDR: &str = "10.77.0.0/16";
const NAME: &str = "node-1";

pub async fn start(daemons: &mut Daemons<'_>, kube: &Kube) -> Result<()> {
    write_configuration(daemons.layout)?;
    daemons.start("containerd", "containerd", "--config containerd.toml")?;
    daemons.wait_for("containerd", async || Command::new("ctr").arg("version").text()).await?;
    image::load(image::PAUSE, &on_path("sleep").context("sleep is not on PATH")?, &["2147483647"])?;

    let arguments = format!("--kubeconfig kubeconfig --config kubelet.json --hostname-override {NAME} --node-ip {IP}");
    daemons.start("kubelet", "kubelet", &arguments)?;
    // The zeros leave the host's settings alone.
    let arguments = format!(
        "--kubeconfig kubeconfig --hostname-override {NAME} --cluster-cidr {POD_CIDR} --oom-score-adj 0
         --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0"
    );
    daemons.start("kube-proxy", "kube-proxy", &arguments)?;
    daemons
        .wait_for("kubelet", async || {
            let taints = &kube.get("Node", NAME).await?["spec"]["taints"];
            ensure!(taints.is_null(), "the node takes no pods: {taints}");
            Ok(())
        })
        .await
}

fn write_configuration(layout: &Layout) -> Result<()> {
    let dir = &layout.dir;
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [
        {"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true, "ipam": {
            "type": "host-local",
            "routes": [{"dst": "0.0.0.0/0"}],
            "ranges": [[{"subnet": POD_CIDR, "gateway": IP}]],
        }},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    fs::create_dir(dir.join("cni"))?;
    fs::write(dir.join("cni/10-pods.conflist"), network.to_string())?;

    // The `opt` plugin would create a folder on the host. Lowering an OOM score needs a capability that we may lack.
    let containerd = format!(
        r#"version = 2
root = {root}
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = {plugins}, conf_dir = {networks} }}
"#,
        root = json!(dir.join("containerd")),
        pause = image::PAUSE,
        plugins = json!(layout.cni_plugins),
        networks = json!(dir.join("cni")),
    );
    fs::write(dir.join("containerd.toml"), containerd)?;

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "oomScoreAdj": 0,
        // The kubelet builds no cgroup tree of its own. Such a kubelet panics on some pods if they can be resized.
        "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
        "featureGates": {"InPlacePodVerticalScaling": false},
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        "resolvConf": "",
        "volumePluginDir": dir.join("volume-plugins"),
        "maxPods": 250,
    });
    Ok(fs::write(dir.join("kubelet.json"), kubelet.to_string())?)
}
