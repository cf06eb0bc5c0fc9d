//! `cargo demo` and `cargo cluster`.

mod demo;
mod plain_demo;

use std::{future::pending, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use stadion_cluster::{Cluster, Settings};

/// A real local Kubernetes cluster for Stadion.
#[derive(Parser)]
#[command(bin_name = "cargo cluster")]
enum Command {
    /// Install Stadion, start some game servers and print their URLs.
    Demo {
        /// Play once on each server and exit. This is the default when there is no terminal.
        #[arg(long)]
        check: bool,
    },
    /// Start a cluster and keep it until Ctrl-C.
    Up {
        /// Neither build nor install Stadion.
        #[arg(long)]
        bare: bool,
        /// Build Stadion with optimisation.
        #[arg(long, conflicts_with = "bare")]
        release: bool,
        /// Keep Kubernetes' own request limits and etcd's disk syncs, for benchmarks.
        #[arg(long)]
        stock_limits: bool,
        /// Leave Traefik out, and mark servers without a probe.
        #[arg(long)]
        no_proxy: bool,
        /// How many simulated nodes to add, each with room for 250 pods.
        #[arg(long, default_value_t = 4)]
        simulated_nodes: u8,
        /// Further flags for `stadion controller`.
        #[arg(last = true, conflicts_with = "bare")]
        controller_flags: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo { check } => demo::run(check).await,
        Command::Up { bare, release, stock_limits, no_proxy, simulated_nodes, controller_flags } => {
            up(
                &Settings { bare, release, stock_limits, no_proxy, simulated_nodes, plain_pods: false },
                &controller_flags,
            )
            .await
        }
    };
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn up(settings: &Settings, controller_flags: &[String]) -> Result<()> {
    let cluster = Cluster::enter(settings).await?;
    let flags: Vec<_> = controller_flags.iter().map(String::as_str).collect();
    let _stadion = if settings.bare { None } else { Some(cluster.install(&flags).await?) };
    let layout = &cluster.layout;
    println!("Run a command inside:  {} kubectl get nodes", layout.run_script().display());
    println!("Use it from the host:  export KUBECONFIG={}", layout.host_kubeconfig().display());
    println!("Run tests in it:       export STADION_CLUSTER={}", layout.dir.display());
    if layout.containers {
        println!("Reach Traefik:         http://localhost:{}", layout.host_http_port);
    }
    println!("The cluster is up. Ctrl-C removes it.");
    pending().await
}
