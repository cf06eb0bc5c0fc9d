//! Puts the verdict on the server: the mark `octops.io/ingress-ready`, and the label, URL and reason beside it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Decision, Link, Reason, Routes, Verdict, claims::RECHECK, survey::Survey};
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Key, Pass, Phase, Reconciler},
};

const OUTPUTS: [&str; 6] =
    [keys::INGRESS_READY, keys::URL, keys::URLS, keys::ROUTE_PROBLEM, keys::ROUTE_REASON, keys::VERIFIED_ROUTE];
/// What may be slow in a starting server is overdue sooner in one whose game is Ready.
const PATIENCE_ONCE_READY: Duration = Duration::from_secs(30);

pub struct Readiness(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for Readiness {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.wants_route()
            || pass.memory.probe.is_some()
            || pass.label(keys::ROUTABLE).is_some()
            || OUTPUTS.iter().any(|key| pass.annotation(key).is_some())
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some(Survey { decision, facts }) = pass.findings.survey.as_deref() else { return Ok(()) };
        let Decision { verdict, question, domain_question, is_provisional, verified, urls, warnings, .. } =
            decision.clone();
        // The pod's deletion comes next, and may be all that is left before the server itself goes.
        if pass.is_terminating() && pass.has_finalizer() && !facts.pod.as_ref().is_some_and(|pod| pod.is_terminating())
        {
            return Ok(());
        }
        let question = question.filter(|_| pass.is_live());
        self.0.prober.keep_asking(pass, question);
        if let Some(question) = domain_question.filter(|_| pass.is_live()) {
            self.0.prober.ask_about_domain(Key::of(&**pass), question);
        }
        let Some(verdict) = verdict else {
            OUTPUTS.iter().for_each(|key| annotate(pass, key, None));
            pass.edit().set_label(keys::ROUTABLE, None);
            return Ok(());
        };
        if !pass.is_live() {
            mark(pass, false);
            return Ok(());
        }

        warnings.into_iter().for_each(|warning| pass.warn("Suspicious", warning));
        let reported = report(pass, verdict.reason().filter(|_| !is_provisional), verdict.obstacle().is_some());
        Reason::annotations(reported.as_ref()).iter().for_each(|(key, value)| annotate(pass, key, value.as_deref()));
        verified.inspect(|version| annotate(pass, keys::VERIFIED_ROUTE, Some(version)));
        if let Some(url) = urls.first() {
            annotate(pass, keys::URL, Some(url));
            annotate(pass, keys::URLS, Some(&urls.join(",")));
        }
        match &verdict {
            Verdict::Works { .. } => mark(pass, true),
            // The label, which allocations go by, waits for proof.
            _ if is_provisional => {
                annotate(pass, keys::INGRESS_READY, Some("true"));
                pass.edit().set_label(keys::ROUTABLE, None);
            }
            Verdict::Waiting(reason)
                if [Link::Proxy, Link::Entrance].contains(&reason.link()) && is_marked_by_octops(pass) => {}
            Verdict::Waiting(_) | Verdict::Broken(_) => mark(pass, false),
        }
        Ok(())
    }
}

/// A mark that we found stays while we wait for our own evidence, so that taking over unmarks nothing.
fn is_marked_by_octops(server: &GameServer) -> bool {
    server.label(keys::ROUTABLE).is_none() && server.annotation(keys::URL).is_none()
}

/// The reason to store. A wait is worth a write only once it has had its time, or if the route worked before.
fn report(pass: &mut Pass<GameServer>, reason: Option<&Reason>, is_obstacle: bool) -> Option<Reason> {
    let earlier = pass.memory.waiting.take();
    let reason = reason?;
    if matches!(reason, Reason::Clash { .. }) {
        pass.wake_in(RECHECK);
    }
    let since = earlier.filter(|earlier| earlier.0 == reason.link()).map_or_else(crate::api::now, |earlier| earlier.1);
    pass.memory.waiting = Some((reason.link(), since));
    let is_hurried = pass.state() >= State::Ready && reason.is_the_servers_own();
    let patience = reason.patience().filter(|_| is_obstacle);
    let patience = patience.map(|patience| if is_hurried { patience.min(PATIENCE_ONCE_READY) } else { patience });
    if patience.is_none_or(|patience| pass.has_waited(since, patience)) {
        if *reason != Reason::Disabled {
            pass.warn("Failed", reason.to_string());
        }
        return Some(reason.clone());
    }
    // A new leader's probe has found nothing yet, and that is no news.
    let is_same_wait = |stored: &Reason| {
        stored.link() == reason.link()
            || (*reason == Reason::Probing
                && matches!(stored, Reason::NoCertificate { .. } | Reason::RouterUnreached { .. } | Reason::PortClosed))
    };
    let stored = Reason::stored_on(pass).filter(is_same_wait);
    stored.or_else(|| pass.annotation(keys::URL).map(|_| reason.clone()))
}

/// Edits only for a change, as the first edit copies the server.
fn annotate(pass: &mut Pass<GameServer>, key: &str, value: Option<&str>) {
    if pass.annotation(key) != value {
        pass.edit().set_annotation(key, value);
    }
}

/// A server that has never been routable has no mark at all, which saves a write.
fn mark(pass: &mut Pass<GameServer>, is_ready: bool) {
    let (label, annotation) = (pass.label(keys::ROUTABLE), pass.annotation(keys::INGRESS_READY));
    let value = if is_ready { "true" } else { "false" };
    if (label, annotation) == (Some(value), Some(value)) || (!is_ready && label.or(annotation).is_none()) {
        return;
    }
    // We always write the label with the annotation, so someone else has changed one. Octops does, while it still runs.
    if label.is_some()
        && label != annotation
        && let Err(pause) = pass.memory.mark_repairs.permit()
    {
        pass.warn("Failed", format!("something else keeps changing {}; is Octops still running?", keys::INGRESS_READY));
        pass.wake_in(pause);
        if !is_ready && pass.is_routable() {
            pass.edit().set_label(keys::ROUTABLE, value);
        }
        return;
    }
    pass.edit().set_label(keys::ROUTABLE, value);
    pass.edit().set_annotation(keys::INGRESS_READY, value);
    if is_ready {
        pass.note("Routable", format!("Players can connect at {}", pass.annotation(keys::URL).unwrap_or_default()));
    }
}
