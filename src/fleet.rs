//! Keeps each Fleet at its size and on its template, through one GameServerSet for each template in use.

mod allocations;
mod meaning;
mod resize;
mod rollout;
mod status;
mod trial;

use std::{
    cell::LazyCell,
    cmp::Reverse,
    sync::{Arc, OnceLock},
};

use allocations::Tallies;

pub use meaning::is_same;
use trial::Trials;

use crate::{
    api::{Fleet, GameServer, GameServerSet, Meta, keys},
    engine::{Cluster, Controller, Index, Key, Lane, Queue, Reconciler, RemoveOrphan, Sender, Store, Subject, Watch},
    gameserverset::{Role, Sets, Turn, lane_of},
};

impl Subject for Fleet {
    type Findings = Findings;
    type Memory = Memory;
}

#[derive(Default)]
pub struct Findings {
    /// Why the Fleet cannot be acted on, as a condition's reason and message.
    obstacle: Option<(&'static str, String)>,
    /// How the new template stands, during a rollout.
    trial: Option<trial::Outcome>,
}

#[derive(Default)]
pub struct Memory {
    /// Whether this leader has taken up the count of allocations.
    has_resumed_tally: bool,
    status_turn: Turn,
}

/// The size that a Fleet's autoscaler is about to give it.
pub struct Demand {
    pub replicas: i32,
    /// Whether that follows from the servers as they are now, and not from a webhook's last answer.
    pub is_live: bool,
}

pub type Forecast = Box<dyn Fn(&Fleet) -> Option<Demand> + Send + Sync>;

/// What the fleet reconcilers share.
pub struct Fleets {
    pub store: Store<Fleet>,
    pub sets: Arc<Sets>,
    pub queue: Queue,
    pub forecast: OnceLock<Forecast>,
    sets_by_owner: Index<GameServerSet>,
    trials: Trials,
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
        let known = store.clone();
        let queue = Queue::new(move |key| {
            known
                .get(key)
                .map_or(Lane::Deletion, |fleet: Arc<Fleet>| lane_of(fleet.spec.replicas, &fleet.status.summary))
        });
        sets.lifecycle.follow_footing(&sets.store, &sets.servers_by_owner, &store, &sets_by_owner);
        let (trials, sender) = (Trials::new(&sets.store, &sets.lifecycle.servers), cluster.sender.clone());
        let fleets =
            Arc::new(Self { store, sets, queue, forecast: OnceLock::new(), sets_by_owner, trials, tallies, sender });
        let above = fleets.clone();
        fleets.sets.ceiling.get_or_init(|| Box::new(move |set| above.ceiling(set)));
        fleets
    }

    fn demand(&self, fleet: &Fleet) -> Option<Demand> {
        self.forecast.get()?(fleet)
    }

    /// What the autoscaler's demand leaves for this set, beside the matches in the Fleet's others.
    fn ceiling(&self, set: &GameServerSet) -> Option<usize> {
        let fleet =
            self.store.get(&Key::of_controller::<Fleet>(set)?).filter(|fleet| set.is_controlled_by(&**fleet))?;
        let demand = self.demand(&fleet).filter(|demand| demand.is_live)?;
        let others = self.generations(&fleet).filter(|other| other.set.uid() != set.uid());
        let elsewhere = others.flat_map(|other| other.servers).filter(|server| server.is_pinned()).count();
        Some(usize::try_from(demand.replicas).ok()?.saturating_sub(elsewhere))
    }

    pub fn controller(self: &Arc<Self>, cluster: &Cluster) -> Controller<Fleet> {
        let queue = self.queue.clone();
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
        // An admission policy may have rewritten the set's template.
        let digest = LazyCell::new(|| meaning::digest(&fleet.spec.template));
        let active = (old.iter().map(|generation| &generation.set).enumerate())
            .filter(|(_, set)| {
                is_same(&set.spec.template, &fleet.spec.template)
                    || set.annotation(keys::MADE_FOR).is_some_and(|made_for| made_for == *digest)
            })
            .min_by_key(|(_, set)| (Role::of(set) == Role::Superseded, Reverse(set.spec.replicas)))
            .map(|(index, _)| index);
        Survey { active: active.map(|index| old.remove(index)), old }
    }
}
