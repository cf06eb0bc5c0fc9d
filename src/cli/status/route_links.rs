//! The links from a server's annotations to its mark. The controller's own `decide` judges them, on what was read just
//! now, so the answer is right while Stadion is down too.

use std::collections::BTreeMap;

use super::{
    facts::Facts,
    links::{Fault, Finding, broken},
};
use crate::routes::{Decision, Link, Reason, Verdict, decide};

pub fn judge(facts: &Facts) -> Vec<(&'static str, Finding)> {
    let (server, reading) = (&facts.server, &facts.route.reading);
    let Some(stored) = Verdict::of(server) else {
        let finding = match reading.warnings.0.first() {
            Some(problem) => blame(&Reason::Annotations(problem.to_string())),
            None => Ok(format!("none asks for a route; players connect to {}", server.status.address)),
        };
        return vec![(name(Link::Annotations), finding)];
    };
    let mut links = BTreeMap::new();
    if let Some(route) = &reading.route {
        let claims = Vec::from_iter(route.claims().iter().map(ToString::to_string)).join(", ");
        let described = route.backend().describe(&facts.route).into_iter().chain([(Link::Annotations, claims)]);
        links.extend(described.map(|(link, detail)| (link, Ok(detail))));
    }
    links.insert(Link::Mark, stored.obstacle().map_or(Ok("routable".into()), |_| blame(&Reason::Pending)));

    // From the weakest word on each link to the strongest.
    let Decision { mut reasons, .. } = decide(server, &facts.route);
    let is_controllers_to_say =
        |reason: &Reason| matches!(reason, Reason::Probing | Reason::NoClass { .. } | Reason::NoDefaultClass);
    reasons.retain(|reason| !is_controllers_to_say(reason) || stored.obstacle() == Some(&Reason::Pending));
    links.extend(reasons.iter().rev().map(|reason| (reason.link(), blame(reason))));
    links.extend(facts.unread.iter().map(|(link, why)| (*link, Err(Fault::Unknown(why.clone())))));
    let secrets = facts.secrets.first().filter(|_| !matches!(stored.reason(), Some(Reason::CertificatePending { .. })));
    links.extend(stored.reason().into_iter().chain(secrets).map(|reason| (reason.link(), blame(reason))));
    links.into_iter().map(|(link, finding)| (name(link), finding)).collect()
}

fn blame(reason: &Reason) -> Finding {
    broken(reason, reason.advice())
}

fn name(link: Link) -> &'static str {
    match link {
        Link::Annotations => "annotations",
        Link::Service => "service",
        Link::Endpoint => "endpoint",
        Link::Listener => "listener",
        Link::Route => "route",
        Link::Router => "router",
        Link::Entrance => "entrance",
        Link::Class => "class",
        Link::Gateway => "gateway",
        Link::Tls => "tls",
        Link::Proxy => "proxy",
        Link::Mark => "mark",
    }
}
