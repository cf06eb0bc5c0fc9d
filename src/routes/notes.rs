//! What the route reconcilers tell each other, within a pass and from one to the next.

use std::sync::Arc;

use super::{
    Link, Reading, Reason, claims::Reservation, damper::Damper, keeper::Attempts, probe::Probe, survey::Survey,
};
use crate::{
    api::{GameServer, Timestamp},
    engine::Subject,
};

impl Subject for GameServer {
    type Findings = Findings;
    type Memory = Memory;
}

#[derive(Default)]
pub struct Findings {
    pub(super) survey: Option<Box<Survey>>,
    /// The hosts that the router is about to serve for it.
    pub(super) reservation: Option<Reservation>,
}

#[derive(Default)]
pub struct Memory {
    /// Annotations that have templates, as last read, with a hash of all that went into that.
    pub(super) reading: Option<(u64, Arc<Reading>)>,
    /// One for each kind of child that has been written.
    pub(super) attempts: Vec<Attempts>,
    pub(super) probe: Option<Probe>,
    /// The link that the route waits for, and since when.
    pub(super) waiting: Option<(Link, Timestamp)>,
    /// Counts our repairs of the mark itself.
    pub(super) mark_repairs: Damper,
    /// The one thing that the lifecycle remembers.
    pub has_recorded_failure: bool,
}

impl Memory {
    /// Why the last step could not be taken.
    pub(super) fn obstacle(&self) -> Option<&Reason> {
        self.attempts.iter().find_map(|attempts| attempts.obstacle.as_ref())
    }
}
