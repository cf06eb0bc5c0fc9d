//! Which host port a new server gets.
//!
//! The pool does not know about nodes. It gives out the least used number, and the scheduler keeps two users of one
//! number apart. So no number repeats until all are taken, and when the nodes are full a pod still gets its port, stays
//! Pending, and prompts the cluster autoscaler.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    str::FromStr,
};

use anyhow::bail;
use parking_lot::Mutex;

use crate::{
    api::{
        DEFAULT_GRPC_PORT, DEFAULT_HTTP_PORT, DEFAULT_RANGE, GameServer, Meta, Port, PortPolicy, Problem, Protocol,
        State, keys,
    },
    engine::Key,
};

#[derive(Clone, Debug)]
pub struct PortRange {
    name: String,
    numbers: RangeInclusive<u16>,
}

impl FromStr for PortRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, numbers) = text.split_once('=').unwrap_or((DEFAULT_RANGE, text));
        let parse = |number: &str| number.trim().parse::<u16>().ok();
        let numbers = numbers.split_once('-').and_then(|(first, last)| Some(parse(first)?..=parse(last)?));
        let numbers = numbers.filter(|numbers| *numbers.start() > 0 && !numbers.is_empty());
        Ok(Self { name: name.trim().into(), numbers: numbers.ok_or("expected [NAME=]FIRST-LAST, such as 7000-8000")? })
    }
}

/// Sorts the next port to give out first: the least used, then the one left alone longest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    holders: u32,
    last_change: u64,
}

#[derive(Default)]
struct Ledger {
    ranges: Vec<(PortRange, BTreeSet<(Usage, u16)>)>,
    usage: HashMap<u16, Usage>,
    held: HashMap<Key, Vec<u16>>,
    changes: u64,
}

pub struct PortPool(Mutex<Ledger>);

impl PortPool {
    pub fn new(mut ranges: Vec<PortRange>) -> anyhow::Result<Self> {
        if !ranges.iter().any(|range| range.name == DEFAULT_RANGE) {
            ranges.push(PortRange { name: DEFAULT_RANGE.into(), numbers: 7000..=8000 });
        }
        let mut ledger = Ledger::default();
        for range in ranges {
            let clashes = |other: &PortRange| {
                other.name == range.name || other.numbers.clone().any(|number| range.numbers.contains(&number))
            };
            if let Some((other, _)) = ledger.ranges.iter().find(|(other, _)| clashes(other)) {
                bail!("--port-range: the ranges {:?} and {:?} overlap or share a name", other.name, range.name);
            }
            let order = range.numbers.clone().map(|number| (Usage::default(), number)).collect();
            ledger.ranges.push((range, order));
        }
        Ok(Self(Mutex::new(ledger)))
    }

    /// Counts the ports that a stored server has. One with none yet keeps those being assigned to it.
    pub(super) fn observe(&self, server: &GameServer) {
        let ports = host_ports(server);
        if !ports.is_empty() {
            self.0.lock().hold(Key::of(server), ports);
        }
    }

    /// For a server that is gone, or that was never stored.
    pub fn release(&self, server: &GameServer) {
        self.0.lock().hold(Key::of(server), Vec::new());
    }

    /// Fails if the server names a range that does not exist.
    /// Whether one of its pooled ports is another server's too, while its range has one that is nobody's.
    pub(super) fn shares_needlessly(&self, server: &GameServer) -> bool {
        let ledger = self.0.lock();
        let holders = |number: u16| ledger.usage.get(&number).map_or(0, |usage| usage.holders);
        server
            .spec
            .ports
            .iter()
            .filter(|port| port.is_pooled() && holders(port.host_port) > 1)
            .any(|port| ledger.least_used(&port.range, &[]).is_ok_and(|number| holders(number) == 0))
    }

    pub fn check_ranges(&self, server: &GameServer) -> Result<(), Problem> {
        let ledger = self.0.lock();
        server.spec.ports.iter().enumerate().filter(|(_, port)| is_unassigned(port)).try_for_each(|(index, port)| {
            let field = format!("spec.ports[{index}].range");
            ledger.least_used(&port.range, &[]).map(drop).map_err(|message| Problem { field, message })
        })
    }

    /// Fills in every port that a new server lacks, and moves it on to Creating.
    pub fn assign(&self, server: &mut GameServer) -> Result<(), Problem> {
        let (mut assigned, mut ledger) = (server.clone(), self.0.lock());
        let mut taken = host_ports(server);
        let mut take = |range: &str, field: String| {
            let number = ledger.least_used(range, &taken).map_err(|message| Problem { field, message })?;
            taken.push(number);
            Ok::<_, Problem>(number)
        };
        for (index, port) in assigned.spec.ports.iter_mut().enumerate().filter(|(_, port)| is_unassigned(port)) {
            port.host_port = take(&port.range, format!("spec.ports[{index}].range"))?;
            if port.port_policy == PortPolicy::Passthrough {
                port.container_port = port.host_port;
            }
        }
        if lacks_sidecar_ports(server) {
            let mut take = || take(DEFAULT_RANGE, "spec.template.spec.hostNetwork".into());
            let sdk = &mut assigned.spec.sdk_server;
            for (number, default) in [(&mut sdk.grpc_port, DEFAULT_GRPC_PORT), (&mut sdk.http_port, DEFAULT_HTTP_PORT)]
            {
                *number = if *number == default { take()? } else { *number };
            }
            assigned.set_annotation(keys::SIDECAR_HEALTH_PORT, &*take()?.to_string());
        }
        split_tcp_udp(&mut assigned.spec.ports);
        assigned.enter(State::Creating);
        ledger.hold(Key::of(server), host_ports(&assigned));
        *server = assigned;
        Ok(())
    }
}

impl Ledger {
    fn least_used(&self, range: &str, taken: &[u16]) -> Result<u16, String> {
        let Some((_, order)) = self.ranges.iter().find(|(known, _)| known.name == range) else {
            let names: Vec<_> = self.ranges.iter().map(|(range, _)| &*range.name).collect();
            return Err(format!("there is no port range {range:?}; the controller has: {}", names.join(", ")));
        };
        let free = order.iter().map(|(_, number)| *number).find(|number| !taken.contains(number));
        free.ok_or_else(|| format!("the port range {range:?} is too small for this server's ports"))
    }

    fn hold(&mut self, key: Key, ports: Vec<u16>) {
        let before = self.held.remove(&key).unwrap_or_default();
        if before != ports {
            before.iter().for_each(|number| self.count(*number, -1));
            ports.iter().for_each(|number| self.count(*number, 1));
        }
        if !ports.is_empty() {
            self.held.insert(key, ports);
        }
    }

    fn count(&mut self, number: u16, change: i32) {
        let Some((_, order)) = self.ranges.iter_mut().find(|(range, _)| range.numbers.contains(&number)) else {
            return;
        };
        let usage = self.usage.entry(number).or_default();
        order.remove(&(*usage, number));
        self.changes += 1;
        *usage = Usage { holders: usage.holders.saturating_add_signed(change), last_change: self.changes };
        order.insert((*usage, number));
    }
}

pub(super) fn is_unassigned(port: &Port) -> bool {
    port.is_pooled() && port.host_port == 0
}

/// Under `hostNetwork` the sidecar listens on the node itself, beside the sidecars of other servers.
fn lacks_sidecar_ports(server: &GameServer) -> bool {
    server.dev_address().is_none()
        && pooled_health_port(server).is_none()
        && server.spec.pod_outline().spec.host_network
}

pub(super) fn pooled_health_port(server: &GameServer) -> Option<u16> {
    server.annotation(keys::SIDECAR_HEALTH_PORT)?.parse().ok()
}

pub(super) fn lacks_ports(server: &GameServer) -> bool {
    server.spec.ports.iter().any(|port| is_unassigned(port) || port.protocol == Protocol::TCPUDP)
        || lacks_sidecar_ports(server)
}

/// Sorted, and each once.
fn host_ports(server: &GameServer) -> Vec<u16> {
    let on_host = |port: &&Port| port.port_policy != PortPolicy::None && server.dev_address().is_none();
    let game = server.spec.ports.iter().filter(on_host).map(|port| port.host_port);
    let sdk = server.spec.sdk_server;
    let sidecar = pooled_health_port(server).map(|health| [health, sdk.grpc_port, sdk.http_port]);
    let distinct: BTreeSet<u16> = game.chain(sidecar.into_iter().flatten()).filter(|number| *number != 0).collect();
    distinct.into_iter().collect()
}

pub(super) fn split_tcp_udp(ports: &mut Vec<Port>) {
    let mut udp_halves = Vec::new();
    for port in ports.iter_mut().filter(|port| port.protocol == Protocol::TCPUDP) {
        udp_halves.push(Port { name: format!("{}-udp", port.name), protocol: Protocol::UDP, ..port.clone() });
        port.name.push_str("-tcp");
        port.protocol = Protocol::TCP;
    }
    ports.extend(udp_halves);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::api::fixtures::{seeded, server};

    fn pool(ranges: &[&str]) -> anyhow::Result<PortPool> {
        PortPool::new(ranges.iter().map(|range| range.parse().unwrap()).collect())
    }

    fn wanting(name: &str, ports: usize) -> GameServer {
        let mut server = server(name);
        server.spec.ports = vec![server.spec.ports[0].clone(); ports];
        server
    }

    #[test]
    fn overlapping_ranges_are_refused() {
        assert!(pool(&["extra=8000-8100"]).is_err());
        assert!(pool(&["extra=8001-8100"]).is_ok());
    }

    #[test]
    fn a_server_that_cannot_be_served_is_left_as_it_was() {
        let (pool, mut greedy) = (pool(&["1-2"]).unwrap(), wanting("a", 3));
        assert_eq!(pool.assign(&mut greedy).unwrap_err().field, "spec.ports[2].range");
        assert_eq!(greedy, wanting("a", 3));
        assert!(pool.0.lock().held.is_empty());
    }

    #[test]
    fn a_host_network_sidecar_gets_ports_of_its_own() {
        let mut server = server("a");
        server.spec.template = json!({"spec": {"hostNetwork": true}}).into();
        pool(&["1-9"]).unwrap().assign(&mut server).unwrap();
        assert_eq!(host_ports(&server), [1, 2, 3, 4]);
        assert!(!lacks_ports(&server));
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Each step deletes the server in a slot, or else creates one there, or restarts the controller.
        #[test]
        fn every_port_given_is_among_the_least_used(steps in prop::collection::vec((0..12_usize, 0..4_usize), 1..80)) {
            let (mut current, mut live) = (pool(&["1-8"]).unwrap(), HashMap::<usize, GameServer>::new());
            for (slot, ports) in steps {
                if ports == 0 {
                    current = pool(&["1-8"]).unwrap();
                    live.values().for_each(|server| current.observe(server));
                } else if let Some(server) = live.remove(&slot) {
                    current.release(&server);
                } else {
                    let holders = |number: u16| live.values().filter(|other| host_ports(other).contains(&number)).count();
                    let mut server = wanting(&slot.to_string(), ports);
                    current.assign(&mut server).unwrap();
                    current.observe(&server);
                    let given = host_ports(&server);
                    prop_assert_eq!(given.len(), ports);
                    let busiest_given = given.iter().map(|number| holders(*number)).max();
                    prop_assert!(busiest_given <= (1..=8).filter(|number| !given.contains(number)).map(holders).min());
                    live.insert(slot, server);
                }
            }
            live.values().for_each(|server| current.release(server));
            prop_assert!(current.0.lock().usage.values().all(|usage| usage.holders == 0));
        }
    }
}
