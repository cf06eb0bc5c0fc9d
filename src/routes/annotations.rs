//! Reads a server's annotations into a [`Route`].

use std::{collections::HashSet, fmt::Display, net::IpAddr};

use super::{
    Policy, Route, Via,
    ingress::CLASS_ANNOTATION,
    pass_through::Source,
    route::{Host, Parent, scheme},
    template::{self, Fields},
    typos::{closest, misplaced_and_unknown_keys},
};
use crate::api::{AFTER_ALLOCATION, GameServer, Meta, Port, Problems, keys, limits, names, parse_bool};

pub const CLUSTER_ISSUER: &str = "cert-manager.io/cluster-issuer";

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// `None` if the server asks for no route, or if there are errors.
    pub route: Option<Route>,
    pub errors: Problems,
    /// These do not stop the route.
    pub warnings: Problems,
}

pub fn read(server: &GameServer, policy: &Policy) -> Reading {
    let reading = Reading { warnings: misplaced_and_unknown_keys(server), ..Default::default() };
    let mut reader = Reader { server, policy, reading };
    reader.reading.errors.nest("metadata", server.access_problems());
    if server.wants_route() {
        reader.reading.route = reader.route().filter(|_| reader.reading.errors.is_empty());
    } else if [keys::INGRESS_DOMAIN, keys::INGRESS_FQDN, keys::ROUTER].iter().any(|key| reader.text(key).is_some()) {
        reader.warn(keys::INGRESS_MODE, "is missing, so there is no route; set it to \"domain\" or \"path\"");
    }
    reader.reading
}

/// The hosts and the path that the annotations give to the server's name. It runs no template.
pub fn places(server: &GameServer) -> Option<(Vec<String>, String)> {
    let mut reader = Reader { server, policy: &Policy::default(), reading: Reading::default() };
    let mode = reader.mode()?;
    let hosts = reader.hosts(mode).into_iter().map(|host| host.name).collect();
    reader.reading.errors.is_empty().then(|| (hosts, mode.prefix(server)))
}

fn render_urls(template: &str, route: &Route, fields: &Fields) -> Result<[Vec<String>; 2], String> {
    let url = |ends_tls, Host { name: host, .. }: &Host| {
        let fields = fields.clone().with("Scheme", scheme(ends_tls)).with("Host", host).with("Path", &route.prefix);
        let rendered = fields.render(template)?;
        let is_url = rendered.text.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some());
        rendered.warning.map_or(Ok(()), Err)?;
        if is_url { Ok(rendered.text) } else { Err(format!("gives {:?}, which is not a URL", rendered.text)) }
    };
    let urls = |ends_tls| route.hosts.iter().map(|host| url(ends_tls, host)).collect::<Result<_, _>>();
    Ok([urls(false)?, urls(true)?])
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Domain,
    Path,
}

impl Mode {
    fn prefix(self, server: &GameServer) -> String {
        if self == Self::Path { format!("/{}", server.name()) } else { String::new() }
    }
}

struct Reader<'a> {
    server: &'a GameServer,
    policy: &'a Policy,
    reading: Reading,
}

impl<'a> Reader<'a> {
    fn fail(&mut self, key: &str, message: impl Display) {
        self.reading.errors.add(format_args!("metadata.annotations[{key}]"), message);
    }

    fn warn(&mut self, key: &str, message: impl Display) {
        self.reading.warnings.add(format_args!("metadata.annotations[{key}]"), message);
    }

    /// Trimmed. A blank value counts as none.
    fn text(&self, key: &str) -> Option<&'a str> {
        self.server.annotation(key).map(str::trim).filter(|text| !text.is_empty())
    }

    fn flag(&mut self, key: &str) -> bool {
        let text = self.text(key).unwrap_or_default();
        parse_bool(text).inspect_err(|rule| self.fail(key, format_args!("{text:?} {rule}"))).unwrap_or_default()
    }

    /// The name of another object. Those are always in lower case.
    fn name(&mut self, key: &str) -> Option<String> {
        let name = self.text(key)?.to_ascii_lowercase();
        if !names::is_dns_subdomain(&name) {
            self.fail(key, format_args!("{name:?} is not a valid name: use letters, digits, '-' and '.'"));
        }
        Some(name)
    }

    fn route(&mut self) -> Option<Route> {
        let (server, policy) = (self.server, self.policy);
        if server.dev_address().is_some_and(|address| !policy.allows_dev_address(address)) {
            self.fail(keys::DEV_ADDRESS, "gets no route, as it lies outside the controller's --dev-address-cidrs");
        }
        if template::sources(server).count() > limits::TEMPLATES {
            self.reading.errors.add("metadata", format_args!("may have at most {} templates", limits::TEMPLATES));
            return None;
        }
        let (mode, port, via, fields) = (self.mode(), self.port(), self.via(), Fields::of(server));
        self.check_listens();
        let mut hosts = mode.map(|mode| self.hosts(mode)).unwrap_or_default();
        let source = Source { server, policy, fields: &fields, hosts: &hosts, shares_hosts: mode == Some(Mode::Path) };
        let mut metadata = source.collect(keys::TO_ROUTE_PREFIX, &mut self.reading);
        let service_metadata = source.collect(keys::TO_SERVICE_PREFIX, &mut self.reading);
        if let Via::Router { .. } = via {
            let mut passed = [&metadata, &service_metadata]
                .into_iter()
                .flat_map(|all| all.labels.keys().chain(all.annotations.keys()));
            if let Some(key) = passed.find(|key| *key != CLASS_ANNOTATION) {
                self.warn(
                    keys::ROUTER,
                    format_args!("leaves no route for {key} to be passed to; set that on the domain's route"),
                );
            }
        }
        if let Via::Class(_) = via {
            // The API server refuses it beside `ingressClassName`.
            metadata.annotations.remove(CLASS_ANNOTATION);
            let has_own_issuer = metadata.annotations.keys().any(|key| key.starts_with("cert-manager.io/"));
            let issuer = self.tls(&mut hosts, mode?, has_own_issuer);
            metadata.annotations.extend(issuer.map(|issuer| (CLUSTER_ISSUER.into(), issuer)));
        }
        let mut route = Route {
            hosts,
            prefix: mode?.prefix(server),
            strip_prefix: self.flag(keys::STRIP_PATH) && mode? == Mode::Path,
            probe_path: self.probe_path(),
            custom_urls: None,
            port: port?,
            via,
            metadata,
            service_metadata,
        };
        let urls = self.text(keys::URL_TEMPLATE).map(|template| render_urls(template, &route, &fields)).transpose();
        route.custom_urls = urls.inspect_err(|message| self.fail(keys::URL_TEMPLATE, message)).ok()?;
        Some(route)
    }

    fn mode(&mut self) -> Option<Mode> {
        match self.text(keys::INGRESS_MODE).unwrap_or_default().to_ascii_lowercase().as_str() {
            "domain" => return Some(Mode::Domain),
            "path" => return Some(Mode::Path),
            other => self.fail(keys::INGRESS_MODE, format_args!("{other:?} must be \"domain\" or \"path\"")),
        }
        None
    }

    fn hosts(&mut self, mode: Mode) -> Vec<Host> {
        let (key, mode_name) =
            if mode == Mode::Domain { (keys::INGRESS_DOMAIN, "domain") } else { (keys::INGRESS_FQDN, "path") };
        let (list, mut seen) = (self.text(key).unwrap_or_default().to_lowercase(), HashSet::new());
        let entries = list.split(|c: char| c == ',' || c.is_whitespace()).map(|entry| entry.trim_matches('.'));
        let entries: Vec<_> =
            entries.filter(|entry| !entry.is_empty() && seen.insert(*entry)).take(limits::HOSTS + 1).collect();
        match entries.len() {
            0 => self.fail(key, format_args!("is required in {mode_name} mode, such as \"games.example.com\"")),
            count if count > limits::HOSTS => {
                self.fail(key, format_args!("may have at most {} entries", limits::HOSTS))
            }
            _ => {}
        }
        // A dot would take the host out from under a wildcard certificate or DNS record.
        let label = self.server.name().replace('.', "-");
        let host = |entry: &str| if mode == Mode::Domain { format!("{label}.{entry}") } else { entry.into() };
        let hosts: Vec<_> = entries.iter().map(|entry| Host { name: host(entry), tls_secret: None }).collect();
        for (entry, Host { name, .. }) in entries.iter().zip(&hosts) {
            if !names::is_dns_subdomain(name.strip_prefix("*.").unwrap_or(name)) || entry.parse::<IpAddr>().is_ok() {
                self.fail(
                    key,
                    format_args!("{entry:?} is not a usable host name; give it with no scheme, port or path"),
                );
            } else if !self.policy.allows_host(name) {
                let allowed = self.policy.allowed_domains.join(", ");
                self.fail(key, format_args!("{entry:?} is outside the controller's --allowed-domains: {allowed}"));
            } else if name.starts_with('*') && self.text(keys::URL_TEMPLATE).is_none() {
                self.warn(key, format_args!("{entry:?} is no address to give a player; set {}", keys::URL_TEMPLATE));
            }
        }
        hosts
    }

    fn port(&mut self) -> Option<Port> {
        let server = self.server;
        match (server.routed_port(), self.text(keys::ROUTE_PORT)) {
            (Some(port), _) => return Some(port.clone()),
            (None, Some(name)) => {
                let known: Vec<_> = server.spec.ports.iter().map(|port| &*port.name).collect();
                self.fail(keys::ROUTE_PORT, format_args!("no port is named {name:?}; the server has {known:?}"));
            }
            (None, None) => {
                let message = "a route needs a port; with portPolicy None it takes no host port";
                self.reading.errors.add("spec.ports", message);
            }
        }
        None
    }

    fn check_listens(&mut self) {
        if let Some(when) = self.text(keys::LISTENS).filter(|_| !self.server.listens_after_allocation()) {
            self.fail(keys::LISTENS, format_args!("{when:?} must be {AFTER_ALLOCATION:?}, or left out"));
        }
    }

    fn via(&mut self) -> Via {
        if self.flag(keys::ROUTER) {
            if self.server.dev_address().is_some() {
                self.fail(keys::ROUTER, "cannot serve a development server, as it leads only to pods");
            }
            return Via::Router { wants_tls: self.flag(keys::TERMINATE_TLS) };
        }
        let choice = self.text(keys::ROUTER_BACKEND).unwrap_or("ingress").to_ascii_lowercase();
        if choice != "gateway" {
            if closest(&choice, ["gateway"]).is_some() && self.text(keys::GATEWAY_NAME).is_some() {
                // Reading this slip as Ingress would take down a working HTTPRoute.
                self.fail(keys::ROUTER_BACKEND, format_args!("{choice:?} is unknown; did you mean \"gateway\"?"));
            } else if choice != "ingress" {
                self.warn(
                    keys::ROUTER_BACKEND,
                    format_args!("{choice:?} is read as \"ingress\"; the other is \"gateway\""),
                );
            }
            let key =
                if self.text(keys::INGRESS_CLASS).is_some() { keys::INGRESS_CLASS } else { keys::LEGACY_INGRESS_CLASS };
            return Via::Class(self.name(key));
        }
        for key in [keys::TERMINATE_TLS, keys::TLS_ISSUER, keys::TLS_SECRET] {
            if self.text(key).is_some() {
                self.warn(key, "has no effect on an HTTPRoute; set TLS up on the Gateway's listener");
            }
        }
        let name = self.name(keys::GATEWAY_NAME);
        if name.is_none() {
            self.fail(keys::GATEWAY_NAME, "is required with the gateway backend");
        }
        let (namespace, section) = (self.name(keys::GATEWAY_NAMESPACE), self.name(keys::GATEWAY_SECTION));
        Via::Gateway(Parent { name: name.unwrap_or_default(), namespace, section })
    }

    /// Names each host's secret, and returns the issuer.
    fn tls(&mut self, hosts: &mut [Host], mode: Mode, has_own_issuer: bool) -> Option<String> {
        if !self.flag(keys::TERMINATE_TLS) {
            for key in [keys::TLS_SECRET, keys::TLS_ISSUER] {
                if self.text(key).is_some() {
                    self.warn(key, format_args!("has no effect until {} is \"true\"", keys::TERMINATE_TLS));
                }
            }
            return None;
        }
        let (secret, issuer) = (self.name(keys::TLS_SECRET), self.name(keys::TLS_ISSUER));
        if secret.is_none() && issuer.is_none() && !has_own_issuer {
            let fix = format_args!("set {} or {}", keys::TLS_SECRET, keys::TLS_ISSUER);
            self.warn(
                keys::TERMINATE_TLS,
                format_args!("the proxy's default certificate must cover the host; or {fix}"),
            );
        }
        for Host { name: host, tls_secret } in hosts {
            let entry = host
                .split_once('.')
                .filter(|_| mode == Mode::Domain || host.starts_with('*'))
                .map_or(&**host, |(_, rest)| rest);
            *tls_secret = secret.clone().or_else(|| Some(default_secret(entry, self.server.name())));
        }
        issuer
    }

    fn probe_path(&mut self) -> String {
        let path = format!("/{}", self.text(keys::PROBE_PATH).unwrap_or_default().trim_start_matches('/'));
        // Dot segments could lead the probe to another server.
        if path.parse::<http::uri::PathAndQuery>().is_err() || path.contains("..") {
            self.fail(keys::PROBE_PATH, format_args!("{path:?} is not a plain URL path"));
        }
        path
    }
}

fn default_secret(domain: &str, server: &str) -> String {
    let name = format!("{domain}-{server}-tls").replace('.', "-");
    if name.len() <= names::MAX_SUBDOMAIN {
        name
    } else {
        names::with_suffix(&name, &names::digest(&name, 4), names::MAX_SUBDOMAIN)
    }
}

#[cfg(test)]
mod tests;
