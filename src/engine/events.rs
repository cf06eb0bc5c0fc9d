//! Kubernetes Events, sent off the reconcile path.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, channel::mpsc, future::join};
use http::Method;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::{ApiError, Budget, Limiter, Place, Sender, retry::Backoff};
use crate::api::{Timestamp, names, now};

/// Each namespace may send a burst of Normal Events, and then one for each interval. The rest are dropped.
const NORMAL_BURST: u32 = 100;
const NORMAL_INTERVAL: Duration = Duration::from_millis(250);
/// Sent back to back, they would slow the very allocations that they report.
const NORMAL_GAP: Duration = Duration::from_millis(25);
const WARNING_TRIES: usize = 10;
/// Of each type, for one namespace and for all. Further ones are dropped.
const WAITING: (usize, usize) = (2000, 20_000);
const LONGEST_MESSAGE: usize = 1024;

struct Event {
    about: ObjectReference,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

/// The Events of one type that wait to be sent. Each namespace sends one at a time.
#[derive(Clone)]
struct Outbox {
    events: mpsc::UnboundedSender<(Event, Place)>,
    room: Arc<Limiter>,
}

impl Outbox {
    fn new<Sent: Future<Output = ()> + Send>(
        send: impl Fn(Event) -> Sent + Send + Sync,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (events, waiting) = mpsc::unbounded::<(Event, Place)>();
        let publisher = async move {
            let turns = Limiter::new(1, 0);
            let send_in_turn = async |(event, _room): (Event, Place)| {
                let _turn = turns.of(event.about.namespace.as_deref().unwrap_or_default()).enter().await;
                Box::pin(send(event)).await;
            };
            waiting.for_each_concurrent(None, send_in_turn).await;
        };
        (Self { events, room: Limiter::new(WAITING.0, WAITING.1).into() }, publisher)
    }

    fn post(&self, about: ObjectReference, reason: &'static str, mut message: String) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        if let Some(room) = self.room.of(about.namespace.as_deref().unwrap_or_default()).try_enter() {
            _ = self.events.unbounded_send((Event { about, reason, message, time: now() }, room));
        }
    }
}

#[derive(Clone)]
pub struct Events {
    normal: Outbox,
    warnings: Outbox,
    /// By namespace, those that are not full.
    budgets: Arc<Mutex<HashMap<Option<String>, Budget>>>,
}

impl Events {
    /// The future sends the Events.
    pub(super) fn new(sender: Sender) -> (Self, impl Future<Output = ()> + Send) {
        let (for_warnings, pace) = (sender.clone(), Mutex::new(Budget::new(1, NORMAL_GAP)));
        let (normal, send_normal) = Outbox::new(move |event| {
            let (wait, sender) = (pace.lock().book(1, Duration::MAX).unwrap_or_default(), sender.clone());
            sleep(wait).then(move |()| publish(sender, event, "Normal", 1))
        });
        let (warnings, send_warnings) =
            Outbox::new(move |event| publish(for_warnings.clone(), event, "Warning", WARNING_TRIES));
        (Self { normal, warnings, budgets: Arc::default() }, join(send_normal, send_warnings).map(drop))
    }

    pub fn note(&self, about: ObjectReference, reason: &'static str, message: String) {
        let mut budgets = self.budgets.lock();
        budgets.retain(|_, budget| !budget.is_full());
        if budgets.entry(about.namespace.clone()).or_insert_with(|| Budget::new(NORMAL_BURST, NORMAL_INTERVAL)).take(1)
        {
            self.normal.post(about, reason, message);
        }
    }

    /// Also logs the message. The same Warning on the same object is stored once, whichever replica sends it.
    pub fn warn(&self, about: ObjectReference, reason: &'static str, message: String) {
        let ObjectReference { kind, namespace, name, .. } = &about;
        warn!(kind = kind.as_deref(), namespace = namespace.as_deref(), name = name.as_deref(), reason, "{message}");
        self.warnings.post(about, reason, message);
    }
}

async fn publish(sender: Sender, event: Event, kind: &str, tries: usize) {
    if sender.is_dry_run() {
        return;
    }
    let Event { about, reason, message, time } = event;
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
