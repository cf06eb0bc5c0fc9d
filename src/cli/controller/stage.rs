//! The whole controller on a cluster in memory, with a kubelet and games that the test plays.

use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::{
    api::{self, keys, now},
    engine::rehearsal::Rehearsal,
};

const TICK: Duration = Duration::from_millis(250);

pub struct Stage {
    pub cluster: Rehearsal,
}

pub fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// A server's template. Its game calls Ready, unless its version is `never-ready`.
pub fn game(version: &str) -> Value {
    json!({
        "metadata": {"labels": {"version": version}},
        "spec": {"ports": [{"containerPort": 7654}], "template": {"spec": {"containers": [{"name": "game", "image": "game"}]}}},
    })
}

fn named(name: &str) -> Value {
    json!({"metadata": {"namespace": "games", "name": name}})
}

impl Stage {
    /// With the nodes `a` and `b`. A pod goes to the first that is Ready.
    pub fn new() -> Self {
        let stage = Self { cluster: Rehearsal::default() };
        ["a", "b"].into_iter().for_each(|node| stage.node(node, true, "192.0.2.1"));
        stage
    }

    pub fn start(self) -> Self {
        let arguments = Options::augment_args(Command::new("test")).get_matches_from(["test"]);
        let mut cluster = Cluster::new(self.cluster.sender(), Vec::new());
        let Wiring { controllers, .. } =
            wire(&mut cluster, &Options::from_arg_matches(&arguments).unwrap(), "home").unwrap();
        let synced = cluster.synced();
        tokio::spawn(cluster.run());
        tokio::spawn(async move {
            synced.await;
            join_all(controllers.iter().map(|controller| controller.run())).await;
        });
        self
    }

    pub fn node(&self, name: &str, is_ready: bool, address: &str) {
        let condition = json!({"type": "Ready", "status": if is_ready { "True" } else { "Unknown" }});
        let status = json!({"conditions": [condition], "addresses": [{"type": "InternalIP", "address": address}]});
        self.cluster.put("nodes", json!({"metadata": {"name": name}, "status": status}));
    }

    pub fn server(&self, name: &str, changes: Value) {
        self.cluster.put("gameservers", merged(merged(game("1"), named(name)), changes));
    }

    pub fn fleet(&self, replicas: usize, version: &str) {
        self.cluster
            .put("fleets", merged(named("arena"), json!({"spec": {"replicas": replicas, "template": game(version)}})));
    }

    pub fn keep_buffer(&self, size: usize) {
        let policy = json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": 99}});
        self.cluster
            .put("fleetautoscalers", merged(named("arena"), json!({"spec": {"fleetName": "arena", "policy": policy}})));
    }

    pub fn servers(&self) -> Vec<GameServer> {
        self.cluster.all("gameservers").into_iter().map(|server| api::parse(server).unwrap()).collect()
    }

    pub fn ready(&self, version: &str) -> Vec<String> {
        let is_wanted =
            |server: &&GameServer| server.state() == State::Ready && server.label("version") == Some(version);
        self.servers().iter().filter(is_wanted).map(|server| server.name().into()).collect()
    }

    pub fn set_state(&self, server: &str, state: State) {
        self.cluster.edit("gameservers", &named(server), json!({"status": {"state": state}}));
    }

    /// The Fleet's reason for this condition.
    pub fn reason(&self, condition: &str) -> Value {
        let conditions = self.cluster.all("fleets")[0]["status"]["conditions"].take();
        conditions.as_array().unwrap().iter().find(|found| found["type"] == condition).unwrap()["reason"].clone()
    }

    /// Ends the game's process. With `restarts` it has since been started again that often.
    pub fn exit(&self, server: &str, code: i32, restarts: u32) {
        let ended = json!({"terminated": {"exitCode": code}});
        let (state, last) = if restarts > 0 { (json!({"running": {}}), ended) } else { (ended, json!({})) };
        let status = json!({"name": "game", "restartCount": restarts, "state": state, "lastState": last});
        self.cluster.edit("pods", &named(server), json!({"status": {"containerStatuses": [status]}}));
    }

    pub async fn pass(&self, seconds: u32) {
        self.pass_while(seconds, |_| {}).await;
    }

    /// `meddle` sees each live server that has a running pod, at every tick.
    pub async fn pass_while(&self, seconds: u32, meddle: impl Fn(&GameServer)) {
        for _ in 0..seconds * 4 {
            sleep(TICK).await;
            self.start_pods();
            for server in self.servers().iter().filter(|server| server.is_live() && server.state() >= State::Scheduled)
            {
                if server.state() == State::Scheduled && server.label("version") != Some("never-ready") {
                    self.cluster.edit("gameservers", &json!(server), json!({"status": {"state": State::RequestReady}}));
                }
                meddle(server);
            }
        }
    }

    fn start_pods(&self) {
        let node =
            self.cluster.all("nodes").into_iter().find(|node| node["status"]["conditions"][0]["status"] == "True");
        for (pod, node) in
            self.cluster.all("pods").iter().filter(|pod| pod["status"].is_null()).zip(node.iter().cycle())
        {
            let running = |name| json!([{"name": name, "ready": true, "state": {"running": {"startedAt": format!("{:.0}", now())}}}]);
            let status = json!({
                "phase": "Running", "podIPs": [{"ip": "198.18.0.1"}],
                "containerStatuses": running("game"), "initContainerStatuses": running(keys::SIDECAR_CONTAINER),
            });
            self.cluster.edit("pods", pod, json!({"spec": {"nodeName": node["metadata"]["name"]}, "status": status}));
        }
    }
}
