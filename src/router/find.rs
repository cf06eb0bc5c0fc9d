//! Which game a request is for, and whether it may go in. It waits where this replica's watch may be behind.

use std::{sync::Arc, time::Duration};

use http::{header::USER_AGENT, request::Parts, uri::Authority};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::{
    Shared,
    forward::Peer,
    gate::{self, Admission, Denial},
    outcome::{Outcome, OwnReply},
    rooms::{Wanted, client_of},
    table::Backend,
};
use crate::routes::{GREETING, PROBE_AGENT};

/// A player can be quicker than this replica's watch. So many may wait for it, for so long.
const WAITING: (usize, Duration) = (1024, Duration::from_secs(1));
/// Or for this long, given a sign that the watch is behind: a busy API server can delay it by seconds.
pub const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Destination {
    pub backend: Arc<Backend>,
    pub pod: Authority,
    pub room: Option<Wanted>,
    /// `None` if the server needs no ticket.
    pub admission: Option<Admission>,
}

enum Miss {
    Final(OwnReply),
    /// What to say if the watch brings nothing new.
    ForNow(Outcome),
    Unopened(Wanted),
}

/// One for each worker.
pub struct Finder {
    shared: Arc<Shared>,
    waiting: Semaphore,
}

impl Finder {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, waiting: Semaphore::new(WAITING.0) }
    }

    pub async fn find(&self, host: &Authority, head: &Parts, peer: &Peer) -> Result<Destination, OwnReply> {
        let is_probe = head.headers.get(USER_AGENT).is_some_and(|agent| agent == PROBE_AGENT);
        if is_probe && head.uri.path() == GREETING.0 {
            return Err(Outcome::Probe.into());
        }
        let (name, began) = (host.host().trim_end_matches('.').to_ascii_lowercase(), Instant::now());
        let (Shared { table, rooms, keyring, trusted_proxies, .. }, mut patience) = (&*self.shared, WAITING.1);
        let (mut place, mut has_opened) = (None, false);
        loop {
            let outcome = match self.look(&name, host, head) {
                Ok(destination) => return Ok(destination),
                Err(Miss::Final(reply)) => return Err(reply),
                Err(Miss::ForNow(outcome)) => outcome,
                // Its match ended as soon as it began.
                Err(Miss::Unopened(_)) if has_opened => return Err(Outcome::Unanswered.into()),
                Err(Miss::Unopened(wanted)) => {
                    Box::pin(rooms.open(wanted.room, client_of(peer, &head.headers, trusted_proxies))).await?;
                    has_opened = true;
                    continue;
                }
            };
            if began.elapsed() > WAITING.1 / 2
                && outcome != Outcome::Disabled
                && patience < LONGEST_WAIT
                && (table.may_be_behind(&name, head.uri.path(), LONGEST_WAIT)
                    || gate::has_new_ticket(keyring, head, LONGEST_WAIT))
            {
                patience = LONGEST_WAIT;
            }
            if (is_probe && outcome == Outcome::Unknown) || began.elapsed() > patience {
                return Err(outcome.into());
            }
            if place.is_none() {
                place = Some(self.waiting.try_acquire().map_err(|_| outcome)?);
            }
            sleep((began.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50))).await;
        }
    }

    fn look(&self, name: &str, host: &Authority, head: &Parts) -> Result<Destination, Miss> {
        let (Shared { table, rooms, keyring, .. }, unknown) = (&*self.shared, || Miss::ForNow(Outcome::Unknown));
        let (backend, room) = match table.find(name, head.uri.path()) {
            Some(backend) => (backend, None),
            None => {
                let wanted = rooms.wanted(name, &head.uri).ok_or_else(unknown)?.map_err(Miss::Final)?;
                match table.holder_of(&wanted.room) {
                    Some(backend) => (backend, Some(wanted)),
                    None => return Err(if wanted.is_open { Miss::Unopened(wanted) } else { unknown() }),
                }
            }
        };
        let pod = backend.pod.clone().ok_or_else(unknown)?;
        let name = room.as_ref().map(|wanted| &*wanted.room.name);
        let admission = backend.gate.as_ref().map(|gate| gate.admit(keyring, head, host, name)).transpose();
        let admission = admission.map_err(|denial| match denial {
            Denial::Final => Miss::Final(Outcome::NoTicket.into()),
            Denial::Early => Miss::ForNow(Outcome::NoTicket),
        })?;
        if backend.load.is_cut() {
            return Err(Miss::ForNow(Outcome::Disabled));
        }
        Ok(Destination { backend, pod, room, admission })
    }
}
