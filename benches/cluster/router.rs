//! The router as a process, and servers for it to lead to.

use anyhow::Result;
use serde_json::{Value, json};
use stadion_cluster::{Cluster, Router, SYSTEM_NAMESPACE, echo::Echo, simulated};

use crate::{fleets::template, measure::text};

pub async fn start_router(cluster: &Cluster, flags: &[&str]) -> Result<Router> {
    let router = Router::start(cluster, SYSTEM_NAMESPACE, &cluster.layout.kubeconfig(), flags).await?;
    router.publish(&cluster.kube.in_namespace(SYSTEM_NAMESPACE)).await.map(|()| router)
}

/// For simulated servers, all of which `game` plays.
pub fn echoing_template(game: &Echo, by_router: bool) -> Value {
    let (mut template, choice) = (template(simulated::placement(), "game:1"), by_router.then_some("true"));
    let changes = json!({"metadata": {"annotations": {"stadion.dev/router": choice}}, "spec": game.spec()});
    json_patch::merge(&mut template, &changes);
    template
}

pub fn host_of(server: &Value) -> &str {
    text(server, "/metadata/annotations/stadion.dev~1url").trim_start_matches("http://")
}
