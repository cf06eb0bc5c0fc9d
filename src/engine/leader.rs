//! Elects the one replica that reconciles, through a Lease that is only ever written conditionally.
//!
//! No clocks are compared. A standby takes a Lease that it has seen unchanged for [`LEASE`]; the leader stops
//! [`TENURE`] after it sent its last successful renewal, which is sooner.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use anyhow::bail;
use futures::StreamExt;
use http::Method;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Resource};
use kube_runtime::WatchStreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::{ApiError, Sender};
use crate::api::{Meta, Timestamp};

const LEASE: Duration = Duration::from_secs(9);
const TENURE: Duration = Duration::from_secs(7);
const RENEW_EVERY: Duration = Duration::from_millis(1500);
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct Elector {
    sender: Sender,
    namespace: String,
    name: String,
    /// No two live processes may share one.
    identity: String,
    seen: Mutex<Option<Sighting>>,
}

#[derive(Clone)]
struct Sighting {
    lease: Lease,
    unchanged_since: Instant,
}

/// A spell as leader.
#[derive(Clone, Copy)]
pub struct Term {
    /// The last leader had stopped by then.
    pub began: Instant,
    claimed_at: Instant,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Elector {
    pub fn new(sender: Sender, namespace: &str, name: &str, identity: String) -> Self {
        Self { sender, namespace: namespace.into(), name: name.into(), identity, seen: Mutex::default() }
    }

    /// One try for the Lease. Fails only if the installer must step in.
    pub async fn try_to_win(&self) -> anyhow::Result<Option<Term>> {
        let claimed_at = Instant::now();
        match self.claim().await {
            Ok(won) => Ok(won.then(|| Term { began: Instant::now(), claimed_at })),
            Err(error) if matches!(error.code(), Some(403 | 404)) && self.seen.lock().is_none() => {
                bail!(
                    "cannot use the Lease {}/{} ({error}): check --lease-namespace and the RBAC",
                    self.namespace,
                    self.name
                )
            }
            Err(error) => {
                debug!(%error, "cannot claim the Lease");
                Ok(None)
            }
        }
    }

    /// Waits until this replica leads.
    pub async fn win(&self) -> anyhow::Result<Term> {
        let leases = Api::<Lease>::namespaced(self.sender.client().clone(), &self.namespace);
        let mut changes = pin!(crate::engine::follow_object(leases, &self.name).default_backoff());
        loop {
            let free_at = self.seen.lock().as_ref().map_or_else(Instant::now, |seen| self.free_at(seen));
            tokio::select! {
                Some(Ok(Some(lease))) = changes.next() => {
                    if self.free_at(&self.observe(lease)) > Instant::now() {
                        continue;
                    }
                }
                () = sleep_until(free_at.max(Instant::now() + RETRY_AFTER)) => {}
            }
            if let Some(term) = self.try_to_win().await? {
                return Ok(term);
            }
        }
    }

    /// Polls `work`, and renews the Lease, until a renewal is overdue or another replica holds it.
    pub async fn lead(&self, term: Term, work: impl Future<Output = ()>) {
        info!("leading, as {}", self.identity);
        let (expiry, mut work) = (Mutex::new(term.claimed_at + TENURE), pin!(work));
        // A process that was frozen must not get in a write before it notices.
        let fenced_work =
            poll_fn(|cx| if Instant::now() < *expiry.lock() { work.as_mut().poll(cx) } else { Poll::Ready(()) });
        let renewals = async {
            let mut pause = RENEW_EVERY;
            while Instant::now() < *expiry.lock() {
                sleep(pause).await;
                let sent_at = Instant::now();
                pause = RETRY_AFTER;
                match timeout(TENURE / 2, self.claim()).await {
                    Ok(Ok(true)) => (*expiry.lock(), pause) = (sent_at + TENURE, RENEW_EVERY),
                    Ok(Ok(false)) => return,
                    _ => debug!("cannot renew the Lease"),
                }
            }
        };
        tokio::select! {
            () = fenced_work => {}
            () = renewals => {}
        }
        warn!("no longer leading: the Lease could not be renewed");
    }

    /// Lets a standby take over at once. Call it after the work has stopped.
    pub async fn resign(&self) {
        let release = async {
            if let Some(mut lease) = self.read().await?.map(|seen| seen.lease).filter(|lease| self.holds(lease)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.write(&lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if !matches!(timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            debug!("cannot release the Lease; it will expire");
        }
    }

    fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    fn free_at(&self, seen: &Sighting) -> Instant {
        let is_taken = holder(&seen.lease).is_some() && !self.holds(&seen.lease);
        seen.unchanged_since + if is_taken { LEASE } else { Duration::ZERO }
    }

    fn observe(&self, lease: Lease) -> Sighting {
        let mut seen = self.seen.lock();
        seen.take_if(|seen| seen.lease.metadata.resource_version != lease.metadata.resource_version);
        seen.get_or_insert_with(|| Sighting { lease, unchanged_since: Instant::now() }).clone()
    }

    /// Takes or renews the Lease, if it is ours or free.
    async fn claim(&self) -> Result<bool, ApiError> {
        let ours = self.seen.lock().clone().filter(|seen| self.holds(&seen.lease));
        if let Some(seen) = ours {
            match self.write(&self.claimed(seen.lease)).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                outcome => return outcome.map(|()| true),
            }
        }
        let lease = match self.read().await? {
            Some(seen) if self.free_at(&seen) > Instant::now() => return Ok(false),
            Some(seen) => seen.lease,
            // Deleting the Lease does not stop its holder.
            None if self.seen.lock().as_ref().is_some_and(|seen| self.free_at(seen) > Instant::now()) => {
                return Ok(false);
            }
            None => Lease::default(),
        };
        self.write(&self.claimed(lease)).await.map(|()| true)
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        let acquire_time =
            lease.spec.as_ref().filter(|_| self.holds(&lease)).and_then(|spec| spec.acquire_time.clone());
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE.as_secs() as i32),
            acquire_time: acquire_time.or(now.clone()),
            renew_time: now,
            ..Default::default()
        });
        lease
    }

    fn collection(&self) -> String {
        Lease::url_path(&(), Some(&self.namespace))
    }

    async fn read(&self) -> Result<Option<Sighting>, ApiError> {
        match self.sender.send(Method::GET, &format!("{}/{}", self.collection(), self.name), None).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => Ok(Some(self.observe(serde_json::from_str(&reply?)?))),
        }
    }

    async fn write(&self, lease: &Lease) -> Result<(), ApiError> {
        let (method, path) = match lease.uid() {
            "" => (Method::POST, self.collection()),
            _ => (Method::PUT, format!("{}/{}", self.collection(), self.name)),
        };
        let reply = self.sender.send(method, &path, Some(&serde_json::to_value(lease)?)).await?;
        self.observe(serde_json::from_str(&reply)?);
        Ok(())
    }
}
