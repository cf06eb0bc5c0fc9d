//! Who is connected to the game, by the kernel's table of sockets and its count of incoming connections.
//!
//! A short request can come and go between two looks at the table. It still raises the count, so a rise that the
//! sidecar's own ports, the pod's other ports and the kubelet's probes do not explain is a visit to the game.

use std::{collections::HashSet, io, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    attendance::Look,
    socket_table::{self as table, Phase},
};
use crate::engine::server;

/// Lets the sidecar accept those of its own connections that the kernel has already counted.
const CATCH_UP: Duration = Duration::from_millis(20);
/// The sockets of each kind that are remembered. Any more count as visits, which ends no match.
const REMEMBERED: usize = 4096;

/// Connections that the kubelet may be expected to make.
struct Probes {
    each_second: f64,
    /// One for each probe, and as many again for one that is late, or that the kubelet repeats as a container starts.
    most: f64,
    unused: f64,
}

impl Probes {
    fn with_periods(periods: &[i32]) -> Self {
        let count = periods.len() as f64;
        Self {
            each_second: periods.iter().map(|period| 1.0 / f64::from(*period)).sum(),
            most: 2.0 * count,
            unused: 2.0 * count,
        }
    }

    /// How many of `opened` connections in `time` were not probes.
    fn leave(&mut self, opened: u64, time: Duration) -> u64 {
        self.unused += self.each_second * time.as_secs_f64();
        let explained = opened.min(self.unused as u64);
        self.unused = (self.unused - explained as f64).min(self.most);
        opened - explained
    }
}

pub struct Connections {
    game_ports: Vec<u16>,
    own_ports: [u16; 3],
    probes: Probes,
    /// The sockets that the pod's other ports had at the last look, and how many they have ever had.
    others: (HashSet<u64>, u64),
    /// The game's sockets at the last look, while its first player is awaited.
    were_open: HashSet<u64>,
    /// At the last look: the time, and the most connections so far that may have been to the game.
    last: Option<(Instant, i64)>,
    /// How long that took.
    pub cost: Duration,
}

impl Connections {
    pub fn new(game_ports: Vec<u16>, own_ports: [u16; 3], probe_periods: &[i32]) -> Self {
        let probes = Probes::with_periods(probe_periods);
        let (others, were_open) = Default::default();
        Self { game_ports, own_ports, probes, others, were_open, last: None, cost: Duration::ZERO }
    }

    /// A proxy keeps idle connections, so with `awaited_for` only one that has had traffic in that time is a join.
    pub async fn look(&mut self, awaited_for: Option<Duration>) -> io::Result<Look> {
        let (began, opened) = (Instant::now(), table::ever_opened()?);
        let (mut listening, mut others, mut open) = (HashSet::new(), HashSet::new(), HashSet::new());
        let (mut players, mut has_traffic) = (0, false);
        table::visit(awaited_for.is_some(), |socket| match socket.phase {
            Phase::Listening => _ = listening.insert(socket.port),
            Phase::Open if self.game_ports.contains(&socket.port) => {
                players += 1;
                // Probes may be caught open at look after look, but no one of them twice.
                has_traffic |= socket.quiet_for < awaited_for && self.were_open.contains(&socket.id);
                open.extend((awaited_for.is_some() && open.len() < REMEMBERED).then_some(socket.id));
            }
            _ if self.game_ports.contains(&socket.port) || self.own_ports.contains(&socket.port) => {}
            _ if listening.contains(&socket.port) && others.len() < REMEMBERED => _ = others.insert(socket.id),
            _ => {}
        })?;
        if !self.own_ports.iter().all(|port| listening.contains(port)) {
            return Err(io::Error::other("it lacks even the sidecar's own sockets"));
        }
        self.others.1 += others.difference(&self.others.0).count() as u64;
        (self.others.0, self.were_open, self.cost) = (others, open, began.elapsed());

        sleep(CATCH_UP).await;
        let explained = (server::accepted() + self.others.1).cast_signed();
        // That takes in connections which came after `opened`. A start that they lowered would later look like a visit.
        let (then, most) = match self.last {
            Some(last) => last,
            None => (began, table::ever_opened()?.cast_signed() - explained),
        };
        let unexplained = opened.cast_signed() - explained;
        self.last = Some((began, most.max(unexplained)));
        let visits = self.probes.leave((unexplained - most).max(0).cast_unsigned(), began - then);
        Ok(Look { players, is_active: visits > 0 || has_traffic })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_are_never_visits_and_hide_at_most_two_requests_each() {
        for (extra, visits) in [(0, 0..=0), (1, 6..=10)] {
            let mut probes = Probes::with_periods(&[3, 10]);
            let opened = |second: u64| u64::from(second % 3 == 1) + u64::from(second % 10 == 2);
            let requests = |second: u64| if second % 100 == 50 { extra } else { 0 };
            let left = (0..1000).map(|second| probes.leave(opened(second) + requests(second), Duration::from_secs(1)));
            assert!(visits.contains(&left.sum::<u64>()));
        }
    }

    #[test]
    fn probes_that_are_repeated_or_late_at_the_start_are_no_visits() {
        let mut probes = Probes::with_periods(&[2, 3]);
        let left = [3, 0, 2, 1, 1, 0, 2].map(|opened| probes.leave(opened, Duration::from_secs(1)));
        assert_eq!(left, [0; 7]);
    }
}
