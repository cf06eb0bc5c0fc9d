use std::{collections::HashMap, sync::Arc};

use parking_lot::RwLock;

use crate::{
    api::{GameServer, Meta, Node, SignedDuration, Timestamp},
    engine::Store,
};

/// Allows for the API server's clock being ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);

/// The cordoned nodes, each with when we learnt of it.
#[derive(Clone, Default)]
pub struct Cordons(Arc<RwLock<HashMap<String, Timestamp>>>);

impl Cordons {
    pub fn new(nodes: &Store<Node>, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        let cordons = Self::default();
        let known = cordons.0.clone();
        nodes.subscribe(move |old, new| {
            match [old, new].map(|node| node.filter(|node| node.spec.unschedulable)) {
                [None, Some(node)] => known.write().insert(node.name().into(), crate::api::now()),
                [Some(node), None] => known.write().remove(node.name()),
                _ => return,
            };
            on_change();
        });
        cordons
    }

    /// A server made after the cordon tolerates it, and so would its replacement.
    pub fn strand(&self, server: &GameServer) -> bool {
        self.0.read().get(&server.status.node_name).is_some_and(|since| server.created_at() <= *since + CLOCK_SKEW)
    }
}
