//! Tells Fleets and sets what their autoscaler is about to ask for, so that they do not act on a size that will not last.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{
    Autoscalers,
    policy::{Decision, Evaluation, Verdict},
};
use crate::{
    api::{Fleet, FleetAutoscaler, Meta, PolicyKind, now},
    engine::Key,
    fleet::Demand,
};

/// By autoscaler, the size that its webhook last asked for or let stand. `None` while no webhook decides.
#[derive(Clone, Default)]
pub struct Wishes(Arc<Mutex<HashMap<Key, Option<i32>>>>);

impl Wishes {
    /// A new leader goes by the status.
    pub fn of(&self, autoscaler: &FleetAutoscaler) -> Option<i32> {
        let status = &autoscaler.status;
        let stored =
            || status.last_applied_policy.ends_with(PolicyKind::Webhook.as_str()).then_some(status.desired_replicas);
        self.0.lock().get(&Key::of(autoscaler)).copied().unwrap_or_else(stored)
    }

    pub fn set(&self, autoscaler: &FleetAutoscaler, replicas: Option<i32>) {
        self.0.lock().insert(Key::of(autoscaler), replicas);
    }
}

pub fn install(autoscalers: &Arc<Autoscalers>) -> Wishes {
    let (wishes, shared) = (Wishes::default(), autoscalers.clone());
    let (known, forgotten) = (wishes.clone(), wishes.clone());
    autoscalers.store.subscribe(move |old, new| {
        _ = old.filter(|_| new.is_none()).map(|gone| forgotten.0.lock().remove(&Key::of(&**gone)))
    });
    autoscalers.fleets.forecast.get_or_init(|| {
        Box::new(move |fleet| {
            let autoscalers = shared.of(&Key::of(fleet));
            autoscalers
                .iter()
                .filter_map(|one| demand(&shared, fleet, one, &known))
                .max_by_key(|demand| demand.replicas)
        })
    });
    wishes
}

fn demand(
    Autoscalers { fleets, backlog, .. }: &Autoscalers,
    fleet: &Fleet,
    autoscaler: &FleetAutoscaler,
    wishes: &Wishes,
) -> Option<Demand> {
    if autoscaler.is_terminating() || !autoscaler.validate().is_empty() {
        return None;
    }
    let (servers, node_load) = (&fleets.servers(fleet), &fleets.sets.lifecycle.node_load);
    let awaited = backlog.awaited(&Key::of(fleet), servers);
    let mut evaluation =
        Evaluation { fleet, servers, awaited, node_load, now: now(), calls: None, is_due: false, failures: Vec::new() };
    match evaluation.run(&autoscaler.spec.policy) {
        Verdict::Decided(Decision { target, .. }) => Some(Demand { replicas: target.replicas?, is_live: true }),
        Verdict::Waiting => Some(Demand { replicas: wishes.of(autoscaler)?, is_live: false }),
        Verdict::Inactive => None,
    }
}
