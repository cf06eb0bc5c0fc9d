//! Opens the routes' part of a pass: gathers the facts from the caches, and decides.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    ChildKind, Decision, Facts, Installed, Routes, Seen, child::Children, decide, endpoints, ingress, probe::Probe,
    read,
};
use crate::{
    api::{GameServer, Meta, State},
    engine::{Key, Pass, Reconciler},
};

/// A finding: the facts as this pass has left them, and what follows from them.
#[derive(Clone)]
pub struct Survey {
    pub facts: Facts,
    pub decision: Decision,
}

impl Survey {
    /// Changes the facts, and decides again.
    pub fn revise(pass: &mut Pass<GameServer>, change: impl FnOnce(&mut Facts)) {
        if let Some(Self { mut facts, .. }) = pass.findings.remove() {
            change(&mut facts);
            Self::conclude(pass, facts);
        }
    }

    fn conclude(pass: &mut Pass<GameServer>, facts: Facts) {
        let decision = decide(pass, &facts);
        pass.findings.insert(Self { facts, decision });
    }
}

pub struct TakeSurvey(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for TakeSurvey {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        // Such a server is about to be deleted, and a write would only get in the way.
        pass.state() != State::Shutdown || pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let facts = Facts { probe: pass.memory.get().and_then(Probe::finding), ..self.0.facts(pass) };
        for warning in facts.reading.warnings.0.iter().chain(&pass.control_problems().0) {
            pass.warn("Suspicious", warning.to_string());
        }
        Survey::conclude(pass, facts);
        Ok(())
    }
}

fn seen<Kind: ChildKind>(children: &Children<Kind>, server: &GameServer) -> Vec<Seen<Kind>> {
    children.of(server.namespace(), server.uid()).into_iter().map(Seen::from).collect()
}

impl Routes {
    pub fn facts(&self, server: &GameServer) -> Facts {
        let policy = &self.options.policy;
        let mut facts = Facts {
            reading: read(server, policy),
            pod: self.pods.of(server),
            services: seen(&self.services, server),
            middlewares: seen(&self.middlewares, server),
            ingresses: seen(&self.ingresses, server),
            http_routes: seen(&self.http_routes, server),
            installed: Installed {
                gateway_api: self.http_routes.store.is_served(),
                middlewares: self.middlewares.store.is_served(),
                cert_manager: self.certificates.is_served(),
            },
            allows_dev_address: server.dev_address().is_some_and(|address| policy.allows_dev_address(address)),
            has_sidecar: self.pods.have_sidecars && !server.is_adopted() && server.dev_address().is_none(),
            is_dry_run: self.services.store.is_dry_run(),
            ..Default::default()
        };
        let own = endpoints::owner(server, &facts).map(|owner| self.slices.of(server.namespace(), &owner.uid));
        facts.own_slices = own.into_iter().flatten().map(Seen::from).collect();
        let all = facts.services.first().map(|service| self.slices_of(service)).unwrap_or_default();
        let others = all.into_iter().filter(|slice| facts.own_slices.iter().all(|own| own.uid() != slice.uid()));
        facts.other_slices = others.map(Seen::from).collect();
        if server.wants_route() {
            self.add_surroundings(server, &mut facts);
        }
        facts
    }

    fn add_surroundings(&self, server: &GameServer, facts: &mut Facts) {
        facts.classes = self.classes.all();
        facts.named_proxies = self.options.proxies.iter().map(|proxy| proxy.name.clone()).collect();
        facts.gateway = facts.parent().and_then(|parent| self.gateways.get(&parent.key(server.namespace())));
        facts.class_addresses =
            ingress::class_name(facts).map(|name| self.proxies.published(&name)).unwrap_or_default();
        let certificate = |name: &str| self.certificates.get(&Key::new(server.namespace(), name));
        facts.certificates = facts.secrets().into_iter().filter_map(certificate).collect();

        // Two routes can come at once, each unseen by the other's check. The older one keeps the claim.
        let made = facts.ingresses.iter().map(|one| one.created_at());
        let since = made.chain(facts.http_routes.iter().map(|one| one.created_at())).min();
        if let Some(route) = facts.reading.route.as_ref().filter(|_| since.is_some() && !server.is_routable()) {
            facts.clash = self.claims.check(&route.claims(), server, since).err();
        }
    }
}
