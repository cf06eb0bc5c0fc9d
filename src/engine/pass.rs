use std::{ops::Deref, sync::Arc, time::Duration};

use http::Extensions;
use tokio::time::Instant;

use crate::api::Timestamp;

/// One run of the reconcilers over one object. It dereferences to the draft that they share.
pub struct Pass<K> {
    stored: Arc<K>,
    draft: Arc<K>,
    /// What earlier reconcilers in this pass worked out, by type.
    pub findings: Extensions,
    /// Kept from pass to pass, by type, until the object is deleted or the leader changes.
    pub memory: Extensions,
    pub(super) wake_up: Option<Instant>,
    pub(super) rest: Option<Duration>,
    pub(super) notes: Vec<(&'static str, String)>,
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) warnings: Vec<(&'static str, String)>,
}

impl<K> Deref for Pass<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.draft
    }
}

impl<K: Clone + PartialEq> Pass<K> {
    pub fn new(stored: Arc<K>, memory: Extensions) -> Self {
        let (draft, findings) = (stored.clone(), Extensions::new());
        Self {
            stored,
            draft,
            findings,
            memory,
            wake_up: None,
            rest: None,
            notes: Vec::new(),
            facts: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The object as the cluster has it, without this pass's edits.
    pub fn stored(&self) -> &Arc<K> {
        &self.stored
    }

    pub fn edit(&mut self) -> &mut K {
        Arc::make_mut(&mut self.draft)
    }

    /// Whether the pass will end in a write, which a further edit can then join for free.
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
        let waited = Duration::try_from(Timestamp::now().duration_since(start)).unwrap_or_default();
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
