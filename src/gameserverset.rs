//! Keeps each GameServerSet at its size.

mod crash_loop;
mod order;
mod overflow;
mod plan;
mod scale;
mod status;

use std::sync::Arc;

pub use order::RemovalOrder;
pub use status::{StatusPace, summarize};

use crate::{
    api::{GameServer, GameServerSet, Meta, keys},
    engine::{Cluster, Controller, Index, Key, Lane, Queue, Reconciler, RemoveOrphan, Store, Watch},
    gameserver::Lifecycle,
};

/// What the set reconcilers share.
pub struct Sets {
    pub store: Store<GameServerSet>,
    pub lifecycle: Arc<Lifecycle>,
    servers_by_owner: Index<GameServer>,
}

impl Sets {
    pub fn new(cluster: &mut Cluster, lifecycle: Arc<Lifecycle>) -> Arc<Self> {
        let servers_by_owner = Index::by_controller(&lifecycle.servers);
        Arc::new(Self { store: cluster.store(Watch::default()), lifecycle, servers_by_owner })
    }

    pub fn controller(self: &Arc<Self>, cluster: &Cluster) -> Controller<GameServerSet> {
        let sets = self.store.clone();
        let queue = Queue::new(move |key| sets.get(key).map_or(Lane::Deletion, |set| lane_of(&set)));
        queue.follow(&self.lifecycle.servers, Key::of_controller::<GameServerSet>);
        let reconcilers: Vec<Box<dyn Reconciler<GameServerSet>>> = vec![
            Box::new(scale::Scale(self.clone())),
            Box::new(overflow::MarkOverflow(self.clone())),
            Box::new(status::ReportStatus(self.clone())),
        ];
        Controller::new(self.store.clone(), queue, cluster.events.clone(), reconcilers).with_status_subresource()
    }

    /// A reconciler for the servers' own pass, which deletes those of a deleted set.
    pub fn orphan_removal(&self, server_queue: &Queue) -> Box<dyn Reconciler<GameServer>> {
        Box::new(RemoveOrphan::new(&self.lifecycle.servers, &self.servers_by_owner, &self.store, server_queue))
    }

    /// The set's servers, those being deleted included. Membership takes both the owner reference and the label.
    pub fn members(&self, set: &GameServerSet) -> Vec<Arc<GameServer>> {
        let mut members = self.servers_by_owner.get(set.uid());
        members.retain(|server| server.namespace() == set.namespace() && server.label(keys::SET) == Some(set.name()));
        members
    }
}

fn lane_of(set: &GameServerSet) -> Lane {
    match set.spec.replicas.cmp(&set.status.summary.replicas) {
        std::cmp::Ordering::Greater => Lane::Creation,
        std::cmp::Ordering::Less => Lane::Deletion,
        std::cmp::Ordering::Equal => Lane::Upkeep,
    }
}
