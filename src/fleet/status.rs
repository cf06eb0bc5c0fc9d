use std::sync::Arc;

use async_trait::async_trait;

use super::{Findings, Fleets, Survey, allocations::Tally, trial::Outcome};
use crate::{
    api::{Fleet, FleetStatus, Meta, Summary, keys},
    engine::{Pass, Phase, Reconciler},
    gameserverset::{rest_after_reading, summarize},
};

pub struct ReportStatus(pub Arc<Fleets>);

#[async_trait]
impl Reconciler<Fleet> for ReportStatus {
    fn phase(&self) -> Phase {
        Phase::Report
    }

    fn must_reconcile(&self, pass: &Pass<Fleet>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<Fleet>) -> anyhow::Result<()> {
        let fleet = pass.stored().clone();
        let status = |pass: &mut Pass<Fleet>| {
            let tally = self.0.tallies.of(pass, || self.0.servers(&fleet));
            status_of(&fleet, &self.0.survey(&fleet), tally, &pass.findings)
        };
        let Summary { observed_generation, replicas, .. } = fleet.status.summary;
        let servers = usize::try_from(replicas).unwrap_or_default();
        pass.rest(rest_after_reading(servers));
        if (pass.memory.status_turn.is_too_soon() || status(pass) != fleet.status)
            && self.0.sets.status_pace.allows(pass, |memory| &mut memory.status_turn, observed_generation, servers)
        {
            pass.edit().status = status(pass);
        }
        Ok(())
    }
}

fn status_of(fleet: &Fleet, survey: &Survey, tally: Tally, findings: &Findings) -> FleetStatus {
    let mut summary = Summary {
        label_selector: format!("{}={}", keys::FLEET, fleet.name()),
        observed_generation: fleet.metadata.generation.unwrap_or_default(),
        conditions: fleet.status.summary.conditions.clone(),
        ..summarize(&fleet.spec.template.spec, survey.servers())
    };
    let active = survey.active.as_ref();
    let obstacle = findings.obstacle.as_ref().map(|(reason, message)| (*reason, message.as_str()));
    let is_rolling = survey.old.iter().any(|old| !old.standing().is_retired());
    let failure = obstacle.or_else(|| active?.set.status.summary.failure()).or(match &findings.trial {
        Some(Outcome::Failing(cause, _)) if is_rolling => Some(("CrashLoop", cause)),
        _ => None,
    });
    let wait = match findings.trial {
        Some(Outcome::Open(_)) => format!("no new server has stayed available for {} yet", keys::MIN_READY),
        _ => String::new(),
    };
    let (in_service, replicas) = (summary.in_service(), fleet.spec.replicas);
    let progress = format!("{in_service} of {replicas} servers are in service");

    match obstacle {
        Some((reason, message)) => summary.set_condition("Ready", false, reason, message),
        None if is_rolling => summary.set_condition("Ready", false, "RollingOut", &progress),
        None if in_service < replicas => summary.set_condition("Ready", false, "Waiting", &progress),
        None => summary.set_condition("Ready", true, "AllInService", ""),
    }
    match failure {
        Some((_, message)) if is_rolling => summary.set_condition("Progressing", false, "Stalled", message),
        _ if is_rolling => summary.set_condition("Progressing", true, "RollingOut", &wait),
        _ => summary.set_condition("Progressing", false, "NoRollout", ""),
    }
    summary.set_failure(failure);
    FleetStatus {
        summary,
        updated_replicas: active.map_or(0, |active| active.servers.len() as i32),
        allocations: tally.total,
        last_allocation_time: tally.latest.map(|time| time.to_string()).unwrap_or_default(),
    }
}
