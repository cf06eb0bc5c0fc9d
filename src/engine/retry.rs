//! How long to wait after a failure. Only this module may name the `backoff` crate, which is unmaintained.

use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff as _};

/// Delays that double, with jitter, and never give up.
#[derive(Clone, Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let mut delays = ExponentialBackoffBuilder::new();
        delays.with_initial_interval(first).with_max_interval(longest).with_multiplier(2.0);
        Self(delays.with_randomization_factor(0.2).with_max_elapsed_time(None).build())
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}

/// For one object or request: most failures pass at once, so the first few tries come fast.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(20), Duration::from_secs(20))
    }
}
