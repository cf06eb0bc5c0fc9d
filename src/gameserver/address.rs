//! Where players find the server, and the two states that wait for that: Scheduled and Ready.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Lifecycle, fail, needs_pod};
use crate::{
    api::{self, Cause, GameServer, Meta, Node, POD_IP, Pod, State, StatusPort, keys},
    engine::{Key, Pass, Phase, Reconciler},
};

/// A node's addresses can be wrong for a moment, as when its kubelet or its cloud's controller restarts.
const MOVE_CONFIRMED: Duration = Duration::from_secs(60);
/// The kubelet reports an exit a moment after it has restarted the game.
const STATUS_LAG: Duration = Duration::from_secs(1);

pub struct Address(pub Arc<Lifecycle>);

impl Address {
    /// The pod's node, if the status does not describe it.
    fn unrecorded_node(&self, server: &GameServer) -> Option<Arc<Node>> {
        let node = self.0.nodes.get(&Key::new("", &self.0.pods.of(server)?.spec.node_name))?;
        let status = &server.status;
        let has_address = node.status.addresses.iter().any(|known| known.address == status.address);
        let is_recorded = status.node_name == node.name() && has_address && server.state() >= State::Scheduled;
        (!is_recorded && node.public_address().is_some()).then_some(node)
    }
}

#[async_trait]
impl Reconciler<GameServer> for Address {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        needs_pod(pass) && self.unrecorded_node(pass).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some(node) = self.unrecorded_node(pass) else { return Ok(()) };
        let has_moved = !pass.state().is_before_ready() && !pass.status.address.is_empty();
        if has_moved && !pass.has_lasted("a lost address", MOVE_CONFIRMED) {
            return Ok(());
        }
        // A route does not go by the node's address, and nobody has been sent to an idle server.
        if has_moved && pass.state().is_taken() && !pass.wants_route() {
            let why = format!("the server is no longer at {}, where players were sent", pass.status.address);
            fail(pass, Cause::NodeLost, &why);
            return Ok(());
        }
        let server = pass.edit();
        server.enter(server.state().max(State::Scheduled));
        record(server, &node);
        Ok(())
    }
}

pub fn record(server: &mut GameServer, node: &Node) {
    let (ports, status) = (status_ports(server), &mut server.status);
    status.address = node.public_address().unwrap_or_default().into();
    (status.addresses, status.node_name, status.ports) = (node.status.addresses.clone(), node.name().into(), ports);
}

pub fn lacks_pod_ips(server: &GameServer, pod: &Pod) -> bool {
    let is_recorded = |ip| server.status.addresses.iter().any(|known| known.kind == POD_IP && known.address == ip);
    !server.status.address.is_empty() && !pod.ips().all(is_recorded)
}

pub fn record_pod_ips(server: &mut GameServer, pod: &Pod) {
    let addresses = &mut server.status.addresses;
    addresses.retain(|address| address.kind != POD_IP);
    addresses.extend(pod.ips().map(|ip| api::Address { kind: POD_IP.into(), address: ip.into() }));
}

pub fn status_ports(server: &GameServer) -> Vec<StatusPort> {
    server.spec.ports.iter().map(|port| StatusPort { name: port.name.clone(), port: port.public_number() }).collect()
}

/// Answers RequestReady, once the server has its addresses.
pub struct ConfirmReady(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for ConfirmReady {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live() && pass.state() == State::RequestReady && pass.may_become_ready()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        // From here on an exit ends the server, so every earlier one must have been counted.
        if pass.spec.restarts_after(1) && needs_pod(pass) {
            let runs = |pod: Arc<Pod>| {
                pod.container_status(&pass.spec.container).is_some_and(|game| game.state.running.is_some())
            };
            if !self.0.pods.of(pass).is_some_and(runs) || !pass.has_lasted("a running game", STATUS_LAG) {
                return Ok(());
            }
        }
        pass.edit().enter(State::Ready);
        pass.edit().set_annotation(keys::PROBLEM, None);
        Ok(())
    }
}
