//! Keeps a Fleet from giving up servers that it wanted a moment ago.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

/// Sizes that were wanted, the largest and oldest first. Each but the last has the time when it stopped being wanted.
#[derive(Default)]
pub struct Peaks(VecDeque<(i32, Option<Instant>)>);

impl Peaks {
    /// The most that was wanted within `delay`. For a new leader, that begins with the Fleet's `size`.
    pub fn highest(&mut self, wanted: i32, size: i32, delay: Duration) -> i32 {
        let latest = self.0.pop_back().map_or(size, |(latest, _)| latest);
        self.0.push_back((latest, Some(Instant::now())));
        self.0.retain(|(earlier, until)| *earlier > wanted && until.is_some_and(|until| until.elapsed() < delay));
        self.0.push_back((wanted, None));
        self.0.front().map_or(wanted, |(highest, _)| *highest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_size_is_kept_for_the_delay_after_it_was_last_wanted() {
        let mut peaks = Peaks::default();
        for (lull, wanted, kept) in [(0, 0, 2), (1, 5, 5), (100, 3, 5), (30, 0, 5), (30, 0, 3), (30, 0, 0)] {
            tokio::time::advance(Duration::from_secs(lull)).await;
            assert_eq!(peaks.highest(wanted, 2, Duration::from_secs(60)), kept);
        }
    }
}
