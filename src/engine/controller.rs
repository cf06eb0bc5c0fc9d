//! Runs a list of reconcilers over every object of one kind.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Deref,
    panic::AssertUnwindSafe,
};

use anyhow::anyhow;
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use http::Extensions;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::{ApiError, Events, Key, Object, Pass, Queue, Store, patch, queue::Turn, retry::Backoff};

/// One concern in the upkeep of a `K`.
#[async_trait]
pub trait Reconciler<K>: Send + Sync {
    /// Whether there may be something to do. Cheap: it looks only at the draft and the caches.
    fn must_reconcile(&self, pass: &Pass<K>) -> bool;

    /// Edits the draft, or other objects. An error has the pass repeated later, but does not stop the other reconcilers.
    async fn reconcile(&self, pass: &mut Pass<K>) -> anyhow::Result<()>;
}

/// Failures in a row before they are worth a Warning.
const TOLERATED_FAILURES: u32 = 5;
const REMEMBERED_WARNINGS: usize = 64;

#[derive(Clone, Default)]
struct Failures {
    count: u32,
    backoff: Backoff,
}

#[derive(Clone, Default)]
struct SentWarnings(VecDeque<u64>);

pub struct Controller<K> {
    store: Store<K>,
    queue: Queue,
    events: Events,
    reconcilers: Vec<Box<dyn Reconciler<K>>>,
    has_status_subresource: bool,
    /// With the uid that each belongs to.
    memories: Mutex<HashMap<Key, (String, Extensions)>>,
}

impl<K: Object + Serialize + PartialEq> Controller<K> {
    /// Each change to an object queues it. Use [`Queue::follow`] for the other kinds that it depends on.
    pub fn new(store: Store<K>, queue: Queue, events: Events, reconcilers: Vec<Box<dyn Reconciler<K>>>) -> Self {
        let due = queue.clone();
        store.subscribe(move |old, new| match (old, new) {
            (Some(old), Some(new)) if old.meta().generation != new.meta().generation => due.hurry(Key::of(&**new)),
            _ => new.or(old).into_iter().for_each(|object| due.add(Key::of(&**object))),
        });
        Self { store, queue, events, reconcilers, has_status_subresource: false, memories: Mutex::default() }
    }

    pub fn with_status_subresource(self) -> Self {
        Self { has_status_subresource: true, ..self }
    }

    async fn take_turn(&self, turn: Turn) {
        let memory = self.memories.lock().remove(&turn.key);
        let Some(object) = self.store.get(&turn.key) else { return self.queue.finish(turn, None, None) };
        let memory = memory.filter(|(uid, _)| uid == object.uid()).unwrap_or_default().1;

        let mut pass = Pass::new(object.clone(), memory);
        let reconciled = reconcile_all(&self.reconcilers, &mut pass).await;
        let stored = self.store_draft(&pass).await;
        if stored.is_err() {
            (pass.notes, pass.warnings) = Default::default();
        }
        match stored.map_err(Into::into).and(reconciled) {
            Ok(()) => drop(pass.memory.remove::<Failures>()),
            Err(error) => retry_later(&mut pass, error),
        }
        self.send_events(&mut pass);

        if !pass.memory.is_empty() {
            self.memories.lock().insert(turn.key.clone(), (object.uid().into(), pass.memory));
        }
        self.queue.finish(turn, pass.rest.map(|gap| Instant::now() + gap), pass.wake_up);
    }

    async fn store_draft(&self, pass: &Pass<K>) -> Result<(), ApiError> {
        if !pass.is_edited() {
            return Ok(());
        }
        let mut seen = pass.stored().clone();
        let mut changes = patch::diff(&serde_json::to_value(&seen)?, &serde_json::to_value(pass.deref())?);
        let status =
            changes.as_object_mut().filter(|_| self.has_status_subresource).and_then(|all| all.remove("status"));
        if changes != json!({}) {
            seen = self.store.patch(&seen, changes).await?;
        }
        if let Some(status) = status {
            self.store.patch_status(&seen, status).await?;
        }
        Ok(())
    }

    fn send_events(&self, pass: &mut Pass<K>) {
        let object = pass.stored().clone();
        for (reason, message) in pass.facts.drain(..).chain(pass.notes.drain(..)) {
            self.events.note(object.object_ref(&()), reason, message);
        }
        for (reason, message) in pass.warnings.drain(..) {
            let SentWarnings(sent) = pass.memory.get_or_insert_default();
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((reason, &message));
            if !sent.contains(&hash) {
                sent.push_front(hash);
                sent.truncate(REMEMBERED_WARNINGS);
                self.events.warn(object.object_ref(&()), reason, message);
            }
        }
    }
}

/// A controller of any kind.
#[async_trait]
pub trait Running: Send + Sync {
    /// The plural of its kind.
    fn name(&self) -> String;

    fn queue(&self) -> &Queue;

    /// Waits until the cache of its kind holds everything that anyone wrote before `moment`.
    async fn catch_up(&self, moment: Instant);

    /// Never ends. It spawns nothing, so dropping the future stops every write at once; it can then be run again.
    async fn run(&self);
}

#[async_trait]
impl<K: Object + Serialize + PartialEq> Running for Controller<K> {
    async fn catch_up(&self, moment: Instant) {
        self.store.catch_up(moment).await;
    }

    fn name(&self) -> String {
        K::plural(&()).into()
    }

    fn queue(&self) -> &Queue {
        &self.queue
    }

    async fn run(&self) {
        struct Open<'a>(&'a Queue);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.reset(false);
            }
        }
        let _open = Open(&self.queue);
        self.queue.reset(true);
        self.memories.lock().clear();
        self.queue.add_all(&self.store);

        let mut turns = FuturesUnordered::new();
        loop {
            tokio::select! {
                turn = self.queue.next() => turns.push(self.take_turn(turn)),
                Some(()) = turns.next() => {}
            }
            // Passes that need no request would otherwise keep the thread through a whole sweep.
            tokio::task::coop::consume_budget().await;
        }
    }
}

/// Returns the first error. A panic counts as one.
async fn reconcile_all<K: Object>(reconcilers: &[Box<dyn Reconciler<K>>], pass: &mut Pass<K>) -> anyhow::Result<()> {
    let mut outcome = Ok(());
    for reconciler in reconcilers {
        let step = async { if reconciler.must_reconcile(pass) { reconciler.reconcile(pass).await } else { Ok(()) } };
        let result = AssertUnwindSafe(step).catch_unwind().await;
        outcome = outcome.and(result.unwrap_or_else(|_| Err(anyhow!("a bug in Stadion (a panic); see its log"))));
    }
    outcome
}

fn retry_later<K: Object + PartialEq>(pass: &mut Pass<K>, error: anyhow::Error) {
    let failures = pass.memory.get_or_insert_default::<Failures>();
    let delay = failures.backoff.next_delay();
    let (kind, key) = (K::kind(&()), Key::of(&**pass.stored()));
    if error.downcast_ref::<ApiError>().is_some_and(|error| error.is_conflict() || error.is_not_found()) {
        // The watch is about to bring the newer copy, and with it the next pass.
        debug!("{kind} {key}: {error:#}");
        return pass.wake_in(delay.max(std::time::Duration::from_secs(2)));
    }
    let failures = pass.memory.get_or_insert_default::<Failures>();
    failures.count += 1;
    match failures.count {
        1 => warn!("{kind} {key}: {error:#}; will retry"),
        TOLERATED_FAILURES => pass.warn("Failed", format!("{error:#}")),
        _ => debug!("{kind} {key}: {error:#}"),
    }
    pass.wake_in(delay);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::api::{Meta, Pod};

    struct Step(fn(&mut Pod));

    #[async_trait]
    impl Reconciler<Pod> for Step {
        fn must_reconcile(&self, pass: &Pass<Pod>) -> bool {
            pass.label("done").is_none()
        }

        async fn reconcile(&self, pass: &mut Pass<Pod>) -> anyhow::Result<()> {
            (self.0)(pass.edit());
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_panic_fails_the_pass_but_not_the_other_reconcilers() {
        let steps: [fn(&mut Pod); 3] =
            [|_| panic!("a bug"), |pod| pod.set_label("done", "second"), |pod| pod.set_label("done", "third")];
        let reconcilers = steps.map(|step| Box::new(Step(step)) as Box<dyn Reconciler<Pod>>);
        let mut pass = Pass::new(Arc::default(), Extensions::new());
        assert!(reconcile_all(&reconcilers, &mut pass).await.is_err());
        assert_eq!(pass.label("done"), Some("second"));
    }
}
