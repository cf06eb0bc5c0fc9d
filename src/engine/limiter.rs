//! Shares a number of places among tenants, so that one whose work hangs cannot keep the others waiting.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Tenants with nothing under way are forgotten once there are this many.
const SWEEP_ABOVE: usize = 256;

/// Each tenant has one place of its own, and takes further ones from a pool that is larger than any one may use.
pub struct Limiter {
    most_for_each: usize,
    pool: Arc<Semaphore>,
    shares: Mutex<HashMap<Box<str>, Arc<Share>>>,
}

/// One tenant's claim on a limiter.
pub struct Share {
    own: Arc<Semaphore>,
    further: Arc<Semaphore>,
    pool: Arc<Semaphore>,
}

/// Given back when dropped.
pub struct Place {
    _permits: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
    _share: Arc<Share>,
}

impl Limiter {
    pub fn new(most_for_each: usize, pool: usize) -> Self {
        Self { most_for_each, pool: Semaphore::new(pool).into(), shares: Mutex::default() }
    }

    /// A tenant is a namespace; for a port, it is the client's address.
    pub fn of(&self, tenant: &str) -> Arc<Share> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(tenant) {
            return share.clone();
        }
        if shares.len() >= SWEEP_ABOVE {
            shares.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let [own, further] = [1, self.most_for_each - 1].map(|places| Semaphore::new(places).into());
        shares.entry(tenant.into()).or_insert(Share { own, further, pool: self.pool.clone() }.into()).clone()
    }
}

impl Share {
    pub fn try_enter(self: &Arc<Self>) -> Option<Place> {
        let take = |places: &Arc<Semaphore>| places.clone().try_acquire_owned().ok();
        let further = || Some((take(&self.further)?, Some(take(&self.pool)?)));
        Some(Place { _permits: take(&self.own).map(|own| (own, None)).or_else(further)?, _share: self.clone() })
    }

    /// First come, first served.
    pub async fn enter(self: &Arc<Self>) -> Place {
        let take = async |places: &Arc<Semaphore>| places.clone().acquire_owned().await.expect("it is never closed");
        let _permits = tokio::select! {
            biased;
            own = take(&self.own) => (own, None),
            further = async { (take(&self.further).await, Some(take(&self.pool).await)) } => further,
        };
        Place { _permits, _share: self.clone() }
    }

    /// Runs work that users can make slow on another thread, since this one renews the Lease.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let place = self.enter().await;
        Ok(tokio::task::spawn_blocking(move || (work(), place).0).await?)
    }

    /// How many hold the share, or a place in it.
    pub fn users(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn no_tenant_takes_the_whole_pool_and_none_is_shut_out() {
        let limiter = Limiter::new(4, 5);
        let fill = |tenant| Vec::from_iter(std::iter::from_fn(|| limiter.of(tenant).try_enter()));
        let mut held = ["a", "b", "c"].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [4, 3, 1]);
        assert!(limiter.of("c").enter().now_or_never().is_none());
        held[0].clear();
        assert!(limiter.of("c").enter().now_or_never().is_some());

        (0..10_000).for_each(|number| drop(limiter.of(&number.to_string())));
        assert!(limiter.shares.lock().len() <= SWEEP_ABOVE && limiter.of("b").users() == 4);
    }
}
