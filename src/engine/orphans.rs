use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{ApiError, Index, Key, Object, Pass, Phase, Queue, Reconciler, Store, Subject};

/// Deletes a `K` whose `Owner` is gone. The garbage collector would, but at only 20 a second.
pub struct RemoveOrphan<K, Owner> {
    objects: Store<K>,
    owners: Store<Owner>,
    /// By uid, the owners that have left the cache before their objects, and whether a live read has confirmed it.
    departed: Arc<Mutex<HashMap<String, bool>>>,
}

impl<K: Object, Owner: Object> RemoveOrphan<K, Owner> {
    pub fn new(objects: &Store<K>, by_owner: &Index<K>, owners: &Store<Owner>, queue: &Queue) -> Self {
        let departed = Arc::<Mutex<HashMap<_, _>>>::default();
        let (log, owned, queue) = (departed.clone(), by_owner.clone(), queue.clone());
        owners.subscribe(move |old, new| {
            let Some(gone) = old.filter(|gone| new.is_none() && owned.has(gone.uid())) else { return };
            log.lock().insert(gone.uid().to_owned(), false);
            owned.get(gone.uid()).iter().for_each(|orphan| queue.add(Key::of(&**orphan)));
        });
        let (log, owned) = (departed.clone(), by_owner.clone());
        objects.subscribe(move |old, _| {
            if let Some(owner) = old.and_then(|old| old.controller())
                && log.lock().contains_key(&owner.uid)
                && !owned.has(&owner.uid)
            {
                log.lock().remove(&owner.uid);
            }
        });
        Self { objects: objects.clone(), owners: owners.clone(), departed }
    }

    /// `None` unless the object's only owner has left the cache.
    fn is_confirmed(&self, object: &K) -> Option<bool> {
        let [owner] = object.meta().owner_references.as_deref()? else { return None };
        self.departed.lock().get(&owner.uid).copied()
    }
}

#[async_trait]
impl<K: Subject, Owner: Object> Reconciler<K> for RemoveOrphan<K, Owner> {
    fn phase(&self) -> Phase {
        Phase::Act
    }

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
            if !is_gone {
                departed.remove(&reference.uid);
                return Ok(());
            }
            departed.entry(reference.uid.clone()).and_modify(|is_confirmed| *is_confirmed = true);
        }
        // Conditional, since `kubectl delete --cascade=orphan` first takes the reference off.
        Ok(self.objects.delete_unchanged(object).await?)
    }
}
