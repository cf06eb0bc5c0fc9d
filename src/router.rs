//! `stadion router`: one route for a whole domain, and from here to each server's pod.
//!
//! ```text
//! this thread: watches -> table        accepts -> a worker for each core: listen -> forward -> tunnel
//!                                                                                    '-> find: table, rooms, gate
//! ```

mod certificates;
mod find;
mod forward;
mod gate;
mod headers;
mod listen;
mod metered;
mod metrics;
mod outcome;
mod rooms;
mod table;
mod tunnel;

use std::{num::NonZero, path::PathBuf, sync::Arc, time::Duration};

use axum::{Router, routing::get};
use futures::FutureExt;
use http::StatusCode;
use ipnet::IpNet;
use tokio::{sync::Semaphore, time::sleep};
use tracing::{Level, info, warn};

use self::{metrics::Metrics, rooms::Rooms, table::Table};
use crate::{
    engine::{
        Cluster, Sender, client,
        process::{self, LogFormat},
        server::{Address, Limits, Port},
    },
    tickets::Keyring,
};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Where plain HTTP is served
    #[arg(long, value_name = "ADDRESS", default_value = ":8000")]
    http_addrs: Address,
    /// Where HTTPS is served, if there are --tls-secrets
    #[arg(long, value_name = "ADDRESS", default_value = ":8443")]
    https_addrs: Address,
    /// TLS Secrets in the router's namespace. Each client gets the first that covers its host
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tls_secrets: Vec<String>,
    /// Believe the forwarded headers of clients in these ranges [default: none]
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    trusted_proxies: Vec<IpNet>,
    /// Sockets and requests at once, on this replica
    #[arg(long, value_name = "NUMBER", default_value = "100000")]
    max_connections: NonZero<u32>,
    /// Likewise for one server
    #[arg(long, value_name = "NUMBER", default_value = "10000")]
    max_connections_per_server: NonZero<u32>,
    #[command(flatten)]
    rooms: rooms::Options,
    /// Serve only the servers in these namespaces [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The router's own namespace [default: the kubeconfig's]
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    pod_namespace: Option<String>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_addrs: Address,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

/// What every worker shares.
struct Shared {
    table: Arc<Table>,
    rooms: Arc<Rooms>,
    keyring: Keyring,
    metrics: Metrics,
    trusted_proxies: Vec<IpNet>,
    /// One for each socket or request that is open to a game.
    seats: Arc<Semaphore>,
}

/// How many connections it takes. Out of files, it would fail its health check and lose every player.
#[derive(Debug, PartialEq)]
struct Capacity {
    seats: usize,
    /// Those that speak HTTP. One that has been upgraded no longer counts.
    connections: usize,
}

impl Capacity {
    fn within(open_files: u64, wanted: NonZero<u32>) -> Self {
        let spare = open_files - open_files / 16;
        let connections = (spare / 8).min(16_384);
        Self { seats: ((spare - connections) / 2).min(wanted.get().into()) as usize, connections: connections as usize }
    }
}

/// Runs until SIGTERM, and then until the last player has left.
pub async fn run(options: Options) -> anyhow::Result<()> {
    process::start_logging(Level::INFO, options.log_format);
    let termination = process::termination()?;
    let Capacity { seats, connections } =
        Capacity::within(rlimit::increase_nofile_limit(u64::MAX)?, options.max_connections);
    if seats < options.max_connections.get() as usize {
        warn!("the limit on open files leaves room for only {seats} connections");
    }
    let client = client::connect(options.kubeconfig.as_deref()).await?;
    let home = options.pod_namespace.unwrap_or_else(|| client.default_namespace().into());
    // As a dry run it sends no Event either.
    let mut cluster = Cluster::new(Sender::new(client.clone(), true), options.namespaces);
    let table = Table::follow(&mut cluster, options.max_connections_per_server.get());
    cluster.check_access().await?;
    let keyring = Keyring::follow(client.clone(), &home).await?;
    let shared = Arc::new(Shared {
        rooms: Rooms::follow(&mut cluster, &home, table.clone(), keyring.clone(), options.rooms),
        table,
        keyring,
        metrics: Metrics::default(),
        trusted_proxies: options.trusted_proxies,
        seats: Semaphore::new(seats).into(),
    });

    let mut doors = vec![(options.http_addrs.listen("players").await?, None)];
    if !options.tls_secrets.is_empty() {
        let tls = certificates::follow(client, &home, options.tls_secrets).await?;
        doors.push((options.https_addrs.listen("players over TLS").await?, Some(tls)));
    }
    let synced = cluster.synced().shared();
    let (is_ready, measured) = (synced.clone(), shared.clone());
    let router = Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(async move || is_ready.now_or_never().ok_or(StatusCode::SERVICE_UNAVAILABLE)))
        .route(
            "/metrics",
            get(async move || measured.metrics.page(seats - measured.seats.available_permits(), measured.table.len())),
        );
    let probes = Port {
        listener: options.metrics_addrs.listen("health and metrics").await?,
        tls: None,
        router,
        limits: Limits::PROBES,
    };

    let serve = async {
        listen::serve(doors, connections, &shared, synced, termination).await?;
        info!("stopping once the last player has left");
        while shared.seats.available_permits() < seats {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    tokio::select! {
        outcome = serve => outcome,
        Err(error) = cluster.run() => Err(error),
        () = probes.serve(std::future::pending()) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_no_more_connections_than_it_has_files_for() {
        let within = |open_files| Capacity::within(open_files, NonZero::new(100_000).unwrap());
        assert_eq!(within(u64::MAX), Capacity { seats: 100_000, connections: 16_384 });
        assert_eq!(within(1024), Capacity { seats: 420, connections: 120 });
    }
}
