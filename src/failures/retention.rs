//! Bounds the records of a namespace, so that a crash loop neither fills the cluster nor hides other failures.

use std::{cmp::Reverse, collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;

use super::Failures;
use crate::{
    api::{Cause, GameServerFailure, Meta, keys, now},
    engine::{Pass, Phase, Reconciler, Subject},
};

const MOST_ALIKE: usize = 20;
const MOST_IN_A_NAMESPACE: usize = 200;
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const RECENT: Duration = Duration::from_secs(60);

impl Subject for GameServerFailure {
    type Findings = ();
    type Memory = ();
}

fn kind_of(record: &GameServerFailure) -> (Option<&str>, Cause, bool) {
    (record.label(keys::FLEET), record.cause, record.was_in_match)
}

/// Not if it would only push out one like it from a moment ago, as when a thousand servers fail together.
pub fn adds_anything(record: &GameServerFailure, others: &[Arc<GameServerFailure>]) -> bool {
    let alike = others.iter().filter(|other| kind_of(other) == kind_of(record));
    alike.filter(|other| other.created_at() > now() - RECENT).count() < MOST_ALIKE
}

/// The oldest of each kind beyond its limit; and beyond the namespace's, the oldest of the commonest kinds.
fn surplus(mut records: Vec<Arc<GameServerFailure>>) -> Vec<Arc<GameServerFailure>> {
    records.sort_by_key(|record| Reverse(record.created_at()));
    let mut counts = HashMap::new();
    let mut ranked = Vec::from_iter(records.iter().map(|record| {
        let newer = counts.entry(kind_of(record)).and_modify(|count| *count += 1).or_insert(0);
        (*newer, record)
    }));
    ranked.sort_by_key(|(newer, _)| *newer);
    let kept = ranked.partition_point(|(newer, _)| *newer < MOST_ALIKE).min(MOST_IN_A_NAMESPACE);
    ranked[kept..].iter().map(|(_, record)| Arc::clone(record)).collect()
}

pub struct Prune(pub Arc<Failures>);

#[async_trait]
impl Reconciler<GameServerFailure> for Prune {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServerFailure>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServerFailure>) -> anyhow::Result<()> {
        let mut doomed = surplus(self.0.by_namespace.get(pass.namespace()));
        doomed.extend(pass.has_waited(pass.created_at(), LIFETIME).then(|| pass.stored().clone()));
        for record in doomed.iter().filter(|record| !record.is_terminating()) {
            self.0.records.delete(record).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn record(fleet: usize, age: u64) -> Arc<GameServerFailure> {
        let mut record = GameServerFailure::default();
        record.metadata.creation_timestamp = Some(Time(now() - Duration::from_secs(age)));
        record.set_label(keys::FLEET, &*fleet.to_string());
        record.into()
    }

    #[tokio::test(start_paused = true)]
    async fn crash_loops_lose_their_own_oldest_records_and_no_rare_one() {
        let rare = record(99, 9999);
        for (fleets, kept) in [(1, MOST_ALIKE + 1), (30, MOST_IN_A_NAMESPACE)] {
            let loops = (0..fleets).flat_map(|fleet| (0..50).map(move |age| record(fleet, age)));
            let mut all = Vec::from_iter(loops.chain([rare.clone()]));
            assert!(!adds_anything(&record(0, 0), &all) && adds_anything(&rare, &all));
            let doomed = surplus(all.clone());
            all.retain(|record| !doomed.contains(record));
            assert!(all.len() == kept && all.contains(&rare) && all.contains(&record(0, 0)));
        }
    }
}
