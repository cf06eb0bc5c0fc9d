//! Pods and Nodes, cut down to the fields that Stadion reads, since every one is cached.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Address, LeanMeta, Meta, keys, resource};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "LeanMeta::deserialize")]
    pub metadata: ObjectMeta,
    pub spec: PodSpec,
    pub status: PodStatus,
}
resource!(Pod, "", "v1", "Pod", "pods");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: String,
    pub service_account_name: Box<str>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    pub ports: Vec<ContainerPort>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerPort {
    pub name: String,
    pub container_port: u16,
    pub host_port: u16,
    /// Empty means TCP.
    pub protocol: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "podIPs")]
    pub pod_ips: Vec<PodIp>,
    pub conditions: Vec<PodCondition>,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodIp {
    pub ip: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodCondition {
    #[serde(rename = "type")]
    pub kind: Box<str>,
    pub status: Box<str>,
    pub reason: Box<str>,
    pub message: Box<str>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Box<Waiting>>,
    pub running: Option<Running>,
    pub terminated: Option<Box<Terminated>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Running {
    pub started_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: String,
}

/// The sidecar's exit codes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SidecarExit {
    Denied = 77,
    /// The game called Shutdown or stopped its pings, and that could not be stored.
    GameHasEnded = 78,
}

impl ContainerStatus {
    pub fn last_exit(&self) -> Option<&Terminated> {
        self.state.terminated.as_deref().or(self.last_state.terminated.as_deref())
    }

    /// How often it has exited.
    pub fn exits(&self) -> u32 {
        let is_down = self.state.running.is_none() && self.last_exit().is_some();
        (self.restart_count + u32::from(is_down)).max(self.last_exit().is_some().into())
    }
}

impl Pod {
    pub fn ips(&self) -> impl Iterator<Item = &str> {
        self.status.pod_ips.iter().map(|entry| entry.ip.as_str())
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub fn container_status(&self, name: &str) -> Option<&ContainerStatus> {
        self.container_statuses().find(|status| status.name == name)
    }

    pub fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Failed" | "Succeeded")
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| &*condition.kind == "Ready" && &*condition.status == "True")
    }

    /// Why Kubernetes itself is ending the pod, as for a drain or a preemption.
    pub fn disruption(&self) -> Option<&str> {
        let is_due = |condition: &&PodCondition| &*condition.kind == "DisruptionTarget" && &*condition.status == "True";
        self.status.conditions.iter().find(is_due).map(|condition| &*condition.reason)
    }

    /// Whether one container can take connections. The pod's own readiness would also count the sidecar's.
    pub fn is_serving(&self, container: &str) -> bool {
        !self.is_terminating() && self.container_status(container).map_or(self.is_ready(), |status| status.ready)
    }

    /// What the sidecar said by exiting, which it does when it may not write to the server.
    pub fn sidecars_word(&self) -> Option<SidecarExit> {
        let code = self.container_status(keys::SIDECAR_CONTAINER)?.last_exit()?.exit_code;
        [SidecarExit::Denied, SidecarExit::GameHasEnded].into_iter().find(|exit| *exit as i32 == code)
    }

    fn why_unschedulable(&self) -> Option<&str> {
        self.status.conditions.iter().find(|it| &*it.reason == "Unschedulable").map(|it| &*it.message)
    }

    pub fn waits_for_host_ports(&self) -> bool {
        self.why_unschedulable().is_some_and(|why| why.contains("free ports"))
    }

    /// Why the pod is not getting started, if Kubernetes has said.
    pub fn obstacle(&self) -> Option<String> {
        if let Some(why) = self.why_unschedulable() {
            return Some(format!("the pod cannot be scheduled: {why}"));
        }
        if self.sidecars_word() == Some(SidecarExit::Denied) {
            let account = &self.spec.service_account_name;
            return Some(format!(
                "the sidecar may not read its GameServer: bind the ClusterRole stadion-sdk to the ServiceAccount {account}"
            ));
        }
        self.container_statuses().find_map(|status| {
            let cause = match status.state.waiting.as_ref()?.reason.as_str() {
                "" | "ContainerCreating" | "PodInitializing" => return None,
                // The kubelet alternates between these two for as long as the pull fails.
                "ErrImagePull" | "ImagePullBackOff" => "its image cannot be pulled".into(),
                "CrashLoopBackOff" => "it keeps crashing".into(),
                reason => format!("{reason}: {}", status.state.waiting.as_ref()?.message),
            };
            Some(format!("container {} cannot start: {cause}", status.name))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Node {
    #[serde(deserialize_with = "LeanMeta::deserialize")]
    pub metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}
resource!(Node, "", "v1", "Node", "nodes", ClusterResourceScope);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub addresses: Vec<Address>,
    pub conditions: Vec<PodCondition>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|condition| &*condition.kind == "Ready" && &*condition.status == "True")
    }

    /// The address that players outside the cluster are most likely to reach.
    pub fn public_address(&self) -> Option<&str> {
        let of_kind = |kind| self.status.addresses.iter().find(|address| address.kind == kind);
        ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"].into_iter().find_map(of_kind).map(|a| &*a.address)
    }
}
