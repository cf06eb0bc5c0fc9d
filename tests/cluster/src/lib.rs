//! A real local Kubernetes cluster, made of plain programs: no Docker and no image registry.
//!
//! [`Cluster::enter`] makes a sandbox and runs the calling program again inside it:
//!
//! ```text
//! the program, on the host      fetches tools, builds Stadion, forwards two loopback ports
//! ├─ anchor                     ends everything below once the program's pipe closes
//! ├─ janitor                    then removes the folder and the containers' cgroups
//! └─ the program, inside        starts the control plane, the node and Traefik, and does its work
//! ```
//!
//! As root on Linux the sandbox has its own network, mount and PID namespaces, and runs real containers.
//! Otherwise it is a process group on loopback, and every node is simulated.

mod api;
mod command;
mod control_plane;
mod controller;
mod credentials;
pub mod echo;
mod forward;
pub mod game;
pub mod image;
mod install;
mod node;
pub mod nuisance;
mod plain_pods;
mod process;
pub mod project;
mod router;
mod sandbox;
pub mod sidecars;
pub mod simulated;
pub mod tls;
pub mod tools;
mod traefik;
mod wait;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

pub use crate::{
    api::{Kube, refusal_code},
    command::{Run, free_port, last_lines},
    controller::Controller,
    credentials::Identity,
    install::{Installed, SYSTEM_NAMESPACE},
    process::{Process, with_defaults},
    router::{ROUTER, Router},
    traefik::{GATEWAY, GATEWAY_DOMAIN, INGRESS_CLASS, PROXY_HTTP, PROXY_HTTPS, TRAEFIK_CONTROLLER, Traefik},
    wait::{eventually, eventually_within},
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Keep Kubernetes' own request limits and etcd's disk syncs, as a benchmark should.
    pub stock_limits: bool,
    /// Leave Traefik out. Its class is then trusted, so servers are marked without a probe.
    pub no_proxy: bool,
    pub simulated_nodes: u8,
    /// Where there are no containers, run the games of the simulated nodes as processes. It needs Linux's loopback range.
    pub plain_pods: bool,
    /// Leave Stadion and the games unbuilt.
    pub bare: bool,
    /// Build Stadion and the games with optimisation.
    pub release: bool,
}

/// What the host side decided, kept in the cluster's folder for every process that works inside.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Layout {
    pub dir: PathBuf,
    /// Whether there is a real node, and with it kube-proxy and Traefik.
    pub containers: bool,
    /// The folder of the Gateway API's CRDs, if they are installed.
    pub gateway_crds: Option<PathBuf>,
    /// The port on the host's loopback that leads to Traefik's HTTP entry point.
    pub host_http_port: u16,
    host_api_port: u16,
    api_port: u16,
    cni_plugins: Option<PathBuf>,
}

impl Layout {
    const FILE: &str = "layout.json";

    fn read(dir: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(dir.join(Self::FILE))?)?)
    }

    /// The administrator's kubeconfig, for use inside.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The administrator's kubeconfig, for use on the host.
    pub fn host_kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig-host")
    }

    /// A script that runs its arguments inside, with `PATH` and `KUBECONFIG` set.
    pub fn run_script(&self) -> PathBuf {
        self.dir.join("run")
    }

    /// Where a program that runs inside can listen.
    pub fn own_address(&self) -> &'static str {
        if self.containers { node::IP } else { "127.0.0.1" }
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.dir.join("log").join(name)
    }
}

/// A running cluster, seen from inside.
pub struct Cluster {
    pub layout: Layout,
    /// The administrator's client, in the namespace `default`.
    pub kube: Kube,
    programs: PathBuf,
    _simulator: JoinSet<()>,
    /// Only for one made by [`Cluster::another`]. The others' programs end with the sandbox.
    _daemons: Option<command::Reaper>,
}

impl Cluster {
    /// Starts a cluster, or joins the one whose folder `STADION_CLUSTER` names.
    ///
    /// This returns only in a second run of the current program, inside the cluster; the first run exits with the
    /// second's status. Call it before doing anything that must happen once.
    pub async fn enter(settings: &Settings) -> Result<Self> {
        let Some(dir) = env::var_os(sandbox::INSIDE) else {
            std::process::exit(sandbox::run_again_inside(settings).await?);
        };
        let layout = Layout::read(dir.as_ref())?;
        let (kube, _simulator) = if layout.kubeconfig().exists() {
            (Kube::connect(&layout.kubeconfig()).await?, JoinSet::new())
        } else {
            boot(&layout, settings).await?
        };
        Ok(Self { layout, kube, programs: project::output_dir(settings.release)?, _simulator, _daemons: None })
    }

    /// Starts a second control plane beside this one, with one simulated node and Stadion installed but stopped.
    pub async fn another(&self, name: &str) -> Result<Self> {
        let (dir, api_port) = (self.layout.dir.join(name), free_port()?);
        fs::create_dir_all(dir.join("log"))?;
        let layout = Layout { dir, containers: false, gateway_crds: None, api_port, ..self.layout.clone() };
        let _daemons = Some(command::Reaper(layout.clone()));
        let (kube, _simulator) = boot(&layout, &Settings { simulated_nodes: 1, ..Settings::default() }).await?;
        let cluster = Self { layout, kube, programs: self.programs.clone(), _simulator, _daemons };
        cluster.install_stopped().await?;
        Ok(cluster)
    }

    /// Takes a snapshot of etcd.
    pub fn back_up(&self) -> Result<()> {
        control_plane::back_up(&self.layout)
    }

    /// Takes the cluster back to that snapshot, resource versions and all.
    pub async fn restore(&self) -> Result<()> {
        control_plane::restore(&mut command::Daemons::new(&self.layout), &self.kube).await
    }

    /// The built `stadion` binary, or the one that `STADION_PROGRAM` names.
    pub fn stadion(&self) -> PathBuf {
        env::var_os("STADION_PROGRAM").map_or_else(|| self.programs.join("stadion"), Into::into)
    }

    /// Kills the API server, and waits until a new one is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        let mut daemons = command::Daemons::new(&self.layout);
        daemons.kill("apiserver").await?;
        daemons.start_again("apiserver")?;
        daemons.wait_for("apiserver", async || self.kube.text(http::Method::GET, "/readyz", None).await).await
    }

    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("KUBECONFIG", self.layout.kubeconfig());
        kubectl
    }
}

async fn boot(layout: &Layout, settings: &Settings) -> Result<(Kube, JoinSet<()>)> {
    eprintln!("Starting Kubernetes in {}", layout.dir.display());
    let mut daemons = command::Daemons::new(layout);
    credentials::create(layout)?;
    let kube = Kube::connect(&layout.kubeconfig()).await?;
    control_plane::start(&mut daemons, &kube, settings).await?;
    if let Some(crds) = &layout.gateway_crds {
        Command::new("kubectl").args(["apply", "--server-side", "--filename"]).arg(crds).text()?;
    }
    let has_proxy = layout.containers && !settings.no_proxy;
    traefik::declare(layout, &kube, has_proxy).await?;
    if layout.containers {
        node::start(&mut daemons, &kube).await?;
        if has_proxy {
            traefik::start(&mut daemons).await?;
        }
        forward::serve_inside(layout)?;
    }
    let games = plain_pods::PlainPods::new(layout.clone(), project::output_dir(settings.release)?);
    let games = (settings.plain_pods && !layout.containers).then_some(games);
    let simulator = simulated::start(layout, &kube, settings.simulated_nodes, games).await?;
    daemons.wait_for("controller-manager", async || kube.get("ServiceAccount", "default").await).await?;
    Ok((kube, simulator))
}
