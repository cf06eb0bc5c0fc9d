//! Stadion, as one process, with fleets on simulated nodes.

use std::{
    collections::HashSet,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stadion_cluster::{
    Cluster, Controller, GATEWAY, GATEWAY_DOMAIN, INGRESS_CLASS, Kube, Run, SYSTEM_NAMESPACE, eventually, free_port,
    simulated,
};

use crate::{
    allocation::{Ask, Door, plain_client, time_bare_writes},
    measure::{Observer, cpu_time, private_memory, report, report_time, report_writes, text, writes},
};

#[derive(clap::Args)]
pub struct Load {
    #[arg(long, default_value_t = 1000)]
    pub servers: usize,
}

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    pub load: Load,
    /// How many fleets share the servers.
    #[arg(long, default_value_t = 1)]
    fleets: usize,
    /// How many namespaces share the fleets.
    #[arg(long, default_value_t = 1)]
    namespaces: usize,
    /// Give the game this many environment variables, of about 100 bytes each.
    #[arg(long, default_value_t = 0)]
    variables: usize,
    /// Use HTTPRoutes. This needs GATEWAY_API_CRDS.
    #[arg(long)]
    gateway: bool,
    /// Roll the fleets this many times, and report memory after each.
    #[arg(long, default_value_t = 0)]
    rollouts: usize,
    /// Allocate and repair while as many servers again are being created.
    #[arg(long)]
    burst: bool,
    /// Leave out the deletion at the end.
    #[arg(long)]
    keep: bool,
}

impl Load {
    /// Under half full, with room for a rollout or a burst.
    pub fn nodes(&self) -> Result<u8> {
        u8::try_from(self.servers / 100 + 1).context("at most 25,000 servers")
    }
}

/// A routed server's template.
pub fn template(placement: Value, image: &str) -> Value {
    let annotations = json!({
        "octops.io/gameserver-ingress-mode": "domain",
        "octops.io/gameserver-ingress-domain": GATEWAY_DOMAIN,
        "octops.io/ingress-class-name": INGRESS_CLASS,
    });
    let mut pod = json!({"terminationGracePeriodSeconds": 0, "containers": [{"name": "game", "image": image}]});
    json_patch::merge(&mut pod, &placement);
    json!({"metadata": {"annotations": annotations}, "spec": {
        "ports": [{"name": "web", "containerPort": 7654, "protocol": "TCP"}],
        "health": {"initialDelaySeconds": 60},
        "counters": {"rooms": {"capacity": 10}},
        "template": {"spec": pod},
    }})
}

pub fn fleet(namespace: &str, name: &str, replicas: usize, template: &Value) -> Value {
    json!({
        "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": replicas, "template": template},
    })
}

/// Starts Stadion with the installed one's rights.
pub async fn start_controller(cluster: &Cluster, flags: &[&str]) -> Result<Controller> {
    cluster.install_stopped().await?;
    let kubeconfig = cluster.layout.dir.join("kubeconfig-bench");
    cluster.layout.write_kubeconfig(&kubeconfig, None, &cluster.controller_token().await?)?;
    let mut controller = Controller::spawn(cluster, "bench", SYSTEM_NAMESPACE, &kubeconfig, flags)?;
    controller.ready().await?;
    Ok(controller)
}

async fn for_each(fleets: &[Value], act: impl AsyncFn(&Value) -> Result<Value>) -> Result<()> {
    stream::iter(fleets).map(|fleet| act(fleet)).buffer_unordered(8).try_for_each(async |_| Ok(())).await
}

pub async fn run(cluster: &Cluster, plan: &Plan) -> Result<()> {
    let (kube, total, port) = (&cluster.kube, plan.load.servers, free_port()?);
    ensure!(total % plan.fleets == 0, "--servers must be a multiple of --fleets");
    let allocator = format!("--allocator-addrs=127.0.0.1:{port}");
    let mut controller = start_controller(cluster, &[&allocator, "--disable-tls"]).await?;
    let mut template = template(simulated::placement(), "game:1");
    let variables = (0..plan.variables).map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("{n:068}")}));
    template["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
    if plan.gateway {
        let gateway = json!({"octops.io/router-backend": "gateway", "octops.io/gateway-name": GATEWAY, "octops.io/gateway-namespace": GATEWAY});
        json_patch::merge(&mut template["metadata"]["annotations"], &gateway);
    }
    let namespace = |number: usize| format!("games-{}", number % plan.namespaces);
    for number in 0..plan.namespaces {
        kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}})).await?;
    }
    let fleets = Vec::from_iter(
        (0..plan.fleets).map(|n| fleet(&namespace(n), &format!("arena-{n}"), total / plan.fleets, &template)),
    );
    let home = |fleet: &Value| kube.in_namespace(text(fleet, "/metadata/namespace"));
    let report_memory = |when: &str, pid| {
        private_memory(pid).map(|mib| report(&format!("private memory {when}"), format_args!("{mib:.1} MiB")))
    };

    let observer = Observer::start(kube).await?;
    let (writes_before, cpu_before, began) = (writes(kube).await?, cpu_time(controller.pid())?, Instant::now());
    for_each(&fleets, async |fleet| kube.create(fleet).await).await?;
    observer.until(|census| census.are_routable(total)).await?;
    report_time(&format!("0 to {total} routable servers"), began.elapsed());
    // Events and statuses trail behind.
    tokio::time::sleep(Duration::from_secs(5)).await;
    report_writes(kube, writes_before, total).await?;
    report_time("controller CPU", cpu_time(controller.pid())? - cpu_before);
    report_memory("after the scale-up", controller.pid())?;

    let began = Instant::now();
    Command::new(cluster.stadion()).args(["status", "-A"]).text()?;
    report_time("stadion status", began.elapsed());

    for round in 1..=plan.rollouts {
        let (old, began) = (HashSet::<_>::from_iter(observer.servers()), Instant::now());
        let relabel = json!({"spec": {"template": {"metadata": {"labels": {"round": round.to_string()}}}}});
        for_each(&fleets, async |fleet| {
            home(fleet).patch("Fleet", text(fleet, "/metadata/name"), relabel.clone()).await
        })
        .await?;
        observer
            .until(|census| {
                census.present.len() == total && census.present.is_disjoint(&old) && census.are_routable(total)
            })
            .await?;
        report_time(&format!("rollout {round}"), began.elapsed());
        report_memory("after it", controller.pid())?;
    }
    if plan.rollouts > 0 {
        // Idle connections close after 90 s.
        tokio::time::sleep(Duration::from_secs(100)).await;
        report_memory("once idle", controller.pid())?;
    }

    let (route_kind, probe) = (if plan.gateway { "HTTPRoute" } else { "Ingress" }, observer.servers().remove(0));
    report_time("repair of a deleted route", repair(kube, route_kind, &probe, async || Ok(())).await?);
    controller.stop().await?;
    report_time(
        "restart, to the first repair",
        repair(kube, route_kind, &probe, async || controller.restart().await).await?,
    );

    let door = Door::Rest(plain_client(&format!("127.0.0.1:{port}"))?);
    if plan.burst {
        let burst = fleet(&namespace(0), "burst", total, &template);
        kube.create(&burst).await?;
        observer.until(|census| census.present.len() > total + total / 5).await?;
        println!("During a burst:");
        time_bare_writes(kube, &observer.servers(), 20, 1).await?;
        door.time(&fleets, Ask::Server, 20, 1).await?;
        report_time("repair of a deleted route", repair(kube, route_kind, &probe, async || Ok(())).await?);
        observer.until(|census| census.are_routable(2 * total)).await?;
        home(&burst).delete("Fleet", "burst").await?;
    } else {
        report_time(
            "an allocation, to the autoscaler's answer",
            autoscale(&home(&fleets[0]), &fleets[0], &observer).await?,
        );
        for (requests, clients) in [((total / 25).clamp(1, 40), 1), ((total * 2 / 5).clamp(1, 400), 32)] {
            time_bare_writes(kube, &observer.servers(), requests, clients).await?;
            door.time(&fleets, Ask::Server, requests, clients).await?;
        }
    }
    if !plan.keep {
        let began = Instant::now();
        for_each(&fleets, async |fleet| home(fleet).delete("Fleet", text(fleet, "/metadata/name")).await).await?;
        observer.until(|census| census.present.is_empty()).await?;
        report_time("fleets deleted, until no server is left", began.elapsed());
    }
    Ok(())
}

/// Allocates one server of a Fleet whose buffer is just full, and times it until `replicas` has grown.
async fn autoscale(kube: &Kube, fleet: &Value, observer: &Observer) -> Result<Duration> {
    let (name, size) = (text(fleet, "/metadata/name"), &fleet["spec"]["replicas"]);
    let policy = json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": 100_000}});
    kube.create(&json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": name},
        "spec": {"fleetName": name, "policy": policy},
    }))
    .await?;
    kube.wait_for("FleetAutoscaler", name, |autoscaler| autoscaler["status"]["ableToScale"] == true).await?;
    let servers = observer.servers();
    let mut names = servers.iter().filter_map(|key| key.split('/').nth(1));
    let server = names.find(|server| server.starts_with(&format!("{name}-"))).context("the Fleet is empty")?;
    kube.patch("GameServer", server, json!({"status": {"state": "Allocated"}})).await?;
    let began = Instant::now();
    kube.wait_for("Fleet", name, |fleet| fleet["spec"]["replicas"] != *size).await?;
    let took = began.elapsed();
    kube.delete("FleetAutoscaler", name).await?;
    observer.until(|census| census.are_routable(servers.len() + 1)).await?;
    Ok(took)
}

/// Deletes a server's route, does `then`, and times the two until the route is back.
async fn repair(kube: &Kube, kind: &str, server: &str, then: impl AsyncFnOnce() -> Result<()>) -> Result<Duration> {
    let (namespace, name) = server.split_once('/').context("no namespace")?;
    let kube = kube.in_namespace(namespace);
    kube.delete(kind, name).await?;
    let began = Instant::now();
    then().await?;
    eventually("the route", async || kube.get(kind, name).await).await?;
    Ok(began.elapsed())
}
