//! `stadion controller`: its flags, and the wiring of watches to controllers.

use std::{path::PathBuf, sync::Arc};

use futures::{
    FutureExt,
    future::{OptionFuture, join_all},
};
use tokio::sync::watch;
use tracing::{Level, info};

use super::{
    endpoints,
    rival::Rival,
    serving::{self, Serving},
};
use crate::{
    admission::Surroundings,
    allocation::{Allocator, EndSessions, Outcome, regions::Regions},
    api::{GameServer, Meta, State, names},
    autoscaler::{self, Autoscalers},
    engine::{
        Cluster, Controller, Key, Lane, Queue, Running, Sender, Store, Watch,
        certificate::Certificate,
        client,
        leader::{Elector, Term},
        process::{self, LogFormat},
        server::{Address, Limits, Port},
    },
    failures::Failures,
    fleet::Fleets,
    gameserver::{self, Lifecycle},
    gameserverset::{self, Sets},
    metrics::{LifecycleStores, Metrics},
    routes::{self, Outlook, Pods, Routes},
};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Manage only routes, beside a running Agones
    #[arg(long)]
    companion: bool,
    /// Log what would change, and write nothing
    #[arg(long, requires = "companion")]
    dry_run: bool,
    /// Act only in these namespaces [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// Stadion's own namespace, where the replicas elect their leader [default: the kubeconfig's]
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    lease_namespace: Option<String>,
    /// Where Agones would be installed. Stadion stops while Agones' controller runs there, unless --companion is given
    #[arg(long, value_name = "NAME", default_value = "agones-system")]
    agones_namespace: String,
    /// Where /healthz and /readyz are served
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    health_probe_addrs: Address,
    /// How long the leader's work may stand still before /healthz fails
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    stall_limit: humantime::Duration,
    /// Where /metrics is served
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    metrics_addrs: Address,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// Log details
    #[arg(long, num_args = 0..=1, default_value = "false", default_missing_value = "true", require_equals = true, value_name = "BOOL")]
    verbose: Option<bool>,
    #[command(flatten, next_help_heading = "Admission and allocation")]
    serving: serving::Options,
    #[command(flatten, next_help_heading = "Routes")]
    routes: routes::Options,
    #[command(flatten, next_help_heading = "Game servers")]
    lifecycle: gameserver::Options,
    #[command(flatten)]
    sets: gameserverset::Options,
    #[command(flatten)]
    autoscalers: autoscaler::Options,
    #[command(flatten)]
    _octops: OctopsOptions,
}

/// Flags of Octops that mean nothing here. They are accepted so that its Deployment's arguments can stay.
#[derive(Debug, clap::Args)]
struct OctopsOptions {
    #[arg(long, hide = true)]
    sync_period: Option<String>,
    #[arg(long, hide = true)]
    webhook_port: Option<String>,
    #[arg(long, hide = true)]
    max_concurrent_reconciles: Option<String>,
    #[arg(long, hide = true)]
    master: Option<String>,
    #[arg(long, hide = true)]
    config: Option<String>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    process::start_logging(if options.verbose == Some(true) { Level::DEBUG } else { Level::INFO }, options.log_format);
    let termination = process::termination()?;
    rlimit::increase_nofile_limit(u64::MAX)?;
    let kubeconfig = options.kubeconfig.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from);
    let client = client::connect(kubeconfig.as_deref()).await?;
    let home = options.lease_namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    let sender = Sender::new(client, options.dry_run);

    let mut cluster = Cluster::new(sender.clone(), options.namespaces.clone());
    let Wiring { controllers, surroundings, allocator, metrics } = wire(&mut cluster, &options, &home)?;
    cluster.check_access().await?;
    let rival = if options.companion { None } else { Some(Rival::rule_out(&sender, &options.agones_namespace).await?) };
    let synced = cluster.synced().shared();

    let (stop, stopping) = watch::channel(false);
    let stopped = async move { drop(stopping.clone().wait_for(|stop| *stop).await) }.shared();
    let Serving { mut ports, certificate } =
        serving::listen(&options.serving, &sender, &home, surroundings, allocator.clone()).await?;
    let plain = |listener, router| Port { listener, tls: None, router, limits: Limits::PROBES };
    let queues = controllers.iter().map(|controller| (controller.name(), controller.queue().clone())).collect();
    ports.push(plain(options.metrics_addrs.listen("metrics").await?, metrics.router(queues)));
    let trusted = OptionFuture::from(certificate.as_ref().map(Certificate::trusted));
    let health =
        endpoints::health(&controllers, options.stall_limit.into(), synced.clone().then(|()| trusted).map(drop));
    ports.push(plain(options.health_probe_addrs.listen("health").await?, health));
    let servers = ports.into_iter().map(|port| port.serve(stopped.clone()));

    let keys = allocator.as_ref().map(|allocator| allocator.keyring.clone().keep(sender.client().clone(), &home));

    let identity = std::env::var("POD_NAME").unwrap_or_else(|_| names::generate("stadion"));
    let elector = (!options.dry_run).then(|| Elector::new(sender, &home, "stadion", identity));
    // Won before the first lists, a term need not read everything again.
    let first_term = if let Some(elector) = &elector { elector.try_to_win().await? } else { None };
    let reconcile = async {
        let Some(elector) = &elector else {
            synced.await;
            join_all(controllers.iter().map(|controller| controller.run())).await;
            return Ok(());
        };
        lead_when_elected(elector, first_term, synced, &controllers).await
    };
    let until_stopped = async {
        let outcome = tokio::select! {
            outcome = reconcile => outcome,
            () = termination => Ok(()),
        };
        OptionFuture::from(elector.as_ref().map(Elector::resign)).await;
        stop.send_replace(true);
        allocator.inspect(|allocator| allocator.stop());
        outcome
    };
    // The watches outlive the rest, as requests under way still read the caches.
    let outcome = tokio::select! {
        Err(error) = cluster.run() => Err(error),
        Some(Err(error)) = OptionFuture::from(rival.map(Rival::keep_out)) => Err(error),
        Some(Err(error)) = OptionFuture::from(certificate.map(Certificate::run)) => Err(error),
        Some(Err(error)) = OptionFuture::from(keys) => Err(error),
        (outcome, _) = futures::future::join(until_stopped, join_all(servers)) => return outcome,
    };
    OptionFuture::from(elector.as_ref().map(Elector::resign)).await;
    outcome
}

async fn lead_when_elected(
    elector: &Elector,
    mut won: Option<Term>,
    synced: impl Future<Output = ()> + Clone,
    controllers: &[Box<dyn Running>],
) -> anyhow::Result<()> {
    loop {
        let term = if let Some(term) = won.take() { term } else { elector.win().await? };
        let work = async {
            synced.clone().await;
            // The last leader's final writes may not have reached our caches, and a set would make them again.
            join_all(controllers.iter().map(|controller| controller.catch_up(term.began))).await;
            info!("reconciling");
            join_all(controllers.iter().map(|controller| controller.run())).await;
        };
        elector.lead(term, work).await;
    }
}

struct Wiring {
    controllers: Vec<Box<dyn Running>>,
    surroundings: Surroundings,
    allocator: Option<Arc<Allocator>>,
    metrics: Arc<Metrics>,
}

fn wire(cluster: &mut Cluster, options: &Options, home: &str) -> anyhow::Result<Wiring> {
    let server_writes: &[_] = if options.companion { &["patch"] } else { &["create", "patch", "delete"] };
    let servers: Store<GameServer> =
        cluster.store(Watch { writes: server_writes, clears_managed_fields: true, ..Default::default() });
    let cache = servers.clone();
    let queue = Queue::new(move |key: &Key| cache.get(key).map_or(Lane::Deletion, |server| lane_of(&server)));
    let pods = Pods::new(cluster, options.companion, &queue);
    let routes = Routes::new(cluster, servers.clone(), pods.clone(), queue.clone(), options.routes.clone(), home)?;
    if options.companion {
        let metrics = Metrics::new(servers.clone(), None);
        let controller = Controller::new(servers, queue, cluster.events.clone(), routes.reconcilers());
        return Ok(Wiring {
            controllers: vec![Box::new(controller)],
            surroundings: Surroundings::default(),
            allocator: None,
            metrics,
        });
    }

    let lifecycle = Lifecycle::new(cluster, servers.clone(), pods.clone(), options.lifecycle.clone())?;
    lifecycle.feed(&queue);
    let sets = Sets::new(cluster, lifecycle.clone(), options.sets.clone());
    let fleets = Fleets::new(cluster, sets.clone());
    routes.respect_lobbies(&fleets.store);
    let failures = Failures::new(cluster, fleets.clone(), pods);
    let mut reconcilers = failures.reconcilers();
    reconcilers.extend(lifecycle.reconcilers(routes.reconcilers()));
    reconcilers.push(sets.orphan_removal(&queue));
    reconcilers.push(Box::new(EndSessions));
    let autoscalers = Autoscalers::new(cluster, fleets.clone());
    let stores = LifecycleStores {
        fleets: fleets.store.clone(),
        autoscalers: autoscalers.clone(),
        nodes: lifecycle.nodes.clone(),
    };
    let metrics = Metrics::new(servers.clone(), Some(stores));
    let counted = metrics.clone();
    sets.on_creation.get_or_init(|| Box::new(move |server, took| counted.count_creation(server, took)));
    let counted = metrics.clone();
    let observer = Box::new(move |outcome: Outcome| counted.count_allocation(outcome));
    let allocation = &options.serving.allocation;
    let allocator = allocation.is_served().then(|| {
        let shared = options.routes.policy.shared_namespaces.clone();
        let regions = Regions::follow(cluster, allocation.remote_allocation_timeout.into(), shared);
        Allocator::new(cluster, &autoscalers, home, regions, allocation.none_left, observer)
    });
    let (policy, ports) = (options.routes.policy.clone(), lifecycle.ports.clone());
    let surroundings = Surroundings { policy, ports: Some(ports), outlook: Outlook::Cluster(routes) };
    let mut controllers: Vec<Box<dyn Running>> = vec![
        Box::new(Controller::new(servers, queue, cluster.events.clone(), reconcilers)),
        Box::new(lifecycle.adoption_controller(cluster)),
        Box::new(sets.controller(cluster, fleets.orphan_removal())),
        Box::new(fleets.controller(cluster)),
        Box::new(failures.controller(cluster)),
        Box::new(autoscalers.controller(cluster, options.autoscalers)),
    ];
    controllers.extend(allocator.as_ref().map(|allocator| allocator.controller(cluster.events.clone())));
    Ok(Wiring { controllers, surroundings, allocator, metrics })
}

fn lane_of(server: &GameServer) -> Lane {
    match server.state() {
        _ if server.is_terminating() => Lane::Deletion,
        State::Shutdown => Lane::Deletion,
        state if state <= State::Creating => Lane::Creation,
        state if state.is_taken() || (state >= State::Ready && server.is_reachable()) => Lane::Upkeep,
        _ => Lane::Progress,
    }
}

#[cfg(test)]
mod stage;
#[cfg(test)]
mod tests;
