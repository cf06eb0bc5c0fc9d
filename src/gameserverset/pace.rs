//! Keeps status writes few while counts change fast, so that they do not slow the allocations that they report.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::engine::{Budget, Pass, Subject};

const SHARED_BURST: u32 = 20;
const SHARED_INTERVAL: Duration = Duration::from_millis(50);
/// However many others wait.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Shared by all sets, Fleets and autoscalers. The first change after a lull is written at once.
pub struct StatusPace(Mutex<Budget>);

/// When one object may next write.
#[derive(Default)]
pub struct Turn {
    /// The end of the gap after its last write.
    own: Option<Instant>,
    /// Its place among the others, once it has taken one.
    shared: Option<Instant>,
}

impl Default for StatusPace {
    fn default() -> Self {
        Self(Mutex::new(Budget::new(SHARED_BURST, SHARED_INTERVAL)))
    }
}

impl Turn {
    /// Whether [`StatusPace::allows`] is sure to say no, so that reading every server for a new status would be in vain.
    pub fn is_too_soon(&self) -> bool {
        self.own > Some(Instant::now())
    }
}

/// Where a kind's memory has its [`Turn`].
type TurnIn<K> = fn(&mut <K as Subject>::Memory) -> &mut Turn;

impl StatusPace {
    /// Whether to write now. If not, there will be a pass when it is time. `observed` is the generation in the stored
    /// status: someone waits for the answer to an edit, so that does not wait for other objects.
    pub fn allows<K: Subject>(&self, pass: &mut Pass<K>, turn: TurnIn<K>, observed: i64, servers: usize) -> bool {
        let (now, is_answer) = (Instant::now(), pass.meta().generation != Some(observed));
        let turn = turn(&mut pass.memory);
        let own = turn.own.unwrap_or(now);
        let book = || now + self.0.lock().book(1, LONGEST_WAIT).unwrap_or(LONGEST_WAIT);
        let due = if own > now || is_answer { own } else { *turn.shared.get_or_insert_with(book) };
        if due > now {
            pass.wake_in(due - now);
            return false;
        }
        let gap = Duration::from_millis(250 + 10 * servers as u64).min(Duration::from_secs(2));
        *turn = Turn { own: Some(now + gap), shared: None };
        true
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::api::GameServerSet;

    const TURN: TurnIn<GameServerSet> = |memory| &mut memory.status_turn;

    fn pass() -> Pass<GameServerSet> {
        let mut object = GameServerSet::default();
        object.metadata.generation = Some(2);
        Pass::new(object.into())
    }

    #[tokio::test(start_paused = true)]
    async fn one_object_writes_at_once_and_then_after_a_gap() {
        let (pace, mut pass) = (StatusPace::default(), pass());
        for (lull, is_allowed) in [(0, true), (1999, false), (1, true)] {
            advance(Duration::from_millis(lull)).await;
            assert_eq!(pass.memory.status_turn.is_too_soon(), !is_allowed);
            assert_eq!(pace.allows(&mut pass, TURN, 2, 1000), is_allowed);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_takes_turns_for_a_bounded_time_and_an_edit_is_answered_first() {
        let (pace, mut waiting) = (StatusPace::default(), Vec::from_iter((0..1000).map(|_| pass())));
        for (lull, left) in [(0, 980), (1, 960), (8, 800), (1, 0)] {
            advance(Duration::from_secs(lull)).await;
            waiting.retain_mut(|pass| !pace.allows(pass, TURN, 2, 10));
            assert_eq!(waiting.len(), left);
            assert!(pace.allows(&mut pass(), TURN, 1, 10));
        }
    }
}
