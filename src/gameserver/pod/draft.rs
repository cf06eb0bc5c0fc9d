//! A pod template with types for the parts that we edit. Every other field rides along in `rest`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::StringMap;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodDraft {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: StringMap,
    pub annotations: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub volumes: Vec<Value>,
    pub image_pull_secrets: Vec<Value>,
    #[serde(skip_serializing_if = "Affinity::is_empty")]
    pub affinity: Affinity,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Container {
    pub name: String,
    pub env: Vec<Value>,
    pub ports: Vec<Value>,
    pub volume_mounts: Vec<Value>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Affinity {
    pub pod_affinity: PodAffinity,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Affinity {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Spec {
    pub fn all_containers(&mut self) -> impl Iterator<Item = &mut Container> {
        self.containers.iter_mut().chain(&mut self.init_containers)
    }

    pub fn container(&mut self, name: &str) -> Option<&mut Container> {
        self.all_containers().find(|container| container.name == name)
    }

    pub fn is_set(&self, field: &str) -> bool {
        self.rest.get(field).is_some_and(|value| value != "")
    }

    pub fn default_to(&mut self, field: &str, value: impl Into<Value>) {
        if !self.is_set(field) {
            self.rest.insert(field.into(), value.into());
        }
    }
}

impl Container {
    /// Replaces the user's own value. It comes first, so that the user's variables can refer to it.
    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.retain(|variable| variable["name"] != name);
        self.env.insert(0, json!({"name": name, "value": value.to_string()}));
    }
}
