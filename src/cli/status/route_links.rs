//! The links from a server's annotations to its mark.

use super::{
    facts::Facts,
    links::{Fault, Finding, IS_STADION_RUNNING, broken},
};
use crate::{
    api::{Meta, keys},
    routes::{Backend, Child, Route, Service},
};

pub fn judge(facts: &Facts) -> Vec<(&'static str, Finding)> {
    let (reading, server) = (&facts.reading, &facts.server);
    let Some(route) = &reading.route else {
        let finding = match (reading.errors.0.first(), reading.warnings.0.first()) {
            (Some(problem), _) | (_, Some(problem)) => {
                broken(problem, "Fix it on the server, and in its Fleet's template.")
            }
            _ => Ok(format!("none asks for a route; players connect to {}", server.status.address)),
        };
        return vec![("annotations", finding)];
    };
    let mut links = vec![
        ("annotations", Ok(route.claims().join(", "))),
        ("service", service(facts, route)),
        ("endpoint", endpoint(facts)),
    ];
    match &route.backend {
        Backend::Ingress { .. } => {
            links.extend([("route", ingress(facts, route)), ("class", class(facts))]);
            links.extend((!facts.secrets.is_empty()).then(|| ("tls", secrets(facts))));
        }
        Backend::Gateway { name, .. } => {
            links.extend([("route", http_route(facts, route)), ("gateway", gateway(facts, name))])
        }
    }
    links.push(("mark", if server.is_routable() { Ok("routable".into()) } else { unmade(facts, "not routable") }));
    links
}

/// Something that Stadion should have done. It says why not, if it knows.
fn unmade<T>(facts: &Facts, what: &str) -> Result<T, Fault> {
    match facts.server.annotation(keys::ROUTE_PROBLEM) {
        Some(problem) => broken(format!("{what}: {problem}"), "Stadion goes on by itself once that is fixed."),
        None => broken(what, IS_STADION_RUNNING),
    }
}

fn existing_service(facts: &Facts) -> Result<&Child<Service>, Fault> {
    facts.service.as_ref()?.as_ref().map_or_else(|| unmade(facts, "there is no Service"), Ok)
}

fn service(facts: &Facts, route: &Route) -> Finding {
    let service = existing_service(facts)?;
    let target = &service.port()["targetPort"];
    if *target != route.port.container_port && facts.server.dev_address().is_none() {
        return unmade(facts, &format!("it leads to port {target}, and the game is on {}", route.port.container_port));
    }
    Ok(format!("{}, to port {target}", service.name()))
}

fn endpoint(facts: &Facts) -> Finding {
    let (server, target) = (&facts.server, existing_service(facts)?.port()["targetPort"].take());
    let pod = facts.pod.as_ref()?.as_ref();
    if let Some(container) = pod.and_then(|pod| server.unready_container(pod, &target)) {
        return broken(format!("the container {container} is not ready"), "Look at its readiness probe.");
    }
    let slices = facts.slices.as_ref()?;
    let mut addresses = server.dev_address().into_iter().chain(pod.into_iter().flat_map(|pod| pod.ips()));
    let offered = addresses.find(|address| slices.iter().any(|slice| slice.offers(address, &target)));
    offered.map_or_else(
        || unmade(facts, "no EndpointSlice leads to the server"),
        |address| Ok(format!("{address}, port {target}")),
    )
}

fn serving(facts: &Facts, kind: &str, found: Option<(&str, Vec<String>)>, route: &Route) -> Finding {
    let Some((name, claims)) = found else { return unmade(facts, &format!("there is no {kind}")) };
    match route.claims().into_iter().find(|claim| !claims.contains(claim)) {
        Some(missing) => unmade(facts, &format!("the {kind} does not serve {missing}")),
        None => Ok(format!("{kind} {name}")),
    }
}

fn ingress(facts: &Facts, route: &Route) -> Finding {
    serving(facts, "Ingress", facts.ingress.as_ref()?.as_ref().map(|found| (found.name(), found.claims())), route)
}

fn http_route(facts: &Facts, route: &Route) -> Finding {
    serving(facts, "HTTPRoute", facts.http_route.as_ref()?.as_ref().map(|found| (found.name(), found.claims())), route)
}

fn class(facts: &Facts) -> Finding {
    let ingress = facts.ingress.as_ref()?.as_ref().ok_or(Fault::Unknown("there is no Ingress".into()))?;
    let name = ingress.class().unwrap_or_default();
    match facts.class.as_ref()? {
        Some(class) => Ok(format!("{name}, served by {}", class.controller_name())),
        // Some proxies serve a class by its name alone.
        None if ingress.body()["status"]["loadBalancer"]["ingress"].is_array() => {
            Ok(format!("{name}; a proxy has claimed the Ingress"))
        }
        None => broken(
            format!("there is no IngressClass {name}, and no proxy has claimed the Ingress"),
            format!("Set {} to one of: kubectl get ingressclass", keys::INGRESS_CLASS),
        ),
    }
}

fn gateway(facts: &Facts, name: &str) -> Finding {
    if facts.gateway.as_ref()?.is_none() {
        let advice =
            format!("Set {} and {} to one of: kubectl get gateway -A", keys::GATEWAY_NAME, keys::GATEWAY_NAMESPACE);
        return broken(format!("there is no Gateway {name}"), advice);
    }
    let route = facts.http_route.as_ref()?.as_ref().ok_or(Fault::Unknown("there is no HTTPRoute".into()))?;
    route.acceptance().or_else(|why| broken(why, "Check the listener's name, hostname and allowedRoutes."))?;
    Ok(format!("{name} has accepted the route"))
}

fn secrets(facts: &Facts) -> Finding {
    let advice = format!("Create it in the server's namespace, or have cert-manager do so with {}.", keys::TLS_ISSUER);
    for (name, has_certificate) in &facts.secrets {
        match has_certificate.as_ref()? {
            Some(true) => {}
            Some(false) => return broken(format!("the Secret {name} has no tls.crt"), advice),
            None => return broken(format!("there is no Secret {name}"), advice),
        }
    }
    Ok(format!("Secret {}", Vec::from_iter(facts.secrets.iter().map(|(name, _)| &**name)).join(", ")))
}
