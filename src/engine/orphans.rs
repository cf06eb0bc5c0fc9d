use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{ApiError, Index, Key, Object, Pass, Queue, Reconciler, Store};

const REMEMBERED_OWNERS: usize = 256;

/// Deletes a `K` whose `Owner` is gone. The garbage collector would, but at only 20 a second.
pub struct RemoveOrphan<K, Owner> {
    objects: Store<K>,
    owners: Store<Owner>,
    /// The uids of owners that the watch showed leaving the cache, and whether a live read has confirmed it.
    departed: Arc<Mutex<VecDeque<(String, bool)>>>,
}

impl<K: Object, Owner: Object> RemoveOrphan<K, Owner> {
    pub fn new(objects: &Store<K>, by_owner: &Index<K>, owners: &Store<Owner>, queue: &Queue) -> Self {
        let departed = Arc::<Mutex<VecDeque<_>>>::default();
        let (log, by_owner, queue) = (departed.clone(), by_owner.clone(), queue.clone());
        owners.subscribe(move |old, new| {
            let Some(gone) = old.filter(|_| new.is_none()) else { return };
            let mut log = log.lock();
            log.push_front((gone.uid().to_owned(), false));
            log.truncate(REMEMBERED_OWNERS);
            by_owner.get(gone.uid()).iter().for_each(|orphan| queue.add(Key::of(&**orphan)));
        });
        Self { objects: objects.clone(), owners: owners.clone(), departed }
    }

    /// `None` unless the object's only owner has left the cache.
    fn is_confirmed(&self, object: &K) -> Option<bool> {
        let [owner] = object.meta().owner_references.as_deref()? else { return None };
        self.departed.lock().iter().find(|(uid, _)| *uid == owner.uid).map(|(_, is_confirmed)| *is_confirmed)
    }
}

#[async_trait]
impl<K: Object + PartialEq, Owner: Object> Reconciler<K> for RemoveOrphan<K, Owner> {
    fn must_reconcile(&self, pass: &Pass<K>) -> bool {
        !pass.is_terminating() && self.is_confirmed(pass).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<K>) -> anyhow::Result<()> {
        let object = &**pass.stored();
        let (Some(key), Some(reference)) = (Key::of_controller::<Owner>(object), object.controller()) else {
            return Ok(());
        };
        if self.is_confirmed(object) != Some(true) {
            // An owner also leaves the cache when it cannot be read. That is no deletion.
            let is_gone = match self.owners.read_live(&key).await {
                Err(ApiError::Unreadable(_)) => false,
                read => read?.is_none_or(|owner| owner.uid() != reference.uid),
            };
            let mut departed = self.departed.lock();
            departed.retain(|(uid, _)| *uid != reference.uid);
            if !is_gone {
                return Ok(());
            }
            departed.push_front((reference.uid.clone(), true));
        }
        // Conditional, since `kubectl delete --cascade=orphan` first takes the reference off.
        Ok(self.objects.delete_unchanged(object).await?)
    }
}
