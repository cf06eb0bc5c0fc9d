use kube::core::ObjectMeta;
use serde::Deserialize;

use super::asks_for_adoption;
use crate::api::{Meta, TemplateMeta, keys, resource};

#[derive(Clone, Deserialize)]
pub struct StatefulSet {
    metadata: ObjectMeta,
    spec: Spec,
}
resource!(StatefulSet, "apps", "v1", "StatefulSet", "statefulsets");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: u32,
    ordinals: Ordinals,
    template: Template,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMeta,
}

impl StatefulSet {
    /// Every StatefulSet in the cluster is cached, so little of each is.
    pub fn trim(&mut self) {
        (self.metadata.labels, self.metadata.annotations) = (None, None);
        self.spec.template.metadata.annotations.clear();
        self.spec.template.metadata.labels.retain(|key, _| key == keys::ADOPT);
    }

    /// Whether it will make a pod of this name that asks for adoption.
    pub fn will_run(&self, pod: &str) -> bool {
        let Spec { replicas, ordinals: Ordinals { start }, template } = &self.spec;
        let ordinal = pod.rsplit('-').next().and_then(|ordinal| ordinal.parse::<u32>().ok());
        !self.is_terminating()
            && ordinal.and_then(|ordinal| ordinal.checked_sub(*start)).is_some_and(|index| index < *replicas)
            && asks_for_adoption(template.metadata.labels.get(keys::ADOPT).map(String::as_str))
    }
}
