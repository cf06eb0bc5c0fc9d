//! Keeps a port's connections to a number. Refusing new ones would let idle clients shut everyone else out.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{task::AbortHandle, time::Instant};

/// When a connection last began to serve a request. Each request under way holds a copy of the inner value.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<(Arc<()>, Instant)>>);

impl Activity {
    /// The connection counts as busy until the result is dropped.
    pub fn begin(&self) -> Arc<()> {
        let mut state = self.0.lock();
        state.1 = Instant::now();
        state.0.clone()
    }

    /// Ends once a whole `period` has passed with no request.
    pub async fn until_idle_for(&self, period: Duration) {
        loop {
            let before = self.claim_to_stay();
            tokio::time::sleep(period).await;
            if self.claim_to_stay() == before && !before.0 {
                return;
            }
        }
    }

    fn claim_to_stay(&self) -> (bool, Instant) {
        let (requests, last) = &*self.0.lock();
        (Arc::strong_count(requests) > 1, *last)
    }
}

pub struct Crowd {
    most: usize,
    connections: Vec<(Activity, AbortHandle)>,
}

impl Crowd {
    pub fn new(most: usize) -> Self {
        Self { most, connections: Vec::new() }
    }

    pub fn admit<Served: Future<Output = ()> + Send + 'static>(&mut self, serve: impl FnOnce(Activity) -> Served) {
        if self.connections.len() >= self.most.min(self.connections.capacity()) {
            self.connections.retain(|(_, task)| !task.is_finished());
        }
        let idlest = || (0..self.connections.len()).min_by_key(|index| self.connections[*index].0.claim_to_stay());
        if let Some(index) = (self.connections.len() >= self.most).then(idlest).flatten() {
            self.connections.swap_remove(index).1.abort();
        }
        let activity = Activity(Arc::new(Mutex::new((Arc::new(()), Instant::now()))));
        self.connections.push((activity.clone(), tokio::spawn(Box::pin(serve(activity))).abort_handle()));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_idlest_connection_makes_room_and_a_busy_one_stays() {
        let (mut crowd, mut ends) = (Crowd::new(3), Vec::new());
        for is_busy in [true, false, false, false] {
            let (alive, end) = oneshot::channel::<()>();
            crowd.admit(async move |activity| {
                let _held = (alive, is_busy.then(|| activity.begin()));
                std::future::pending().await
            });
            ends.push(end);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let are_closed = ends.iter_mut().map(|end| end.try_recv() == Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(Vec::from_iter(are_closed), [false, true, false, false]);
    }
}
