use std::sync::Arc;

use anyhow::{Context, bail};
use async_trait::async_trait;

use super::{Lifecycle, fail, needs_pod, pod};
use crate::{
    api::{GameServer, Meta, State},
    engine::{Key, Pass, Reconciler},
};

/// Creates the server's pod.
pub struct Launch(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for Launch {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        needs_pod(pass)
            && pass.state() == State::Creating
            // The pod binds the host ports, so they must be stored first.
            && !pass.is_edited()
            && self.0.namespaces.are_in(pass.namespace())
            && self.0.pods.of(pass).is_none()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let pod = match pod::build(pass, &self.0.sidecar) {
            Ok(pod) => pod,
            Err(problem) => {
                fail(pass, State::Error, &problem.to_string());
                return Ok(());
            }
        };
        let error = match self.0.pods.owned.create(pod).await {
            Ok(_) => return Ok(()),
            Err(error) => error,
        };
        if error.is_invalid() || error.is_forbidden() {
            fail(pass, State::Error, &format!("the pod was refused: {error}"));
            return Ok(());
        }
        if !error.is_already_exists() {
            return Err(error).context("cannot create the pod");
        }
        match self.0.pods.owned.read_live(&Key::of(&**pass)).await? {
            Some(pod) if pod.is_controlled_by(&**pass) => Ok(()),
            Some(pod) if !pod.is_terminating() && Key::of_controller::<GameServer>(&*pod).is_none() => {
                fail(pass, State::Error, "an unrelated pod has this server's name; rename one of them");
                Ok(())
            }
            _ => bail!("waiting for an earlier pod of the same name to go"),
        }
    }
}
