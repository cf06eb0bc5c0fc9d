//! Runs a list of reconcilers over every object of one kind.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::{ApiError, Events, Key, Pass, Queue, Store, Subject, pass::Clocks, patch, queue::Turn, retry::Backoff};

/// The parts of a pass, in order. Within one, reconcilers run as they are listed.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Edits the draft, which is then stored. So no slow request can hold back what is already known.
    Decide,
    /// Changes other objects, by what is now stored.
    Act,
    /// Says what has come of it. Any further edits are stored at the end.
    Report,
}

/// One concern in the upkeep of a `K`.
#[async_trait]
pub trait Reconciler<K: Subject>: Send + Sync {
    fn phase(&self) -> Phase;

    /// Whether there may be something to do. Cheap: it looks only at the draft and the caches.
    fn must_reconcile(&self, pass: &Pass<K>) -> bool;

    /// An error has the pass repeated later, but does not stop the other reconcilers.
    async fn reconcile(&self, pass: &mut Pass<K>) -> anyhow::Result<()>;
}

/// Failures are worth a Warning once there have been this many in a row, or they have lasted this long.
const TOLERATED_FAILURES: (u32, Duration) = (5, Duration::from_secs(10));
const WARNINGS_IN_A_PASS: usize = 32;
const REMEMBERED_WARNINGS: usize = 2 * WARNINGS_IN_A_PASS;

struct Failures {
    count: u32,
    since: Instant,
    is_reported: bool,
    backoff: Backoff,
}

/// What is kept of one object between passes.
struct Record<K: Subject> {
    previous: Arc<K>,
    memory: K::Memory,
    clocks: Clocks,
    failures: Option<Box<Failures>>,
    /// Hashes, the most recently wanted first.
    sent_warnings: VecDeque<u64>,
}

pub struct Controller<K: Subject> {
    store: Store<K>,
    queue: Queue,
    events: Events,
    reconcilers: Vec<Box<dyn Reconciler<K>>>,
    has_status_subresource: bool,
    records: Mutex<HashMap<Key, Box<Record<K>>>>,
}

impl<K: Subject> Controller<K> {
    /// Each change to an object queues it. Use [`Queue::follow`] for the other kinds that it depends on.
    pub fn new(store: Store<K>, queue: Queue, events: Events, reconcilers: Vec<Box<dyn Reconciler<K>>>) -> Self {
        let due = queue.clone();
        store.subscribe(move |old, new| match (old, new) {
            (Some(old), Some(new)) if old.meta().generation != new.meta().generation => due.hurry(Key::of(&**new)),
            _ => new.or(old).into_iter().for_each(|object| due.add(Key::of(&**object))),
        });
        Self { store, queue, events, reconcilers, has_status_subresource: false, records: Mutex::default() }
    }

    pub fn with_status_subresource(self) -> Self {
        Self { has_status_subresource: true, ..self }
    }

    async fn take_turn(&self, turn: Turn) {
        let record = self.records.lock().remove(&turn.key);
        let Some(object) = self.store.get(&turn.key) else { return self.queue.finish(turn, None, None) };
        let (mut pass, began) = (Pass::new(object), Instant::now());
        let (mut failures, mut sent_warnings) = (None, VecDeque::new());
        if let Some(record) = record.filter(|record| record.previous.uid() == pass.uid()) {
            (pass.previous, pass.memory, pass.earlier_clocks) = (Some(record.previous), record.memory, record.clocks);
            (failures, sent_warnings) = (record.failures, record.sent_warnings);
        }

        match self.run_phases(&mut pass, &mut sent_warnings).await {
            Ok(()) => failures = None,
            Err(error) => {
                let first = || Failures { count: 0, since: began, is_reported: false, backoff: Backoff::default() };
                retry_later(&mut pass, failures.get_or_insert_with(|| first().into()), error);
                self.send_events(&mut pass, &mut sent_warnings);
            }
        }
        let previous = pass.previous.take().unwrap_or_else(|| pass.stored().clone());
        let record = Record { previous, memory: pass.memory, clocks: pass.clocks, failures, sent_warnings };
        self.records.lock().insert(turn.key.clone(), record.into());
        self.queue.finish(turn, pass.rest.map(|gap| Instant::now() + gap), pass.wake_up);
    }

    async fn run_phases(&self, pass: &mut Pass<K>, sent_warnings: &mut VecDeque<u64>) -> anyhow::Result<()> {
        let decided = reconcile_all(&self.reconcilers, Phase::Decide, pass).await;
        self.commit(pass, sent_warnings).await?;
        let acted = reconcile_all(&self.reconcilers, Phase::Act, pass).await;
        let reported = reconcile_all(&self.reconcilers, Phase::Report, pass).await;
        pass.previous = Some(pass.stored().clone());
        self.commit(pass, sent_warnings).await?;
        decided.and(acted).and(reported)
    }

    async fn commit(&self, pass: &mut Pass<K>, sent_warnings: &mut VecDeque<u64>) -> Result<(), ApiError> {
        let stored = self.store_draft(pass).await;
        if stored.is_err() {
            (pass.notes, pass.warnings) = Default::default();
        }
        self.send_events(pass, sent_warnings);
        stored
    }

    async fn store_draft(&self, pass: &mut Pass<K>) -> Result<(), ApiError> {
        if !pass.is_edited() {
            return Ok(());
        }
        let mut seen = pass.stored().clone();
        let mut changes = patch::diff(&serde_json::to_value(&seen)?, &serde_json::to_value(&**pass)?);
        let status =
            changes.as_object_mut().filter(|_| self.has_status_subresource).and_then(|all| all.remove("status"));
        if changes != json!({}) {
            seen = self.store.patch(&seen, changes).await?;
        }
        if let Some(status) = status {
            seen = self.store.patch_status(&seen, status).await?;
        }
        pass.go_on_from(seen);
        Ok(())
    }

    fn send_events(&self, pass: &mut Pass<K>, sent_warnings: &mut VecDeque<u64>) {
        let object = pass.stored().clone();
        for (reason, message) in pass.facts.drain(..).chain(pass.notes.drain(..)) {
            self.events.note(object.object_ref(&()), reason, message);
        }
        for (reason, message) in pass.warnings.drain(..).take(WARNINGS_IN_A_PASS) {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((reason, &message));
            match sent_warnings.iter().position(|sent| *sent == hash) {
                Some(index) => drop(sent_warnings.remove(index)),
                None => self.events.warn(object.object_ref(&()), reason, message),
            }
            sent_warnings.push_front(hash);
            sent_warnings.truncate(REMEMBERED_WARNINGS);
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
impl<K: Subject> Running for Controller<K> {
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
        self.records.lock().clear();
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
async fn reconcile_all<K: Subject>(
    reconcilers: &[Box<dyn Reconciler<K>>],
    phase: Phase,
    pass: &mut Pass<K>,
) -> anyhow::Result<()> {
    let mut outcome = Ok(());
    for reconciler in reconcilers.iter().filter(|reconciler| reconciler.phase() == phase) {
        let step = async { if reconciler.must_reconcile(pass) { reconciler.reconcile(pass).await } else { Ok(()) } };
        let result = AssertUnwindSafe(step).catch_unwind().await;
        outcome = outcome.and(result.unwrap_or_else(|_| Err(anyhow!("a bug in Stadion (a panic); see its log"))));
    }
    outcome
}

fn retry_later<K: Subject>(pass: &mut Pass<K>, failures: &mut Failures, error: anyhow::Error) {
    let delay = failures.backoff.next_delay();
    let (kind, key) = (K::kind(&()), Key::of(&**pass.stored()));
    if error.downcast_ref::<ApiError>().is_some_and(|error| error.is_conflict() || error.is_not_found()) {
        // The watch is about to bring the newer copy, and with it the next pass.
        debug!("{kind} {key}: {error:#}");
        return pass.wake_in(delay.max(Duration::from_secs(2)));
    }
    failures.count += 1;
    let is_overdue = failures.count >= TOLERATED_FAILURES.0 || failures.since.elapsed() >= TOLERATED_FAILURES.1;
    if is_overdue && !std::mem::replace(&mut failures.is_reported, true) {
        pass.warn("Failed", format!("{error:#}"));
    } else if failures.count == 1 {
        warn!("{kind} {key}: {error:#}; will retry");
    } else {
        debug!("{kind} {key}: {error:#}");
    }
    pass.wake_in(delay);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Meta, Pod};

    struct Step(fn(&mut Pod));

    #[async_trait]
    impl Reconciler<Pod> for Step {
        fn phase(&self) -> Phase {
            Phase::Decide
        }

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
        let mut pass = Pass::new(Arc::default());
        assert!(reconcile_all(&reconcilers, Phase::Decide, &mut pass).await.is_err());
        assert_eq!(pass.label("done"), Some("second"));
    }
}
