//! The newest known copy of each object of one kind, from two sources that race: the watch, and the replies to our
//! own requests. Resource versions decide between them, so the cache never goes back in time. Only a list overrules
//! them, since the cluster may have been restored from a backup.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};

use super::Key;
use crate::api::Meta;

pub type Version = u128;
type Listener<K> = Box<dyn Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync>;

pub fn parse_version(text: Option<&str>) -> Version {
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn version_of(object: &impl Meta) -> Version {
    parse_version(object.meta().resource_version.as_deref())
}

struct Entry<K> {
    version: Version,
    object: Arc<K>,
    /// The era in which we learnt that it is gone. The entry stays until the watch agrees, to hold off late events.
    deleted: Option<u64>,
    /// How many lists had begun when we got this copy.
    era: u64,
}

struct State<K> {
    entries: HashMap<Key, Entry<K>>,
    /// How far each watch has come, by its namespace; "" for a watch on all.
    progress: HashMap<String, Version>,
    era: u64,
}

/// One list, from before its request until its last page.
pub struct Listing {
    era: u64,
    keys: HashSet<Key>,
}

pub struct Cache<K> {
    state: RwLock<State<K>>,
    /// Held through each change, so that listeners hear of changes in order.
    listeners: Mutex<Vec<Listener<K>>>,
}

impl<K> Entry<K> {
    fn visible(&self) -> Option<Arc<K>> {
        self.deleted.is_none().then(|| self.object.clone())
    }
}

impl<K: Meta> State<K> {
    fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.entries.get(key)?.visible()
    }

    fn put(&mut self, key: &Key, object: Arc<K>) {
        let (version, known) = (version_of(&*object), self.entries.get(key));
        if known.is_none_or(|known| known.version < version) {
            let deleted = known.filter(|known| known.object.uid() == object.uid()).and_then(|known| known.deleted);
            self.entries.insert(key.clone(), Entry { version, object, deleted, era: self.era });
        }
    }
}

impl<K: Meta> Cache<K> {
    pub fn new() -> Self {
        let state = State { entries: HashMap::new(), progress: HashMap::new(), era: 0 };
        Self { state: RwLock::new(state), listeners: Mutex::default() }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.state.read().get(key)
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.state.read().entries.values().filter_map(Entry::visible).collect()
    }

    pub fn subscribe(&self, listener: Listener<K>) {
        let mut listeners = self.listeners.lock();
        self.all().iter().for_each(|object| listener(None, Some(object)));
        listeners.push(listener);
    }

    fn change(&self, key: &Key, edit: impl FnOnce(&mut State<K>)) {
        let listeners = self.listeners.lock();
        let (old, new) = {
            let mut state = self.state.write();
            let old = state.get(key);
            edit(&mut state);
            (old, state.get(key))
        };
        if old.as_ref().map(Arc::as_ptr) != new.as_ref().map(Arc::as_ptr) {
            listeners.iter().for_each(|listener| listener(old.as_ref(), new.as_ref()));
        }
    }

    /// The watch showed this object.
    pub fn watched(&self, object: Arc<K>) {
        let key = Key::of(&*object);
        self.change(&key, |state| state.put(&key, object));
    }

    /// The watch showed that the object was gone at `version`.
    pub fn watched_deletion(&self, key: &Key, version: Version) {
        self.change(key, |state| {
            if state.entries.get(key).is_some_and(|entry| entry.version <= version) {
                state.entries.remove(key);
            }
        });
    }

    /// The watch on `scope` has shown everything up to `version`.
    pub fn advance(&self, scope: &str, version: Version) {
        self.state.write().progress.insert(scope.into(), version);
    }

    /// A list is about to be asked for. What it shows is newer than all that we knew before, whatever the versions say.
    pub fn begin_list(&self) -> Listing {
        let mut state = self.state.write();
        state.era += 1;
        Listing { era: state.era, keys: HashSet::new() }
    }

    pub fn listed(&self, listing: &mut Listing, object: Arc<K>) {
        let key = Key::of(&*object);
        self.change(&key, |state| {
            let is_void = |known: &Entry<K>| {
                known.deleted.is_some_and(|era| era < listing.era)
                    || (known.era < listing.era && known.version > version_of(&*object))
            };
            if state.entries.get(&key).is_some_and(is_void) {
                state.entries.remove(&key);
            }
            state.put(&key, object);
        });
        listing.keys.insert(key);
    }

    /// The list of `scope` is complete, at `version`. Objects that we have written since stay.
    pub fn end_list(&self, listing: Listing, scope: &str, version: Version) {
        self.advance(scope, version);
        let is_gone = |(key, entry): &(&Key, &Entry<K>)| {
            (scope.is_empty() || key.namespace() == scope)
                && !listing.keys.contains(key)
                && (entry.era < listing.era || entry.version <= version)
        };
        let gone: Vec<Key> = self.state.read().entries.iter().filter(is_gone).map(|(key, _)| key.clone()).collect();
        gone.iter().for_each(|key| self.watched_deletion(key, Version::MAX));
    }

    /// Replaces the copy of an object by one of the same version.
    pub fn revise(&self, key: &Key, revise: impl FnOnce(&mut Arc<K>)) {
        let Some(mut object) = self.get(key) else { return };
        revise(&mut object);
        self.change(key, |state| _ = state.entries.get_mut(key).map(|entry| entry.object = object));
    }

    /// The API server answered one of our requests with this object.
    pub fn replied(&self, object: Arc<K>) {
        let key = Key::of(&*object);
        self.change(&key, |state| {
            // Behind the watch, a reply could only bring back an object that has since been deleted.
            let progress = state.progress.get(key.namespace()).or(state.progress.get(""));
            if progress.is_some_and(|progress| *progress < version_of(&*object)) {
                state.put(&key, object);
            }
        });
    }

    /// A reply showed that this object no longer exists.
    pub fn replied_gone(&self, object: &K) {
        let key = Key::of(object);
        self.change(&key, |state| {
            if let Some(entry) = state.entries.get_mut(&key).filter(|entry| entry.object.uid() == object.uid()) {
                entry.deleted = Some(state.era);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Pod;

    fn pod(name: &str, uid: &str, version: Version) -> Arc<Pod> {
        let metadata = serde_json::json!({"name": name, "uid": uid, "resourceVersion": version.to_string()});
        Arc::new(Pod { metadata: serde_json::from_value(metadata).unwrap(), ..Default::default() })
    }

    fn listed_at(version: Version) -> Cache<Pod> {
        let cache = Cache::new();
        cache.end_list(cache.begin_list(), "", version);
        cache
    }

    fn shown(cache: &Cache<Pod>, name: &str) -> Option<Version> {
        cache.get(&Key::new("", name)).map(|pod| version_of(&*pod))
    }

    #[test]
    fn our_write_shows_at_once_and_a_late_event_does_not_undo_it() {
        let cache = listed_at(1);
        cache.replied(pod("a", "1", 5));
        cache.watched(pod("a", "1", 3));
        assert_eq!(shown(&cache, "a"), Some(5));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let cache = listed_at(1);
        cache.watched(pod("a", "1", 2));
        cache.watched_deletion(&Key::new("", "a"), 3);
        cache.advance("", 3);
        cache.replied(pod("a", "1", 2));
        assert_eq!(shown(&cache, "a"), None);
    }

    #[test]
    fn our_deletion_hides_the_object_from_late_events_but_not_its_successor() {
        let cache = listed_at(1);
        cache.watched(pod("a", "1", 2));
        cache.replied_gone(&pod("a", "1", 2));
        cache.watched(pod("a", "1", 3));
        assert_eq!(shown(&cache, "a"), None);
        cache.replied(pod("a", "2", 5));
        cache.watched_deletion(&Key::new("", "a"), 4);
        assert_eq!(shown(&cache, "a"), Some(5));
    }

    #[test]
    fn a_relist_reports_what_vanished_and_keeps_what_we_made_meanwhile() {
        let (cache, removed) = (listed_at(1), Arc::new(Mutex::new(Vec::new())));
        let log = removed.clone();
        cache.subscribe(Box::new(move |old, new| log.lock().extend(old.filter(|_| new.is_none()).cloned())));
        cache.watched(pod("vanished", "1", 2));
        let listing = cache.begin_list();
        cache.replied(pod("made", "2", 11));
        cache.end_list(listing, "", 10);
        assert_eq!(*removed.lock(), [pod("vanished", "1", 2)]);
        assert_eq!(shown(&cache, "made"), Some(11));
    }

    #[test]
    fn an_object_that_a_restore_took_does_not_hide_a_later_one_of_its_name() {
        let cache = listed_at(50);
        cache.watched(pod("a", "1", 95));
        let listing = cache.begin_list();
        cache.replied_gone(&pod("a", "1", 95));
        cache.end_list(listing, "", 10);
        cache.watched(pod("a", "2", 11));
        assert_eq!(shown(&cache, "a"), Some(11));
    }

    #[test]
    fn a_cluster_restored_from_backup_replaces_newer_copies() {
        // By the time of the list, the cluster's version may be behind ours or past it again.
        for version in [10, 90] {
            let cache = listed_at(50);
            [pod("a", "1", 50), pod("later", "2", 95), pod("hidden", "3", 8)]
                .into_iter()
                .for_each(|pod| cache.watched(pod));
            cache.replied_gone(&pod("hidden", "3", 8));
            let mut listing = cache.begin_list();
            [pod("a", "1", 9), pod("hidden", "3", 8)].into_iter().for_each(|pod| cache.listed(&mut listing, pod));
            cache.end_list(listing, "", version);
            assert_eq!(["a", "later", "hidden"].map(|name| shown(&cache, name)), [Some(9), None, Some(8)]);
        }
    }
}
