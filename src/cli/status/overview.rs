//! Each fleet's counts, and the servers that have a problem.

use std::collections::BTreeMap;

use kube::api::ListParams;
use serde::Serialize;

use super::{Report, capacity::Autoscalers, failures, footing::Grounds, outages, stripping::Stripping, table};
use crate::{
    api::{Fleet, GameServer, Hindrance, Meta, State, keys},
    engine::Sender,
    routes::{Reason, Verdict},
};

/// A longer list would hide the table. JSON has them all.
const PROBLEMS_SHOWN: usize = 50;
const NO_FLEET: &str = "<none>";

#[derive(Serialize)]
pub struct Overview {
    fleets: Vec<Row>,
    problems: Vec<Trouble>,
    /// Only for one Fleet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<failures::Group>,
    #[serde(skip)]
    shows_namespaces: bool,
}

#[derive(Default, Serialize)]
struct Row {
    namespace: String,
    name: String,
    desired: Option<i32>,
    current: usize,
    ready: usize,
    routable: usize,
    allocated: usize,
    #[serde(skip)]
    taken: usize,
    /// During a rollout, the servers of the new template.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated: Option<i32>,
    /// Of the servers that count them.
    #[serde(skip_serializing_if = "Option::is_none")]
    connections: Option<u64>,
}

#[derive(Serialize)]
struct Trouble {
    namespace: String,
    kind: &'static str,
    name: String,
    problem: String,
}

impl Overview {
    /// Counts the servers themselves, so that it is right beside Agones too, and while Stadion is down.
    pub async fn read(sender: &Sender, namespace: &str, fleet: Option<&str>) -> anyhow::Result<Self> {
        let (mut rows, mut problems) = (BTreeMap::<(String, String), Row>::new(), Vec::new());
        let mut note = |metadata: &kube::core::ObjectMeta, kind, problem: Option<String>| {
            let (namespace, name) =
                (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default());
            problems.extend(problem.map(|problem| Trouble { namespace, kind, name, problem }));
        };
        let all = ListParams::default;
        let by_name = fleet.map_or_else(all, |name| all().fields(&format!("metadata.name={name}")));
        let by_label = fleet.map_or_else(all, |name| all().labels(&format!("{}={name}", keys::FLEET)));

        let mut listed = Vec::new();
        let fleets = sender.list::<Fleet>(namespace, by_name, |fleet| match fleet {
            Ok(fleet) => {
                let row = rows.entry((fleet.namespace().into(), fleet.name().into())).or_default();
                let (summary, updated) = (&fleet.status.summary, fleet.status.updated_replicas);
                // Agones writes no generation, and no such count.
                let is_rolling = summary.observed_generation > 0 && updated < summary.replicas;
                (row.desired, row.updated) = (Some(fleet.spec.replicas), is_rolling.then_some(updated));
                note(&fleet.metadata, "Fleet", summary.failure().map(|(_, message)| message.into()));
                listed.push(fleet);
            }
            Err(unreadable) => note(&unreadable.metadata, "Fleet", Some(unreadable.to_string())),
        });
        fleets.await.map_err(|error| match error.is_not_found() {
            true => anyhow::anyhow!("this cluster has no Fleets: neither Stadion nor Agones is installed"),
            false => error.into(),
        })?;
        let (grounds, stripping, autoscalers) = tokio::join!(
            Grounds::read(sender, namespace),
            Stripping::read(sender),
            Autoscalers::read(sender, namespace, fleet)
        );
        let servers = sender.list::<GameServer>(namespace, by_label, |server| match server {
            Ok(server) if server.is_being_deleted() => {}
            Ok(mut server) => {
                server.footing = grounds.footing_of(&server);
                rows.entry((server.namespace().into(), server.fleet_name().unwrap_or(NO_FLEET).into()))
                    .or_default()
                    .count(&server);
                note(&server.metadata, "GameServer", server_problem(&server).or_else(|| stripping.problem_of(&server)));
            }
            Err(unreadable) => note(&unreadable.metadata, "GameServer", Some(unreadable.to_string())),
        });
        servers.await?;
        for fleet in &listed {
            let taken = rows.get(&(fleet.namespace().into(), fleet.name().into())).map_or(0, |row| row.taken);
            note(&fleet.metadata, "Fleet", autoscalers.why_full(fleet, taken));
        }
        autoscalers.unable().for_each(|(one, why)| note(&one.metadata, "FleetAutoscaler", Some(why)));
        for (policy, why) in super::regions::problems(sender, namespace).await {
            note(&policy.metadata, "GameServerAllocationPolicy", Some(why));
        }
        problems.sort_by_cached_key(|one| (one.kind == "GameServer", one.namespace.clone(), one.name.clone()));
        let fleets = rows.into_iter().map(|((namespace, name), row)| Row { namespace, name, ..row }).collect();
        let failures = match fleet {
            Some(name) => failures::by_cause(&failures::read(sender, namespace, keys::FLEET, name).await?),
            None => Vec::new(),
        };
        Ok(Self { fleets, problems, failures, shows_namespaces: namespace.is_empty() })
    }

    /// Puts first what is wrong with Stadion itself. Admission is tried where there are servers, or else in `home`.
    pub async fn with_outages(mut self, sender: &Sender, home: &str) -> Self {
        let namespace = self.fleets.first().map_or(home, |row| &row.namespace);
        let (leader, admission, allocation) = tokio::join!(
            outages::of_leader(sender),
            outages::of_admission(sender, namespace),
            outages::of_allocation(sender)
        );
        let found = [("controller", leader), ("admission", admission), ("allocation", allocation)];
        let trouble = |(name, problem): (&str, Option<String>)| {
            Some(Trouble { namespace: "-".into(), kind: "Stadion", name: name.into(), problem: problem? })
        };
        self.problems.splice(..0, found.into_iter().filter_map(trouble));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.fleets.is_empty() && self.problems.is_empty() && self.failures.is_empty()
    }
}

impl Row {
    fn count(&mut self, server: &GameServer) {
        let is_ready = server.state() == State::Ready;
        self.current += 1;
        self.ready += usize::from(is_ready);
        self.routable += usize::from(server.is_free());
        self.allocated += usize::from(server.state() == State::Allocated);
        self.taken += usize::from(server.state().is_taken());
        server.connections().inspect(|count| *self.connections.get_or_insert(0) += u64::from(*count));
    }
}

fn server_problem(server: &GameServer) -> Option<String> {
    let reason = Verdict::of(server).and_then(|verdict| verdict.reason().cloned());
    let outside = server.availability().hindrance().filter(|hindrance| hindrance.is_from_outside());
    let stated = server.problem().or(outside.map(Hindrance::sentence)).map(Into::into);
    stated.or_else(|| match (server.state(), reason) {
        (_, Some(reason)) if reason != Reason::Pending => Some(reason.to_string()),
        (State::Unhealthy | State::Error, _) => Some(format!("it is {}", server.state())),
        (state, _) if state >= State::Ready && !server.is_reachable() => Some(Reason::Pending.to_string()),
        _ => None,
    })
}

impl Report for Overview {
    fn text(&self) -> String {
        if self.is_empty() {
            return "There are no fleets or servers.\n".into();
        }
        let cells = |row: &[&dyn ToString]| {
            Vec::from_iter(row.iter().skip(usize::from(!self.shows_namespaces)).map(|cell| cell.to_string()))
        };
        let is_counted = self.fleets.iter().any(|row| row.connections.is_some());
        let mut header = cells(&[&"NAMESPACE", &"FLEET", &"DESIRED", &"CURRENT", &"READY", &"ROUTABLE", &"ALLOCATED"]);
        let is_rolling = self.fleets.iter().any(|row| row.updated.is_some());
        header.extend(is_rolling.then(|| "UPDATED".into()));
        header.extend(is_counted.then(|| "CONNECTIONS".into()));
        let rows = self.fleets.iter().map(|row| {
            let desired = row.desired.map_or("-".into(), |desired| desired.to_string());
            let mut all =
                cells(&[&row.namespace, &row.name, &desired, &row.current, &row.ready, &row.routable, &row.allocated]);
            all.extend(is_rolling.then(|| row.updated.map_or("-".into(), |count| format!("{count}/{}", row.current))));
            all.extend(is_counted.then(|| row.connections.map_or("-".into(), |count| count.to_string())));
            all
        });
        let mut text = table([header].into_iter().chain(rows));
        if !self.problems.is_empty() {
            let rows = self
                .problems
                .iter()
                .take(PROBLEMS_SHOWN)
                .map(|row| cells(&[&row.namespace, &row.kind, &row.name, &row.problem]));
            text +=
                &format!("\n{}", table([cells(&[&"NAMESPACE", &"KIND", &"NAME", &"PROBLEM"])].into_iter().chain(rows)));
            if self.problems.len() > PROBLEMS_SHOWN {
                text += &format!("and {} more; -o json lists them all\n", self.problems.len() - PROBLEMS_SHOWN);
            }
            text += "\n`stadion status NAME` follows one server link by link.\n";
        }
        if !self.failures.is_empty() {
            text += &failures::in_brief(&self.failures);
        }
        text
    }

    fn is_well(&self) -> bool {
        self.problems.is_empty()
    }
}
