use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

type Entry<V> = (Instant, Arc<OnceCell<V>>);

/// Remembers answers for a short while. Callers that ask for the same one at once share one request.
pub struct Memo<K, V> {
    lifetime: Duration,
    entries: Mutex<HashMap<K, Entry<V>>>,
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, entries: Mutex::default() }
    }

    pub async fn get_or(&self, key: K, find: impl Future<Output = V>) -> V {
        let cell = {
            let mut entries = self.entries.lock();
            let is_fresh = |(since, _): &Entry<V>| since.elapsed() < self.lifetime;
            if !entries.get(&key).is_some_and(is_fresh) {
                entries.retain(|_, entry| is_fresh(entry));
            }
            entries.entry(key).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
        };
        cell.get_or_init(|| find).await.clone()
    }
}
