//! Follows who is playing: stores the count, and ends a match that nobody joined or that everybody has left.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{
    change::{Change, Transition},
    connections::Connections,
    ledger::Ledger,
    store::Store,
};
use crate::api::{GameServer, Gauge, Limit, Match, Meta, State, Timestamp, keys, now};

const INTERVAL: Duration = Duration::from_secs(1);
/// A large table is looked at less often, so that looking takes this fraction of a core at most.
const REST_FOR_EACH_LOOK: u32 = 500;
/// Between two writes; and between two that only change the count by less than a quarter.
const PACE: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(60));
/// Players on short requests get this long to be seen by a sidecar that was restarted.
const SETTLING: Duration = Duration::from_secs(10);
const PRESENT: &str = "present";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Look {
    pub players: u32,
    /// Someone has played since the last look, who may have left since.
    pub is_active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attendance {
    Awaited,
    Present,
    EmptySince(Timestamp),
}

impl Attendance {
    fn of(server: &GameServer) -> Self {
        server
            .annotation(keys::ATTENDANCE)
            .map_or(Self::Awaited, |text| text.parse().map_or(Self::Present, Self::EmptySince))
    }

    pub fn record_on(self, server: &mut GameServer) {
        match self {
            Self::Awaited => {}
            Self::Present => server.set_annotation(keys::ATTENDANCE, PRESENT),
            Self::EmptySince(time) => server.set_annotation(keys::ATTENDANCE, &*format!("{time:.3}")),
        }
    }

    fn after(self, look: Look, now: Timestamp) -> Self {
        match self {
            Self::Awaited if !look.is_active => self,
            _ if look.players > 0 || look.is_active => Self::Present,
            Self::EmptySince(_) => self,
            _ => Self::EmptySince(now),
        }
    }
}

/// What is remembered of one match, or of the time between two.
struct Register {
    current: Option<Match>,
    /// By this machine's clock, unless it was before the sidecar began.
    allocated_at: Timestamp,
    attendance: Attendance,
    /// No match is ended before this.
    settled_at: Timestamp,
    last_write: Timestamp,
}

impl Register {
    fn new(server: &GameServer, is_first_sight: bool, now: Timestamp) -> Self {
        let stored = server.last_allocated().max(server.match_began()).filter(|_| is_first_sight);
        Self {
            current: server.current_match(),
            allocated_at: stored.unwrap_or(now).min(now),
            attendance: Attendance::of(server),
            settled_at: if is_first_sight { now + SETTLING } else { now },
            last_write: Timestamp::UNIX_EPOCH,
        }
    }

    fn follow(&mut self, server: &GameServer, now: Timestamp) {
        let current = server.current_match();
        if current.as_ref().map(|it| &it.id) != self.current.as_ref().map(|it| &it.id) {
            *self = Self::new(server, false, now);
        } else if current != self.current {
            // More players are on their way.
            (self.current, self.allocated_at) = (current, now);
        }
    }

    /// What to submit after a look.
    fn take(&mut self, server: &GameServer, look: Look, now: Timestamp) -> Option<Change> {
        let before = self.attendance;
        if let Some(ends) = self.current.clone() {
            self.attendance = before.after(look, now);
            if server.is_ready_when_empty() && before == Attendance::Present && self.attendance != before {
                return Some(Change::State(Transition::Vacate { ends }));
            }
            if let Some(limit) = self.limit_reached(server, now).filter(|_| look.players == 0) {
                return Some(Change::State(Transition::TimeOut { ends, limit }));
            }
        }
        let attendance = self.current.as_ref().map(|current| (current.id.clone(), self.attendance));
        self.is_write_due(server, look.players, now).then(|| {
            self.last_write = now;
            Change::Census { count: look.players, attendance }
        })
    }

    fn limit_reached(&self, server: &GameServer, now: Timestamp) -> Option<Limit> {
        let limits = server.match_limits();
        let (limit, since) = match self.attendance {
            Attendance::Present => return None,
            Attendance::Awaited if limits.get(Limit::JoinTimeout).is_some() => (Limit::JoinTimeout, self.allocated_at),
            Attendance::Awaited => (Limit::IdleTimeout, self.allocated_at),
            Attendance::EmptySince(time) => (Limit::IdleTimeout, time),
        };
        // The players of a later allocation have as long to come as the first had.
        let time = limits.get(limit)?;
        let for_latest = if self.allocated_at > since { limits.get(Limit::JoinTimeout).unwrap_or(time) } else { time };
        (now >= (since + time).max(self.allocated_at + for_latest).max(self.settled_at)).then_some(limit)
    }

    fn is_write_due(&self, server: &GameServer, count: u32, now: Timestamp) -> bool {
        let (stored, shown) = (Attendance::of(server), server.connections());
        let is_large = shown.is_none_or(|shown| shown.abs_diff(count) * 4 > shown);
        let has_emptied = stored == Attendance::Present && self.attendance != stored;
        match () {
            // A sidecar that was restarted must not go by a clock that a player has stopped.
            () if self.attendance == Attendance::Present && stored != self.attendance => true,
            () if is_large || has_emptied => now >= self.last_write + PACE.0,
            () => shown != Some(count) && now >= self.last_write + PACE.1,
        }
    }
}

fn is_followed(server: &GameServer) -> bool {
    let is_in_match = server.state() == State::Allocated;
    let is_asked = server.asks_for_count() && server.state() >= State::Ready;
    server.is_live() && (is_asked || !server.match_limits().is_empty() || (is_in_match && server.is_ready_when_empty()))
}

/// Never ends. It costs nothing while the server has no limit and asks for no count.
pub async fn keep(store: &Store, own_ports: [u16; 3]) {
    let mut is_first_sight = store.until_stored(|_| true).await.state() == State::Allocated;
    // Whatever calls for a look at once.
    let subject = |ledger: &Ledger| {
        let server = ledger.expected().filter(|server| is_followed(server))?;
        Some((server.current_match(), server.named_players()))
    };
    loop {
        let server = store.until(|ledger| subject(ledger).and(ledger.expected()).cloned()).await;
        let mut register = Register::new(&server, std::mem::take(&mut is_first_sight), now());
        let mut connections = match server.gauge() {
            Ok(Gauge::Sockets(ports)) => {
                Some(Connections::new(ports, own_ports, &Vec::from_iter(server.spec.pod_outline().probe_periods())))
            }
            _ => None,
        };
        let is_named = server.gauge() == Ok(Gauge::Named);
        drop(server);
        while let Some(seen) = store.read(subject) {
            store.read(|ledger| ledger.expected().map(|server| register.follow(server, now())));
            let look = match &mut connections {
                Some(connections) => look_at(connections, &register, store).await,
                None => seen.1.filter(|_| is_named).map(|players| Look { players, is_active: players > 0 }),
            };
            // An allocation may have come during the look, which still counts for the next.
            let take = |ledger: &Ledger| {
                register.follow(ledger.expected()?, now());
                register.take(ledger.expected()?, look?, now())
            };
            // With a full queue, the next look tries again.
            _ = store.read(take).map(|change| store.submit(change));
            let rest = connections.as_ref().map_or(INTERVAL, |it| INTERVAL.max(it.cost * REST_FOR_EACH_LOOK));
            if connections.is_some() {
                sleep(rest).await;
            } else {
                _ = timeout(rest, store.until(|ledger| (subject(ledger).as_ref() != Some(&seen)).then_some(()))).await;
            }
        }
    }
}

/// `None` if the count is unknown, and then the match goes on.
async fn look_at(connections: &mut Connections, register: &Register, store: &Store) -> Option<Look> {
    let is_awaited = register.attendance == Attendance::Awaited && register.current.is_some();
    let awaited_for = is_awaited.then(|| now().duration_since(register.allocated_at).unsigned_abs());
    let report = |error: &std::io::Error| {
        let problem = format!("players cannot be counted, so no time-out ends the match: the socket table: {error}");
        _ = store.submit(Change::Problem(problem));
    };
    connections.look(awaited_for).await.inspect_err(report).ok()
}

#[cfg(test)]
mod tests;
