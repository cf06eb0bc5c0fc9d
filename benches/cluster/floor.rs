//! The floor: the writes that a routed server cannot do without, sent with no decision between them.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_cluster::{Cluster, GATEWAY_DOMAIN, INGRESS_CLASS, Kube, image, simulated};
use tokio::sync::{Semaphore, oneshot};

use crate::{
    fleets::{Load, fleet, start_controller, template},
    measure::{Observer, report_time, report_writes, text, writes},
};

pub async fn run(cluster: &Cluster, load: &Load) -> Result<()> {
    let kube = &cluster.kube;
    let (server, pod) = specimens(cluster).await?;
    let floor = Floor { kube, server, pod, creating: Semaphore::new(16), waiting: Mutex::default() };
    let (observer, changes) =
        (Observer::start(kube).await?, stream::select(kube.watch("Pod").await?, kube.watch("GameServer").await?));
    let (writes_before, began) = (writes(kube).await?, Instant::now());
    let work = stream::iter(0..load.servers).map(|number| floor.bring_up(number)).buffer_unordered(load.servers);
    tokio::select! {
        () = changes.for_each(async |(object, _)| floor.announce(object)) => anyhow::bail!("a watch ended"),
        done = work.try_collect::<()>() => done?,
    }
    observer.until(|census| census.are_routable(load.servers)).await?;
    report_time(&format!("0 to {} routable servers", load.servers), began.elapsed());
    report_writes(kube, writes_before, load.servers).await
}

/// What the node needs to start pods with a host port, whoever asks for them and whatever runs in them.
pub async fn start_idle_pods(cluster: &Cluster, count: usize) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    for (name, has_sidecar) in [("plain", false), ("paired", true)] {
        let kube = cluster.kube.in_namespace(name);
        kube.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        kube.wait_for("ServiceAccount", "default", |_| true).await?;
        let sidecar = json!({"name": "sidecar", "image": image::PAUSE, "restartPolicy": "Always"});
        let pod = |number: usize| {
            let port = json!({"containerPort": 7654, "hostPort": 7000 + number});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "idle-"}, "spec": {
                "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": has_sidecar,
                "initContainers": Vec::from_iter(has_sidecar.then_some(&sidecar)),
                "containers": [{"name": "game", "image": image::PAUSE, "ports": [port]}],
            }})
        };
        let (mut changes, mut running, began) = (kube.watch("Pod").await?, HashSet::new(), Instant::now());
        try_join_all((0..count).map(async |number| kube.create(&pod(number)).await)).await?;
        while running.len() < count {
            let (pod, _) = changes.next().await.context("the watch ended")?;
            running.extend((pod["status"]["phase"] == "Running").then(|| text(&pod, "/metadata/name").to_owned()));
        }
        report_time(
            &format!("0 to {count} idle pods{}", if has_sidecar { " with a sidecar" } else { "" }),
            began.elapsed(),
        );
        for name in &running {
            kube.delete("Pod", name).await?;
        }
        // The node clears up after a pod has left the API.
        tokio::time::sleep(Duration::from_secs(20)).await;
    }
    Ok(())
}

/// A server and a pod as Stadion makes them, since the size of an object drives the API server's cost.
async fn specimens(cluster: &Cluster) -> Result<(Value, Value)> {
    let (kube, _controller) = (&cluster.kube, start_controller(cluster, &[]).await?);
    let mut unrouted = template(simulated::placement(), "game:1");
    unrouted["metadata"] = json!({});
    kube.create(&fleet("default", "specimen", 1, &unrouted)).await?;
    let mut pod =
        stadion_cluster::eventually("a pod", async || kube.list("Pod").await?.pop().context("there is none")).await?;
    let name = text(&pod, "/metadata/name").to_owned();
    let mut server = kube.get("GameServer", &name).await?;
    kube.delete("Fleet", "specimen").await?;
    kube.wait_until_gone("GameServer", &name).await?;
    pod["spec"]["nodeName"].take();
    Ok((server["spec"].take(), pod["spec"].take()))
}

struct Floor<'a> {
    kube: &'a Kube,
    server: Value,
    pod: Value,
    creating: Semaphore,
    /// By kind and name.
    waiting: Mutex<HashMap<(String, String), oneshot::Sender<Value>>>,
}

impl Floor<'_> {
    fn expect(&self, kind: &str, name: &str) -> oneshot::Receiver<Value> {
        let (sender, receiver) = oneshot::channel();
        self.waiting.lock().insert((kind.into(), name.into()), sender);
        receiver
    }

    /// Passes on a pod that has an address, and a server whose game has called Ready.
    fn announce(&self, object: Value) {
        // A pod that comes from a list does not say its kind.
        let kind = match &object["status"] {
            status if status["podIP"].is_string() => "Pod",
            status if status["state"] == "RequestReady" => "GameServer",
            _ => return,
        };
        let waiter = self.waiting.lock().remove(&(kind.into(), text(&object, "/metadata/name").into()));
        waiter.map(|waiter| waiter.send(object));
    }

    async fn bring_up(&self, number: usize) -> Result<()> {
        let (kube, name, port) = (self.kube, format!("arena-abcde-{number:05}"), 7000 + number % 1000);
        let (has_address, is_ready) = (self.expect("Pod", &name), self.expect("GameServer", &name));
        let object = |api_version, kind, metadata: &Value, mut body: Value| {
            json_patch::merge(&mut body, &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
            body
        };

        let turn = self.creating.acquire().await?;
        let mut metadata = template(json!({}), "")["metadata"].take();
        metadata["name"] = json!(name);
        let body = json!({"spec": self.server, "status": {"state": "Creating"}});
        let server = kube.create(&object("agones.dev/v1", "GameServer", &metadata, body)).await?;
        let owner = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "name": name, "uid": server["metadata"]["uid"], "controller": true});
        let labels = json!({"agones.dev/gameserver": name, "agones.dev/role": "gameserver"});
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        let mut pod = object("v1", "Pod", &metadata, json!({"spec": self.pod}));
        pod["spec"]["containers"][0]["ports"][0]["hostPort"] = json!(port);
        kube.create(&pod).await?;
        drop(turn);

        let pod = has_address.await?;
        let status =
            json!({"state": "Scheduled", "address": pod["status"]["hostIP"], "ports": [{"name": "web", "port": port}]});
        kube.patch("GameServer", &name, json!({"status": status})).await?;
        let service = json!({"clusterIP": "None", "selector": {"agones.dev/gameserver": name}, "ports": [{"name": "web", "port": port, "targetPort": 7654}]});
        kube.create(&object("v1", "Service", &metadata, json!({"spec": service}))).await?;
        let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": port}}}});
        let ingress = json!({"ingressClassName": INGRESS_CLASS, "rules": [{"host": format!("{name}.{GATEWAY_DOMAIN}"), "http": {"paths": [path]}}]});
        kube.create(&object("networking.k8s.io/v1", "Ingress", &metadata, json!({"spec": ingress}))).await?;

        is_ready.await?;
        let ready =
            json!({"metadata": {"annotations": {"octops.io/ingress-ready": "true"}}, "status": {"state": "Ready"}});
        kube.patch("GameServer", &name, ready).await.map(drop)
    }
}
