//! Ends a fight with another writer.

use std::time::Duration;

use tokio::time::Instant;

const MOST_REPAIRS: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
pub const TRUCE: Duration = Duration::from_secs(300);

/// Counts how often we have had to write the same thing again.
#[derive(Clone, Default)]
pub struct Damper {
    repairs: u32,
    window_ends: Option<Instant>,
}

impl Damper {
    /// Counts a repair. Once there have been too many, refuses it and says for how much longer it will.
    pub fn permit(&mut self) -> Result<(), Duration> {
        let now = Instant::now();
        let ends = match self.window_ends.filter(|ends| *ends > now) {
            Some(ends) => ends,
            None => {
                self.repairs = 0;
                now + WINDOW
            }
        };
        let ends = *self.window_ends.insert(if self.repairs == MOST_REPAIRS { now + TRUCE } else { ends });
        self.repairs = self.repairs.saturating_add(1);
        if self.repairs > MOST_REPAIRS { Err(ends - now) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_fight_pauses_repairs_but_occasional_ones_never_do() {
        let mut damper = Damper::default();
        assert_eq!((0..100).filter(|_| damper.permit().is_ok()).count(), MOST_REPAIRS as usize);
        tokio::time::advance(TRUCE).await;
        for _ in 0..100 {
            assert_eq!(damper.permit(), Ok(()));
            tokio::time::advance(Duration::from_secs(10)).await;
        }
    }
}
