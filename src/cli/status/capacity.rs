//! Whether each Fleet can take another match.

use std::collections::HashMap;

use kube::api::ListParams;

use crate::{
    api::{Fleet, FleetAutoscaler, Meta},
    engine::{Key, Sender},
};

/// By the key of their Fleet. `None` if they cannot be read.
pub struct Autoscalers(Option<HashMap<Key, Vec<FleetAutoscaler>>>);

impl Autoscalers {
    pub async fn read(sender: &Sender, namespace: &str, fleet: Option<&str>) -> Self {
        let mut all = HashMap::<_, Vec<_>>::new();
        let listing = sender.list::<FleetAutoscaler>(namespace, ListParams::default(), |found| {
            for one in found.ok().into_iter().filter(|one| fleet.is_none_or(|name| name == one.spec.fleet_name)) {
                all.entry(Key::new(one.namespace(), &one.spec.fleet_name)).or_default().push(one);
            }
        });
        Self(listing.await.ok().map(|()| all))
    }

    pub fn unable(&self) -> impl Iterator<Item = (&FleetAutoscaler, String)> {
        let all = self.0.iter().flat_map(HashMap::values).flatten();
        all.filter(|one| !one.status.able_to_scale).map(|one| {
            let why = one.status.conditions.iter().find(|condition| condition.status == "False");
            (one, format!("it cannot scale: {}", why.map_or("it has no status that says why", |why| &why.message)))
        })
    }

    /// `taken` is how many of its servers are Allocated or Reserved.
    pub fn why_full(&self, fleet: &Fleet, taken: usize) -> Option<String> {
        let (summary, replicas) = (&fleet.status.summary, usize::try_from(fleet.spec.replicas).ok()?);
        let autoscaler = self.0.as_ref()?.get(&Key::of(fleet)).and_then(|all| all.first());
        let (is_at_limit, remedy) = match autoscaler {
            Some(FleetAutoscaler { spec, status, .. }) => {
                let counter = spec.policy.counter.as_ref().and_then(|policy| summary.counters.get(&policy.key));
                let shared = counter.or(spec.policy.list.as_ref().and_then(|policy| summary.lists.get(&policy.key)));
                let has_space = shared.is_some_and(|totals| totals.count < totals.capacity);
                (status.scaling_limited && !has_space, "raise its autoscaler's maximum")
            }
            // With a counter or list, its servers may be meant to be shared.
            None => {
                (summary.counters.is_empty() && summary.lists.is_empty(), "raise its replicas, or add an autoscaler")
            }
        };
        (is_at_limit && (1..=taken).contains(&replicas))
            .then(|| format!("it is full, with all {taken} servers taken; {remedy}"))
    }
}
