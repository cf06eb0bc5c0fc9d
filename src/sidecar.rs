//! `stadion sidecar`: what a game's SDK talks to.
//!
//! ```text
//! grpc, rest -> sdk, counters -------.
//! gsdk, health, sockets, attendance -+-> Change -> Store (Ledger) <-> cluster, or local
//! ```

mod attendance;
mod change;
mod cluster;
mod conformance;
mod connections;
mod counters;
mod grpc;
pub mod gsdk;
mod health;
mod ledger;
mod listen;
mod local;
mod options;
pub mod proto;
mod replay;
mod rest;
mod sdk;
mod socket_table;
mod sockets;
mod store;

use std::{future::pending, pin::pin, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use axum::{Router, routing::get};
use futures::{FutureExt, future::OptionFuture};
use kube::Api;
pub use options::{DEFAULT_HEALTH_PORT, Options};
use tokio::time::{sleep, timeout};

use self::{
    ledger::Ledger,
    listen::{Interface, Listener},
    sdk::Sdk,
    sockets::SocketTable,
    store::{Mode, Store},
};
use crate::{
    api::{SidecarExit, names},
    engine::{client, process, server::Limits},
};

pub const HEALTH_PATH: &str = "/healthz";
/// How long waiting changes get to reach the API server after SIGTERM.
const FLUSH_LIMIT: Duration = Duration::from_secs(25);
/// SDKs do not expect an idle connection to be closed, and send their pings as one endless request.
const FOR_GAME: Limits = Limits {
    connections: 256,
    idle: Duration::from_secs(86_400),
    streams: &["/health", "/agones.dev.sdk.SDK/Health"],
    ..Limits::API
};

/// Runs until SIGTERM, on a current-thread runtime.
pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    process::start_logging(options.log_level, process::LogFormat::Text);
    sleep(Duration::from_secs(options.delay.into())).await;
    let stop = process::termination()?;
    let store = Store::new(if options.is_local() { Mode::Local } else { Mode::Cluster });
    // Outside a pod, the game may be on another machine's network.
    let store = store.watching(
        options.is_in_pod().then(|| SocketTable::but_for(options.health_port.unwrap_or(DEFAULT_HEALTH_PORT))),
    );
    let sdk = Sdk { store: Arc::new(store), pings: Arc::default(), calls: Arc::default() };
    let own_ports @ [_, http_port, _] = listen(&options, &sdk).await?;

    let main = async {
        if options.is_local() {
            run_locally(&options, &sdk, stop).await.map(|()| ExitCode::SUCCESS)
        } else {
            run_in_cluster(&options, &sdk, own_ports, stop).await
        }
    };
    let duties = async {
        tokio::try_join!(sdk.store.expire_reservations().map(Ok), configure_gsdk(&options, &sdk.store, http_port))
    };
    tokio::select! {
        result = main => result,
        Err(error) = duties => Err(error),
    }
}

/// Opens every port, and returns their numbers: gRPC, HTTP and health.
async fn listen(options: &Options, sdk: &Sdk) -> anyhow::Result<[u16; 3]> {
    let grpc = Listener::bind(options.address, options.grpc_port, "--grpc-port").await?;
    let http = Listener::bind(options.address, options.http_port, "--http-port").await?;
    let is_in_pod = options.is_in_pod();
    let probed_on = if is_in_pod { Interface::All } else { options.address };
    // Several local sidecars may share a machine, and nothing probes them.
    let health_port = options.health_port.unwrap_or(if is_in_pod { DEFAULT_HEALTH_PORT } else { 0 });
    let health = Listener::bind(probed_on, health_port, "--health-port").await?;
    tracing::info!(grpc = grpc.port, http = http.port, health = health.port, "listening");

    let mut for_game = rest::router(sdk.clone());
    let mut for_kubelet = Router::new().route(HEALTH_PATH, get(async || "ok"));
    if let Some(folder) = &options.gsdk {
        let agent = gsdk::Agent::new(sdk.store.clone(), sdk.pings.clone(), folder.clone());
        for_game = for_game.merge(agent.game_routes());
        for_kubelet = for_kubelet.merge(agent.kubelet_routes());
    }
    let ports = [grpc.port, http.port, health.port];
    grpc.serve(grpc::router(sdk.clone()), FOR_GAME);
    http.serve(for_game, FOR_GAME);
    health.serve(for_kubelet, Limits::PROBES);
    Ok(ports)
}

async fn configure_gsdk(options: &Options, store: &Store, http_port: u16) -> anyhow::Result<()> {
    let Some(folder) = &options.gsdk else { return Ok(()) };
    let server = store.until_stored(|server| options.is_local() || !server.status.address.is_empty()).await;
    gsdk::config::write(&server, folder, http_port)
        .with_context(|| format!("cannot write the GSDK configuration under {}", folder.display()))
}

async fn run_locally(options: &Options, sdk: &Sdk, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let is_test = !options.test.is_empty();
    let server = local::built_in(&if is_test { fastrand::u32(..).to_string() } else { "1234".into() })?;
    sdk.store.edit(|ledger| ledger.replace(server));
    let reloading = options.file.as_deref().map(|path| local::follow_file(&sdk.store, path)).transpose()?;
    tokio::select! {
        Some(()) = OptionFuture::from(reloading) => {}
        () = sleep(Duration::from_secs(options.timeout.into())), if options.timeout > 0 => {}
        () = stop => {}
    }
    if is_test { sdk.calls.compare(&options.test) } else { Ok(()) }
}

async fn run_in_cluster(
    options: &Options,
    sdk: &Sdk,
    own_ports: [u16; 3],
    stop: impl Future<Output = ()>,
) -> anyhow::Result<ExitCode> {
    let name = options.gameserver_name.as_deref();
    let name = name.context("pass --local to run without a cluster, or --gameserver-name to serve a GameServer")?;
    ensure!(names::is_dns_subdomain(name), "--gameserver-name: {name:?} is not a Kubernetes name");
    let client = client::connect(options.kubeconfig.as_deref()).await?;
    let namespace = options.pod_namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    ensure!(names::is_dns_label(&namespace), "--pod-namespace: {namespace:?} is not a Kubernetes name");

    let (store, api) = (&*sdk.store, Api::namespaced(client, &namespace));
    let link = cluster::Link { store, api, name, watch_ends_at_allocation: options.gsdk.is_some() };
    let mut link = pin!(link.run());
    tokio::select! {
        () = &mut link => {}
        () = health::enforce(store, &sdk.pings).then(|()| pending()) => {}
        () = sockets::keep_reporting(store).then(|()| pending()) => {}
        () = attendance::keep(store, own_ports) => {}
        exit = store.until(last_word), if options.is_in_pod() => {
            tracing::error!("the API server refuses this sidecar, so it exits to tell the controller: {exit:?}");
            return Ok(ExitCode::from(exit as u8));
        }
        () = stop => {}
    }
    store.edit(Ledger::hurry);
    tokio::select! {
        () = link => {}
        flushed = timeout(FLUSH_LIMIT, store.until_idle()) => flushed.context("stopped with changes not yet stored")?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What a sidecar that may not write can still say, through its pod's status. During a match it stays.
fn last_word(ledger: &Ledger) -> Option<SidecarExit> {
    ledger.denial.as_ref()?;
    if ledger.stored().is_none() {
        Some(SidecarExit::Denied)
    } else {
        ledger.ending_alone().map(|_| SidecarExit::GameHasEnded)
    }
}
