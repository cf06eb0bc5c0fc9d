//! Which Fleet each waiting request is demand for, and for how much of a server.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::{
    allocation::{request::Request, selector::Selector},
    api::{CapacityPolicy, Fleet, GameServer, Meta, Policy, PolicyKind, PriorityKind, State, keys},
    autoscaler::{Autoscalers, Line},
    engine::Key,
};

/// The Lease has room for no more.
const MOST_FLEETS: usize = 1000;
/// The part of a server that a request needs if it shares one and takes no room there.
const LEAST_PART: f64 = 0.001;

/// A Fleet with an autoscaler.
pub struct Supplier {
    key: Key,
    /// As its next server will be.
    fresh: GameServer,
    /// How many more matches its autoscaler's maximum allows.
    room: f64,
}

impl Supplier {
    fn new(fleet: &Fleet, policy: &Policy) -> Self {
        let mut fresh = fleet.spec.template.to_server();
        fresh.set_label(keys::FLEET, fleet.name());
        fresh.set_label(keys::ROUTABLE, fresh.wants_route().then_some("true"));
        (fresh.status.counters, fresh.status.lists) = (fresh.spec.counters.clone(), fresh.spec.lists.clone());
        let by_capacity = |kind, policy: &Option<CapacityPolicy>| {
            let policy = policy.as_ref()?;
            policy.max_capacity.checked_div(fresh.status.usage(kind, &policy.key)?.capacity)
        };
        let most = match policy.kind {
            PolicyKind::Buffer => policy.buffer.as_ref().map(|policy| policy.max_replicas.into()),
            PolicyKind::Counter => by_capacity(PriorityKind::Counter, &policy.counter),
            PolicyKind::List => by_capacity(PriorityKind::List, &policy.list),
            _ => None,
        };
        let room = most.map_or(f64::INFINITY, |most| most as f64 - f64::from(fleet.status.summary.allocated_replicas));
        Self { key: Key::of(fleet), fresh, room }
    }

    fn serves(&self, selector: &Selector) -> bool {
        selector.state() == State::Ready
            && selector.would_match_labels(&self.fresh)
            && selector.matches_usage(&self.fresh)
    }

    fn part_for(&self, request: &Request) -> f64 {
        let shares =
            |selector: &Selector| selector.state() == State::Allocated && selector.would_match_labels(&self.fresh);
        if !request.selectors.iter().any(shares) {
            return 1.0;
        }
        let counters = request.counters.iter().filter(|(_, action)| action.action.as_deref() == Some("Increment"));
        let counters = counters.map(|(key, action)| (PriorityKind::Counter, key, action.amount.unwrap_or_default()));
        let lists = request.lists.iter().map(|(key, action)| (PriorityKind::List, key, action.add_values.len() as i64));
        let parts = counters.chain(lists).filter_map(|(kind, key, amount)| {
            let requests_to_a_server = self.fresh.status.usage(kind, key)?.free().checked_div(amount)?;
            Some(1.0 / requests_to_a_server.max(1) as f64)
        });
        parts.fold(LEAST_PART, f64::max)
    }
}

/// The most that the Fleet can come to. Infinite if its autoscaler's policy does not say.
pub fn most_servers(autoscalers: &Autoscalers, fleet: &Fleet) -> f64 {
    autoscalers.of(&Key::of(fleet)).pop().map_or(fleet.spec.replicas.into(), |autoscaler| {
        Supplier::new(fleet, &autoscaler.spec.policy).room + f64::from(fleet.status.summary.allocated_replicas)
    })
}

/// Those in the namespaces of `requests`, by name.
pub fn suppliers(autoscalers: &Autoscalers, requests: &[Arc<Request>]) -> Vec<Supplier> {
    let namespaces: HashSet<_> = requests.iter().map(|request| request.namespace.as_str()).collect();
    let mut fleets = autoscalers.fleets.store.all();
    fleets.retain(|fleet| namespaces.contains(fleet.namespace()) && !fleet.is_terminating());
    fleets.sort_by_cached_key(|fleet| Key::of(&**fleet));
    let supplier =
        |fleet: &Arc<Fleet>| Some(Supplier::new(fleet, &autoscalers.of(&Key::of(&**fleet)).pop()?.spec.policy));
    fleets.iter().filter_map(supplier).collect()
}

/// Each request goes to the first Fleet that has room, by the order of its selectors and then by name.
pub fn attribute(requests: &[Arc<Request>], mut suppliers: Vec<Supplier>) -> BTreeMap<String, Line> {
    let (mut lines, mut sessions) = (BTreeMap::<String, Line>::new(), HashSet::new());
    for request in requests.iter().filter(|request| request.session.as_ref().is_none_or(|it| sessions.insert(it))) {
        let nearby = || suppliers.iter().enumerate().filter(|(_, one)| one.key.namespace() == request.namespace);
        let able = request.selectors.iter().flat_map(|selector| nearby().filter(|(_, one)| one.serves(selector)));
        let Some((index, _)) = able.clone().find(|(_, one)| one.room > LEAST_PART / 2.0).or(able.clone().next()) else {
            continue;
        };
        let (part, supplier) = (suppliers[index].part_for(request), &mut suppliers[index]);
        supplier.room -= part;
        let first = Line { requests: 0, servers: 0.0, since: request.arrival.as_millisecond() };
        let line = lines.entry(supplier.key.as_str().into()).or_insert(first);
        (line.requests, line.servers) = (line.requests + 1, line.servers + part);
    }
    // Those that have waited longest come first, and the rest get their turn as they are served.
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|(_, line)| line.since);
    lines.into_iter().take(MOST_FLEETS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        allocation::request::tests::request,
        api::{fixtures::server_with, parse},
    };

    fn demand(spec: Value, requests: usize) -> Vec<(String, f64)> {
        let supplier = |(name, map): (&str, &str)| {
            let spec = server_with("a", json!({"spec": {"counters": {"rooms": {"capacity": 4}}}})).spec;
            let template = json!({"metadata": {"labels": {"map": map}}, "spec": spec});
            let fleet = json!({"metadata": {"namespace": "games", "name": name}, "spec": {"template": template}});
            Supplier::new(&parse(fleet).unwrap(), &parse(json!({"buffer": {"maxReplicas": 3}})).unwrap())
        };
        let suppliers = [("a", "docks"), ("b", "dunes"), ("c", "dunes")].map(supplier);
        let lines = attribute(&Vec::from_iter((0..requests).map(|_| request(spec.clone()).into())), suppliers.into());
        lines.into_iter().map(|(fleet, line)| (fleet.replace("games/", ""), line.servers)).collect()
    }

    #[test]
    fn demand_goes_to_a_fleet_whose_template_matches_and_that_can_still_grow() {
        let dunes = json!({"matchLabels": {"map": "dunes", "agones.dev/sdk-session-ready": "true"}});
        assert_eq!(demand(json!({"required": dunes}), 5), [("b".into(), 3.0), ("c".into(), 2.0)]);
        assert_eq!(demand(json!({"required": {"matchLabels": {keys::FLEET: "c"}}}), 5), [("c".into(), 5.0)]);
        assert_eq!(demand(json!({"required": {"counters": {"rooms": {"minAvailable": 5}}}}), 5), []);
    }

    #[test]
    fn requests_that_share_a_server_or_a_session_need_less() {
        let rooms = json!({"rooms": {"action": "Increment", "amount": 1}});
        let sharing = json!({"selectors": [{"gameServerState": "Allocated"}, {}], "counters": rooms});
        assert_eq!(demand(sharing, 6), [("a".into(), 1.5)]);
        assert_eq!(demand(json!({"metadata": {"annotations": {keys::SESSION_ID: "one"}}}), 6), [("a".into(), 1.0)]);
    }
}
