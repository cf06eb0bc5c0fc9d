//! Simulated nodes: Node objects, and a task that plays their kubelet and the games on them.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{Kube, Layout, plain_pods::PlainPods, refusal_code};

/// The key of a simulated node's label and taint.
const KEY: &str = "simulated";
const NAME_PREFIX: &str = "sim-";
/// A container argument: the game does not call Ready.
pub const NEVER_READY: &str = "--never-ready";
/// A container argument: the pod stays Pending, as if its image were being pulled.
pub const NEVER_START: &str = "--never-start";

/// The fields of a pod spec that put it on a simulated node.
pub fn placement() -> Value {
    json!({"nodeSelector": {KEY: "true"}, "tolerations": [{"key": KEY, "operator": "Exists"}]})
}

/// Adds the node `sim-<number>`, with the address `192.0.2.<number>`, and returns its name.
///
/// With `taint`, only pods that tolerate that key go there.
pub async fn add_node(kube: &Kube, number: u8, taint: Option<&str>) -> Result<String> {
    let name = format!("{NAME_PREFIX}{number}");
    let room = json!({"cpu": "1000", "memory": "4Ti", "pods": "250"});
    kube.create(&json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {KEY: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": room, "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": node_address(&name)}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
    .await?;
    // This also removes the not-ready taint that every new node gets.
    let taints: Vec<_> = taint.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
    kube.patch("Node", &name, json!({"spec": {"taints": taints}})).await?;
    Ok(name)
}

fn node_address(name: &str) -> String {
    name.replacen(NAME_PREFIX, "192.0.2.", 1)
}

/// With `games`, the pods run as processes, and no game is simulated.
pub(crate) async fn start(layout: &Layout, kube: &Kube, nodes: u8, games: Option<PlainPods>) -> Result<JoinSet<()>> {
    let mut task = JoinSet::new();
    if nodes == 0 {
        return Ok(task);
    }
    for number in 1..=nodes {
        add_node(kube, number, layout.containers.then_some(KEY)).await?;
    }
    let kube = kube.in_all_namespaces();
    let pods = kube.watch("Pod").await?;
    let servers = stream::once(watch_once_served(kube.clone(), "GameServer")).flatten().boxed();
    let mut changes = stream::select(pods.map(|change| (true, change)), servers.map(|change| (false, change)));
    let mut simulator = Simulator::new(kube, games);
    task.spawn(async move {
        while let Some((is_pod, (object, gone))) = changes.next().await {
            if is_pod { simulator.pod_changed(&object, gone) } else { simulator.server_changed(&object, gone) }
        }
    });
    Ok(task)
}

async fn watch_once_served(kube: Kube, kind: &str) -> stream::BoxStream<'static, (Value, bool)> {
    loop {
        match kube.watch(kind).await {
            Ok(changes) => return changes,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
}

/// Everything is keyed by UID.
struct Simulator {
    kube: Kube,
    requests: Arc<Semaphore>,
    games: Option<PlainPods>,
    addresses_used: u32,
    started_pods: HashSet<String>,
    /// Servers whose game runs and has yet to call Ready.
    starting_games: HashSet<String>,
    /// The metadata of servers in the state Scheduled.
    scheduled_servers: HashMap<String, Value>,
}

impl Simulator {
    fn new(kube: Kube, games: Option<PlainPods>) -> Self {
        Self {
            kube,
            requests: Arc::new(Semaphore::new(32)),
            games,
            addresses_used: 0,
            started_pods: HashSet::new(),
            starting_games: HashSet::new(),
            scheduled_servers: HashMap::new(),
        }
    }

    fn pod_changed(&mut self, pod: &Value, gone: bool) {
        let (metadata, uid) = (&pod["metadata"], text(&pod["metadata"]["uid"]));
        let server = text(&metadata["ownerReferences"][0]["uid"]);
        if !text(&pod["spec"]["nodeName"]).starts_with(NAME_PREFIX) {
            return;
        }
        if gone {
            self.games.iter_mut().for_each(|games| games.stop(uid));
            self.started_pods.remove(uid);
            self.starting_games.remove(server);
        } else if !metadata["deletionTimestamp"].is_null() {
            if metadata["deletionGracePeriodSeconds"] != 0 {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.send(Method::DELETE, "Pod", metadata, "", options);
            }
        } else if !has_argument(pod, NEVER_START) && self.started_pods.insert(uid.into()) {
            self.addresses_used += 1;
            // 198.18.0.0/15 is set aside for benchmarks.
            let address = Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.addresses_used % (1 << 17));
            let address = match self.games.as_mut().map(|games| games.start(pod, self.addresses_used)) {
                Some(Err(error)) => return eprintln!("cannot start a pod's processes: {error:#}"),
                started => started.and_then(Result::ok).unwrap_or(address),
            };
            let patch = json!({"metadata": {"uid": uid}, "status": running(pod, address)});
            self.send(Method::PATCH, "Pod", metadata, "/status", patch);
        } else if pod["status"]["phase"] == "Running" && self.games.is_none() && !has_argument(pod, NEVER_READY) {
            self.starting_games.insert(server.into());
            self.call_ready_if_due(server);
        }
    }

    fn server_changed(&mut self, server: &Value, gone: bool) {
        let uid = text(&server["metadata"]["uid"]);
        if !gone && server["status"]["state"] == "Scheduled" {
            self.scheduled_servers.insert(uid.into(), server["metadata"].clone());
            self.call_ready_if_due(uid);
        } else {
            self.scheduled_servers.remove(uid);
        }
    }

    fn call_ready_if_due(&mut self, uid: &str) {
        if let Some(metadata) = self.scheduled_servers.get(uid)
            && self.starting_games.remove(uid)
        {
            let patch = json!([
                {"op": "test", "path": "/status/state", "value": "Scheduled"},
                {"op": "replace", "path": "/status/state", "value": "RequestReady"},
            ]);
            self.send(Method::PATCH, "GameServer", metadata, "", patch);
        }
    }

    /// Sends in the background until the API server accepts, or finds that the object has moved on.
    fn send(&self, method: Method, kind: &'static str, metadata: &Value, subresource: &str, body: Value) {
        let (kube, requests) = (self.kube.in_namespace(text(&metadata["namespace"])), self.requests.clone());
        let rest = format!("/{}{subresource}", text(&metadata["name"]));
        tokio::spawn(async move {
            let _turn = requests.acquire().await;
            while let Err(error) = kube.request(method.clone(), kind, &rest, Some(&body)).await
                && !matches!(refusal_code(&error), Some(400..=428))
            {
                sleep(Duration::from_millis(200)).await;
            }
        });
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn has_argument(pod: &Value, argument: &str) -> bool {
    items(&pod["spec"]["containers"]).flat_map(|container| items(&container["args"])).any(|given| given == argument)
}

/// The status that a kubelet reports once everything in `pod` has started.
fn running(pod: &Value, address: Ipv4Addr) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    let status = |container: &Value, stays_up: bool| {
        let state =
            if stays_up { json!({"running": {"startedAt": now}}) } else { json!({"terminated": {"exitCode": 0}}) };
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
            "containerID": format!("simulated://{}-{}", text(&pod["metadata"]["uid"]), text(&container["name"])),
            "ready": true, "started": stays_up, "state": state,
        })
    };
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let containers: Vec<_> = items(&pod["spec"]["containers"]).map(|container| status(container, true)).collect();
    let init_containers: Vec<_> = items(&pod["spec"]["initContainers"])
        .map(|container| status(container, container["restartPolicy"] == "Always"))
        .collect();
    let host = node_address(text(&pod["spec"]["nodeName"]));
    json!({
        "hostIP": host, "hostIPs": [{"ip": host}],
        "phase": "Running", "startTime": now, "podIP": address, "podIPs": [{"ip": address}],
        "conditions": conditions, "containerStatuses": containers, "initContainerStatuses": init_containers,
    })
}
