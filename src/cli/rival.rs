//! Notices Agones' controller. Two lifecycle controllers would each fill every set and hand out the same host ports.

use anyhow::bail;
use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube_runtime::{WatchStreamExt, watcher};
use tracing::debug;

use crate::engine::Sender;

const DEPLOYMENT: &str = "agones-controller";

/// Only one namespace counts, or anyone who may create a Deployment somewhere could stop Stadion.
pub struct Rival {
    namespace: String,
    sightings: BoxStream<'static, watcher::Result<Option<Deployment>>>,
}

impl Rival {
    /// Fails if Agones' controller is running.
    pub async fn rule_out(sender: &Sender, namespace: &str) -> anyhow::Result<Self> {
        let deployments = Api::namespaced(sender.client().clone(), namespace);
        let sightings = crate::engine::follow_object(deployments, DEPLOYMENT).default_backoff().boxed();
        let mut rival = Self { namespace: namespace.into(), sightings };
        loop {
            match rival.look().await? {
                None => return Ok(rival),
                Some(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 403 => {
                    bail!("not allowed to list the Deployment {namespace}/{DEPLOYMENT}: apply the RBAC in manifests/")
                }
                Some(_) => {}
            }
        }
    }

    /// Ends, with an error, when Agones' controller is started.
    pub async fn keep_out(mut self) -> anyhow::Result<()> {
        loop {
            self.look().await?;
        }
    }

    /// Waits for news of the Deployment, and returns what broke the watch if that came first.
    async fn look(&mut self) -> anyhow::Result<Option<watcher::Error>> {
        match self.sightings.next().await {
            Some(Ok(Some(deployment))) if has_pods(&deployment) => bail!(
                "Agones is running: scale the Deployment {}/{DEPLOYMENT} to zero, or run Stadion with --companion",
                self.namespace
            ),
            Some(Ok(_)) => Ok(None),
            Some(Err(error)) => {
                debug!(%error, "the watch on Agones' Deployment broke");
                Ok(Some(error))
            }
            None => bail!("the watch on Agones' Deployment ended"),
        }
    }
}

/// The spec counts too, so that Stadion has stopped before Agones' first pod starts.
fn has_pods(deployment: &Deployment) -> bool {
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    let present = deployment.status.iter().flat_map(|status| [status.replicas, status.terminating_replicas]);
    present.chain([wanted]).any(|count| count > Some(0))
}
