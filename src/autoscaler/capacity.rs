//! The Counter and List policies: free capacity.
//!
//! The answer is the fewest servers that would do. Acting on it does not change it, so it cannot flap.

use std::sync::Arc;

use super::{buffer::spare, policy::Target};
use crate::{
    api::{Amount, CapacityPolicy, Counter, GameServer, GameServerSpec, OpsState, PriorityKind, State, limits},
    gameserverset::RemovalOrder,
};

/// Some servers, summed. No sum of 64-bit counters overflows these.
#[derive(Clone, Copy, Default)]
struct Sum {
    servers: i128,
    capacity: i128,
    free: i128,
}

impl Sum {
    fn plus(self, servers: i128, each: Counter) -> Self {
        Self {
            servers: self.servers + servers,
            capacity: self.capacity + servers * i128::from(each.capacity),
            free: self.free + servers * i128::from(each.free().max(0)),
        }
    }
}

/// How many times `each` it takes to make up `missing`, if any number will.
fn times(missing: i128, each: i64) -> Option<i128> {
    if missing <= 0 { Some(0) } else { (each > 0).then(|| (missing - 1) / i128::from(each) + 1) }
}

pub fn target(
    policy: &CapacityPolicy,
    kind: PriorityKind,
    template: &GameServerSpec,
    servers: &[Arc<GameServer>],
    awaited: usize,
    order: &RemovalOrder,
) -> Result<Target, String> {
    let key = &policy.key;
    let fresh = match kind {
        PriorityKind::Counter => template.counters.get(key).copied(),
        PriorityKind::List => template.lists.get(key).map(|list| list.usage()),
    };
    let fresh = fresh.ok_or_else(|| format!("the Fleet's template has no {kind} {key:?}"))?;
    let usage = |server: &GameServer| server.status.usage(kind, key).unwrap_or(Counter { count: 0, capacity: 0 });

    let (mut sum, mut used, mut idle) = (Sum::default(), 0, Vec::new());
    for server in servers {
        let (own, is_draining) = (usage(server), server.ops_state() != OpsState::None);
        if server.state().is_taken() || server.availability().is_set_aside() {
            let is_open = server.availability().is_in_service();
            sum = sum.plus(1, if is_open { own } else { Counter { count: own.capacity, ..own } });
            used += i128::from(if server.state() == State::Allocated { own.count } else { 0 });
        } else if server.is_live() && !is_draining && server.status.usage(kind, key).is_some() {
            // Any other is about to give its place to a fresh one.
            idle.push(server.clone());
        }
    }
    let size = Amount::of_buffer(&policy.buffer_size)?;
    let buffer = spare(size, used);
    let (min, max) = (i128::from(policy.min_capacity), i128::from(policy.max_capacity));

    // Existing servers count in the order in which a scale-down would spare them.
    order.sort(&mut idle);
    // The first are spoken for: no room on any other server has been of use to those who wait.
    let granted = (awaited as i128).min((max - sum.capacity).max(0) / i128::from(fresh.capacity.max(1)));
    sum = sum.plus(granted, Counter { count: fresh.capacity, ..fresh });
    let idle = idle.iter().rev().skip(granted as usize).map(|server| usage(server));
    let least = i128::from(size != Amount::Count(0) || min > 0);
    let is_enough = |sum: Sum| sum.free >= buffer && sum.capacity >= min;
    // As in Agones, the maximum takes no server away from a Fleet that has more than its buffer.
    let fewest = idle.clone().fold(sum, |sum, own| if is_enough(sum) { sum } else { sum.plus(1, own) });
    if fewest.free > buffer && fewest.capacity > max {
        return Ok(Target { replicas: Some(fewest.servers.max(least) as i32), is_limited: true });
    }
    let mut is_limited = false;
    for own in idle {
        if is_enough(sum) {
            break;
        }
        // A server that has outgrown the maximum stays if a fresh one would only be made in its place.
        if sum.capacity + i128::from(own.capacity.min(fresh.capacity)) > max {
            return Ok(Target { replicas: Some(sum.servers.max(least) as i32), is_limited: true });
        }
        is_limited = sum.free >= buffer;
        sum = sum.plus(1, own);
    }

    let no_use = || format!("a new server has no free capacity in the {kind} {key:?}, so adding one would not help");
    let for_buffer = times(buffer - sum.free, fresh.free()).ok_or_else(no_use)?;
    let for_min = times(min - sum.capacity, fresh.capacity).ok_or_else(no_use)?;
    let fitting =
        ((max - sum.capacity) / i128::from(fresh.capacity.max(1))).min(i128::from(limits::REPLICAS) - sum.servers);
    let added = for_buffer.max(for_min).min(fitting.max(0));
    is_limited |= added != for_buffer || sum.capacity > max || granted < awaited as i128;
    Ok(Target { replicas: Some((sum.servers + added).clamp(least, limits::REPLICAS.into()) as i32), is_limited })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::{Meta, Scheduling, fixtures, keys, parse},
        gameserver::NodeLoad,
        gameserverset::{Role, plan},
    };

    fn server(name: usize, state: State, count: i64, capacity: i64) -> GameServer {
        let mut server = GameServer::default();
        (server.metadata.name, server.status.state) = (Some(name.to_string()), state);
        server.status.counters.insert("rooms".into(), Counter { count, capacity });
        server.spec.counters = server.status.counters.clone();
        server
    }

    fn order(node_load: &NodeLoad) -> RemovalOrder<'_> {
        RemovalOrder { role: Role::None, scheduling: Scheduling::Packed, priorities: &[], node_load }
    }

    /// With a template of ten free rooms.
    fn decide((size, min, max): (Value, i64, i64), servers: &[Arc<GameServer>]) -> (i32, bool) {
        let policy =
            parse(json!({"key": "rooms", "bufferSize": size, "minCapacity": min, "maxCapacity": max})).unwrap();
        let template = server(0, State::New, 0, 10).spec;
        let target =
            target(&policy, PriorityKind::Counter, &template, servers, 0, &order(&NodeLoad::default())).unwrap();
        (target.replicas.unwrap(), target.is_limited)
    }

    #[test]
    fn it_starts_from_zero_and_keeps_to_the_bounds() {
        assert_eq!(decide((json!(25), 0, 100), &[]), (3, false));
        assert_eq!(decide((json!(5), 35, 100), &[]), (4, true));
        assert_eq!(decide((json!(25), 0, 29), &[]), (2, true));
        assert_eq!(decide((json!("50%"), 1, 100), &[]), (1, true));
        assert_eq!(decide((json!("50%"), 1, 100), &[Arc::new(server(0, State::Allocated, 6, 10))]), (2, false));
        let huge = [0, 1].map(|name| Arc::new(server(name, State::Allocated, i64::MAX, i64::MAX)));
        assert_eq!(decide((json!("99%"), 1, i64::MAX), &huge), (2, true));
    }

    #[test]
    fn with_no_buffer_only_those_who_wait_get_servers() {
        let (template, node_load) = (server(0, State::New, 0, 10).spec, NodeLoad::default());
        let policy = parse(json!({"key": "rooms", "bufferSize": 0, "maxCapacity": 40})).unwrap();
        let wanted = |servers: &[_], awaited| {
            target(&policy, PriorityKind::Counter, &template, servers, awaited, &order(&node_load)).unwrap().replicas
        };
        let servers = [server(0, State::Allocated, 1, 10), server(1, State::Starting, 0, 10)].map(Arc::new);
        assert_eq!([0, 2].map(|awaited| wanted(&[], awaited)), [0, 2].map(Some));
        assert_eq!([0, 1, 2, 9].map(|awaited| wanted(&servers, awaited)), [1, 2, 3, 4].map(Some));
    }

    #[test]
    fn above_the_maximum_servers_stay_only_while_they_more_than_meet_the_buffer() {
        let servers = [0, 1, 2].map(|name| Arc::new(server(name, State::Ready, 6, 10)));
        assert_eq!([7, 8].map(|buffer| decide((json!(buffer), 0, 10), &servers)), [(2, true), (1, true)]);
    }

    #[test]
    fn capacity_that_nobody_can_be_given_is_not_free() {
        for (state, label, value, replicas) in [
            (State::Allocated, keys::OPS_STATE, "None", 1),
            (State::Allocated, keys::OPS_STATE, "WaitToBeDeleted", 2),
            (State::Ready, keys::OPS_STATE, "Maintaining", 2),
            (State::Ready, keys::NETWORK_DISABLED, "true", 2),
        ] {
            let mut only = server(0, state, 1, 10);
            only.set_label(label, value);
            assert_eq!(decide((json!(5), 0, 100), &[Arc::new(only)]).0, replicas, "{state} {value}");
        }
    }

    #[test]
    fn a_template_that_cannot_help_is_an_error() {
        let (full, node_load) = (server(0, State::New, 4, 4).spec, NodeLoad::default());
        let policy = parse(json!({"key": "rooms", "bufferSize": 1, "maxCapacity": 99})).unwrap();
        let error = |kind| target(&policy, kind, &full, &[], 0, &order(&node_load)).unwrap_err();
        assert!(
            error(PriorityKind::Counter).contains("no free capacity")
                && error(PriorityKind::List).contains("has no List")
        );
    }

    proptest! {
        #![proptest_config(fixtures::seeded())]

        #[test]
        fn the_buffer_is_met_and_acting_on_the_answer_does_not_change_it(
            usages in prop::collection::vec((any::<bool>(), 0..15_i64, 0..15_i64), 0..20),
            buffer in 1..80_i64,
            min in 0..100_i64,
            headroom in 0..200_i64,
        ) {
            let mut servers: Vec<_> = (usages.into_iter().enumerate())
                .map(|(name, (is_taken, count, free))| {
                    Arc::new(server(100 + name, if is_taken { State::Allocated } else { State::Ready }, count, count + free))
                })
                .collect();
            let (policy, node_load) = ((json!(buffer), min, min.max(buffer) + headroom), NodeLoad::default());
            let (replicas, is_limited) = decide(policy.clone(), &servers);

            let step = plan(replicas as usize, &servers, &order(&node_load), |_| false, |_| true);
            servers.retain(|server| !step.remove.contains(server));
            servers.extend((0..step.create).map(|name| Arc::new(server(name, State::Starting, 0, 10))));
            let free: i64 = servers.iter().map(|server| server.status.counters["rooms"].free()).sum();
            prop_assert!(free >= buffer || is_limited);
            prop_assert_eq!(decide(policy, &servers).0, replicas);
        }
    }
}
