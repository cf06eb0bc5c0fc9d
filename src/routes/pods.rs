use std::sync::Arc;

use crate::{
    api::{GameServer, Meta, Pod, keys},
    engine::{Cluster, Key, Queue, Store, Watch},
};

/// The pods behind servers.
#[derive(Clone)]
pub struct Pods {
    /// Those that a GameServer owns.
    pub owned: Store<Pod>,
}

impl Pods {
    /// Each change to a pod queues its server.
    pub fn new(cluster: &mut Cluster, writes: &'static [&'static str], queue: &Queue) -> Self {
        let label = Some(format!("{}={}", keys::ROLE, keys::ROLE_SERVER));
        let owned = cluster.store(Watch { label, writes, ..Default::default() });
        queue.follow(&owned, |pod| [Key::of(pod)]);
        Self { owned }
    }

    /// The server's own pod: never another of the same name.
    pub fn of(&self, server: &GameServer) -> Option<Arc<Pod>> {
        self.owned.get(&Key::of(server)).filter(|pod| pod.is_controlled_by(server))
    }
}
