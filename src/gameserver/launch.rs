use std::sync::Arc;

use anyhow::{Context, bail};
use async_trait::async_trait;
use serde_json::Value;

use super::{Lifecycle, fail, needs_pod, pod};
use crate::{
    api::{Cause, GameServer, Meta, State},
    engine::{Key, Pass, Phase, Reconciler},
};

/// Creates the server's pod.
pub struct Launch(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for Launch {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        needs_pod(pass)
            && pass.state() == State::Creating
            && self.0.namespaces.are_in(pass.namespace())
            && self.0.pods.of(pass).is_none()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let mut pod = match pod::build(pass, &self.0.sidecar) {
            Ok(pod) => pod,
            Err(problem) => {
                fail(pass, Cause::Refused, &problem.to_string());
                return Ok(());
            }
        };
        let mut created = self.0.pods.owned.create(pod.clone()).await;
        // Manifests for Agones may name its account, which only its chart makes. Ours has the same rights.
        if created.as_ref().is_err_and(|error| error.to_string().contains(r#"serviceaccount "agones-sdk" not found"#)) {
            (pod["spec"]["serviceAccountName"], pod["spec"]["serviceAccount"]) =
                (self.0.sidecar.account.clone().into(), Value::Null);
            created = self.0.pods.owned.create(pod).await;
        }
        let Err(error) = created else { return Ok(()) };
        if error.is_invalid() || error.is_forbidden() {
            fail(pass, Cause::Refused, &format!("the pod was refused: {error}"));
            return Ok(());
        }
        if !error.is_already_exists() {
            return Err(error).context("cannot create the pod");
        }
        match self.0.pods.owned.read_live(&Key::of(&**pass)).await? {
            Some(pod) if pod.is_controlled_by(&**pass) => Ok(()),
            Some(pod) if !pod.is_terminating() && Key::of_controller::<GameServer>(&*pod).is_none() => {
                fail(pass, Cause::Refused, "an unrelated pod has this server's name; rename one of them");
                Ok(())
            }
            _ => bail!("waiting for an earlier pod of the same name to go"),
        }
    }
}
