//! Finds the best server for a selector without looking at the others.
//!
//! Matchmakers ask the same few questions again and again, so each question's answers are kept in order, as a
//! [`View`]. A new question is answered from the servers that have its rarest label or list value.

mod view;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use self::view::{Question, View};
use super::{
    request::Request,
    selector::{Operator, Selector},
};
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::Key,
    gameserver::NodeLoad,
};

/// Every change to a server visits every view.
const MOST_VIEWS: usize = 256;
/// Bounds the memory of views that overlap.
const MOST_VIEWS_FOR_EACH_SERVER: usize = 16;
const MOST_INDEXED_VALUES: usize = 1000;

/// Something that a server has, and a selector may demand.
#[derive(Hash)]
enum Term<'a> {
    Any,
    Label(&'a str, &'a str),
    ListValue(&'a str, &'a str),
    /// In place of each value, for a server with more than [`MOST_INDEXED_VALUES`].
    ManyValues,
}

#[derive(Default)]
pub struct Candidates {
    /// Those that are Ready or Allocated. The ones that cannot be picked still fill their nodes.
    servers: HashMap<Key, Arc<GameServer>>,
    node_load: NodeLoad,
    /// By hash: a collision only adds servers that the selector then rejects.
    by_term: HashMap<u64, HashSet<Key>>,
    hasher: RandomState,
    /// Each with the number of its last use.
    views: HashMap<Question, (View, u64)>,
    uses: u64,
}

impl Candidates {
    pub fn get(&self, key: &Key) -> Option<&Arc<GameServer>> {
        self.servers.get(key)
    }

    pub fn set(&mut self, key: &Key, server: Option<Arc<GameServer>>) {
        if let Some(old) = self.servers.remove(key) {
            self.node_load.count(&old, -1);
            for term in self.terms_of(&old) {
                if self.by_term.get_mut(&term).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                    self.by_term.remove(&term);
                }
            }
            self.views.iter_mut().for_each(|(question, (view, _))| view.remove(question, key, &old, &self.node_load));
        }
        if let Some(new) = server.filter(|server| matches!(server.state(), State::Ready | State::Allocated)) {
            self.node_load.count(&new, 1);
            for term in self.terms_of(&new) {
                self.by_term.entry(term).or_default().insert(key.clone());
            }
            self.views.iter_mut().for_each(|(question, (view, _))| view.add(question, key, &new, &self.node_load));
            self.servers.insert(key.clone(), new);
        }
    }

    /// The best server for `selector`, or any of the best `among`.
    pub fn choose(&mut self, request: &Request, selector: &Selector, among: usize) -> Option<Key> {
        let question = Question::new(request, selector);
        self.uses += 1;
        let view = self.views.remove(&question).map_or_else(|| self.build_view(&question), |(view, _)| view);
        let chosen =
            view.choose(&question, among, |key| self.servers.get(key).is_some_and(|server| request.fits(server)));
        self.views.insert(question, (view, self.uses));
        chosen
    }

    /// Those in that state that have the labels which the selector asks for, or would once they were routable.
    pub fn alike(&self, namespace: &str, selector: &Selector, state: State) -> impl Iterator<Item = &GameServer> {
        let mut wider = Selector { lists: Default::default(), ..selector.clone() };
        wider.match_labels.remove(keys::ROUTABLE);
        let servers =
            self.shortlist(namespace, &wider, state).into_iter().flatten().filter_map(|key| self.servers.get(key));
        servers.map(|server| &**server).filter(move |server| wider.would_match_labels(server))
    }

    fn terms_of(&self, server: &GameServer) -> Vec<u64> {
        let labels = server.labels().iter().map(|(key, value)| Term::Label(key, value));
        let lists = server.status.lists.iter();
        let values = lists.flat_map(|(key, list)| list.values.iter().map(|value| Term::ListValue(key, value)));
        let has_many = values.clone().nth(MOST_INDEXED_VALUES).is_some();
        let values =
            values.take(if has_many { 0 } else { MOST_INDEXED_VALUES }).chain(has_many.then_some(Term::ManyValues));
        let terms = labels.chain(values).chain([Term::Any]);
        terms.map(|term| self.hasher.hash_one((server.namespace(), server.state(), term))).collect()
    }

    /// Sets that between them hold every match, and as few others as the index allows.
    fn shortlist(&self, namespace: &str, selector: &Selector, state: State) -> Vec<&HashSet<Key>> {
        let having = |term: Term| self.by_term.get(&self.hasher.hash_one((namespace, state, term)));
        let labels = selector.match_labels.iter().map(|(key, value)| Term::Label(key, value));
        let lists = selector.lists.iter().filter(|(_, filter)| !filter.contains_value.is_empty());
        let lists = lists.map(|(key, filter)| [Term::ListValue(key, &filter.contains_value), Term::ManyValues]);
        let lists = lists.map(|either| Vec::from_iter(either.into_iter().filter_map(having)));
        let choices = selector.match_expressions.iter().filter(|expression| expression.operator == Operator::In);
        let choices =
            choices.map(|it| Vec::from_iter(it.values.iter().filter_map(|value| having(Term::Label(&it.key, value)))));
        let shortlists = labels.chain([Term::Any]).map(|term| Vec::from_iter(having(term))).chain(lists).chain(choices);
        shortlists.min_by_key(|sets| sets.iter().map(|keys| keys.len()).sum::<usize>()).unwrap_or_default()
    }

    fn build_view(&mut self, question: &Question) -> View {
        let most_members = MOST_VIEWS_FOR_EACH_SERVER * self.servers.len().max(1000);
        while self.views.len() >= MOST_VIEWS
            || self.views.values().map(|(view, _)| view.len()).sum::<usize>() > most_members
        {
            // The namespace that asks the most different questions gives one up.
            let mut counts = HashMap::<&str, usize>::new();
            self.views.keys().for_each(|question| *counts.entry(&question.namespace).or_default() += 1);
            let claims = self.views.iter().map(|(question, (_, used))| (Reverse(counts[&*question.namespace]), *used));
            let oldest = claims.min().map(|(_, used)| used);
            self.views.retain(|_, (_, used)| Some(*used) != oldest);
        }
        let mut view = View::default();
        for key in
            self.shortlist(&question.namespace, &question.selector, question.selector.state()).into_iter().flatten()
        {
            self.servers.get(key).inspect(|server| view.add(question, key, server, &self.node_load));
        }
        view
    }
}

#[cfg(test)]
mod tests;
