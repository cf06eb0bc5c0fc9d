//! The host's side: makes the sandbox, runs the program in it, and sees that nothing outlives it.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::{Layout, Run, Settings, forward, free_port, node, project, tools::Tools};

/// Holds the cluster's folder, in every process inside.
pub const INSIDE: &str = "STADION_INSIDE";
const KEPT_CLUSTER: &str = "STADION_CLUSTER";
const GATEWAY_CRDS: &str = "GATEWAY_API_CRDS";
const UNSHARE: &[&str] = &["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

/// Runs the current program again inside a cluster, and returns the status to exit with.
pub async fn run_again_inside(settings: &Settings) -> Result<i32> {
    if !settings.bare {
        let targets = ["--bin", "stadion", "--example", "game", "--example", "puppet"];
        project::build(&[&targets[..], if settings.release { &["--release"] } else { &[] }].concat())?;
    }
    if let Some(dir) = folder_setting(KEPT_CLUSTER)? {
        let layout = Layout::read(&dir).with_context(|| format!("{KEPT_CLUSTER} does not name a running cluster"))?;
        return Err(again(&layout)?.exec().into());
    }

    let containers = Command::new("unshare").args(UNSHARE).arg("true").text().is_ok();
    let tools = Tools::find_or_fetch(containers)?;
    let gateway_crds = folder_setting(GATEWAY_CRDS)?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let sandbox = Sandbox::create(containers, &tools)?;
    let dir = sandbox.dir.clone();
    let api_port = if containers { 6443 } else { free_port()? };
    let (host_api_port, host_http_port) = if containers { forward::listen_on_host(&dir).await? } else { (api_port, 0) };
    let cni_plugins = tools.cni_plugins.clone();
    let layout = Layout { dir, containers, gateway_crds, host_http_port, host_api_port, api_port, cni_plugins };
    fs::write(layout.dir.join(Layout::FILE), serde_json::to_vec(&layout)?)?;
    sandbox.write_run_script(&layout, &tools)?;

    let mut inside = again(&layout)?;
    // A terminal's Ctrl-C then reaches only this process.
    inside.process_group(sandbox.anchor.id().try_into()?).stdin(Stdio::null());
    let mut inside = tokio::process::Command::from(inside).spawn()?;
    Ok(tokio::select! {
        status = inside.wait() => status?.code().unwrap_or(1),
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    })
}

fn again(layout: &Layout) -> Result<Command> {
    let mut command = Command::new(layout.run_script());
    command.arg(env::current_exe()?).args(env::args_os().skip(1));
    Ok(command)
}

fn folder_setting(name: &str) -> Result<Option<PathBuf>> {
    let Some(path) = env::var_os(name).filter(|path| !path.is_empty()) else { return Ok(None) };
    Ok(Some(fs::canonicalize(&path).with_context(|| format!("{name} names {}", path.display()))?))
}

/// Both helpers wait on pipes, which close however this process ends, so even SIGKILL leaves nothing behind.
struct Sandbox {
    dir: PathBuf,
    anchor: Child,
    janitor: Child,
}

impl Sandbox {
    fn create(containers: bool, tools: &Tools) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("stadion-").permissions(private).tempdir()?;
        fs::create_dir(dir.path().join("log"))?;

        let mut anchor = tools.command(if containers { "unshare" } else { "sh" });
        if containers {
            anchor.args(UNSHARE).args(["sh", "-c", include_str!("sandbox/init.sh")]);
            anchor.env("NODE_IP", node::IP).env("SERVICE_CIDR", node::SERVICE_CIDR);
        } else {
            anchor.args(["-c", "echo ready; read -r _; kill -KILL 0"]);
        }
        let mut anchor = anchor.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lifeline = BufReader::new(anchor.stdout.take().context("the anchor has no output")?);
        ensure!(lifeline.read_line(&mut String::new())? > 0, "cannot set up the cluster's namespaces");

        let janitor = Command::new("sh")
            .args(["-c", include_str!("sandbox/janitor.sh"), "janitor"])
            .arg(dir.path())
            .process_group(0)
            .stdin(lifeline.into_inner())
            .spawn()?;
        Ok(Self { dir: dir.keep(), anchor, janitor })
    }

    fn write_run_script(&self, layout: &Layout, tools: &Tools) -> Result<()> {
        let own = [
            (INSIDE, layout.dir.clone().into()),
            ("KUBECONFIG", layout.kubeconfig().into()),
            ("KUBECACHEDIR", layout.dir.join("kubectl-cache").into()),
        ];
        let mut script = String::from("#!/bin/sh\n");
        for (name, value) in tools.environment.iter().chain(&own) {
            script += &format!("export {name}={}\n", quoted(value.as_ref()));
        }
        // A proxy for the outside world is of no use to requests that stay in the cluster.
        script += "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy\nexec ";
        if layout.containers {
            let ns = format!("/proc/{}/ns", self.anchor.id());
            script += &format!("nsenter --net={ns}/net --mount={ns}/mnt --pid={ns}/pid_for_children ");
            script += "env --chdir=\"$PWD\" ";
        }
        fs::write(layout.run_script(), script + "\"$@\"\n")?;
        Ok(fs::set_permissions(layout.run_script(), fs::Permissions::from_mode(0o700))?)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting first closes the anchor's input, which is its signal.
        let _ = self.anchor.wait();
        let _ = self.janitor.wait();
    }
}

fn quoted(text: &Path) -> String {
    format!("'{}'", text.to_string_lossy().replace('\'', r"'\''"))
}
