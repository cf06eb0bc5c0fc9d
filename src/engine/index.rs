use std::{collections::BTreeMap, sync::Arc};

use parking_lot::RwLock;

use super::{Key, Object, Store};

type Entries<K> = BTreeMap<(Box<str>, Key), Arc<K>>;

/// Finds a store's objects by something other than their name, without a scan.
pub struct Index<K>(Arc<RwLock<Entries<K>>>);

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Object> Index<K> {
    /// Files each object under every one of its `terms`.
    pub fn new<Terms>(store: &Store<K>, terms: impl Fn(&K) -> Terms + Send + Sync + 'static) -> Self
    where
        Terms: IntoIterator<Item = String>,
    {
        let index = Self(Arc::default());
        let entries = index.0.clone();
        store.subscribe(move |old, new| {
            let mut entries = entries.write();
            if let Some(old) = old {
                terms(old).into_iter().for_each(|term| drop(entries.remove(&(term.into(), Key::of(&**old)))));
            }
            if let Some(new) = new {
                entries.extend(terms(new).into_iter().map(|term| ((term.into(), Key::of(&**new)), new.clone())));
            }
        });
        index
    }

    /// Files each object under the uid of its controller.
    pub fn by_controller(store: &Store<K>) -> Self {
        Self::new(store, |object| object.controller().map(|owner| owner.uid.clone()))
    }

    pub fn has(&self, term: &str) -> bool {
        filed_under(&self.0.read(), term).next().is_some()
    }

    /// In order of namespace and name.
    pub fn get(&self, term: &str) -> Vec<Arc<K>> {
        filed_under(&self.0.read(), term).cloned().collect()
    }
}

fn filed_under<'a, K>(entries: &'a Entries<K>, term: &str) -> impl Iterator<Item = &'a Arc<K>> + use<'a, K> {
    // The very next term in order ends the range, so no entry inside it needs comparing.
    let (first, beyond) = (term.into(), format!("{term}\0").into());
    entries.range((first, Key::default())..(beyond, Key::default())).map(|(_, object)| object)
}
