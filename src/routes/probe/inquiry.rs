//! From answers to a finding. Nothing is known of what a game answers, so each answer is compared with the proxy's
//! for a server that does not exist, and if need be with the pod's own.

use std::{collections::HashSet, net::SocketAddr, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Finding, Proof, Question,
    answer::{Answer, NOBODY, Reply, Request},
};
use crate::routes::{
    Reason, certificate,
    claim::parent,
    proxies::{Site, Way},
    route::Host,
};

/// Some proxies answer alike for a closed port and for endpoints that they have yet to load. This rules out the second.
const ENDPOINTS_LOAD: Duration = Duration::from_secs(5);
/// A game may answer exactly as its host does with no route. Then only time is evidence.
const ROUTE_LOADS: Duration = Duration::from_secs(9);

/// The network, as an inquiry sees it.
pub trait World: Sync {
    fn ask(&self, request: &Request) -> impl Future<Output = Answer> + Send;
    /// As `ask`, but a recent answer will do.
    fn recall(&self, control: &Request) -> impl Future<Output = Answer> + Send;
    fn ways(&self, site: &Site, is_tls: bool) -> Vec<Way>;
    fn replicas(&self, way: &Way) -> impl Future<Output = Result<Vec<SocketAddr>, String>> + Send;
    fn is_busy(&self, site: &Site) -> bool;
}

/// What one replica, or all, showed for one host.
enum Outcome {
    /// It spoke no HTTP, for this reason.
    Unreached(Reason),
    /// It sends every plain request to HTTPS.
    OnlyTls,
    Found(Finding),
}

pub struct Inquiry<'a, W> {
    world: &'a W,
    question: &'a Question,
    began: Instant,
    /// The replicas and hosts that need not be asked again.
    proven: Mutex<HashSet<Request>>,
    /// The pod's own answer, and until when it will do.
    own: Mutex<Option<(Answer, Instant)>>,
}

fn failing(reason: Reason) -> Outcome {
    Outcome::Found(Finding::Failing(reason))
}

impl Finding {
    fn rank(&self) -> u8 {
        match self {
            Self::Failing(_) => 0,
            Self::Loaded(_) => 1,
            Self::Proven => 2,
        }
    }
}

impl<'a, W: World> Inquiry<'a, W> {
    pub fn new(world: &'a W, question: &'a Question) -> Self {
        Self { world, question, began: Instant::now(), proven: Mutex::default(), own: Mutex::default() }
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub async fn attempt(&self) -> Finding {
        if self.question.is_for_pod {
            return match self.ask_pod().await {
                Answer::Refused => Finding::Loaded(Reason::PortClosed),
                Answer::Unreachable(error) => Finding::Failing(Reason::PodUnreachable { error }),
                _ => Finding::Proven,
            };
        }
        let mut worst = Finding::Proven;
        for host in &self.question.hosts {
            match self.ask_for(host).await {
                Finding::Proven => {}
                failure @ Finding::Failing(_) => return failure,
                loaded => worst = loaded,
            }
        }
        worst
    }

    async fn ask_for(&self, host: &Host) -> Finding {
        let question = self.question;
        let mut outcome = self.ask_proxy(host, question.ends_tls).await;
        let may_be_tls = match &outcome {
            Outcome::OnlyTls => true,
            Outcome::Unreached(_) | Outcome::Found(Finding::Failing(_)) => {
                question.has_secure_url && !question.ends_tls
            }
            Outcome::Found(_) => false,
        };
        if may_be_tls {
            outcome = match (self.ask_proxy(host, true).await, outcome) {
                (Outcome::Unreached(_), plain @ Outcome::Found(_)) => plain,
                (secure, _) => secure,
            };
        }
        match outcome {
            Outcome::Found(finding) => finding,
            Outcome::Unreached(reason) => Finding::Failing(reason),
            Outcome::OnlyTls => Finding::Failing(self.not_loaded(host)),
        }
    }

    /// Takes the first way by which any replica answers. One that takes no connection has no players either.
    async fn ask_proxy(&self, host: &Host, is_tls: bool) -> Outcome {
        let mut unreached = Reason::NoProxy { name: self.question.site.name.clone() };
        for way in self.world.ways(&self.question.site, is_tls) {
            let replicas = match self.world.replicas(&way).await {
                Ok(replicas) => replicas,
                Err(error) => return failing(self.unreachable(error)),
            };
            unreached = self.unreachable("it has no ready replica".into());
            let outcomes = join_all(replicas.into_iter().map(|address| self.ask_replica(address, way.is_tls, host)));
            let (mut findings, mut lacks_certificate) = (Vec::new(), None);
            for outcome in outcomes.await {
                match outcome {
                    Outcome::OnlyTls => return Outcome::OnlyTls,
                    Outcome::Found(finding) => findings.push(finding),
                    Outcome::Unreached(reason @ Reason::NoCertificate { .. }) => lacks_certificate = Some(reason),
                    Outcome::Unreached(reason) => unreached = reason,
                }
            }
            match (findings.into_iter().min_by_key(Finding::rank), lacks_certificate) {
                (Some(_), Some(reason)) => return failing(reason),
                (Some(worst), None) => return Outcome::Found(worst),
                (None, reason) => unreached = reason.unwrap_or(unreached),
            }
        }
        Outcome::Unreached(unreached)
    }

    async fn ask_replica(&self, address: SocketAddr, is_tls: bool, host: &Host) -> Outcome {
        let Question { prefix, path, .. } = self.question;
        let (name, concrete) = (self.name(host), certificate::concrete(&host.name));
        let request = Request { address, is_tls, host: concrete, path: format!("{prefix}{path}"), is_odd: false };
        if self.proven.lock().contains(&request) {
            return Outcome::Found(Finding::Proven);
        }
        let control = match prefix.is_empty() {
            true => Request { host: format!("{NOBODY}.{}", parent(&host.name)), ..request.clone() },
            false => Request { path: format!("/{NOBODY}{path}"), ..request.clone() },
        };
        let before = self.world.recall(&control).await;
        let answer = match before {
            // The same wait again would only hold up the replicas that can be reached.
            Answer::Unreachable(_) => before.clone(),
            _ => self.world.ask(&request).await,
        };
        let lost = |error: &str| self.unreachable(format!("{address}: {error}"));
        match (&answer, &before) {
            (Answer::Refused, _) => return Outcome::Unreached(lost("connection refused")),
            (Answer::Unreachable(error), _) => return Outcome::Unreached(lost(error)),
            (Answer::Closed, _) if is_tls && self.question.ends_tls => return Outcome::Unreached(uncovered(host)),
            (Answer::Closed, Answer::Closed) => return Outcome::Unreached(lost("connection closed")),
            (Answer::Silence, Answer::Silence) => return failing(lost("no answer")),
            (_, Answer::Reply(control)) if !is_tls && redirects_to_https(control, &request) => return Outcome::OnlyTls,
            // It was down a moment ago, so there is nothing to compare with.
            (_, Answer::Refused | Answer::Silence) => return self.judge_afresh(&request, &control, host).await,
            _ => {}
        }
        let is_routed = answer.stands_out(&before, &before, name)
            && answer.stands_out(&before, &self.world.ask(&control).await, name);
        self.conclude(&request, &control, &answer, is_routed, host).await
    }

    async fn judge_afresh(&self, request: &Request, control: &Request, host: &Host) -> Outcome {
        let (before, answer) = (self.world.ask(control).await, self.world.ask(request).await);
        let is_routed = answer.stands_out(&before, &self.world.ask(control).await, self.name(host));
        self.conclude(request, control, &answer, is_routed, host).await
    }

    async fn conclude(
        &self,
        request: &Request,
        control: &Request,
        answer: &Answer,
        is_routed: bool,
        host: &Host,
    ) -> Outcome {
        let proof = match answer {
            _ if is_routed => self.weigh(answer, host).await,
            Answer::Reply(reply) if self.is_disguised(request, control, reply, host).await => Some(Proof::Answers),
            _ => return failing(self.not_loaded(host)),
        };
        let shown = answer.reply().and_then(|reply| reply.certificate.as_ref()).filter(|_| self.question.ends_tls);
        if let Some(Err(reason)) = shown.map(|shown| certificate::check(shown, &host.name, uncovered(host))) {
            return failing(reason);
        }
        let said = answer.status().map_or("gives no answer".into(), |status| format!("answers {status}"));
        let reason = Reason::GameUnreached { place: self.place(host), answer: said };
        Outcome::Found(match proof {
            Some(proof) if proof >= self.question.needs => {
                self.proven.lock().insert(request.clone());
                Finding::Proven
            }
            Some(_) => Finding::Loaded(reason),
            None if self.world.is_busy(&self.question.site) => Finding::Failing(Reason::ProxyBusy),
            None => Finding::Failing(reason),
        })
    }

    /// How far a request got that the proxy has a route for. An error is the proxy's unless the pod accounts for it.
    async fn weigh(&self, answer: &Answer, host: &Host) -> Option<Proof> {
        if answer.status().is_some_and(|status| status < 500 && status != 421) {
            return Some(Proof::Answers);
        }
        let flavour = self.question.flavour;
        let has_dialled = answer.status() == Some(502) && flavour != crate::routes::Flavour::F5Nginx;
        let is_settled =
            answer.reply().is_some() && !flavour.tells_a_closed_port_apart() && self.age() > ENDPOINTS_LOAD;
        match (answer, self.ask_pod().await) {
            (Answer::Reply(reply), Answer::Reply(own)) => {
                own.resembles(reply, self.name(host)).then_some(Proof::Answers)
            }
            // The game speaks only WebSocket, and ignores or drops any other request.
            (Answer::Silence, Answer::Silence) => Some(Proof::Answers),
            (_, Answer::Closed) => (has_dialled || is_settled).then_some(Proof::Answers),
            (_, Answer::Refused | Answer::Unreachable(_)) if has_dialled => Some(Proof::Forwards),
            (_, Answer::Refused | Answer::Unreachable(_)) => is_settled.then_some(Proof::Loaded),
            _ => None,
        }
    }

    /// Whether the route is loaded though `reply` is what no route gives. A game in Go has Traefik's very 404.
    async fn is_disguised(&self, request: &Request, control: &Request, reply: &Reply, host: &Host) -> bool {
        let remembered = self.own.lock().clone().filter(|(_, until)| *until > Instant::now());
        let is_twin = match if let Some((own, _)) = remembered { own } else { self.ask_pod().await } {
            Answer::Reply(own) if own.resembles(reply, self.name(host)) => true,
            Answer::Unreachable(_) => false,
            _ => return false,
        };
        let odd = |request: &Request| Request { is_odd: true, ..request.clone() };
        if self.question.flavour.is_traefik() && self.world.recall(&odd(control)).await.status() != Some(500) {
            // The route may have come since `reply`, and lead to no game.
            return self.world.ask(&odd(request)).await.status() == Some(500)
                && self.world.ask(request).await.status() == Some(reply.status);
        }
        is_twin && self.age() > ROUTE_LOADS && !self.world.is_busy(&self.question.site)
    }

    async fn ask_pod(&self) -> Answer {
        let Question { pod, prefix, strips_prefix, path, hosts, .. } = self.question;
        let Some(address) = *pod else { return Answer::Unreachable("it is not asked".into()) };
        let path = format!("{}{path}", if *strips_prefix { "" } else { prefix });
        let host = certificate::concrete(&hosts[0].name);
        let own = self.world.ask(&Request { address, is_tls: false, host, path, is_odd: false }).await;
        *self.own.lock() = Some((own.clone(), Instant::now() + (self.age() / 2).max(Duration::from_secs(2))));
        own
    }

    /// The server's name as it stands in a request for this host.
    fn name<'b>(&'b self, host: &'b Host) -> &'b str {
        self.question.prefix.strip_prefix('/').or(host.name.split('.').next()).unwrap_or_default()
    }

    fn place(&self, host: &Host) -> String {
        format!("{}{}", host.name, self.question.prefix)
    }

    fn not_loaded(&self, host: &Host) -> Reason {
        if self.world.is_busy(&self.question.site) {
            Reason::ProxyBusy
        } else {
            Reason::NotLoaded { place: self.place(host) }
        }
    }

    fn unreachable(&self, error: String) -> Reason {
        Reason::ProxyUnreachable { name: self.question.site.name.clone(), error }
    }
}

fn uncovered(host: &Host) -> Reason {
    Reason::NoCertificate { host: host.name.clone(), secret: host.tls_secret.clone() }
}

/// A fallback page that sends unknown hosts to the studio's site is no such redirect.
fn redirects_to_https(control: &Reply, request: &Request) -> bool {
    let stays = control.location.contains(NOBODY) && control.location.contains(parent(&request.host));
    (300..400).contains(&control.status) && control.location.starts_with("https://") && stays
}

#[cfg(test)]
mod tests;
