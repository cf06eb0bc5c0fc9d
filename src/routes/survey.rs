//! Opens the routes' part of a pass: gathers the facts from the caches, and decides.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use async_trait::async_trait;

use super::{
    ChildKind, Decision, Facts, Installed, Reading, Routes, Seen, Served, child::Children, decide, endpoints, ingress,
    probe::Probe, read, template,
};
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Key, Pass, Phase, Reconciler},
};

/// The facts as this pass has left them, and what follows from them.
pub struct Survey {
    pub facts: Facts,
    pub decision: Decision,
}

impl Survey {
    /// Changes the facts, and decides again.
    pub fn revise(pass: &mut Pass<GameServer>, change: impl FnOnce(&mut Facts)) {
        if let Some(mut survey) = pass.findings.survey.take() {
            change(&mut survey.facts);
            survey.decision = decide(pass, &survey.facts);
            pass.findings.survey = Some(survey);
        }
    }
}

pub struct TakeSurvey(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for TakeSurvey {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        // Such a server is about to be deleted, and a write would only get in the way.
        pass.state() != State::Shutdown || pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let reading = self.read_annotations(pass).await?;
        let (probe, obstacle) = (pass.memory.probe.as_ref().and_then(Probe::finding), pass.memory.obstacle().cloned());
        let mut facts = Facts { probe, obstacle, ..self.0.facts(pass, reading) };
        if let Some(route) = facts.reading.route.as_ref().filter(|route| route.is_by_router() && facts.clash.is_none())
        {
            match self.0.claims.reserve(&route.claims(), pass) {
                Ok(reservation) => pass.findings.reservation = Some(reservation),
                Err(clash) => facts.clash = Some(clash),
            }
        }
        for warning in facts.reading.warnings.0.iter().chain(&pass.control_problems().0) {
            pass.warn("Suspicious", warning.to_string());
        }
        pass.findings.survey = Some(Survey { decision: decide(pass, &facts), facts }.into());
        Ok(())
    }
}

impl TakeSurvey {
    /// Templates are run once for each change of their inputs, and on another thread.
    async fn read_annotations(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<Arc<Reading>> {
        let (routes, known) = (self.0.clone(), pass.memory.reading.take());
        if template::sources(pass).next().is_none() {
            return Ok(read(pass, &routes.options.policy).into());
        }
        let is_input = |(key, _): &(&String, &String)| {
            (key.starts_with("octops") && *key != keys::INGRESS_READY)
                || keys::ROUTE_SETTINGS.contains(&key.as_str())
                || *key == keys::DEV_ADDRESS
        };
        let entries = Vec::from_iter(pass.labels().iter().chain(pass.annotations()).filter(is_input));
        let inputs = (entries, &pass.spec.ports, routes.options.policy.namespaces.version());
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(inputs);
        let reading = match known.filter(|(known, _)| *known == hash) {
            Some((_, reading)) => reading,
            None => {
                let (share, server) = (routes.evaluators.of(pass.namespace()), GameServer::clone(pass));
                share.compute(move || read(&server, &routes.options.policy)).await?.into()
            }
        };
        Ok(pass.memory.reading.insert((hash, reading)).1.clone())
    }
}

fn seen<Kind: ChildKind>(children: &Children<Kind>, server: &GameServer) -> Vec<Seen<Kind>> {
    children.of(server, server.uid()).into_iter().map(Seen::from).collect()
}

impl Routes {
    pub fn facts(&self, server: &GameServer, reading: Arc<Reading>) -> Facts {
        let policy = &self.options.policy;
        let mut facts = Facts {
            reading,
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
        let own = endpoints::owner(server, &facts).map(|owner| self.slices.of(server, &owner.uid));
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

        if let Some(route) = facts.reading.route.as_ref().filter(|route| route.is_by_router()) {
            facts.router = self.entrances.facts_for(route, &facts.classes, &self.gateways);
            let questions = facts.router.entrances.iter().flatten().filter_map(|entrance| entrance.question.as_ref());
            facts.domains =
                questions.filter_map(|question| Some((question.clone(), self.prober.finding_on(question)?))).collect();
        }
        // The server's author can write this, so it is checked at every pass.
        if let Some(served) = Served::on(server) {
            let rival = self.claims.check_served(&served.claims(), server).err();
            facts.is_forfeit =
                rival.is_some() || !served.hosts.iter().all(|host| self.options.policy.allows_host(host));
            facts.clash = rival.or(facts.clash.take());
        }
    }
}
