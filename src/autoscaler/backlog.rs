//! What the allocations that wait on each replica need of each Fleet.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    api::{GameServer, Timestamp, now},
    engine::Key,
};

/// A report that has not been renewed for this long is from a replica that has died.
pub const REPORT_LIFETIME: Duration = Duration::from_secs(10);

/// The requests that wait for one Fleet on one replica.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub requests: u32,
    /// Requests that would share a server each need part of one.
    pub servers: f64,
    /// When the first of them came, in Unix milliseconds.
    pub since: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// In Unix milliseconds.
    pub as_of: i64,
    /// By `namespace/name`.
    pub fleets: BTreeMap<String, Line>,
}

impl Report {
    pub fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.as_of).unwrap_or_default()
    }

    fn line_for(&self, fleet: &Key) -> Option<Line> {
        self.fleets.get(fleet.as_str()).copied().filter(|_| self.time() > now() - REPORT_LIFETIME)
    }
}

/// By replica.
#[derive(Default)]
pub struct Backlog(Mutex<HashMap<String, Report>>);

impl Backlog {
    /// Returns the Fleets that the old or the new report names.
    pub(super) fn replace(&self, replica: &str, report: Option<Report>) -> Vec<String> {
        let mut reports = self.0.lock();
        let old = reports.remove(replica);
        let named = old.iter().chain(&report).flat_map(|report| report.fleets.keys()).cloned().collect();
        reports.extend(report.map(|report| (replica.into(), report)));
        named
    }

    /// How many servers are still awaited, given that matches begun since a report may have served it.
    pub fn awaited(&self, fleet: &Key, servers: &[Arc<GameServer>]) -> usize {
        let reports = self.0.lock();
        let lines = reports.values().filter_map(|report| Some((report.line_for(fleet)?, report.time())));
        let Some(oldest) = lines.clone().map(|(_, time)| time).min() else { return 0 };
        let served = servers.iter().filter(|server| server.match_began() > Some(oldest)).count();
        // Ten tenths may add up to a little over one.
        ((lines.map(|(line, _)| line.servers).sum::<f64>() - 1e-6).ceil() as usize).saturating_sub(served)
    }

    pub fn requests(&self, fleet: &Key) -> u32 {
        self.0
            .lock()
            .values()
            .filter_map(|report| report.line_for(fleet))
            .fold(0, |sum, line| line.requests.saturating_add(sum))
    }

    /// Whether a replica other than `ours` has a request for the Fleet that came before `arrival`.
    pub fn has_earlier(&self, fleet: &Key, ours: &str, arrival: Timestamp) -> bool {
        let is_earlier =
            |report: &Report| report.line_for(fleet).is_some_and(|line| line.since < arrival.as_millisecond());
        self.0.lock().iter().any(|(replica, report)| replica != ours && is_earlier(report))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::api::{State, fixtures::server};

    #[tokio::test(start_paused = true)]
    async fn a_request_counts_until_it_is_served_or_its_replica_falls_silent() {
        let (backlog, fleet) = (Backlog::default(), Key::new("games", "arena"));
        for (replica, servers) in [("a", 2.0), ("b", 0.1), ("c", 0.9)] {
            let fleets = [(fleet.as_str().into(), Line { requests: 1, servers, since: 0 })].into();
            backlog.replace(replica, Some(Report { as_of: now().as_millisecond(), fleets }));
        }
        assert_eq!([&fleet, &Key::new("games", "other")].map(|fleet| backlog.awaited(fleet, &[])), [3, 0]);
        let has_earlier = |arrival| backlog.has_earlier(&fleet, "a", arrival);
        assert_eq!([Timestamp::UNIX_EPOCH, now()].map(has_earlier), [false, true]);
        advance(Duration::from_secs(1)).await;
        let mut taken = server("a");
        taken.enter(State::Allocated);
        assert_eq!(backlog.awaited(&fleet, &[taken.into()]), 2);
        advance(REPORT_LIFETIME).await;
        assert_eq!(backlog.awaited(&fleet, &[]), 0);
    }
}
