//! `cargo bench`: Stadion on the test cluster, beside the floor. `docs/performance.md` explains the figures.

mod allocation;
mod files;
mod fleets;
mod floor;
mod matches;
mod measure;
mod players;
mod pods;
mod rooms;
mod router;
mod sockets;
mod tenants;
mod waiters;

use std::{env, process::Command};

use anyhow::{Result, ensure};
use clap::Parser;
use stadion_cluster::{Cluster, Settings};

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Arguments {
    /// With none, each runs with its defaults, in a fresh cluster.
    #[command(subcommand)]
    scenario: Option<Scenario>,
    /// Cargo passes this.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(clap::Subcommand)]
enum Scenario {
    /// Scale up behind Traefik, and send a player to each server the moment that it could be allocated.
    Players {
        #[command(flatten)]
        load: fleets::Load,
        /// Through the router, instead of an Ingress for each server.
        #[arg(long)]
        router: bool,
    },
    /// Hold sockets on the router and play on them, plain and over TLS, and then while more servers start.
    Sockets(sockets::Plan),
    /// Send only the writes that a routed server cannot do without, with no controller.
    Floor(fleets::Load),
    /// Scale up, allocate, repair, restart and delete, on simulated nodes and with no proxy.
    Fleets(fleets::Plan),
    /// Allocate through each door.
    Doors,
    /// Open rooms beside sessions, and join them beside plain servers, with and without tickets.
    Rooms,
    /// Scale up and allocate, alone and then beside a tenant at its worst.
    Tenants,
    /// Send allocations that wait to Fleets that have no server.
    Waiters {
        #[command(flatten)]
        load: fleets::Load,
        #[arg(long, default_value_t = 100)]
        fleets: usize,
    },
    /// Start real pods one at a time, with and without a waiting allocation, and have a sidecar count many sockets.
    Matches,
    /// Start real pods behind Traefik, and call the SDK in one.
    Pods {
        #[arg(long, default_value_t = 40)]
        servers: usize,
        /// The floor: pods that do nothing, with no controller and no route.
        #[arg(long)]
        floor: bool,
    },
    /// Run `stadion check` on many files.
    Files {
        #[arg(long, default_value_t = 1000)]
        files: usize,
    },
}

const STANDARD: [&str; 13] = [
    "players --router",
    "players",
    "sockets",
    "floor",
    "fleets",
    "doors",
    "rooms",
    "tenants",
    "waiters",
    "matches",
    "pods --floor",
    "pods",
    "files",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Some(scenario) = Arguments::parse().scenario else {
        for scenario in STANDARD {
            println!("\n== {scenario}");
            ensure!(
                Command::new(env::current_exe()?).args(scenario.split(' ')).status()?.success(),
                "{scenario} failed"
            );
        }
        return Ok(());
    };
    let no_proxy =
        !matches!(scenario, Scenario::Players { .. } | Scenario::Matches | Scenario::Pods { floor: false, .. });
    let cluster = async |simulated_nodes| {
        Cluster::enter(&Settings {
            stock_limits: true,
            release: true,
            no_proxy,
            simulated_nodes,
            ..Settings::default()
        })
        .await
    };
    match scenario {
        Scenario::Players { load, router } => players::run(&cluster(load.nodes()?).await?, load.servers, router).await,
        Scenario::Sockets(plan) => sockets::run(&cluster(plan.nodes()?).await?, &plan).await,
        Scenario::Floor(load) => floor::run(&cluster(load.nodes()?).await?, &load).await,
        Scenario::Fleets(plan) => fleets::run(&cluster(plan.load.nodes()?).await?, &plan).await,
        Scenario::Doors => allocation::run(&cluster((allocation::SERVERS / 100).try_into()?).await?).await,
        Scenario::Waiters { load, fleets } => waiters::run(&cluster(load.nodes()?).await?, load.servers, fleets).await,
        Scenario::Rooms => rooms::run(&cluster(4).await?).await,
        Scenario::Matches => matches::run(&cluster(0).await?).await,
        Scenario::Tenants => tenants::run(&cluster(8).await?).await,
        Scenario::Pods { servers, floor: true } => floor::start_idle_pods(&cluster(0).await?, servers).await,
        Scenario::Pods { servers, floor: false } => pods::run(&cluster(0).await?, servers).await,
        Scenario::Files { files } => files::run(files),
    }
}
