//! Slows a set down while its new servers keep failing.
//!
//! A failed server is left in place until it reaches a certain age. So one that fails after long service is replaced
//! at once, and in a crash loop there is always one to look at.

use std::time::Duration;

use crate::{
    api::{GameServer, Meta, SignedDuration, State, Timestamp, keys},
    engine::retry::Backoff,
};

/// Whatever refused the pod, such as a quota, is unlikely to relent sooner.
const ERROR_HOLD: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// A server that outlives its hold by this much did not fail at start.
const SURVIVAL: SignedDuration = SignedDuration::from_secs(45);

pub struct CrashLoop {
    backoff: Backoff,
    hold: SignedDuration,
    rounds: u32,
    last_round: Timestamp,
    last_cause: String,
}

impl Default for CrashLoop {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_secs(2), LONGEST_HOLD);
        Self {
            backoff,
            hold: SignedDuration::ZERO,
            rounds: 0,
            last_round: Timestamp::UNIX_EPOCH,
            last_cause: String::new(),
        }
    }
}

impl CrashLoop {
    /// How much longer a failed server keeps its place.
    pub fn remaining_hold(&self, server: &GameServer, now: Timestamp) -> Duration {
        let mut remaining = self.hold - now.duration_since(server.created_at());
        if server.state() == State::Error {
            let errored_at = server.annotation(keys::ERRORED_AT).and_then(|time| time.parse().ok());
            remaining = remaining.max(ERROR_HOLD - now.duration_since(errored_at.unwrap_or(server.created_at())));
        }
        remaining.try_into().unwrap_or_default()
    }

    pub fn count_replacement(&mut self, server: &GameServer, now: Timestamp) {
        if now.duration_since(self.last_round) > self.hold + SURVIVAL {
            *self = Self::default();
        }
        let failed_young = now.duration_since(server.created_at()) <= self.hold + SURVIVAL;
        // Its siblings from the same round count once between them.
        if failed_young && self.is_from_last_round(server) && now != self.last_round {
            self.hold = self.backoff.next_delay().try_into().unwrap_or_default();
            (self.rounds, self.last_round, self.last_cause) = (self.rounds + 1, now, cause_of_failure(server).into());
        }
    }

    /// Creation times have whole seconds.
    fn is_from_last_round(&self, server: &GameServer) -> bool {
        server.created_at().as_second() >= self.last_round.as_second()
    }

    /// Why servers fail, if several rounds have, and none from the latest round has come up.
    pub fn cause<'a>(&self, mut members: impl Iterator<Item = &'a GameServer>) -> Option<&str> {
        let has_come_up = |server: &GameServer| server.is_live() && server.state() >= State::Ready;
        let is_looping =
            self.rounds > 1 && !members.any(|server| has_come_up(server) && self.is_from_last_round(server));
        is_looping.then_some(&self.last_cause)
    }
}

pub fn cause_of_failure(server: &GameServer) -> &str {
    server.problem().unwrap_or("the game stopped sending health pings")
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::api::fixtures::server;

    fn unhealthy(created_at: Timestamp) -> GameServer {
        let mut server = server("a");
        (server.metadata.creation_timestamp, server.status.state) = (Some(Time(created_at)), State::Unhealthy);
        server
    }

    #[test]
    fn the_hold_grows_with_each_round_spares_old_servers_and_is_forgotten() {
        let (mut crash_loop, start) = (CrashLoop::default(), Timestamp::from_second(1_000_000).unwrap());
        let (mut now, mut holds) = (start, Vec::new());
        for _ in 0..8 {
            let server = unhealthy(now);
            holds.push(crash_loop.remaining_hold(&server, now));
            now += holds[holds.len() - 1] + Duration::from_secs(1);
            crash_loop.count_replacement(&server, now);
            crash_loop.count_replacement(&server, now);
        }
        assert!(
            holds[0].is_zero() && holds[1] < Duration::from_secs(3) && holds[7] > Duration::from_secs(45),
            "{holds:?}"
        );
        assert!(crash_loop.remaining_hold(&unhealthy(start), now).is_zero());
        assert!(crash_loop.cause([].into_iter()).is_some());

        now += Duration::from_secs(600);
        crash_loop.count_replacement(&unhealthy(start), now);
        assert!(crash_loop.remaining_hold(&unhealthy(now), now).is_zero());
    }
}
