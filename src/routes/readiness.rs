//! The mark: `octops.io/ingress-ready`, and the label, URL and problem beside it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::Resource;

use super::{
    Backend, Child, HttpRoute, Route, Routes,
    damper::Damper,
    ingress::Ingress,
    keeper::{Blocked, OutOfStep, Part, current},
    plan::Plan,
    probe::Probe,
    service::Service,
    signals::{self, Wait},
};
use crate::{
    api::{GameServer, Meta, Timestamp, keys, names},
    engine::{Key, Pass, Reconciler},
};

const OUTPUTS: [&str; 5] = [keys::INGRESS_READY, keys::URL, keys::URLS, keys::ROUTE_PROBLEM, keys::VERIFIED_ROUTE];

/// Whether a route of this kind works, so that one of the other kind can go.
pub fn has_taken_over<Kind: Part>(routes: &Routes, pass: &Pass<GameServer>) -> bool {
    let (Some(route), Some(service)) = (current::<Kind>(routes, pass), current::<Service>(routes, pass)) else {
        return false;
    };
    pass.annotation(keys::VERIFIED_ROUTE) == Some(&version(routes, pass, &service, &route))
}

/// Stands for the objects that a player's request passes through, as they are now.
fn version<Kind: Part>(routes: &Routes, server: &GameServer, service: &Child<Service>, route: &Child<Kind>) -> String {
    let pod = routes.pods.of(server);
    let backend = pod.as_ref().map(|pod| pod.uid()).or(server.dev_address()).unwrap_or_default();
    let generation = route.meta().generation.unwrap_or_default();
    names::digest(&format!("{} {generation} {} {} {backend}", route.uid(), service.uid(), service.port()), 6)
}

pub struct Readiness(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for Readiness {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        match pass.findings.get() {
            Some(Plan::OptedOut) => {
                pass.label(keys::ROUTABLE).is_some() || OUTPUTS.iter().any(|key| pass.annotation(key).is_some())
            }
            plan => plan.is_some(),
        }
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if let Some(Plan::OptedOut) = pass.findings.get() {
            OUTPUTS.iter().for_each(|key| pass.edit().set_annotation(key, None));
            pass.edit().set_label(keys::ROUTABLE, None);
            return Ok(());
        }
        if !pass.is_live() {
            mark(pass, false);
            return Ok(());
        }
        let verdict = self.judge(pass);
        let fault = match (pass.findings.get(), pass.findings.get()) {
            (Some(Plan::Invalid(why)), _) | (_, Some(Blocked(why))) => Some(why.clone()),
            _ => None,
        };
        let problem = match (fault, &verdict) {
            (Some(fault), _) => {
                pass.warn("Failed", &fault);
                Some(fault)
            }
            (None, Err(wait)) => report(pass, wait),
            (None, Ok(())) => pass.memory.remove::<WaitingSince>().and(None),
        };
        if problem.as_deref() != pass.annotation(keys::ROUTE_PROBLEM) {
            pass.edit().set_annotation(keys::ROUTE_PROBLEM, problem.as_deref());
        }
        mark(pass, verdict.is_ok());
        Ok(())
    }
}

impl Readiness {
    /// Records the URL and version of a route that works.
    fn judge(&self, pass: &mut Pass<GameServer>) -> Result<(), Wait> {
        let routes = &*self.0;
        if pass.is_network_disabled() {
            // The proxy will need a moment again when the label goes.
            pass.memory.remove::<Probe>();
            pass.edit().set_annotation(keys::VERIFIED_ROUTE, None);
            return Err(Wait::for_up_to(0, format!("the label {} is set", keys::NETWORK_DISABLED)));
        }
        let not_made = |what| Wait::for_up_to(600, format!("the {what} has not been created"));
        let service = current::<Service>(routes, pass).ok_or_else(|| not_made("Service"))?;
        let target = match pass.findings.get() {
            Some(Plan::Valid(target)) if pass.findings.get::<OutOfStep>().is_none() => Some(target.clone()),
            _ => None,
        };
        let is_gateway = match &target {
            Some(target) => matches!(target.route.backend, Backend::Gateway { .. }),
            None => has_taken_over::<HttpRoute>(routes, pass),
        };
        let endpoint = signals::endpoint(routes, pass, &service);
        let (version, claims) = if is_gateway {
            let route = current::<HttpRoute>(routes, pass).ok_or_else(|| not_made("HTTPRoute"))?;
            endpoint.and(route.acceptance().map_err(|why| Wait::for_up_to(10, why)))?;
            (version(routes, pass, &service, &route), route.claims())
        } else {
            let route = current::<Ingress>(routes, pass).ok_or_else(|| not_made("Ingress"))?;
            endpoint.and(signals::certificates(routes, pass, &route))?;
            (version(routes, pass, &service, &route), route.claims())
        };
        if let Err(clash) = routes.claims.check(&claims, pass, &routes.servers) {
            pass.wake_in(Duration::from_secs(1));
            return Err(Wait::for_up_to(0, clash));
        }

        let is_verified = pass.annotation(keys::VERIFIED_ROUTE) == Some(&version);
        let Some(target) = target else {
            // The last good route stands for as long as nobody touches it.
            return is_verified.then_some(()).ok_or_else(|| Wait::for_up_to(10, "the route is waiting for a repair"));
        };
        let scheme = self.scheme(pass, &target.route);
        if is_verified {
            pass.memory.remove::<Probe>();
        } else {
            routes.prober.verify(pass, &routes.options.proxies, &target.route, scheme, &version)?;
            pass.edit().set_annotation(keys::VERIFIED_ROUTE, &*version);
        }
        let urls = target.route.urls(pass, scheme).map_err(|why| Wait::for_up_to(0, why))?;
        annotate(pass, keys::URL, &urls[0]);
        annotate(pass, keys::URLS, &urls.join(","));
        Ok(())
    }

    fn scheme(&self, server: &GameServer, route: &Route) -> &'static str {
        let ends_tls = match &route.backend {
            Backend::Ingress { .. } => route.has_tls_secret(),
            Backend::Gateway { name, namespace, section } => {
                let gateway = self.0.gateways.get(&Key::new(namespace.as_deref().unwrap_or(server.namespace()), name));
                gateway.is_some_and(|gateway| {
                    route.hosts.iter().all(|host| gateway.ends_tls(&host.name, section.as_deref()))
                })
            }
        };
        if ends_tls { "https" } else { "http" }
    }
}

#[derive(Clone)]
struct WaitingSince(String, Timestamp);

/// The reason for a wait, once it is a problem: because the route worked before, or the wait has had its time.
fn report(pass: &mut Pass<GameServer>, wait: &Wait) -> Option<String> {
    let earlier = pass.memory.remove::<WaitingSince>().filter(|WaitingSince(reason, _)| *reason == wait.reason);
    let since = earlier.map_or_else(Timestamp::now, |WaitingSince(_, since)| since);
    pass.memory.insert(WaitingSince(wait.reason.clone(), since));
    let is_overdue = pass.has_waited(since, wait.patience);
    if is_overdue && !pass.is_network_disabled() {
        pass.warn("Failed", &wait.reason);
    }
    let is_known = pass.annotation(keys::URL).is_some() || pass.annotation(keys::ROUTE_PROBLEM) == Some(&wait.reason);
    (is_overdue || is_known).then(|| wait.reason.clone())
}

/// Edits only for a change, as the first edit copies the server.
fn annotate(pass: &mut Pass<GameServer>, key: &str, value: &str) {
    if pass.annotation(key) != Some(value) {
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
    // We always write the two together, so someone else has changed one. Octops does, while it still runs.
    if label.is_some()
        && label != annotation
        && let Err(pause) = pass.memory.get_or_insert_default::<Damper>().permit()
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
