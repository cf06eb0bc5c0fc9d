//! Kubernetes Events, sent off the reconcile path.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;
use tracing::{debug, warn};

use super::{ApiError, Budget, Sender, retry::Backoff};
use crate::api::{Timestamp, names};

/// Each namespace may send a burst of Normal Events, and then one for each interval. The rest are dropped.
const NORMAL_BURST: u32 = 100;
const NORMAL_INTERVAL: Duration = Duration::from_millis(250);
/// Sent back to back, they would slow the very allocations that they report.
const NORMAL_GAP: Duration = Duration::from_millis(25);
const WARNING_TRIES: usize = 10;
const LONGEST_MESSAGE: usize = 1024;

struct Event {
    about: ObjectReference,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

#[derive(Clone)]
pub struct Events {
    normal: mpsc::Sender<Event>,
    warnings: mpsc::Sender<Event>,
    /// By namespace, those that are not full.
    budgets: Arc<Mutex<HashMap<Option<String>, Budget>>>,
}

impl Events {
    /// The future sends the Events.
    pub(super) fn new(sender: Sender) -> (Self, impl Future<Output = ()> + Send) {
        let (normal, mut next_normal) = mpsc::channel(500);
        let (warnings, mut next_warning) = mpsc::channel(50_000);
        let publisher = async move {
            let send_normal = async {
                while let Some(event) = next_normal.recv().await {
                    publish(&sender, event, "Normal", 1).await;
                    tokio::time::sleep(NORMAL_GAP).await;
                }
            };
            let send_warnings = async {
                while let Some(event) = next_warning.recv().await {
                    publish(&sender, event, "Warning", WARNING_TRIES).await;
                }
            };
            tokio::join!(send_normal, send_warnings);
        };
        (Self { normal, warnings, budgets: Arc::default() }, publisher)
    }

    pub fn note(&self, about: ObjectReference, reason: &'static str, message: String) {
        let mut budgets = self.budgets.lock();
        budgets.retain(|_, budget| !budget.is_full());
        if budgets.entry(about.namespace.clone()).or_insert_with(|| Budget::new(NORMAL_BURST, NORMAL_INTERVAL)).take(1)
        {
            let _dropped_if_full = self.normal.try_send(Event { about, reason, message, time: Timestamp::now() });
        }
    }

    /// Also logs the message. The same Warning on the same object is stored once, whichever replica sends it.
    pub fn warn(&self, about: ObjectReference, reason: &'static str, message: String) {
        let ObjectReference { kind, namespace, name, .. } = &about;
        warn!(kind = kind.as_deref(), namespace = namespace.as_deref(), name = name.as_deref(), reason, "{message}");
        let _dropped_if_full = self.warnings.try_send(Event { about, reason, message, time: Timestamp::now() });
    }
}

async fn publish(sender: &Sender, event: Event, kind: &str, tries: usize) {
    if sender.is_dry_run() {
        return;
    }
    let Event { about, reason, mut message, time } = event;
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    let occasion = if kind == "Normal" { time.to_string() } else { String::new() };
    let identity = names::digest(&format!("{:?} {reason} {message} {occasion}", about.uid), 8);
    let name = names::with_suffix(about.name.as_deref().unwrap_or_default(), &identity, names::MAX_SUBDOMAIN);
    let path = format!("/api/v1/namespaces/{}/events", about.namespace.as_deref().unwrap_or("default"));
    let body = json!({
        "metadata": {"name": name},
        "involvedObject": about,
        "type": kind,
        "reason": reason,
        "message": message,
        "source": {"component": "stadion"},
        "reportingComponent": "stadion",
        "firstTimestamp": Time(time),
        "lastTimestamp": Time(time),
        "count": 1,
    });
    let mut backoff = Backoff::default();
    for _ in 0..tries {
        match sender.send(Method::POST, &path, Some(&body)).await {
            Err(error) if matches!(error, ApiError::Unknown(_)) || error.code() == Some(429) => backoff.wait().await,
            Err(error) => return debug!(%error, "an Event was refused"),
            Ok(_) => return,
        }
    }
}
