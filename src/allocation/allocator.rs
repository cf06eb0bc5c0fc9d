//! One request, from its arrival to its outcome.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, select_all},
};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    board::{Bid, Setback},
    builds::Builds,
    cleanup, demand,
    recheck::Recheck,
    regions::Regions,
    request::Request,
    sessions::{Claim, Sessions, Standing},
    shortage::Shortage,
    writer::Writer,
};
use crate::{
    api::{GameServer, Meta, Problem, Problems, Scheduling, State, names},
    autoscaler::Autoscalers,
    engine::{ApiError, Cluster, Events, Key, Limiter, Place, Running, retry::Backoff, server},
    tickets::Keyring,
};

pub(super) const DEADLINE: Duration = Duration::from_secs(20);
/// For one namespace. All together may have twice as many.
const REQUESTS_AT_ONCE: usize = 512;
/// Likewise those that wait for a server.
const WAITING: usize = 1024;
/// Each of these holds one of the API server's own few hundred places, which sidecars and the controller need too.
const WAITING_IN_API_SERVER: usize = 32;
/// How long requests may go on waiting once this replica has been told to stop.
const LAST_CHANCE: Duration = Duration::from_secs(5);
/// Replicas that all took the very best server would keep colliding. After a collision they choose among this many.
const SPREAD: usize = 32;
const SPREAD_FOR: Duration = Duration::from_millis(250);
/// How long another request's claim may stay open before its replica is taken for dead.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no available GameServer to allocate: {}", .0.sentence())]
    NoneLeft(Shortage),
    #[error("other writers kept changing the chosen servers; try again")]
    Contention,
    #[error("{REQUESTS_AT_ONCE} allocations are already under way; try again")]
    Overloaded,
    #[error("{0} allocations are already waiting for a server; try again")]
    TooManyWaiting(usize),
    #[error("{0}")]
    Invalid(Problems),
    /// A server may have been allocated. A retry with the same session id finds it.
    #[error("{0}")]
    Unavailable(String),
}

impl From<&ApiError> for Refusal {
    fn from(error: &ApiError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::from(&error)
    }
}

/// Hears of each allocation that is no dry run.
pub type Observer = Box<dyn Fn(Outcome) + Send + Sync>;

pub struct Outcome<'a> {
    pub namespace: &'a str,
    /// The server's; or, if there is none, whatever the caller asked for.
    pub fleet: Option<&'a str>,
    /// Set for a try in another cluster.
    pub region: Option<&'a str>,
    pub scheduling: Scheduling,
    pub refusal: Option<&'a Refusal>,
    pub took: Duration,
    /// How often another writer came first.
    pub retries: usize,
}

pub struct Allocator {
    pub(super) observer: Observer,
    pub(super) regions: Regions,
    pub(super) none_left: tonic::Code,
    pub(super) builds: Builds,
    pub(super) synced: Shared<BoxFuture<'static, ()>>,
    pub(super) writer: Arc<Writer>,
    pub(super) autoscalers: Arc<Autoscalers>,
    /// Whoever runs the allocator must keep it filled.
    pub keyring: Keyring,
    recheck: Recheck,
    /// Empty for all.
    namespaces: Vec<String>,
    places: Limiter,
    /// For callers of the service, and for those who come through the API server.
    waiting_rooms: [(Limiter, usize); 2],
    stopping: CancellationToken,
    spread_until: Mutex<Instant>,
}

/// Which limit a request counts against.
#[expect(dead_code, reason = "a place is only held")]
pub(super) enum Seat {
    Working(Place),
    Waiting(Place),
}

/// Takes a request off the waitlist when dropped, as when its caller leaves.
struct Waiter<'a>(&'a Writer, &'a Arc<Request>);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.board.lock().waitlist.remove(self.1);
    }
}

enum SessionState {
    Allocated(Arc<GameServer>),
    Free { old_claim: Option<Arc<Claim>> },
}

impl Allocator {
    /// `home` is Stadion's own namespace.
    pub fn new(
        cluster: &mut Cluster,
        autoscalers: &Arc<Autoscalers>,
        home: &str,
        regions: Regions,
        none_left: tonic::Code,
        observer: Observer,
    ) -> Arc<Self> {
        let sets = &autoscalers.fleets.sets;
        let sessions = Sessions::new(cluster, sets.lifecycle.servers.clone(), home);
        let writer = Writer::new(sessions.clone(), autoscalers.clone(), cluster.events.clone());
        demand::start(writer.clone(), autoscalers.clone());
        Arc::new(Self {
            observer,
            regions,
            none_left,
            builds: Builds::new(sessions.clone(), &sets.store),
            synced: cluster.synced().boxed().shared(),
            recheck: Recheck::new(sessions.servers, cluster.sender.clone()),
            writer,
            autoscalers: autoscalers.clone(),
            keyring: Keyring::default(),
            waiting_rooms: [WAITING, WAITING_IN_API_SERVER].map(|most| (Limiter::new(most, 2 * most), most)),
            stopping: CancellationToken::new(),
            namespaces: cluster.namespaces.clone(),
            places: Limiter::new(REQUESTS_AT_ONCE, 2 * REQUESTS_AT_ONCE),
            spread_until: Mutex::new(Instant::now()),
        })
    }

    /// Soon ends every wait, so that its caller can ask another replica.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Removes the claims of sessions that are over.
    pub fn controller(&self, events: Events) -> Box<dyn Running> {
        Box::new(cleanup::claim_controller(&self.writer.sessions, &self.builds, events))
    }

    /// Every well-formed request passes through here, whichever way it came.
    pub(super) async fn allocate(&self, request: Request) -> Result<GameServer, Refusal> {
        let (mut request, began) = (Arc::new(request), Instant::now());
        let mut retries = 0;
        let outcome = self.allocate_in_time(&mut request, &mut retries).await;
        let fleet = outcome.as_ref().map_or(request.fleet_asked_for(), GameServer::fleet_name);
        let result = outcome.as_ref().map_or_else(ToString::to_string, |server| server.name().into());
        debug!(namespace = request.namespace, fleet, took = ?began.elapsed(), request.is_dry_run, "allocation: {result}");
        if !request.is_dry_run {
            let (namespace, scheduling, refusal) = (&request.namespace, request.scheduling, outcome.as_ref().err());
            (self.observer)(Outcome {
                namespace,
                fleet,
                region: None,
                scheduling,
                refusal,
                took: began.elapsed(),
                retries,
            });
        }
        outcome
    }

    async fn allocate_in_time(&self, request: &mut Arc<Request>, setbacks: &mut usize) -> Result<GameServer, Refusal> {
        self.check_namespace(&request.namespace).map_err(|problem| Refusal::Invalid(problem.into()))?;
        let place = self.places.of(&request.namespace).try_enter().ok_or(Refusal::Overloaded)?;
        let patience = DEADLINE + request.wait.unwrap_or_default();
        let work = async {
            self.synced.clone().await;
            Arc::get_mut(request).map(|request| self.book_room(request)).transpose()?;
            let server = self.keep_choosing(request, place, setbacks).await?;
            self.invite(request, server).await
        };
        let late =
            |_| Refusal::Unavailable(format!("the API server did not confirm an allocation within {DEADLINE:?}"));
        timeout(patience, work).await.map_err(late)?
    }

    pub(super) fn check_namespace(&self, namespace: &str) -> Result<(), Problem> {
        let message = if !names::is_dns_label(namespace) {
            "must name a namespace".into()
        } else if !self.namespaces.is_empty() && !self.namespaces.iter().any(|watched| watched == namespace) {
            format!("Stadion does not watch {namespace}: see --namespaces")
        } else {
            return Ok(());
        };
        Err(Problem { field: "namespace".into(), message })
    }

    async fn keep_choosing(
        &self,
        request: &Arc<Request>,
        place: Place,
        setbacks: &mut usize,
    ) -> Result<GameServer, Refusal> {
        let (mut seat, board) = (Seat::Working(place), &self.writer.board);
        let waits_until = Instant::now() + request.wait.filter(|_| !request.is_dry_run).unwrap_or_default();
        let mut is_last_look = false;
        loop {
            let old_claim = match self.session_state(request, is_last_look).await? {
                // Its players may come back to a match that takes no new one.
                SessionState::Allocated(server) if server.is_reachable() && !server.footing.is_node_unreachable => {
                    return Ok(Arc::unwrap_or_clone(server));
                }
                SessionState::Allocated(server) => {
                    let why = if server.is_reachable() { "is on a node that is not Ready" } else { "is not routable" };
                    return Err(Refusal::Unavailable(format!("the session's server {} {why}", server.name())));
                }
                SessionState::Free { old_claim } => old_claim,
            };
            let among = if Instant::now() < *self.spread_until.lock() { SPREAD * (1 + 7.min(*setbacks)) } else { 1 };
            let chosen = board.lock().choose(request, among);
            let Some((server, selector)) = chosen else {
                if Instant::now() < waits_until {
                    seat = self.enter_waiting_room(request, seat)?;
                    match self.wait(request, old_claim, waits_until).await {
                        Ok(server) => return Ok(server),
                        Err(Setback::Refused(refusal)) => return Err(refusal),
                        Err(Setback::Overtaken) => continue,
                    }
                }
                let mut writes = board.lock().writes_in_the_way(request);
                if !writes.is_empty() {
                    let _ = select_all(writes.iter_mut().map(|write| write.changed().boxed())).await;
                } else if is_last_look {
                    return Err(Refusal::NoneLeft(self.shortage(request)));
                } else {
                    is_last_look = !self.recheck.finds_any(request).await;
                }
                continue;
            };
            request.check_limits(&server)?;
            if request.is_dry_run {
                let mut draft = Arc::unwrap_or_clone(server);
                request.apply_to(&mut draft);
                return Ok(draft);
            }
            let (key, was_ready) = (Key::of(&*server), server.state() == State::Ready);
            let (answer, answered) = oneshot::channel();
            if board.lock().join_line(server, Bid { request: request.clone(), selector, old_claim, answer }) {
                tokio::spawn(self.writer.clone().serve_line(key.clone()));
            }
            match answered.await.unwrap_or(Err(Setback::Overtaken)) {
                Ok(server) => return Ok(server),
                Err(Setback::Refused(refusal)) => return Err(refusal),
                // Stopping between writes, the request is sure to have changed nothing.
                Err(Setback::Overtaken) if waits_until.elapsed() > DEADLINE * 3 / 4 => return Err(Refusal::Contention),
                Err(Setback::Overtaken) => (*setbacks, is_last_look) = (*setbacks + 1, false),
            }
            if was_ready && self.writer.sessions.servers.get(&key).is_some_and(|now| now.state().is_taken()) {
                *self.spread_until.lock() = Instant::now() + SPREAD_FOR;
            }
        }
    }

    /// A request to another cluster counts against the same limits as one here.
    pub(super) fn enter_for_remote(&self, request: &Request, waits: bool) -> Result<Seat, Refusal> {
        let seat = Seat::Working(self.places.of(&request.namespace).try_enter().ok_or(Refusal::Overloaded)?);
        if waits { self.enter_waiting_room(request, seat) } else { Ok(seat) }
    }

    fn enter_waiting_room(&self, request: &Request, from: Seat) -> Result<Seat, Refusal> {
        let Seat::Working(_) = from else { return Ok(from) };
        let (room, most) = &self.waiting_rooms[usize::from(request.is_through_api_server)];
        let place = room.of(&request.namespace).try_enter().ok_or(Refusal::TooManyWaiting(*most))?;
        server::step_aside();
        Ok(Seat::Waiting(place))
    }

    /// Must follow a vain choice with no pause, or it could miss a server. At `end` it gives a setback.
    async fn wait(
        &self,
        request: &Arc<Request>,
        old_claim: Option<Arc<Claim>>,
        end: Instant,
    ) -> Result<GameServer, Setback> {
        let ((answer, mut answered), waiter) = (oneshot::channel(), Waiter(&self.writer, request));
        self.writer.board.lock().waitlist.add(Bid { request: request.clone(), selector: 0, old_claim, answer });
        let setback = tokio::select! {
            answer = &mut answered => return answer.unwrap_or(Err(Setback::Overtaken)),
            () = sleep_until(end) => Setback::Overtaken,
            () = self.stopping.cancelled().then(|()| sleep(LAST_CHANCE)) => {
                Setback::Refused(Refusal::Unavailable("this replica is stopping, and allocated nothing; try again".into()))
            }
        };
        drop(waiter);
        // If it has just been given a server, that write is seen through.
        answered.await.unwrap_or(Err(setback))
    }

    /// Waits while another request for the session is under way. `must_be_sure` does without the cache.
    async fn session_state(&self, request: &Request, must_be_sure: bool) -> Result<SessionState, Refusal> {
        let Some(session) = &request.session else { return Ok(SessionState::Free { old_claim: None }) };
        let sessions = &self.writer.sessions;
        let mut backoff = Backoff::new(Duration::from_millis(10), PATIENCE / 4);
        let mut waiting_for: Option<(Arc<Claim>, Instant)> = None;
        loop {
            let claim = if must_be_sure { sessions.live_claim(session).await? } else { sessions.cached_claim(session) };
            let unless_recovered = async |old_claim| {
                let holder = sessions.recover(session, &request.namespace).await?;
                Ok(holder.map_or(SessionState::Free { old_claim }, SessionState::Allocated))
            };
            let Some(claim) = claim else { return unless_recovered(None).await };
            let server = match sessions.standing(&claim).await? {
                Standing::Held(server) => return Ok(SessionState::Allocated(server)),
                Standing::Open(server) if !request.is_dry_run => server,
                _ => return unless_recovered(Some(claim)).await,
            };
            waiting_for.take_if(|(awaited, _)| *awaited != claim);
            if waiting_for.get_or_insert((claim, Instant::now())).1.elapsed() > PATIENCE {
                self.writer.fence(&server).await?;
            }
            backoff.wait().await;
        }
    }
}
