//! A cluster leaves nothing behind, even when its owner has no chance to clean up.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stadion_cluster::{Kube, Run, eventually, image, project};

#[tokio::test]
async fn nothing_is_left_after_sigkill() -> Result<()> {
    let release = !cfg!(debug_assertions);
    project::build(&[&["--example", "cluster"][..], if release { &["--release"] } else { &[] }].concat())?;
    let mut owner = Command::new(project::output_dir(release)?.join("examples/cluster"))
        .args(["up", "--bare", "--simulated-nodes=0"])
        .env_remove("STADION_CLUSTER")
        .env_remove("GATEWAY_API_CRDS")
        .stdout(Stdio::piped())
        .spawn()?;
    let output = BufReader::new(owner.stdout.take().context("no output")?);
    let advice: Vec<_> = output.lines().map_while(Result::ok).take_while(|line| !line.contains("is up")).collect();
    let observed = observe(&advice.join("\n")).await;
    owner.kill()?;
    owner.wait()?;

    let leftovers = observed?;
    eventually("everything to go", async || {
        let left: Vec<_> = leftovers.iter().filter(|path| path.exists()).collect();
        ensure!(left.is_empty(), "these remain: {left:?}");
        Ok(())
    })
    .await?;
    let mounts = Command::new("mount").text()?;
    assert!(!mounts.contains(&*leftovers[0].to_string_lossy()), "{mounts}");
    Ok(())
}

/// Uses the cluster from the host, and returns its folder, then its cgroups and its processes' folders in `/proc`.
async fn observe(advice: &str) -> Result<Vec<PathBuf>> {
    let kubeconfig = advice.lines().find_map(|line| line.split_once("KUBECONFIG=")).context("no cluster came up")?.1;
    let (kube, dir) = (Kube::connect(kubeconfig.as_ref()).await?, Path::new(kubeconfig).with_file_name(""));
    let mut traces = vec![dir.clone()];

    if !kube.list("Node").await?.is_empty() {
        let spec = json!({"containers": [{"name": "idle", "image": image::PAUSE}]});
        kube.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "idle"}, "spec": spec})).await?;
        let pod = kube.wait_for("Pod", "idle", |pod| pod["status"]["phase"] == "Running").await?;
        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().context("no container")?;
        let id = id.trim_start_matches("containerd://");
        let cgroups = Command::new("find").args(["/sys/fs/cgroup", "-maxdepth", "3", "-name", id]).output()?.stdout;
        traces.extend(String::from_utf8(cgroups)?.lines().map(PathBuf::from));
        ensure!(traces.len() > 1, "the container has no cgroup");
        traces.extend(processes_with("cgroup", id));
    }
    if cfg!(target_os = "linux") {
        let daemons = processes_with("environ", &dir.to_string_lossy());
        ensure!(daemons.len() >= 4, "the control plane's processes were not found");
        traces.extend(daemons);
    }
    Ok(traces)
}

fn processes_with(file: &str, text: &str) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
    let mentions = |content: Vec<u8>| String::from_utf8_lossy(&content).contains(text);
    processes.filter(|process| fs::read(process.join(file)).is_ok_and(mentions)).collect()
}
