use std::time::Duration;

use tokio::time::Instant;

/// Allows a burst of requests, and then one for each interval.
pub struct Budget {
    burst: u32,
    interval: Duration,
    /// When the whole burst will be there again.
    refilled_at: Instant,
}

impl Budget {
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, refilled_at: Instant::now() }
    }

    pub fn is_full(&self) -> bool {
        self.refilled_at <= Instant::now()
    }

    /// How long it is until any is left.
    pub fn wait(&self) -> Duration {
        self.refilled_at.saturating_duration_since(Instant::now() + self.interval * (self.burst - 1))
    }

    /// Takes all of `count` if any is left. What is overdrawn is paid back before the next request.
    pub fn take(&mut self, count: u32) -> bool {
        self.book(count, Duration::ZERO).is_some()
    }

    /// Takes a place in the line and says how long it has to wait, unless that would be over `patience`.
    pub fn book(&mut self, count: u32, patience: Duration) -> Option<Duration> {
        let now = Instant::now();
        let wait = self.wait();
        (wait <= patience).then(|| {
            self.refilled_at = now.max(self.refilled_at) + self.interval * count;
            wait
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_followed_by_one_for_each_interval_and_a_lull_saves_up_no_more() {
        let mut budget = Budget::new(3, SECOND);
        for (lull, allowed) in [(0, 3), (1, 1), (2, 2), (100, 3)] {
            tokio::time::advance(SECOND * lull).await;
            assert_eq!(budget.is_full(), allowed == 3);
            assert_eq!((0..10).filter(|_| budget.take(1)).count(), allowed);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_line_grows_no_longer_than_its_patience() {
        let mut budget = Budget::new(2, SECOND);
        assert!(budget.take(3));
        let waits = [(); 4].map(|()| budget.book(1, SECOND * 3).map(|wait| wait.as_secs()));
        assert_eq!(waits, [Some(2), Some(3), None, None]);
    }
}
