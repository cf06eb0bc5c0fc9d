//! Tells the leader's autoscalers who waits on this replica, in a Lease that exists only while someone does.

mod attribution;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

pub use self::attribution::most_servers;
use super::{
    sessions::{Claim, Sessions},
    writer::Writer,
};
use crate::{
    api::{Meta, keys, now},
    autoscaler::{Autoscalers, REPORT_LIFETIME, Report},
    engine::{ApiError, Pass, Phase, Reconciler, retry::Backoff},
};

const LEASE_PREFIX: &str = "demand-";
const RENEWAL: Duration = Duration::from_secs(3);
/// After a write, further changes gather for this long.
const GATHER: Duration = Duration::from_millis(50);

fn report_in(lease: &Claim) -> Option<Report> {
    serde_json::from_str(lease.annotation(keys::DEMAND)?).ok()
}

/// Passes every replica's reports to the autoscalers, and keeps this one's current for as long as the process runs.
pub fn start(writer: Arc<Writer>, autoscalers: Arc<Autoscalers>) {
    let listeners = autoscalers.clone();
    writer.sessions.claims.subscribe(move |old, new| {
        if let Some(replica) = new.or(old).and_then(|lease| lease.name().strip_prefix(LEASE_PREFIX)) {
            listeners.hear_from(replica, new.and_then(|lease| report_in(lease)));
        }
    });
    tokio::spawn(async move {
        let (changed, mut backoff) = (writer.board.lock().waitlist.changed.clone(), Backoff::new(GATHER, RENEWAL));
        changed.notified().await;
        loop {
            let began = Instant::now();
            match publish(&writer, &autoscalers).await {
                Ok(is_anyone_waiting) => {
                    backoff.reset();
                    sleep(began.elapsed().clamp(GATHER, RENEWAL / 3)).await;
                    _ = timeout(if is_anyone_waiting { RENEWAL } else { Duration::MAX }, changed.notified()).await;
                }
                Err(error) => {
                    warn!("cannot tell the autoscalers of waiting allocations: {error:#}");
                    backoff.wait().await;
                }
            }
        }
    });
}

/// Returns whether anyone waits.
async fn publish(writer: &Writer, autoscalers: &Arc<Autoscalers>) -> anyhow::Result<bool> {
    let (requests, as_of) = (writer.board.lock().waitlist.requests(), now().as_millisecond());
    let (is_anyone_waiting, autoscalers) = (!requests.is_empty(), autoscalers.clone());
    // Users decide how many requests and Fleets there are to compare, and this thread renews the leader's Lease.
    let attribute = move || attribution::attribute(&requests, attribution::suppliers(&autoscalers, &requests));
    let fleets = tokio::task::spawn_blocking(attribute).await?;
    let report = (!fleets.is_empty()).then(|| serde_json::to_string(&Report { as_of, fleets })).transpose()?;
    store(&writer.sessions, &format!("{LEASE_PREFIX}{}", writer.id), report).await?;
    Ok(is_anyone_waiting)
}

async fn store(sessions: &Sessions, name: &str, report: Option<String>) -> Result<(), ApiError> {
    let (key, leases) = (sessions.lease(name), &sessions.claims);
    let metadata = json!({"name": name, "namespace": key.namespace(), "annotations": {keys::DEMAND: report}});
    match (leases.get(&key), report) {
        (None, None) => Ok(()),
        (Some(lease), None) => leases.delete(&lease).await,
        (None, Some(_)) => leases.create(json!({"metadata": metadata})).await.map(drop),
        (Some(lease), Some(_)) => leases.patch(&lease, json!({"metadata": metadata})).await.map(drop),
    }
}

/// Removes the Lease of a replica that died while someone waited.
pub struct RemoveDeadDemand(pub Sessions);

#[async_trait]
impl Reconciler<Claim> for RemoveDeadDemand {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<Claim>) -> bool {
        pass.name().starts_with(LEASE_PREFIX)
    }

    async fn reconcile(&self, pass: &mut Pass<Claim>) -> anyhow::Result<()> {
        if pass.has_waited(report_in(pass).unwrap_or_default().time(), REPORT_LIFETIME) {
            self.0.claims.delete_unchanged(pass.stored()).await?;
        }
        Ok(())
    }
}
