//! What the Ingresses of each class say of its proxy.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Published;
use crate::{
    engine::Store,
    routes::{Child, Ingress, Seen},
};

/// A proxy that has given no Ingress its first status for this long has caught up.
const LULL: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Class {
    /// How many Ingresses give each list of addresses.
    votes: BTreeMap<Vec<Published>, usize>,
    last_arrival: Option<Instant>,
}

#[derive(Default)]
pub struct Statuses(Mutex<HashMap<String, Class>>);

/// A server's Ingress that was edited may still have the status of the class that it had before.
fn vote(ingress: &Arc<Child<Ingress>>) -> Option<(String, Vec<Published>)> {
    let ingress = Seen::from(Some(ingress.clone()).filter(|one| !one.is_labelled() || one.generation() <= 1)?);
    Some((ingress.class()?.into(), ingress.published())).filter(|(_, published)| !published.is_empty())
}

impl Statuses {
    pub fn new(ingresses: &Store<Child<Ingress>>) -> Arc<Self> {
        let statuses = Arc::<Self>::default();
        let tally = statuses.clone();
        ingresses.subscribe(move |old, new| {
            let (before, mut classes) = (old.and_then(vote), tally.0.lock());
            if let Some((name, published)) = new.and_then(vote) {
                let class = classes.entry(name).or_default();
                *class.votes.entry(published).or_default() += 1;
                class.last_arrival = class.last_arrival.max((old.is_some() && before.is_none()).then(Instant::now));
            }
            if let Some((name, published)) = before
                && let Some(class) = classes.get_mut(&name)
            {
                class.votes.entry(published).and_modify(|count| *count -= 1);
                class.votes.retain(|_, count| *count > 0);
                classes.retain(|_, class| !class.votes.is_empty());
            }
        });
        statuses
    }

    /// What most of them say.
    pub fn published(&self, class: &str) -> Vec<Published> {
        let classes = self.0.lock();
        let votes = classes.get(class).into_iter().flat_map(|class| &class.votes);
        votes.max_by_key(|(_, count)| **count).map(|(published, _)| published.clone()).unwrap_or_default()
    }

    pub fn are_arriving(&self, class: &str) -> bool {
        self.0.lock().get(class).and_then(|class| class.last_arrival).is_some_and(|moment| moment.elapsed() < LULL)
    }
}
