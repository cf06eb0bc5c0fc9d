//! Keeps each Fleet at its size and on its template, through one GameServerSet for each template in use.

mod allocations;
mod meaning;
mod resize;
mod rollout;
mod status;

use std::{cmp::Reverse, sync::Arc};

use allocations::Tallies;

pub use meaning::is_same;

use crate::{
    api::{Fleet, GameServer, GameServerSet, Meta, keys},
    engine::{Cluster, Controller, Index, Key, Lane, Queue, Reconciler, RemoveOrphan, Sender, Store, Watch},
    gameserverset::{Role, Sets, lane_of},
};

/// What the fleet reconcilers share.
pub struct Fleets {
    pub store: Store<Fleet>,
    pub sets: Arc<Sets>,
    sets_by_owner: Index<GameServerSet>,
    tallies: Tallies,
    sender: Sender,
}

/// One of a Fleet's sets, with its servers that are not being deleted.
#[derive(Clone)]
struct Generation {
    set: Arc<GameServerSet>,
    servers: Vec<Arc<GameServer>>,
}

/// A Fleet's sets at one moment.
#[derive(Clone)]
struct Survey {
    /// The set of the present template, once it exists.
    active: Option<Generation>,
    /// Newest first.
    old: Vec<Generation>,
}

impl Survey {
    fn servers(&self) -> impl Iterator<Item = &GameServer> + Clone {
        self.active.iter().chain(&self.old).flat_map(|generation| &generation.servers).map(|server| &**server)
    }
}

/// The key of the Fleet that a server says it belongs to.
pub fn fleet_of(server: &GameServer) -> Option<Key> {
    Some(Key::new(server.namespace(), server.fleet_name()?))
}

impl Fleets {
    pub fn new(cluster: &mut Cluster, sets: Arc<Sets>) -> Arc<Self> {
        let store = cluster.store(Watch { writes: &["patch"], ..Default::default() });
        let (sets_by_owner, tallies) =
            (Index::by_controller(&sets.store), Tallies::new(&store, &sets.lifecycle.servers));
        Arc::new(Self { store, sets, sets_by_owner, tallies, sender: cluster.sender.clone() })
    }

    pub fn controller(self: &Arc<Self>, cluster: &Cluster) -> Controller<Fleet> {
        let fleets = self.store.clone();
        let queue = Queue::new(move |key| {
            fleets.get(key).map_or(Lane::Deletion, |fleet| lane_of(fleet.spec.replicas, &fleet.status.summary))
        });
        queue.follow(&self.sets.store, Key::of_controller::<Fleet>);
        queue.follow(&self.sets.lifecycle.servers, fleet_of);
        let reconcilers: Vec<Box<dyn Reconciler<Fleet>>> =
            vec![Box::new(resize::Resize(self.clone())), Box::new(status::ReportStatus(self.clone()))];
        Controller::new(self.store.clone(), queue, cluster.events.clone(), reconcilers).with_status_subresource()
    }

    /// A reconciler for the sets' own pass, which deletes those of a deleted Fleet.
    pub fn orphan_removal(&self) -> Box<dyn Reconciler<GameServerSet>> {
        Box::new(RemoveOrphan::new(&self.sets.store, &self.sets_by_owner, &self.store, &self.sets.queue))
    }

    /// The Fleet's servers that are not being deleted.
    pub fn servers(&self, fleet: &Fleet) -> Vec<Arc<GameServer>> {
        self.generations(fleet).flat_map(|generation| generation.servers).collect()
    }

    /// Membership takes both the owner reference and the label.
    fn generations(&self, fleet: &Fleet) -> impl Iterator<Item = Generation> {
        let mut sets = self.sets_by_owner.get(fleet.uid());
        sets.retain(|set| {
            set.namespace() == fleet.namespace()
                && set.label(keys::FLEET) == Some(fleet.name())
                && !set.is_terminating()
        });
        sets.into_iter().map(|set| {
            let mut servers = self.sets.members(&set);
            servers.retain(|server| !server.is_being_deleted());
            Generation { set, servers }
        })
    }

    fn survey(&self, fleet: &Fleet) -> Survey {
        let mut old: Vec<_> = self.generations(fleet).collect();
        old.sort_by_key(|generation| Reverse(generation.set.created_at()));
        // Agones may have left several sets that mean the same. The one in use stays in use.
        let active = (old.iter().map(|generation| &generation.set).enumerate())
            .filter(|(_, set)| is_same(&set.spec.template, &fleet.spec.template))
            .min_by_key(|(_, set)| (Role::of(set) == Role::Superseded, Reverse(set.spec.replicas)))
            .map(|(index, _)| index);
        Survey { active: active.map(|index| old.remove(index)), old }
    }
}
