use std::sync::Arc;

use async_trait::async_trait;

use super::Lifecycle;
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Pass, Phase, Reconciler},
};

/// Deletes a server that has shut down; deletes a deleted server's pod; and lets the server go after its pod.
pub struct Deletion(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for Deletion {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        if pass.is_terminating() { pass.has_finalizer() } else { pass.stored().state() == State::Shutdown }
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if !pass.is_terminating() {
            return Ok(self.0.servers.delete(pass).await?);
        }
        if let Some(pod) = self.0.pods.of(pass).filter(|pod| !pod.is_terminating()) {
            self.0.pods.owned.delete(&pod).await?;
        }
        if self.0.pods.of(pass).is_none() {
            let finalizers = pass.edit().metadata.finalizers.get_or_insert_default();
            finalizers.retain(|name| name != keys::FINALIZER && name != keys::OLD_FINALIZER);
        }
        Ok(())
    }
}
