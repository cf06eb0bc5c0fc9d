//! Whether Stadion itself works. Whatever the user may not read or try is taken to be well.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::{admissionregistration::v1::ValidatingWebhookConfiguration, coordination::v1::Lease};
use kube::api::ListParams;
use serde_json::json;

use crate::{
    admission::CONFIGURATION,
    api::{SignedDuration, Timestamp, keys},
    engine::{ApiError, Key, Sender},
};

const USUAL_HOME: &str = "stadion-system";
/// A leader renews its Lease twice in this time.
const RENEWALS: Duration = Duration::from_secs(3);
const IS_IT_REACHED: &str = "check that Stadion's pods run, and that the control plane may reach their port for it";

/// When each held Lease was last renewed. `None` if they cannot be read.
async fn renewals(sender: &Sender) -> Option<Vec<Timestamp>> {
    let mut leases = Vec::<Lease>::new();
    let named = ListParams::default().fields("metadata.name=stadion");
    if sender.list("", named, |lease| leases.extend(lease.ok())).await.is_err() {
        leases.push(sender.get(&Key::new(USUAL_HOME, "stadion")).await.ok()??);
    }
    let held = leases.into_iter().filter_map(|lease| lease.spec);
    let held = held.filter(|spec| spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty()));
    Some(held.filter_map(|spec| Some(spec.renew_time?.0)).collect())
}

pub async fn of_leader(sender: &Sender) -> Option<String> {
    let first = renewals(sender).await?;
    if first.iter().any(|time| Timestamp::now().duration_since(*time).abs() < SignedDuration::from_secs(3)) {
        return None;
    }
    // This machine's clock may be wrong, and a standby may be about to take over.
    tokio::time::sleep(RENEWALS).await;
    let is_renewed = renewals(sender).await?.iter().any(|time| !first.contains(time));
    (!is_renewed).then(|| "no controller leads, so nothing is started, scaled, routed or repaired".into())
}

/// Anyone may ask which kinds an API has, and the API server passes that question on.
pub async fn of_allocation(sender: &Sender) -> Option<String> {
    match sender.send(Method::GET, "/apis/allocation.agones.dev/v1", None).await.err()? {
        error if error.is_not_found() => Some("GameServerAllocation is not installed".into()),
        ApiError::Unknown(why) => Some(format!("GameServerAllocations fail ({}); {IS_IT_REACHED}", why.trim())),
        _ => None,
    }
}

/// The API server skips a webhook that it cannot reach in silence, so this tries, as a dry run, what ours would refuse.
pub async fn of_admission(sender: &Sender, namespace: &str) -> Option<String> {
    let installed = sender.get::<ValidatingWebhookConfiguration>(&Key::new("", CONFIGURATION)).await.ok()??;
    let selectors =
        installed.webhooks.into_iter().flatten().filter_map(|hook| hook.namespace_selector?.match_expressions);
    if selectors.flatten().any(|only| only.values.is_some_and(|names| !names.iter().any(|name| name == namespace))) {
        return None;
    }
    let server = json!({
        "apiVersion": "agones.dev/v1", "kind": "GameServer",
        "metadata": {"generateName": "stadion-status-", "annotations": {keys::MAX_DURATION: "never"}},
        "spec": {"template": {"spec": {"containers": [{"name": "game", "image": "none"}]}}},
    });
    let path = format!("/apis/agones.dev/v1/namespaces/{namespace}/gameservers?dryRun=All");
    let is_skipped = match sender.send(Method::POST, &path, Some(&server)).await {
        Ok(_) | Err(ApiError::Unknown(_)) => true,
        Err(_) => false,
    };
    is_skipped
        .then(|| format!("admission cannot be reached, so mistakes in manifests are let through; {IS_IT_REACHED}"))
}
