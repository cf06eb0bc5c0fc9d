//! The records of failed servers: one server's in full, or a Fleet's by cause.

use std::{cmp::Reverse, collections::BTreeMap};

use kube::api::ListParams;
use serde::Serialize;

use super::{Report, table};
use crate::{
    api::{Cause, GameServerFailure, Meta, keys, names},
    engine::Sender,
};

const SIGNALS: [(i32, &str); 7] =
    [(4, "SIGILL"), (6, "SIGABRT"), (7, "SIGBUS"), (8, "SIGFPE"), (9, "SIGKILL"), (11, "SIGSEGV"), (15, "SIGTERM")];

/// Those with that label, newest first. None for a user who may not read them.
pub async fn read(sender: &Sender, namespace: &str, label: &str, name: &str) -> anyhow::Result<Vec<GameServerFailure>> {
    let (mut found, params) =
        (Vec::<GameServerFailure>::new(), ListParams::default().labels(&format!("{label}={name}")));
    if name.len() <= names::MAX_LABEL
        && let Err(error) = sender.list(namespace, params, |record| found.extend(record.ok())).await
        && !(error.is_not_found() || error.is_forbidden())
    {
        return Err(error.into());
    }
    found.sort_by_key(|record| Reverse(record.created_at()));
    Ok(found)
}

pub fn in_full(record: &GameServerFailure) -> String {
    let signal = record.signal.map(|number| match SIGNALS.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => format!(", by signal {number} ({name})"),
        None => format!(", by signal {number}"),
    });
    let rows = [
        ("failed at", record.created_at().to_string()),
        ("cause", format!("{}: {}", record.cause, record.message)),
        ("exit code", record.exit_code.map(|code| format!("{code}{}", signal.unwrap_or_default())).unwrap_or_default()),
        ("node", record.node_name.clone()),
        ("match", if record.was_in_match { "under way".into() } else { String::new() }),
        ("session", record.session_id.clone()),
        ("no log", record.log_problem.clone()),
    ];
    let facts =
        table(rows.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| vec![name.into(), text]));
    let log = String::from_iter(record.log.lines().map(|line| format!("  {line}\n")));
    if log.is_empty() { facts } else { format!("{facts}\nThe end of its log:\n{log}") }
}

/// A server that failed, and no longer exists.
#[derive(Serialize)]
pub struct Gone {
    pub failure: GameServerFailure,
}

impl Report for Gone {
    fn text(&self) -> String {
        format!("The server is gone.\n\n{}", in_full(&self.failure))
    }

    fn is_well(&self) -> bool {
        false
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    cause: Cause,
    /// Newest first.
    servers: Vec<String>,
    in_match: usize,
    last_at: String,
    last_message: String,
}

pub fn by_cause(records: &[GameServerFailure]) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for record in records {
        let (cause, last_at, last_message) = (record.cause, record.created_at().to_string(), record.message.clone());
        let group =
            groups.entry(cause).or_insert(Group { cause, servers: Vec::new(), in_match: 0, last_at, last_message });
        group.servers.push(record.label(keys::SERVER).unwrap_or_default().into());
        group.in_match += usize::from(record.was_in_match);
    }
    groups.into_values().collect()
}

pub fn in_brief(groups: &[Group]) -> String {
    let header = ["FAILURE", "RECORDS", "IN A MATCH", "LAST", "SERVER", "DETAIL"].map(String::from);
    let row = |Group { cause, servers, in_match, last_at, last_message }: &Group| {
        let server = servers.first().cloned().unwrap_or_default();
        vec![
            cause.to_string(),
            servers.len().to_string(),
            in_match.to_string(),
            last_at.clone(),
            server,
            last_message.clone(),
        ]
    };
    let rows = table([header.into()].into_iter().chain(groups.iter().map(row)));
    format!("\n{rows}\n`stadion status SERVER` shows the end of its log.\n")
}
