use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use crate::{
    api::{GameServer, State},
    engine::Store,
};

/// The servers on one node, of any fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub ready: u32,
    pub allocated: u32,
}

/// How full each node is, for Packed scheduling.
#[derive(Clone, Default)]
pub struct NodeLoad(Arc<RwLock<HashMap<String, Load>>>);

impl NodeLoad {
    pub fn new(servers: &Store<GameServer>) -> Self {
        let node_load = Self::default();
        let counts = node_load.clone();
        servers.subscribe(move |old, new| {
            old.inspect(|server| counts.count(server, -1));
            new.inspect(|server| counts.count(server, 1));
        });
        node_load
    }

    pub fn of(&self, node: &str) -> Load {
        self.0.read().get(node).copied().unwrap_or_default()
    }

    pub fn count(&self, server: &GameServer, change: i32) {
        if !matches!(server.state(), State::Ready | State::Allocated) || !server.is_live() {
            return;
        }
        let (mut nodes, node) = (self.0.write(), &server.status.node_name);
        let load = nodes.entry(node.clone()).or_default();
        let count = if server.state() == State::Ready { &mut load.ready } else { &mut load.allocated };
        *count = count.saturating_add_signed(change);
        if *load == Load::default() {
            nodes.remove(node);
        }
    }
}
