//! Which pod each host and path leads to, from the watches on servers and pods.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::uri::Authority;
use kube::core::ObjectMeta;
use parking_lot::RwLock;
use serde::Deserialize;
use tokio::sync::{Notify, Semaphore};

use super::gate::Gate;
use crate::{
    api::{GROUP, GameServer, LeanMeta, Meta, Room, State, Timestamp, keys, now, resource},
    engine::{Cluster, Index, Key, Store, Watch},
    routes::{Pods, Served},
};

/// Requests that one game has yet to answer.
const UNANSWERED: usize = 1024;

/// As much of a GameServer as the router reads, so that nothing else in it can make it unreadable.
#[derive(Clone, Deserialize)]
struct Outline {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: Status,
}
resource!(Outline, GROUP, "v1", "GameServer", "gameservers");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Status {
    state: State,
}

impl Outline {
    fn trim(&mut self) {
        let has = |key| self.annotation(key).is_some();
        let needs_match = has(keys::ROOMS) || has(keys::TICKETS);
        let is_read = |key: &String| {
            [keys::VERIFIED_ROUTE, keys::ADOPTED, keys::NETWORK_DISABLED, keys::TICKETS].contains(&key.as_str())
                || (needs_match && [keys::MATCH, keys::SESSIONS].contains(&key.as_str()))
        };
        [&mut self.metadata.labels, &mut self.metadata.annotations]
            .into_iter()
            .flatten()
            .for_each(|all| all.retain(|key, _| is_read(key)));
    }

    fn to_server(&self) -> GameServer {
        let mut server = GameServer { metadata: self.metadata.clone(), ..Default::default() };
        server.status.state = self.status.state;
        server
    }
}

/// What one server's connections share, for as long as it exists.
pub struct Load {
    pub seats: Arc<Semaphore>,
    pub unanswered: Semaphore,
    is_disabled: AtomicBool,
}

impl Load {
    /// Whether the server's network is disabled, so that no further byte may pass.
    pub fn is_cut(&self) -> bool {
        self.is_disabled.load(Relaxed)
    }
}

pub struct Backend {
    pub served: Served,
    /// `None` unless the server is live and owns a pod that runs.
    pub pod: Option<Authority>,
    pub load: Arc<Load>,
    pub gate: Option<Gate>,
    awaits_pod: bool,
    key: Key,
    uid: String,
    /// When it first asked for these hosts. The earliest has them.
    since: Timestamp,
}

impl Backend {
    fn places(&self) -> impl Iterator<Item = String> {
        self.served.hosts.iter().map(|host| format!("{host}{}", self.served.prefix))
    }
}

#[derive(Default)]
struct Entries {
    by_server: HashMap<Key, Arc<Backend>>,
    /// By host and prefix.
    by_place: HashMap<String, Vec<Arc<Backend>>>,
}

pub struct Table {
    entries: RwLock<Entries>,
    servers: Store<Outline>,
    /// The live servers that are not marked yet, by the label that their names give to a host.
    starting: Index<Outline>,
    by_session: Index<Outline>,
    /// Told of each change.
    changed: Notify,
    pods: Pods,
    seats_for_each: usize,
}

/// Tries each place that a request could be for. Whoever has the whole host comes before any that has a path on it.
pub fn first_place<T>(host: &str, path: &str, at: impl Fn(&str) -> Option<T>) -> Option<T> {
    at(host).or_else(|| {
        let name = path.split('/').nth(1)?;
        at(&format!("{host}/{name}")).or_else(|| at(&format!("*.{}/{name}", host.split_once('.')?.1)))
    })
}

impl Table {
    pub fn follow(cluster: &mut Cluster, seats_for_each: u32) -> Arc<Self> {
        let (servers, pods) = (cluster.trimmed_store(Watch::default(), Outline::trim), Pods::for_router(cluster));
        let starting = Index::new(&servers, |server| {
            let is_starting = !server.status.state.is_final() && server.annotation(keys::VERIFIED_ROUTE).is_none();
            is_starting.then(|| server.name().replace('.', "-"))
        });
        let by_session = Index::new(&servers, |server| {
            let whole = server.annotation(keys::SESSIONS).map(|_| server.to_server());
            Vec::from_iter(whole.iter().flat_map(GameServer::sessions).map(Into::into))
        });
        let table = Arc::new(Self {
            by_session,
            changed: Notify::new(),
            entries: RwLock::default(),
            servers,
            starting,
            pods,
            seats_for_each: seats_for_each as usize,
        });
        let followed = table.clone();
        table.servers.subscribe(move |old, new| {
            old.or(new).into_iter().for_each(|server| followed.refresh(Key::of(&**server), old.is_none()));
            followed.changed.notify_waiters();
        });
        for pods in [&table.pods.owned, &table.pods.adopted] {
            let followed = table.clone();
            pods.subscribe(move |old, new| {
                old.or(new).into_iter().for_each(|pod| followed.refresh(Key::of(&**pod), false))
            });
        }
        table
    }

    pub fn len(&self) -> usize {
        self.entries.read().by_server.len()
    }

    pub fn find(&self, host: &str, path: &str) -> Option<Arc<Backend>> {
        let entries = self.entries.read();
        let at = |place: &str| entries.by_place.get(place)?.iter().min_by_key(|one| (one.since, &one.key)).cloned();
        first_place(host, path, at)
    }

    pub fn holder_of(&self, room: &Room) -> Option<Arc<Backend>> {
        let holders = self.by_session.get(&room.digest());
        // Anyone who may write a server could list another namespace's room on it.
        let server = holders.iter().find(|server| server.namespace() == room.namespace)?;
        self.entries.read().by_server.get(&Key::of(&**server)).cloned()
    }

    pub async fn until_held(&self, room: &Room) {
        loop {
            let change = self.changed.notified();
            if self.holder_of(room).is_some() {
                return;
            }
            change.await;
        }
    }

    /// Whether there is a sign that a server which cannot be found may be just ahead of the watches.
    pub fn may_be_behind(&self, host: &str, path: &str, within: Duration) -> bool {
        let mut names = host.split('.').next().into_iter().chain(path.split('/').nth(1));
        self.servers.was_interrupted_within(within)
            || self.pods.owned.was_interrupted_within(within)
            || names.any(|name| self.starting.has(&name.replace('.', "-")))
            || self.find(host, path).is_some_and(|backend| backend.awaits_pod)
    }

    fn refresh(&self, key: Key, is_first_sight: bool) {
        let old = self.entries.read().by_server.get(&key).cloned();
        let new =
            self.servers.get(&key).and_then(|server| self.backend(&server.to_server(), old.as_deref(), is_first_sight));
        let Entries { by_server, by_place } = &mut *self.entries.write();
        for place in by_server.remove(&key).iter().flat_map(|old| old.places()) {
            let mut others = by_place.remove(&place).unwrap_or_default();
            others.retain(|other| other.key != key);
            by_place.extend((!others.is_empty()).then_some((place, others)));
        }
        if let Some(new) = new.map(Arc::new) {
            new.places()
                .for_each(|place| by_place.entry(place).or_insert_with(|| Vec::with_capacity(1)).push(new.clone()));
            by_server.insert(key, new);
        }
    }

    fn backend(&self, server: &GameServer, old: Option<&Backend>, is_first_sight: bool) -> Option<Backend> {
        let (served, old) = (Served::on(server)?, old.filter(|old| old.uid == server.uid()));
        let pod = self.pods.of(server).filter(|pod| server.is_live() && !pod.has_ended());
        let address = pod.and_then(|pod| pod.ips().next()?.parse::<IpAddr>().ok());
        let fresh = || Load {
            seats: Semaphore::new(self.seats_for_each).into(),
            unanswered: Semaphore::new(UNANSWERED),
            is_disabled: false.into(),
        };
        let load = old.map_or_else(|| fresh().into(), |old| old.load.clone());
        load.is_disabled.store(server.is_network_disabled(), Relaxed);
        let held = old.filter(|old| (&old.served.hosts, &old.served.prefix) == (&served.hosts, &served.prefix));
        Some(Backend {
            pod: address.and_then(|address| SocketAddr::new(address, served.port).to_string().parse().ok()),
            since: held.map_or_else(|| if is_first_sight { server.created_at() } else { now() }, |held| held.since),
            awaits_pod: server.is_live() && address.is_none(),
            gate: Gate::of(server),
            key: Key::of(server),
            uid: server.uid().into(),
            served,
            load,
        })
    }
}
