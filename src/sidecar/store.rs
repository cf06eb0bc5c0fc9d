//! The ledger, shared between the calls that fill it and the tasks that empty it.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use tokio::{
    sync::{broadcast, watch},
    time::{Instant, sleep, timeout, timeout_at},
};
use tonic::Status;

use super::{
    change::{Change, Transition, reservation_end},
    ledger::{Ledger, QUEUE_LIMIT, QueueFull, Ticket},
    local,
    sockets::{Listeners, SocketTable},
};
use crate::api::{GameServer, Timestamp};

/// The longest that a call waits for the API server.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// A watcher that falls further behind skips the oldest versions.
const WATCH_BACKLOG: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Cluster,
    Local,
}

/// Whether the stored server is being kept up to date.
#[derive(Clone, Copy, PartialEq)]
enum Following {
    /// The watch may be dropped.
    Optional,
    Dropped,
    /// An SDK client waits for the watch to come back.
    Resuming,
    Needed,
}

pub struct Store {
    mode: Mode,
    ledger: watch::Sender<Ledger>,
    versions: broadcast::Sender<Arc<GameServer>>,
    following: watch::Sender<Following>,
    sockets: Option<SocketTable>,
}

impl From<QueueFull> for Status {
    fn from(_: QueueFull) -> Self {
        Status::resource_exhausted(format!("{QUEUE_LIMIT} changes are already waiting for the Kubernetes API server"))
    }
}

impl Store {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            ledger: watch::Sender::default(),
            versions: broadcast::Sender::new(WATCH_BACKLOG),
            following: watch::Sender::new(Following::Optional),
            sockets: None,
        }
    }

    pub fn watching(self, sockets: Option<SocketTable>) -> Self {
        Self { sockets, ..self }
    }

    /// `None` if they cannot be known, or the server has no route that they could matter to.
    pub fn listeners(&self) -> Option<Listeners> {
        let matters = |server: &GameServer| server.port_to_listen_on().is_some() && server.is_live();
        self.sockets.as_ref().filter(|_| self.read(|ledger| ledger.expected().is_none_or(matters)))?.read()
    }

    pub fn read<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.ledger.borrow())
    }

    /// Changes the ledger, and tells watchers if that stored a new version.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut result = None;
        self.ledger.send_modify(|ledger| {
            let before = ledger.stored().cloned();
            result = Some(edit(ledger));
            if let Some(after) =
                ledger.stored().filter(|after| before.is_none_or(|before| !Arc::ptr_eq(&before, after)))
            {
                _ = self.versions.send(after.clone());
            }
        });
        result.expect("send_modify calls its closure")
    }

    /// Waits until `find` finds something.
    pub async fn until<T>(&self, mut find: impl FnMut(&Ledger) -> Option<T>) -> T {
        let mut ledger = self.ledger.subscribe();
        loop {
            if let Some(found) = find(&ledger.borrow_and_update()) {
                return found;
            }
            _ = ledger.changed().await;
        }
    }

    pub async fn until_stored(&self, is_wanted: impl Fn(&GameServer) -> bool) -> Arc<GameServer> {
        self.until(|ledger| ledger.stored().filter(|server| is_wanted(server)).cloned()).await
    }

    pub async fn until_idle(&self) {
        self.until(|ledger| ledger.is_idle().then_some(())).await;
    }

    /// Every version from the present one on.
    pub fn versions(&self) -> impl Stream<Item = Arc<GameServer>> + Send + use<> {
        let (present, later) = self.read(|ledger| (ledger.stored().cloned(), self.versions.subscribe()));
        stream::iter(present).chain(stream::unfold(later, async |mut later| {
            loop {
                match later.recv().await {
                    Ok(server) => return Some((server, later)),
                    Err(broadcast::error::RecvError::Lagged(_)) => {}
                    Err(broadcast::error::RecvError::Closed) => return None,
                }
            }
        }))
    }

    /// The stored server for an SDK client, which from now on keeps the watch open.
    pub async fn load(&self) -> Result<Arc<GameServer>, Status> {
        self.following.send_modify(|following| match following {
            Following::Optional => *following = Following::Needed,
            Following::Dropped => *following = Following::Resuming,
            Following::Resuming | Following::Needed => {}
        });
        let loaded = async {
            self.until_following(Following::Needed).await;
            self.until_stored(|_| true).await;
        };
        _ = timeout(PATIENCE, loaded).await;
        self.read(|ledger| ledger.stored().cloned())
            .ok_or_else(|| Status::unavailable("the GameServer has not been read yet; the sidecar's log says why"))
    }

    /// Returns whether the watch may go; if so, [`Self::until_watch_needed`] says when to bring it back.
    pub fn release_watch(&self) -> bool {
        self.step_following(Following::Optional, Following::Dropped)
    }

    pub async fn until_watch_needed(&self) {
        self.until_following(Following::Resuming).await;
    }

    pub fn watch_caught_up(&self) {
        self.step_following(Following::Resuming, Following::Needed);
    }

    fn step_following(&self, from: Following, to: Following) -> bool {
        self.following.send_if_modified(|following| {
            let is_due = *following == from;
            if is_due {
                *following = to;
            }
            is_due
        })
    }

    async fn until_following(&self, wanted: Following) {
        _ = self.following.subscribe().wait_for(|following| *following == wanted).await;
    }

    pub fn submit(&self, change: Change) -> Result<Ticket, QueueFull> {
        let listeners = change.opens().then(|| self.listeners()).flatten();
        self.edit(|ledger| match self.mode {
            // Queued together, they are stored in one write, so no allocation can come between.
            Mode::Cluster => {
                listeners.map(|listeners| ledger.push(Change::Sockets(listeners))).transpose()?;
                ledger.push(change)
            }
            Mode::Local => {
                local::apply(ledger, &change);
                Ok(Ticket::default())
            }
        })
    }

    /// For a game's call. While the sidecar may not write, only an ending is taken: that has another way.
    pub fn accept(&self, change: Change) -> Result<Ticket, Status> {
        match self.read(|ledger| ledger.denial.clone()).filter(|_| !change.ends()) {
            Some(why) => Err(Status::permission_denied(format!("the sidecar may not write to its GameServer: {why}"))),
            None => Ok(self.submit(change)?),
        }
    }

    /// Submits a state change and waits for it to be stored. Past the deadline it stays queued, and the game plays on.
    pub async fn transition(&self, transition: Transition, deadline: Instant) -> Result<(), Status> {
        let ticket = self.accept(Change::State(transition))?;
        if timeout_at(deadline, self.until(|ledger| ledger.is_settled(ticket).then_some(()))).await.is_err() {
            tracing::warn!("the new state is not stored yet; the write goes on in the background");
        }
        Ok(())
    }

    /// Ends reservations on time. They are read from the server, so one made before a restart ends too.
    pub async fn expire_reservations(&self) {
        let end = |ledger: &Ledger| ledger.expected().and_then(reservation_end);
        loop {
            let until = self.until(end).await;
            let left = Timestamp::now().duration_until(until).try_into().unwrap_or_default();
            let superseded = self.until(|ledger| (end(ledger) != Some(until)).then_some(()));
            if timeout(left, superseded).await.is_err()
                && self.submit(Change::State(Transition::Expire { until })).is_err()
            {
                sleep(PATIENCE).await;
            }
        }
    }
}
