//! The pod template, and the few parts of it that Stadion reads.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{GameServerSpec, Problem, RawJson, StringMap};

/// A PodTemplateSpec, whole, whichever Kubernetes version it was written for.
pub type PodTemplate = RawJson;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodOutline {
    pub metadata: super::TemplateMeta,
    pub spec: PodSpecOutline,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpecOutline {
    pub containers: Vec<ContainerOutline>,
    pub init_containers: Vec<ContainerOutline>,
    pub host_network: bool,
    pub restart_policy: String,
    pub node_selector: StringMap,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerOutline {
    pub name: String,
    pub restart_policy: String,
    pub ports: Vec<super::ContainerPort>,
    pub resources: Resources,
    pub liveness_probe: Option<ProbeOutline>,
    pub readiness_probe: Option<ProbeOutline>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProbeOutline {
    pub exec: Option<IgnoredAny>,
    pub period_seconds: Option<i32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: BTreeMap<String, Value>,
    pub limits: BTreeMap<String, Value>,
}

impl PodOutline {
    pub fn of(template: &PodTemplate) -> Result<Self, Problem> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(template.as_str())).map_err(|error| {
            // The position in our own compact copy would mean nothing to the user.
            let message = error.inner().to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
            Problem { field: error.path().to_string(), message: message.into() }
        })
    }

    /// The period, in seconds, of each probe for which the kubelet keeps connecting to the pod.
    pub fn probe_periods(&self) -> impl Iterator<Item = i32> {
        let probes = self.lasting_containers().flat_map(|one| one.liveness_probe.iter().chain(&one.readiness_probe));
        probes.filter(|probe| probe.exec.is_none()).map(|probe| probe.period_seconds.filter(|n| *n > 0).unwrap_or(10))
    }

    /// The containers that run for as long as the pod does.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &ContainerOutline> {
        let sidecars = self.spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
        self.spec.containers.iter().chain(sidecars)
    }
}

impl GameServerSpec {
    /// Empty if the template is malformed, which validation reports.
    pub fn pod_outline(&self) -> PodOutline {
        PodOutline::of(&self.template).unwrap_or_default()
    }

    /// Whether the template has the kubelet restart a game that exits with this code.
    pub fn restarts_after(&self, exit_code: i32) -> bool {
        // Most templates need no parsing for this.
        let policy = self.template.as_str().contains("restartPolicy").then(|| self.pod_outline().spec.restart_policy);
        policy.is_some_and(|policy| policy == "Always" || (policy == "OnFailure" && exit_code != 0))
    }

    /// Such a game need not ping the SDK: it is held to the health rules only once it has.
    pub fn game_has_own_liveness_probe(&self) -> bool {
        let containers = self.pod_outline().spec.containers;
        containers.iter().any(|container| container.name == self.container && container.liveness_probe.is_some())
    }
}
