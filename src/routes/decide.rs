//! From the facts to the wanted objects and the verdict, with no I/O and no clock.

use std::{net::SocketAddr, sync::Arc};

use super::{
    Facts, Reason, Verdict,
    backend::{BACKENDS, Backend, Signals, Target},
    endpoints,
    probe::{DomainQuestion, Finding, Proof, Question},
    router::Served,
    service,
    steps::{Step, Steps},
};
use crate::api::{GameServer, Meta, State, keys};

/// Takes the place of a verified version when the proxy has had cause to drop the route, and must be asked again.
const LAPSED: &str = "lapsed";

#[derive(Clone, Default)]
pub struct Decision {
    pub steps: Steps,
    /// `None` if the server asks for no route.
    pub verdict: Option<Verdict>,
    /// Everything that is wrong, of which the verdict has the gravest.
    pub reasons: Vec<Reason>,
    /// The route is loaded but not proven, which is enough to tell a game that waits for the mark before it listens.
    pub is_provisional: bool,
    /// What to store as the version that was last seen to work, if that changes.
    pub verified: Option<String>,
    /// Empty unless the wanted route is loaded.
    pub urls: Vec<String>,
    /// What a probe must find out.
    pub question: Option<Arc<Question>>,
    pub domain_question: Option<Arc<DomainQuestion>>,
    pub warnings: Vec<String>,
}

pub fn decide(server: &GameServer, facts: &Facts) -> Decision {
    let mut decision = Decision::default();
    let target = match &facts.reading.route {
        Some(route) => route.backend().fit(server, route.clone(), facts),
        None if server.wants_route() => Err(Reason::Annotations(facts.reading.errors.to_string())),
        None => {
            BACKENDS.iter().for_each(|backend| backend.retire(facts, &mut decision.steps));
            decision.steps.service = Step::remove(&facts.services);
            decision.steps.slice = Step::remove(&facts.own_slices);
            return decision;
        }
    };
    let stored = server.annotation(keys::VERIFIED_ROUTE).filter(|_| !facts.is_forfeit);
    decision.verified = facts.is_forfeit.then(|| LAPSED.into());
    let is_verified = |backend: &&dyn Backend| stored.is_some() && backend.version(server, facts).as_deref() == stored;
    let verified = BACKENDS.into_iter().find(is_verified);
    decision.steps = steps(server, target.as_ref().ok(), verified, facts);
    decision.judge(server, &target, verified, facts);
    decision
}

/// With no target, what there is stays, so that a typo cannot cut a match.
fn steps(server: &GameServer, target: Option<&Target>, verified: Option<&dyn Backend>, facts: &Facts) -> Steps {
    let mut steps = Steps { slice: endpoints::step(server, facts), ..Default::default() };
    let Some(target) = target else { return Steps { service: service::isolation(server, facts), ..steps } };
    let backend = target.route.backend();
    backend.build(server, target, facts, &mut steps);
    if verified.is_some_and(|verified| verified.name() == backend.name()) {
        let others = BACKENDS.iter().filter(|other| other.name() != backend.name());
        others.for_each(|other| other.retire(facts, &mut steps));
    }
    steps
}

impl Decision {
    fn judge(
        &mut self,
        server: &GameServer,
        target: &Result<Target, Reason>,
        verified: Option<&'static dyn Backend>,
        facts: &Facts,
    ) {
        let unfinished = self.steps.unfinished().filter(|_| !facts.is_dry_run);
        let flaw = target.as_ref().err().or(facts.obstacle.as_ref().filter(|_| unfinished.is_some())).cloned();
        let (target, absence) = (target.as_ref().ok(), target.iter().find_map(|target| target.absence.clone()));
        self.warnings.extend(target.iter().flat_map(|target| target.warnings.clone()));

        // Until the wanted objects are in place, the last good route keeps its mark for as long as nobody touches it.
        let built = target.filter(|_| unfinished.is_none());
        let backend_of = |target: &Target| target.route.backend();
        let backend = built.map(backend_of).or(verified).or(target.map(backend_of));
        let Signals { mut faults, doubts, needs_new_proof } =
            backend.map(|backend| backend.examine(server, facts)).unwrap_or_default();
        let is_kept = (unfinished.is_none() || server.is_routable()) && !needs_new_proof;
        let mut is_proven = verified.map(Backend::name) == backend.map(Backend::name) && verified.is_some() && is_kept;

        if server.is_network_disabled() {
            faults = vec![Reason::Disabled];
        }
        let has_lost_endpoint = |fault: &Reason| {
            matches!(fault, Reason::Disabled | Reason::NoEndpoint | Reason::PodUnready { .. } | Reason::StrayEndpoint)
        };
        // The router follows the pod itself, and the server keeps its hold on the host.
        if verified.is_some() && faults.iter().any(has_lost_endpoint) && Served::on(server).is_none() {
            self.verified = Some(LAPSED.into());
        }

        self.reasons = flaw.into_iter().chain(absence).collect();
        let despite = self.reasons.first().cloned();
        if !is_proven {
            faults.extend(doubts.into_iter().chain(facts.clash.clone()));
            faults.extend(unfinished.filter(|_| faults.is_empty()).map(Reason::Unrepaired));
            if let Some(target) = built.filter(|_| faults.is_empty() && self.reasons.is_empty()) {
                faults.extend(self.prove(server, target, facts).err());
                is_proven = faults.is_empty();
            }
        }
        faults.extend(server.not_listening().map(Reason::NotListening));
        let is_loaded = (is_proven && faults.is_empty()) || self.is_provisional;
        if let Some(target) = built.filter(|target| is_loaded && target.absence.is_none()) {
            self.urls = target.route.urls(target.ends_tls);
        }

        let works = is_proven && faults.is_empty();
        self.reasons.extend(faults);
        let gravest = self.reasons.iter().min_by_key(|reason| reason.patience()).cloned();
        self.verdict = Some(if works { Verdict::Works { despite } } else { gravest.unwrap_or(Reason::Pending).into() });
    }

    /// Looks for evidence that the proxy has this version of the route.
    fn prove(&mut self, server: &GameServer, target: &Target, facts: &Facts) -> Result<(), Reason> {
        let version = target.route.backend().version(server, facts).ok_or(Reason::Pending)?;
        for question in &target.domains {
            let finding = facts.domains.iter().find(|(asked, _)| asked == question).map(|(_, finding)| finding.clone());
            finding.unwrap_or(Err(Reason::Probing)).inspect_err(|_| self.domain_question = Some(question.clone()))?;
        }
        if let Some(question) = question(server, target, &version, facts) {
            let finding = facts.probe.as_ref().filter(|(asked, _)| **asked == question).map(|(_, finding)| finding);
            self.question = Some(question.into());
            match finding.ok_or(Reason::Probing)? {
                Finding::Proven => {}
                Finding::Loaded(reason) => {
                    self.is_provisional = server.state() < State::RequestReady;
                    return Err(reason.clone());
                }
                Finding::Failing(reason) => return Err(reason.clone()),
            }
        }
        self.verified = Some(version);
        Ok(())
    }
}

fn question(server: &GameServer, target: &Target, version: &str, facts: &Facts) -> Option<Question> {
    let (route, site) = (&target.route, target.proxy.clone()?);
    // A development server's address is its author's word, so only the proxy ever dials it.
    let pod_ip = facts.pod.as_ref().filter(|_| server.dev_address().is_none()).and_then(|pod| pod.ips().next());
    Some(Question {
        version: version.into(),
        is_change: server.annotation(keys::VERIFIED_ROUTE).is_some() && !route.is_by_router(),
        is_for_pod: route.is_by_router(),
        site,
        flavour: target.flavour,
        hosts: route.hosts.clone(),
        prefix: route.prefix.clone(),
        strips_prefix: route.strip_prefix,
        path: route.probe_path.clone(),
        ends_tls: target.ends_tls,
        has_secure_url: route.has_secure_url(),
        pod: pod_ip.and_then(|ip| Some(SocketAddr::new(ip.parse().ok()?, route.port.container_port))),
        needs: match facts.has_sidecar {
            _ if server.listens_after_allocation() => Proof::Loaded,
            true => Proof::Forwards,
            false => Proof::Answers,
        },
    })
}

#[cfg(test)]
mod tests;
