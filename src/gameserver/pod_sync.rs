//! Copies a server's controls, state and `gs-sync/` keys to its pod, where the game can read them.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Lifecycle, adoption};
use crate::{
    api::{GameServer, Meta, Pod, StringMap, TemplateMeta, keys},
    engine::{Pass, Phase, Reconciler, patch},
};

/// Empty for a server that uses none of this, so that it costs no write.
pub fn synced_metadata(server: &GameServer) -> TemplateMeta {
    let shared = |map: &StringMap| -> StringMap {
        map.iter()
            .filter(|(key, _)| key.starts_with(keys::SYNC_PREFIX))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    let (mut labels, annotations) = (shared(server.labels()), shared(server.annotations()));
    labels.extend(keys::CONTROLS.iter().filter_map(|key| Some((key.to_string(), server.control(key)?.1.to_owned()))));
    // A template that names the label reads it through the downward API.
    if !labels.is_empty() || !annotations.is_empty() || server.spec.template.as_str().contains(keys::STATE) {
        labels.insert(keys::STATE.into(), server.state().to_string());
    }
    TemplateMeta { labels, annotations }
}

pub struct SyncPod(pub Arc<Lifecycle>);

impl SyncPod {
    fn needed_patch(&self, pass: &Pass<GameServer>) -> Option<(Arc<Pod>, Value)> {
        let server = pass.stored();
        let pod = self.0.pods.of(server).filter(|pod| !pod.is_terminating())?;
        let mut wanted = synced_metadata(server);
        wanted.annotations.extend(adoption::deletion_cost(server, &pod));
        let metadata = patch::managed_metadata(&wanted, pod.annotations());
        let actual = || json!({"labels": pod.labels(), "annotations": pod.annotations()});
        let is_unused = wanted == TemplateMeta::default() && pod.annotation(keys::MANAGED_KEYS).is_none();
        (!is_unused && !patch::satisfies(&actual(), &metadata)).then(|| (pod.clone(), json!({"metadata": metadata})))
    }
}

#[async_trait]
impl Reconciler<GameServer> for SyncPod {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        // An edit brings another pass, with a state that is worth copying.
        !pass.is_edited() && self.needed_patch(pass).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if let Some((pod, changes)) = self.needed_patch(pass) {
            self.0.pods.store_of(pass).patch(&pod, changes).await?;
        }
        Ok(())
    }
}
