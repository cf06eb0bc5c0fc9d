use std::{ops::Deref, sync::Arc, time::Duration};

use serde::Serialize;
use tokio::time::Instant;

use super::Object;
use crate::api::{Timestamp, now};

/// A kind that is reconciled, with what its reconcilers tell each other.
pub trait Subject: Object + Serialize + PartialEq {
    /// What earlier reconcilers in one pass worked out.
    type Findings: Default + Send + Sync;
    /// Kept from pass to pass, until the object is deleted or the leader changes.
    type Memory: Default + Send + Sync;
}

/// When each condition that is being timed was first seen.
pub(super) type Clocks = Vec<(&'static str, Instant)>;

/// One run of the reconcilers over one object. It dereferences to the draft that they share.
pub struct Pass<K: Subject> {
    stored: Arc<K>,
    draft: Arc<K>,
    pub findings: K::Findings,
    pub memory: K::Memory,
    /// The stored object at the end of this leader's last pass.
    pub previous: Option<Arc<K>>,
    pub(super) earlier_clocks: Clocks,
    pub(super) clocks: Clocks,
    pub(super) wake_up: Option<Instant>,
    pub(super) rest: Option<Duration>,
    pub(super) notes: Vec<(&'static str, String)>,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) warnings: Vec<(&'static str, String)>,
}

impl<K: Subject> Deref for Pass<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.draft
    }
}

impl<K: Subject> Pass<K> {
    pub fn new(stored: Arc<K>) -> Self {
        Self {
            draft: stored.clone(),
            stored,
            findings: Default::default(),
            memory: Default::default(),
            previous: None,
            earlier_clocks: Vec::new(),
            clocks: Vec::new(),
            wake_up: None,
            rest: None,
            notes: Vec::new(),
            facts: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The object as the cluster has it, without the edits that have yet to be stored.
    pub fn stored(&self) -> &Arc<K> {
        &self.stored
    }

    pub(super) fn go_on_from(&mut self, stored: Arc<K>) {
        (self.draft, self.stored) = (stored.clone(), stored);
    }

    pub fn edit(&mut self) -> &mut K {
        Arc::make_mut(&mut self.draft)
    }

    /// Whether there will be a write, which a further edit can then join for free.
    pub fn is_edited(&self) -> bool {
        !Arc::ptr_eq(&self.stored, &self.draft) && self.stored != self.draft
    }

    /// Asks for another pass within `delay`, even if nothing changes. Each pass must ask anew.
    pub fn wake_in(&mut self, delay: Duration) {
        let moment = Instant::now() + delay.min(Duration::from_secs(86_400));
        self.wake_up = Some(self.wake_up.map_or(moment, |earlier| earlier.min(moment)));
    }

    /// Whether `delay` has passed since `start`. If not, there will be a pass when it has.
    pub fn has_waited(&mut self, start: Timestamp, delay: Duration) -> bool {
        self.is_over(now().duration_since(start).try_into().unwrap_or_default(), delay)
    }

    /// Whether every pass for `delay` has asked this about `condition`. If not, there will be a pass when it is time.
    pub fn has_lasted(&mut self, condition: &'static str, delay: Duration) -> bool {
        let earlier = self.earlier_clocks.iter().find(|(name, _)| *name == condition);
        let since = earlier.map_or_else(Instant::now, |(_, since)| *since);
        self.clocks.push((condition, since));
        self.is_over(since.elapsed(), delay)
    }

    fn is_over(&mut self, waited: Duration, delay: Duration) -> bool {
        if waited < delay {
            self.wake_in(delay - waited);
        }
        waited >= delay
    }

    /// Holds the next pass off for `gap`, so that the changes in between are handled together. An edit of the
    /// object's own spec does not wait.
    pub fn rest(&mut self, gap: Duration) {
        self.rest = self.rest.max(Some(gap));
    }

    /// Records a Normal Event, if the draft is stored.
    pub fn note(&mut self, reason: &'static str, message: impl Into<String>) {
        self.notes.push((reason, message.into()));
    }

    /// Records a Normal Event about something that is so whether or not the draft is stored.
    pub fn note_fact(&mut self, reason: &'static str, message: impl Into<String>) {
        self.facts.push((reason, message.into()));
    }

    /// Records a Warning Event, if the draft is stored. Repeating one costs nothing.
    pub fn warn(&mut self, reason: &'static str, message: impl Into<String>) {
        self.warnings.push((reason, message.into()));
    }
}
