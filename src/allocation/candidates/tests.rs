use std::{cmp::Reverse, collections::BTreeMap};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{view::SERVERS_VISITED, *};
use crate::{
    allocation::request::tests::request,
    api::{Counter, List, Scheduling, fixtures},
};

fn server(index: usize, node: usize, fleet: usize, state: State, count: i64) -> (Key, Arc<GameServer>) {
    thread_local!(static PLAIN: GameServer = fixtures::server("plain"));
    let mut server = PLAIN.with(GameServer::clone);
    server.metadata.name = Some(format!("s{index}"));
    server.set_label("fleet", &*format!("f{fleet}"));
    server.set_label("own", &*format!("s{index}"));
    (server.status.state, server.status.node_name) = (state, format!("n{node}"));
    server.status.counters.insert("rooms".into(), Counter { count, capacity: 4 });
    server.status.lists.insert("players".into(), List { capacity: 4, values: vec![format!("p{index}")].into() });
    (Key::of(&server), Arc::new(server))
}

fn ordered_requests() -> Vec<Value> {
    let fleet = json!({"matchLabels": {"fleet": "f1"}});
    let roomy = json!({"gameServerState": "Allocated", "counters": {"rooms": {"minAvailable": 2}}});
    let either = json!({"matchExpressions": [{"key": "fleet", "operator": "In", "values": ["f0", "f2"]}]});
    let by_rooms = |order| json!([{"type": "Counter", "key": "rooms", "order": order}]);
    vec![
        json!({"selectors": [fleet]}),
        json!({"selectors": [either], "priorities": by_rooms("Descending")}),
        json!({"selectors": [roomy], "priorities": by_rooms("Ascending")}),
        json!({"selectors": [fleet], "priorities": by_rooms("Ascending"), "scheduling": "Distributed"}),
    ]
}

/// The rule as it is documented, by looking at every server.
fn best_by_scan(servers: &BTreeMap<Key, Arc<GameServer>>, request: &Request) -> Option<Key> {
    let load = |node: &str, state| {
        let is_packed = request.scheduling == Scheduling::Packed;
        Reverse(servers.values().filter(|it| is_packed && it.status.node_name == node && it.state() == state).count())
    };
    let matching = servers.iter().filter(|(_, server)| request.selectors[0].matches(server));
    let best = matching.min_by_key(|(key, server)| {
        let node = &server.status.node_name;
        (load(node, State::Allocated), load(node, State::Ready), server.status.rank(&request.priorities), *key)
    });
    best.map(|(key, _)| key.clone())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..fixtures::seeded() })]

    #[test]
    fn a_view_agrees_with_a_scan_after_any_changes(
        changes in prop::collection::vec((0..12_usize, 0..3_usize, 0..3_usize, 0..4_usize, 0..5_i64), 1..60),
        first_asked in 0..20_usize,
    ) {
        let requests = Vec::from_iter(ordered_requests().into_iter().map(request));
        let (mut candidates, mut servers) = (Candidates::default(), BTreeMap::new());
        for (step, (index, node, fleet, state, count)) in changes.into_iter().enumerate() {
            let state = [State::Ready, State::Ready, State::Allocated, State::Shutdown][state];
            let (key, server) = server(index, node, fleet, state, count);
            candidates.set(&key, Some(server.clone()));
            servers.insert(key, server);
            for request in requests.iter().filter(|_| step >= first_asked) {
                prop_assert_eq!(candidates.choose(request, &request.selectors[0], 1), best_by_scan(&servers, request));
            }
        }
    }
}

fn filled(servers: usize) -> Candidates {
    let mut candidates = Candidates::default();
    for index in 0..servers {
        let state = if index % 7 < 2 { State::Allocated } else { State::Ready };
        let (key, server) = server(index, index / 20, index % 4, state, (index % 3) as i64);
        candidates.set(&key, Some(server));
    }
    candidates
}

#[test]
fn choosing_among_ten_thousand_visits_no_more_servers_than_among_a_hundred() {
    let visits = |servers| {
        let (mut candidates, mut specs) = (filled(servers), ordered_requests());
        specs.push(json!({"scheduling": "Distributed"}));
        let mut allocate = |spec: &Value| {
            let request = request(spec.clone());
            let key = candidates.choose(&request, &request.selectors[0], 1).unwrap();
            let mut server = GameServer::clone(candidates.get(&key).unwrap());
            request.apply_to(&mut server);
            candidates.set(&key, Some(server.into()));
        };
        specs.iter().for_each(&mut allocate);
        SERVERS_VISITED.set(0);
        for index in [0, 7, 14] {
            specs.iter().for_each(&mut allocate);
            // Questions that are never asked twice.
            let player = json!({"players": {"containsValue": format!("p{index}")}});
            allocate(&json!({"required": {"gameServerState": "Allocated", "lists": player}}));
            allocate(
                &json!({"required": {"gameServerState": "Allocated", "matchLabels": {"own": format!("s{index}")}}}),
            );
        }
        SERVERS_VISITED.get()
    };
    assert_eq!(visits(10_000), visits(100));
}

#[test]
fn distributed_spreads_its_choices() {
    let (mut candidates, request) = (filled(100), request(json!({"scheduling": "Distributed"})));
    let chosen: HashSet<_> = (0..200).map(|_| candidates.choose(&request, &request.selectors[0], 1)).collect();
    assert!(chosen.len() > 20, "{chosen:?}");
}

#[test]
fn views_and_terms_do_not_pile_up() {
    let mut candidates = filled(10);
    for index in 0..2 * MOST_VIEWS {
        let request = request(json!({"required": {"matchLabels": {"own": format!("s{index}")}}}));
        candidates.choose(&request, &request.selectors[0], 1);
    }
    Vec::from_iter(candidates.servers.keys().cloned()).iter().for_each(|key| candidates.set(key, None));
    assert_eq!((candidates.views.len(), candidates.by_term.len()), (MOST_VIEWS, 0));
}
