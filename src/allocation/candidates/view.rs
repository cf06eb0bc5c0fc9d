use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{BuildHasher, RandomState},
};

use crate::{
    allocation::{request::Request, selector::Selector},
    api::{GameServer, Meta, Priority, Scheduling},
    engine::Key,
    gameserver::NodeLoad,
};

#[derive(PartialEq, Eq, Hash)]
pub struct Question {
    pub namespace: String,
    pub selector: Selector,
    scheduling: Scheduling,
    priorities: Vec<Priority>,
}

impl Question {
    pub fn new(request: &Request, selector: &Selector) -> Self {
        let (namespace, priorities) = (request.namespace.clone(), request.priorities.clone());
        Self { namespace, selector: selector.clone(), scheduling: request.scheduling, priorities }
    }

    fn is_random(&self) -> bool {
        self.scheduling == Scheduling::Distributed && self.priorities.is_empty()
    }

    /// Distributed takes no notice of nodes, so all its servers are one group.
    fn group_of<'a>(&self, server: &'a GameServer) -> &'a str {
        if self.scheduling == Scheduling::Packed { &server.status.node_name } else { "" }
    }
}

/// A server's rank by the priorities, then its name.
type Member = (Vec<i64>, Key);
/// A node's Allocated and Ready servers, then its best member.
type Place = (Reverse<(u32, u32)>, Member);

#[derive(Default)]
struct Group {
    members: BTreeSet<Member>,
    place: Option<Place>,
}

/// The servers that answer one question, best first. They are grouped by node, so that a change in a node's load
/// moves one entry.
#[derive(Default)]
pub struct View {
    groups: HashMap<String, Group>,
    order: BTreeMap<Place, String>,
    len: usize,
    shuffle: RandomState,
}

#[cfg(test)]
thread_local!(pub static SERVERS_VISITED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

fn count_visit() {
    #[cfg(test)]
    SERVERS_VISITED.set(SERVERS_VISITED.get() + 1);
}

impl View {
    pub fn len(&self) -> usize {
        self.len
    }

    fn member(&self, question: &Question, key: &Key, server: &GameServer) -> Option<Member> {
        count_visit();
        let rank = || match question.is_random() {
            true => vec![self.shuffle.hash_one(key).cast_signed()],
            false => server.status.rank(&question.priorities),
        };
        (server.namespace() == question.namespace && question.selector.matches(server)).then(|| (rank(), key.clone()))
    }

    /// Takes any server, as one that does not match still changes its node's load.
    pub fn add(&mut self, question: &Question, key: &Key, server: &GameServer, node_load: &NodeLoad) {
        let node = question.group_of(server);
        if let Some(member) = self.member(question, key, server) {
            self.len += usize::from(self.groups.entry(node.into()).or_default().members.insert(member));
        }
        self.reorder(node, node_load);
    }

    pub fn remove(&mut self, question: &Question, key: &Key, server: &GameServer, node_load: &NodeLoad) {
        let node = question.group_of(server);
        if let (Some(member), Some(group)) = (self.member(question, key, server), self.groups.get_mut(node)) {
            self.len -= usize::from(group.members.remove(&member));
        }
        self.reorder(node, node_load);
    }

    fn reorder(&mut self, node: &str, node_load: &NodeLoad) {
        let Some(group) = self.groups.get_mut(node) else { return };
        group.place.take().and_then(|place| self.order.remove(&place));
        let Some(best) = group.members.first() else { return drop(self.groups.remove(node)) };
        let load = node_load.of(node);
        let place = group.place.insert((Reverse((load.allocated, load.ready)), best.clone()));
        self.order.insert(place.clone(), node.into());
    }

    pub fn choose(&self, question: &Question, among: usize, fits: impl Fn(&Key) -> bool) -> Option<Key> {
        let mut groups = self.order.values().filter_map(|node| self.groups.get(node)).map(|group| &group.members);
        let fitting = |(_, key): &&Member| fits(key);
        let chosen = if question.is_random() {
            let members = groups.next()?;
            members.range((vec![fastrand::i64(..)], Key::default())..).chain(members).find(fitting)
        } else {
            let best = groups.flatten().inspect(|_| count_visit()).filter(fitting);
            best.take(1 + fastrand::usize(..among.min(self.len).max(1))).last()
        };
        chosen.map(|(_, key)| key.clone())
    }
}
