//! Asks the proxy whether it has a route, since it takes a while to load one and says nothing when it has.
//!
//! `answer` makes one request, `inquiry` draws conclusions from a few, and this module repeats that at a bounded pace.

mod answer;
mod domain;
mod inquiry;
mod player;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use answer::AGENT;
pub use domain::{DomainFinding, DomainQuestion};
use parking_lot::Mutex;
pub use player::reach_as_a_player;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep},
};

use self::{
    answer::{Answer, Dialler, Request},
    inquiry::{Inquiry, World},
};
use super::{
    Reason,
    flavour::Flavour,
    proxies::{Proxies, Site, Way},
    route::Host,
};
use crate::{
    api::{GameServer, State, limits},
    engine::{Budget, Key, Limiter, Memo, Pass, Queue, Share},
};

/// Each probe under way lengthens the pause of all in its namespace by this much, so that together they retry 100 times a second at most.
const PAUSE_FOR_EACH: Duration = Duration::from_millis(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// After a change, the proxy answers by the old route until it reloads. Traefik does so every two seconds.
const RELOAD: Duration = Duration::from_millis(2500);
/// A route that loads after this long says that the proxy has cleared a backlog, so the other probes try at once.
const BACKLOG: Duration = Duration::from_secs(10);
/// How long a proxy's answer for a host with no route is remembered.
const CONTROL_LIFETIME: Duration = Duration::from_secs(5);

/// How far a request is known to get. Each implies those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Proof {
    /// The proxy has the route.
    Loaded,
    /// The proxy dials the pod, whether or not the game listens yet.
    Forwards,
    /// The game is reached.
    Answers,
}

/// Everything that a probe of one version of a route depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub version: String,
    /// Whether an earlier version may still be loaded.
    pub is_change: bool,
    pub site: Site,
    pub flavour: Flavour,
    pub hosts: Vec<Host>,
    pub prefix: String,
    pub strips_prefix: bool,
    /// What to ask the game for.
    pub path: String,
    pub ends_tls: bool,
    /// Players are sent to TLS, which something other than the route may end.
    pub has_secure_url: bool,
    /// Where the game's own answer can be had.
    pub pod: Option<SocketAddr>,
    pub needs: Proof,
    /// The router needs no asking, so only the pod is.
    pub is_for_pod: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Failing(Reason),
    /// Every replica has the route, but the needed proof is lacking for this reason.
    Loaded(Reason),
    Proven,
}

/// The asking of one question. Dropping it stops that.
pub struct Probe {
    question: Arc<Question>,
    /// The server's, when we last looked.
    state: State,
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    finding: Mutex<Option<Finding>>,
    try_now: Notify,
}

impl Probe {
    pub fn finding(&self) -> Option<(Arc<Question>, Finding)> {
        Some((self.question.clone(), self.shared.finding.lock().clone()?))
    }
}

pub struct Prober {
    proxies: Arc<Proxies>,
    queue: Queue,
    dialler: Dialler,
    slots: Limiter,
    budget: Mutex<Budget>,
    controls: Memo<Request, Answer>,
    domains: domain::Domains,
    backlog_cleared: Notify,
    last_cleared: Mutex<Option<Instant>>,
}

impl Prober {
    pub fn new(proxies: Arc<Proxies>, queue: Queue) -> anyhow::Result<Arc<Self>> {
        let interval = Duration::from_secs(1) / limits::PROBES_A_SECOND;
        Ok(Arc::new(Self {
            proxies,
            queue,
            dialler: Dialler::new()?,
            slots: Limiter::new(limits::PROBES_AT_ONCE, 2 * limits::PROBES_AT_ONCE),
            budget: Mutex::new(Budget::new(limits::PROBES_AT_ONCE as u32, interval)),
            controls: Memo::new(CONTROL_LIFETIME),
            domains: Default::default(),
            backlog_cleared: Notify::new(),
            last_cleared: Mutex::default(),
        }))
    }

    /// Sees to it that this question is being asked for the server, and no other. Each new finding brings a pass.
    pub fn keep_asking(self: &Arc<Self>, pass: &mut Pass<GameServer>, question: Option<Arc<Question>>) {
        let running = pass.memory.probe.take();
        let Some(question) = question else { return };
        let mut probe = running.filter(|probe| probe.question == question).unwrap_or_else(|| {
            let (shared, mut task) = (Arc::<Shared>::default(), JoinSet::new());
            task.spawn(self.clone().pursue(Key::of(&**pass), question.clone(), shared.clone()));
            Probe { question, state: pass.state(), shared, _task: task }
        });
        if std::mem::replace(&mut probe.state, pass.state()) != pass.state() {
            probe.shared.try_now.notify_one();
        }
        pass.memory.probe = Some(probe);
    }

    async fn pursue(self: Arc<Self>, server: Key, question: Arc<Question>, shared: Arc<Shared>) {
        let world = Asker { prober: &self, share: self.slots.of(server.namespace()) };
        if question.is_change {
            sleep(RELOAD).await;
        }
        let inquiry = Inquiry::new(&world, &question);
        loop {
            // Boxed, so that a probe that only waits is small.
            let finding = Box::pin(inquiry.attempt()).await;
            if shared.finding.lock().replace(finding.clone()).as_ref() != Some(&finding) {
                self.queue.add(server.clone());
            }
            if finding == Finding::Proven {
                break;
            }
            tokio::select! {
                () = sleep(pause(inquiry.age(), world.share.users())) => {}
                () = shared.try_now.notified() => {}
                () = self.backlog_cleared.notified() => {}
            }
        }
        let mut last = self.last_cleared.lock();
        if inquiry.age() > BACKLOG && last.is_none_or(|last| last.elapsed() > BACKLOG) {
            *last = Some(Instant::now());
            self.backlog_cleared.notify_waiters();
        }
    }
}

fn pause(age: Duration, probes: usize) -> Duration {
    (age / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(PAUSE_FOR_EACH * probes as u32)
}

impl Prober {
    async fn ask(&self, request: &Request, share: &Arc<Share>) -> Answer {
        let _slot = share.enter().await;
        let wait = self.budget.lock().book(1, Duration::MAX).unwrap_or_default();
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Box::pin(self.dialler.ask(request)).await
    }
}

/// The network as one namespace may use it.
struct Asker<'a> {
    prober: &'a Prober,
    share: Arc<Share>,
}

impl World for Asker<'_> {
    async fn ask(&self, request: &Request) -> Answer {
        Box::pin(self.prober.ask(request, &self.share)).await
    }

    /// Any namespace may wait for this answer, so it waits for none's turn.
    async fn recall(&self, control: &Request) -> Answer {
        let common = self.prober.slots.of("");
        self.prober.controls.get_or(control.clone(), Box::pin(self.prober.ask(control, &common))).await
    }

    fn ways(&self, site: &Site, is_tls: bool) -> Vec<Way> {
        self.prober.proxies.ways(site, is_tls)
    }

    async fn replicas(&self, way: &Way) -> Result<Vec<SocketAddr>, String> {
        Box::pin(self.prober.proxies.replicas(way)).await
    }

    fn is_busy(&self, site: &Site) -> bool {
        self.prober.proxies.is_busy(site)
    }
}
