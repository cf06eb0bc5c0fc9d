//! Asks whether a domain's requests reach the router. One answer serves all of that domain's servers.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Prober, RELOAD,
    answer::{Answer, Request},
    pause,
};
use crate::{
    engine::Key,
    routes::{Reason, certificate, proxies::Site, router::GREETING},
};

/// How long a proof is good for further servers, and how long a failing question outlives the last that asked it.
const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DomainQuestion {
    pub version: String,
    pub site: Site,
    pub domain: String,
    /// One of the domain's.
    pub host: String,
    pub is_tls: bool,
    /// Players are sent to TLS, which something other than the route may end.
    pub has_secure_url: bool,
    pub secret: Option<String>,
    /// For a while after this, the proxy may answer by a route that is gone.
    pub last_change: Option<Instant>,
}

pub type DomainFinding = Result<(), Reason>;

#[derive(Default)]
struct Asking {
    finding: Option<DomainFinding>,
    waiting: HashSet<Key>,
}

#[derive(Default)]
pub struct Domains(Mutex<HashMap<Arc<DomainQuestion>, Asking>>);

impl Prober {
    pub fn finding_on(&self, question: &Arc<DomainQuestion>) -> Option<DomainFinding> {
        self.domains.0.lock().get(question)?.finding.clone()
    }

    /// Sees to it that this is being asked, and that the server gets a pass at the next finding.
    pub fn ask_about_domain(self: &Arc<Self>, server: Key, question: Arc<DomainQuestion>) {
        let begin = || {
            tokio::spawn(self.clone().pursue_domain(question.clone()));
            Asking::default()
        };
        let mut domains = self.domains.0.lock();
        let asking = domains.entry(question.clone()).or_insert_with(begin);
        if asking.finding == Some(Ok(())) { self.queue.add(server) } else { _ = asking.waiting.insert(server) }
    }

    async fn pursue_domain(self: Arc<Self>, question: Arc<DomainQuestion>) {
        if let Some(moment) = question.last_change {
            sleep_until(moment + RELOAD).await;
        }
        let (began, mut last_told) = (Instant::now(), Instant::now());
        loop {
            let finding = self.ask_entrance(&question).await;
            let is_proven = finding.is_ok();
            if let Some(asking) = self.domains.0.lock().get_mut(&question) {
                let is_news = asking.finding.replace(finding.clone()) != Some(finding);
                if is_news || last_told.elapsed() > LIFETIME {
                    if asking.waiting.is_empty() && !is_news {
                        break;
                    }
                    asking.waiting.drain().for_each(|server| self.queue.add(server));
                    last_told = Instant::now();
                }
            }
            sleep(if is_proven { LIFETIME } else { pause(began.elapsed(), 1) }).await;
            if is_proven {
                break;
            }
        }
        let ended = self.domains.0.lock().remove(&question);
        ended.into_iter().flat_map(|asking| asking.waiting).for_each(|server| self.queue.add(server));
    }

    async fn ask_entrance(&self, question: &DomainQuestion) -> DomainFinding {
        let (finding, is_redirected) = self.ask_replicas(question, question.is_tls).await;
        if finding.is_err() && !question.is_tls && (is_redirected || question.has_secure_url) {
            return self.ask_replicas(question, true).await.0.or(finding);
        }
        finding
    }

    /// Takes the first way by which any replica of the proxy answers. Also says whether one redirects to HTTPS.
    async fn ask_replicas(&self, question: &DomainQuestion, is_tls: bool) -> (DomainFinding, bool) {
        let (name, share) = (&question.site.name, self.slots.of(""));
        let unreachable = |error: String| Reason::ProxyUnreachable { name: name.clone(), error };
        let mut failure = Reason::NoProxy { name: name.clone() };
        for way in self.proxies.ways(&question.site, is_tls) {
            let replicas = self.proxies.replicas(&way).await;
            failure = unreachable(replicas.clone().err().unwrap_or("no replica takes a connection".into()));
            let ask = async |address| {
                let (host, path) = (question.host.clone(), GREETING.0.into());
                self.ask(&Request { address, is_tls: way.is_tls, host, path, is_odd: false }, &share).await
            };
            let mut answers = join_all(replicas.into_iter().flatten().map(ask)).await;
            answers.retain(|answer| !matches!(answer, Answer::Refused | Answer::Unreachable(_)));
            if !answers.is_empty() {
                let is_redirected =
                    answers.iter().filter_map(Answer::reply).any(|reply| reply.location.starts_with("https://"));
                return (answers.iter().try_for_each(|answer| question.judge(answer)), is_redirected);
            }
        }
        (Err(failure), false)
    }
}

impl DomainQuestion {
    fn judge(&self, answer: &Answer) -> DomainFinding {
        let uncovered = Reason::NoCertificate { host: self.domain.clone(), secret: self.secret.clone() };
        match answer {
            Answer::Reply(reply) if reply.body.as_deref() == Some(GREETING.1) => {
                let shown = reply.certificate.as_ref().filter(|_| self.is_tls);
                shown.map_or(Ok(()), |shown| certificate::check(shown, &self.host, uncovered))
            }
            Answer::Closed if self.is_tls => Err(uncovered),
            _ => Err(Reason::RouterUnreached { domain: self.domain.clone(), status: answer.status() }),
        }
    }
}
