//! What will keep a server from its mark, as far as can be seen before it exists.

use std::sync::Arc;

use super::{
    Facts, Flavour, IngressClass, Installed, Reading, Reason, Route, Routes, certificate::asks_cert_manager, ingress,
};
use crate::api::{Fleet, GameServer, Problems, keys};

/// What is known of the cluster that a manifest is for.
#[derive(Clone)]
pub enum Outlook {
    Cluster(Arc<Routes>),
    /// Only what stands in the same file.
    File(Arc<Neighbours>),
}

#[derive(Default)]
pub struct Neighbours {
    pub classes: Vec<Arc<IngressClass>>,
    /// The name and `tls.crt` of each TLS Secret.
    pub certificates: Vec<(String, Vec<u8>)>,
}

impl Default for Outlook {
    fn default() -> Self {
        Self::File(Arc::default())
    }
}

impl Outlook {
    /// Adds a warning for each thing, and returns whether the URL will use TLS.
    pub fn foresee(&self, server: &GameServer, route: &Route, is_one_of_many: bool, warnings: &mut Problems) -> bool {
        let mut warn = |key, message: String| warnings.add(format_args!("metadata.annotations[{key}]"), message);
        let (facts, mut reasons) = self.facts(server, route);
        let target = route.backend().fit(server, route.clone(), &facts);
        let obstacle = target.as_ref().map_or_else(|reason| Some(reason.clone()), |target| target.absence.clone());
        reasons.extend(obstacle.filter(|reason| self.is_sure_of(reason)));
        for reason in reasons {
            warn(key_behind(&reason), format!("{reason}{} no player will be sent here", pause_after(&reason)));
        }
        if target.as_ref().is_ok_and(|target| target.flavour == Flavour::Nginx) {
            let message =
                "ingress-nginx reloads whenever a server comes or goes, and then cuts other servers' WebSockets";
            warn(keys::INGRESS_CLASS, message.into());
        }
        if is_one_of_many && route.has_tls_secret() && asks_cert_manager(&route.metadata.annotations) {
            issuer_advice(server, route).into_iter().for_each(|advice| warn(keys::TLS_ISSUER, advice));
        }
        target.map_or(route.has_tls_secret(), |target| target.ends_tls)
    }

    /// No server's mark would tell that the Fleet's rooms are shadowed, so that is an error.
    pub fn foresee_lobby(&self, fleet: &Fleet, errors: &mut Problems) {
        if let Self::Cluster(routes) = self {
            let field = format!("spec.template.metadata.annotations[{}]", keys::ROOMS);
            errors.check(field, routes.claims.check_lobby(fleet));
        }
    }

    fn facts(&self, server: &GameServer, route: &Route) -> (Facts, Vec<Reason>) {
        let reading = Arc::new(Reading { route: Some(route.clone()), ..Default::default() });
        match self {
            Self::Cluster(routes) => {
                let clash = routes.claims.check_new(&route.claims(), server).err();
                (routes.facts(server, reading), clash.into_iter().collect())
            }
            Self::File(file) => {
                let facts = Facts {
                    reading,
                    classes: [file.classes.clone(), IngressClass::usual()].concat(),
                    installed: Installed::EVERYTHING,
                    ..Default::default()
                };
                let check = |(host, secret): (&str, &str)| {
                    let (_, pem) = file.certificates.iter().find(|(name, _)| name == secret)?;
                    super::check_secret(secret, Some(pem), host).err()
                };
                (facts, route.secrets().filter_map(check).collect())
            }
        }
    }

    /// A file does not show what else the cluster has, so there only a near miss of a known class counts.
    fn is_sure_of(&self, reason: &Reason) -> bool {
        match (self, reason) {
            (Self::Cluster(_), _) | (_, Reason::OneIngressForEachHost) => true,
            (_, Reason::NoClass { class, similar: Some(similar) }) => {
                !class.contains(similar) && strsim::damerau_levenshtein(class, similar) <= similar.len() / 4 + 1
            }
            _ => false,
        }
    }
}

fn pause_after(reason: &Reason) -> &'static str {
    if matches!(reason, Reason::NoClass { similar: Some(_), .. }) { " As it is," } else { ". As it is," }
}

fn key_behind(reason: &Reason) -> &'static str {
    match reason {
        Reason::NoClass { .. } | Reason::NoDefaultClass => keys::INGRESS_CLASS,
        Reason::NoGateway { .. } => keys::GATEWAY_NAME,
        Reason::NoRouter | Reason::NoEntrance { .. } => keys::ROUTER,
        Reason::NoGatewayApi => keys::ROUTER_BACKEND,
        _ if reason.link() == super::Link::Tls => keys::TLS_SECRET,
        _ => keys::INGRESS_MODE,
    }
}

/// In path mode the servers share their hosts, and so can share one Certificate.
fn issuer_advice(server: &GameServer, route: &Route) -> Option<String> {
    let wildcard = format!("name a wildcard certificate's Secret in {}, and no issuer", keys::TLS_SECRET);
    let shared = format!("name one Secret for all in {}", keys::TLS_SECRET);
    let slow = "orders a certificate for every server, which is slow and meets the issuer's rate limits";
    match (ingress::names_a_secret(server), route.prefix.is_empty()) {
        (false, is_by_domain) => Some(format!("{slow}; {}", if is_by_domain { wildcard } else { shared })),
        (true, true) => {
            Some(format!("fills the shared Secret for one server's host, so no other is marked; {wildcard}"))
        }
        (true, false) => None,
    }
}
