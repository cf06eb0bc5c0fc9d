//! Asks for the game through its proxy, since a proxy takes a moment to load a route and says nothing when it has.

use std::{str::FromStr, sync::Arc, time::Duration};

use http::{Request, Uri, header::HOST};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::JoinSet, time::Instant};

use super::{Backend, Route, signals::Wait};
use crate::{
    api::{GameServer, keys},
    engine::{Key, Pass, Queue, retry::Backoff},
};

const CONCURRENT_PROBES: usize = 32;
const DEADLINE: Duration = Duration::from_secs(2);
/// After this long a failing probe is reported, and tried less often.
const PATIENCE: Duration = Duration::from_secs(10);

/// Where the proxy of one ingress class or Gateway listens.
#[derive(Clone, Debug)]
pub struct Proxy {
    name: String,
    url: Uri,
}

impl FromStr for Proxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').and_then(|(name, url)| Some((name, url.trim().parse::<Uri>().ok()?)));
        let parts = parts.filter(|(_, url)| matches!(url.scheme_str(), Some("http" | "https")) && url.path() == "/");
        let (name, url) = parts.ok_or("expected NAME=URL, such as traefik=http://traefik.traefik.svc:80")?;
        Ok(Self { name: name.trim().into(), url })
    }
}

/// The probing of one version of a route. Dropping the last copy stops it.
#[derive(Clone)]
pub struct Probe {
    subject: String,
    /// `None` until it succeeds or is overdue.
    outcome: Arc<Mutex<Option<Result<(), String>>>>,
    _task: Arc<JoinSet<()>>,
}

pub struct Prober {
    queue: Queue,
    slots: Arc<Semaphore>,
}

impl Prober {
    pub fn new(queue: Queue) -> Self {
        Self { queue, slots: Arc::new(Semaphore::new(CONCURRENT_PROBES)) }
    }

    /// Passes if the route's proxy is not among `proxies`, or a probe of this version has reached the game.
    pub fn verify(
        &self,
        pass: &mut Pass<GameServer>,
        proxies: &[Proxy],
        route: &Route,
        scheme: &str,
        version: &str,
    ) -> Result<(), Wait> {
        let (Backend::Ingress { class: Some(name) } | Backend::Gateway { name, .. }) = &route.backend else {
            return Ok(());
        };
        let named = proxies.iter().filter(|proxy| proxy.name == *name);
        let Some(proxy) = named.min_by_key(|proxy| proxy.url.scheme_str() != Some(scheme)) else { return Ok(()) };
        let (host, path) = (route.hosts[0].name.replace('*', "probe"), format!("{}{}", route.prefix, route.probe_path));

        let subject = format!("{version} {path}");
        let running = pass.memory.remove::<Probe>().filter(|probe| probe.subject == subject);
        let probe = running.unwrap_or_else(|| {
            self.start(
                Key::of(&**pass),
                subject,
                Target { proxy: proxy.url.clone(), host, path, checks_certificate: false },
            )
        });
        let outcome = probe.outcome.lock().clone();
        pass.memory.insert(probe);
        match outcome {
            Some(outcome) => outcome.map_err(|why| Wait::for_up_to(0, why)),
            None => Err(Wait::for_up_to(600, "the proxy has not loaded the route yet")),
        }
    }

    fn start(&self, server: Key, subject: String, target: Target) -> Probe {
        let (queue, slots, outcome) = (self.queue.clone(), self.slots.clone(), Arc::new(Mutex::new(None)));
        let report = outcome.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(400));
            let began = Instant::now();
            loop {
                let attempt = {
                    let _slot = slots.acquire().await;
                    target.reach().await
                };
                let is_overdue = began.elapsed() > PATIENCE;
                if (attempt.is_ok() || is_overdue) && report.lock().replace(attempt.clone()).as_ref() != Some(&attempt)
                {
                    queue.add(server.clone());
                }
                if attempt.is_ok() {
                    return;
                }
                tokio::time::sleep(backoff.next_delay() * if is_overdue { 5 } else { 1 }).await;
            }
        });
        Probe { subject, outcome, _task: Arc::new(task) }
    }
}

struct Target {
    proxy: Uri,
    host: String,
    path: String,
    checks_certificate: bool,
}

/// Requests a server's URL by way of DNS, and with its certificate checked.
pub async fn reach_as_a_player(url: &str, probe_path: &str) -> Result<(), String> {
    let url = url.strip_prefix("ws").map_or(url.into(), |rest| format!("http{rest}"));
    let url: Uri = url.parse().map_err(|error| format!("{url} is not a URL: {error}"))?;
    let (Some(scheme), Some(authority)) = (url.scheme(), url.authority()) else {
        return Err(format!("{url} has no host"));
    };
    let proxy = format!("{scheme}://{authority}").parse().map_err(|error| format!("{url} is not a URL: {error}"))?;
    let path = format!("{}{probe_path}", url.path().trim_end_matches('/'));
    Target { proxy, host: authority.host().into(), path, checks_certificate: true }.reach().await
}

impl Target {
    async fn reach(&self) -> Result<(), String> {
        let Self { proxy, host, path, .. } = self;
        let status =
            tokio::time::timeout(DEADLINE, self.status()).await.unwrap_or_else(|_| Err(anyhow::anyhow!("timed out")));
        match status.map_err(|error| format!("no answer for {host}{path} from {proxy}: {}", error.root_cause()))? {
            // A proxy gives these by itself. Any other, such as a WebSocket server's 400 or 426, comes from the game.
            status @ (300..=399 | 404 | 421 | 500..) => Err(format!(
                "the proxy answers {status} for {host}{path}; if that is the game's own answer, set {}",
                keys::PROBE_PATH
            )),
            _ => Ok(()),
        }
    }

    /// kube's client is a plain HTTP client here: it follows no redirect, and has no credentials to send.
    async fn status(&self) -> anyhow::Result<u16> {
        let mut config = Config::new(self.proxy.clone());
        if !self.checks_certificate {
            // The question is whether the route is loaded. The certificate has a signal of its own.
            (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
        }
        (config.tls_server_name, config.default_retry) = (Some(self.host.clone()), false);
        let request = Request::get(&self.path).header(HOST, &self.host).header("user-agent", "stadion-probe");
        Ok(Client::try_from(config)?.send(request.body(Body::empty())?).await?.status().as_u16())
    }
}
