//! Keeps each GameServerSet at its size.

mod cordons;
mod crash_loop;
mod order;
mod overflow;
mod pace;
mod plan;
mod scale;
mod status;
mod stuck;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use cordons::Cordons;
pub use crash_loop::cause_of_failure;
pub use order::{RemovalOrder, Role};
pub use pace::{StatusPace, Turn};
pub use plan::{Plan, plan};
pub use status::summarize;

use crate::{
    api::{GameServer, GameServerSet, Meta, Summary, keys, parse_duration},
    engine::{Cluster, Controller, Index, Key, Lane, Queue, Reconciler, RemoveOrphan, Store, Subject, Watch},
    gameserver::Lifecycle,
};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "sets")]
pub struct Options {
    /// How long a Ready server may stay unroutable before it is replaced, and a new one may take to become Ready
    /// before its set says so
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_patience)]
    pub stuck_after: Duration,
}

fn parse_patience(text: &str) -> Result<Duration, String> {
    parse_duration(text, Duration::from_secs(1)..=Duration::from_secs(86_400))
}

impl Subject for GameServerSet {
    type Findings = Findings;
    type Memory = Memory;
}

#[derive(Default)]
pub struct Findings {
    /// Some server is long overdue in becoming Ready.
    is_never_ready: bool,
}

#[derive(Default)]
pub struct Memory {
    crash_loop: crash_loop::CrashLoop,
    obstacle: Option<scale::Obstacle>,
    unroutable: stuck::Unroutable,
    status_turn: Turn,
}

/// The most servers that a set has use for, if something above it knows that its `replicas` is about to fall.
pub type Ceiling = Box<dyn Fn(&GameServerSet) -> Option<usize> + Send + Sync>;

/// Hears of each new server, and of how long it took to store.
pub type CreationObserver = Box<dyn Fn(&GameServer, Duration) + Send + Sync>;

/// What the set reconcilers share.
pub struct Sets {
    pub store: Store<GameServerSet>,
    pub queue: Queue,
    pub lifecycle: Arc<Lifecycle>,
    pub status_pace: StatusPace,
    pub servers_by_owner: Index<GameServer>,
    pub ceiling: OnceLock<Ceiling>,
    pub on_creation: OnceLock<CreationObserver>,
    members: Index<GameServer>,
    cordons: Cordons,
    options: Options,
}

impl Sets {
    pub fn new(cluster: &mut Cluster, lifecycle: Arc<Lifecycle>, options: Options) -> Arc<Self> {
        let servers_by_owner = Index::by_controller(&lifecycle.servers);
        let members = Index::new(&lifecycle.servers, |server| {
            Some(membership(&server.controller()?.uid, server.namespace(), server.label(keys::SET)?))
        });
        let store: Store<GameServerSet> =
            cluster.store(Watch { writes: &["create", "patch", "delete"], ..Default::default() });
        let sets = store.clone();
        let queue = Queue::new(move |key| {
            sets.get(key).map_or(Lane::Deletion, |set| lane_of(set.spec.replicas, &set.status.summary))
        });
        queue.follow(&lifecycle.servers, Key::of_controller::<GameServerSet>);
        let (sets, all) = (store.clone(), queue.clone());
        let cordons =
            Cordons::new(&lifecycle.nodes, move || sets.all().iter().for_each(|set| all.add(Key::of(&**set))));
        Arc::new(Self {
            store,
            queue,
            lifecycle,
            status_pace: StatusPace::default(),
            servers_by_owner,
            ceiling: OnceLock::new(),
            on_creation: OnceLock::new(),
            members,
            cordons,
            options,
        })
    }

    /// `first` opens each pass.
    pub fn controller(
        self: &Arc<Self>,
        cluster: &Cluster,
        first: Box<dyn Reconciler<GameServerSet>>,
    ) -> Controller<GameServerSet> {
        let reconcilers: Vec<Box<dyn Reconciler<GameServerSet>>> = vec![
            first,
            Box::new(stuck::Unstick(self.clone())),
            Box::new(scale::Scale(self.clone())),
            Box::new(overflow::MarkOverflow(self.clone())),
            Box::new(status::ReportStatus(self.clone())),
        ];
        Controller::new(self.store.clone(), self.queue.clone(), cluster.events.clone(), reconcilers)
            .with_status_subresource()
    }

    /// A reconciler for the servers' own pass, which deletes those of a deleted set.
    pub fn orphan_removal(&self, server_queue: &Queue) -> Box<dyn Reconciler<GameServer>> {
        Box::new(RemoveOrphan::new(&self.lifecycle.servers, &self.servers_by_owner, &self.store, server_queue))
    }

    /// The set's servers, those being deleted included.
    pub fn members(&self, set: &GameServerSet) -> Vec<Arc<GameServer>> {
        self.members.get(&membership(set.uid(), set.namespace(), set.name()))
    }

    /// Whether the set can be deleted with no loss: it has finished scaling to zero, and owns nothing.
    pub fn is_spent(&self, set: &GameServerSet) -> bool {
        let has_acted = set.metadata.generation == Some(set.status.summary.observed_generation);
        set.spec.replicas == 0 && has_acted && !self.servers_by_owner.has(set.uid())
    }
}

/// Membership takes both the owner reference and the label.
fn membership(uid: &str, namespace: &str, set: &str) -> String {
    format!("{uid} {namespace}/{set}")
}

/// Each server's every change queues its owners. A larger owner reads them in larger helpings, which keeps the work
/// for each change flat.
pub fn rest_after_reading(servers: usize) -> Duration {
    Duration::from_millis(50) + Duration::from_micros(200) * servers as u32
}

/// The lane of a set or a Fleet.
pub fn lane_of(replicas: i32, summary: &Summary) -> Lane {
    match replicas.cmp(&summary.replicas) {
        std::cmp::Ordering::Greater => Lane::Creation,
        std::cmp::Ordering::Less => Lane::Deletion,
        std::cmp::Ordering::Equal => Lane::Upkeep,
    }
}
