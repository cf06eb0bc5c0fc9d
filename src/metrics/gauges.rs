//! What is so now, counted from the caches.

use std::{collections::HashMap, sync::Arc};

use prometheus_client::metrics::histogram::Histogram;

use super::{Page, fleet_of};
use crate::{
    api::{Amount, Fleet, FleetAutoscaler, GameServer, Meta, Node, State},
    autoscaler::Backlog,
    engine::Key,
    routes::{Reason, Verdict},
};

pub fn routes(page: &mut Page, servers: &[Arc<GameServer>]) {
    let routes = page.gauge("stadion_routes", "Live servers that ask for a route, by what is wrong with it");
    for server in servers.iter().filter(|server| server.is_live()) {
        let Some(verdict) = Verdict::of(server) else { continue };
        let problem = verdict.reason().map_or("none", Reason::label);
        routes.add(&[("problem", problem), ("fleet_name", fleet_of(server)), ("namespace", server.namespace())], 1);
    }
}

pub fn servers(page: &mut Page, servers: &[Arc<GameServer>], fleets: &[Arc<Fleet>]) {
    let count = page.gauge("agones_gameservers_count", "Servers, by state");
    let add = |state: State, fleet, namespace, amount: i32| {
        count.add(&[("type", state.as_str()), ("fleet_name", fleet), ("namespace", namespace)], amount);
    };
    servers.iter().for_each(|server| add(server.state(), fleet_of(server), server.namespace(), 1));
    let availability = page.gauge("stadion_servers", "Servers, by whether they can take a player or why not");
    for server in servers {
        let place = [("fleet_name", fleet_of(server)), ("namespace", server.namespace())];
        availability.add(&[("availability", server.availability().label()), place[0], place[1]], 1);
    }
    let connections = page.gauge("stadion_connections", "Open connections to the servers that count them");
    for (server, count) in servers.iter().filter_map(|server| Some((server, server.connections()?))) {
        let place = [("fleet_name", fleet_of(server)), ("namespace", server.namespace())];
        connections.add(&place, if server.is_live() { count } else { 0 });
    }
    // An alert on "none is Ready" needs a zero to look at.
    for fleet in fleets {
        [State::Ready, State::Allocated].into_iter().for_each(|state| add(state, fleet.name(), fleet.namespace(), 0));
    }
}

pub fn nodes(page: &mut Page, servers: &[Arc<GameServer>], nodes: &[Arc<Node>]) {
    let mut load: HashMap<_, u32> = nodes.iter().map(|node| (node.name(), 0)).collect();
    servers.iter().for_each(|server| load.get_mut(&*server.status.node_name).into_iter().for_each(|count| *count += 1));
    let count = page.gauge("agones_nodes_count", "Nodes, by whether they have servers");
    let bounds = (0..=16).chain([32, 40, 50, 60, 70, 80, 90, 100, 110, 120]);
    let spread = Histogram::new(bounds.map(f64::from));
    load.values().for_each(|servers| spread.observe((*servers).into()));
    for (empty, is_empty) in [("true", true), ("false", false)] {
        count.add(&[("empty", empty)], load.values().filter(|servers| (**servers == 0) == is_empty).count() as i64);
    }
    page.0.register("agones_gameservers_node_count", "Servers on each node", spread);
}

pub fn fleets(page: &mut Page, fleets: &[Arc<Fleet>], backlog: &Backlog) {
    let waiting = page.gauge("stadion_waiting_allocations", "Allocations that wait for a fleet to grow");
    let replicas = page.gauge("agones_fleets_replicas_count", "A fleet's servers, by type");
    let rollout =
        page.gauge("agones_fleet_rollout_percent", "A fleet's up-to-date servers and desired servers, as counts");
    let counters = page.gauge("agones_fleet_counters", "A counter, summed over a fleet");
    let lists = page.gauge("agones_fleet_lists", "The length of a list, summed over a fleet");
    for fleet in fleets {
        let (summary, desired) = (&fleet.status.summary, fleet.spec.replicas);
        let place = [("fleet_name", fleet.name()), ("namespace", fleet.namespace())];
        waiting.add(&place, backlog.requests(&Key::of(&**fleet)));
        let of_type = |kind| [("name", fleet.name()), ("namespace", fleet.namespace()), ("type", kind)];
        for (kind, amount) in [
            ("total", summary.replicas),
            ("desired", desired),
            ("ready", summary.ready_replicas),
            ("routable", summary.routable_replicas),
            ("reserved", summary.reserved_replicas),
            ("allocated", summary.allocated_replicas),
        ] {
            replicas.add(&of_type(kind), amount);
        }
        rollout.add(&of_type("current_replicas"), fleet.status.updated_replicas);
        rollout.add(&of_type("desired_replicas"), desired);
        for (gauges, label, sums) in [(&counters, "counter", &summary.counters), (&lists, "list", &summary.lists)] {
            for (name, sum) in sums {
                for (kind, amount) in [
                    ("total_count", sum.count),
                    ("total_capacity", sum.capacity),
                    ("allocated_count", sum.allocated_count),
                    ("allocated_capacity", sum.allocated_capacity),
                ] {
                    gauges.add(&[&of_type(kind)[..], &[(label, name)]].concat(), amount);
                }
            }
        }
    }
}

pub fn autoscalers(page: &mut Page, autoscalers: &[Arc<FleetAutoscaler>]) {
    let current = page.gauge("agones_fleet_autoscalers_current_replicas_count", "The replicas that an autoscaler saw");
    let desired = page.gauge("agones_fleet_autoscalers_desired_replicas_count", "The replicas that it wants");
    let able = page.gauge("agones_fleet_autoscalers_able_to_scale", "Whether its policy works");
    let limited = page.gauge("agones_fleet_autoscalers_limited", "Whether it is held at a limit");
    let limits = page.gauge("agones_fleet_autoscalers_buffer_limits", "The limits of its Buffer policy");
    let size = page.gauge("agones_fleet_autoscalers_buffer_size", "The size of its buffer");
    for autoscaler in autoscalers {
        let (spec, status) = (&autoscaler.spec, &autoscaler.status);
        let own =
            [("name", autoscaler.name()), ("fleet_name", &spec.fleet_name), ("namespace", autoscaler.namespace())];
        current.add(&own, status.current_replicas);
        desired.add(&own, status.desired_replicas);
        able.add(&own, status.able_to_scale);
        limited.add(&own, status.scaling_limited);
        let Some(buffer) = &spec.policy.buffer else { continue };
        let of_type = |kind| [&own[..], &[("type", kind)]].concat();
        limits.add(&of_type("min"), buffer.min_replicas);
        limits.add(&of_type("max"), buffer.max_replicas);
        match Amount::of_buffer(&buffer.buffer_size) {
            Ok(Amount::Count(count)) => size.add(&of_type("count"), count),
            Ok(Amount::Percent(percent)) => size.add(&of_type("percentage"), percent),
            Err(_) => {}
        }
    }
}
