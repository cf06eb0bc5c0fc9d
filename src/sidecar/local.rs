//! `--local`: a GameServer held in memory, for running a game with no cluster.

use std::{fs, io::Read, path::Path, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::{change::Change, ledger::Ledger, store::Store};
use crate::api::{self, GameServer, State, Timestamp, keys};

const RELOAD_INTERVAL: Duration = Duration::from_millis(200);
/// More than Kubernetes would store.
const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024;

/// The server that Agones' local mode starts with, which SDK test suites rely on.
pub fn built_in(uid: &str) -> anyhow::Result<GameServer> {
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": "local",
            "namespace": "default",
            "uid": uid,
            "generation": 1,
            "resourceVersion": "v1",
            "creationTimestamp": Time(Timestamp::now()),
            "labels": {"islocal": "true"},
            "annotations": {"annotation": "true"},
        },
        "spec": {"template": {}, "health": {"periodSeconds": 3, "failureThreshold": 5, "initialDelaySeconds": 10}},
        "status": {
            "state": "Ready",
            "address": "127.0.0.1",
            "ports": [{"name": "default", "port": 7777}],
            "counters": {"rooms": {"count": 1, "capacity": 10}},
            "lists": {"players": {"values": ["test0", "test1", "test2"], "capacity": 100}},
        },
    }))?)
}

/// Stores a change at once, playing the controller's part too.
pub fn apply(ledger: &mut Ledger, change: &Change) {
    let Some(mut server) = ledger.expected().cloned() else { return };
    // A game under development is restarted many times against one sidecar.
    if change.is_state() && server.state().is_final() {
        server.status.state = State::Scheduled;
    }
    change.apply(&mut server);
    if server.state() == State::RequestReady {
        server.enter(State::Ready);
    }
    if change.is_state() {
        tracing::info!(state = %server.state(), "state set");
    }
    ledger.replace(server);
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
    ensure!(content.len() as u64 <= MAX_FILE_BYTES, "the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(content)
}

/// `None` unless it is a Fleet or a set.
fn first_server_of(mut owner: Value) -> Option<Value> {
    let label =
        [("Fleet", keys::FLEET), ("GameServerSet", keys::SET)].into_iter().find(|(kind, _)| owner["kind"] == *kind)?.1;
    let (name, namespace) = (owner.pointer("/metadata/name").cloned(), owner.pointer("/metadata/namespace").cloned());
    let mut server = owner.pointer_mut("/spec/template").filter(|template| template.is_object())?.take();
    json_patch::merge(
        &mut server,
        &json!({"metadata": {"name": name, "namespace": namespace, "labels": {label: name}}}),
    );
    Some(server)
}

fn parse(content: &[u8]) -> anyhow::Result<GameServer> {
    let text = str::from_utf8(content).context("the file is not UTF-8")?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(text.trim_start_matches('\u{feff}'))?;
    let is_server =
        |document: &Value| document.is_object() && document.get("kind").is_none_or(|kind| kind == "GameServer");
    let has_server = documents.iter().any(is_server);
    let in_file =
        |document: Value| if has_server { Some(document).filter(is_server) } else { first_server_of(document) };
    let mut servers = documents.into_iter().filter_map(in_file);
    let (Some(mut document), None) = (servers.next(), servers.next()) else {
        bail!(
            "the file must hold exactly one GameServer, with `kind: GameServer` or no kind, or else one Fleet or GameServerSet"
        );
    };
    ensure!(
        ["metadata", "spec", "status"].iter().any(|part| document.get(part).is_some()),
        "the file has no metadata, spec or status"
    );
    // No pod is made, so none need be described.
    api::remove_nulls(&mut document);
    let mut whole = json!({"spec": {"template": {}}});
    json_patch::merge(&mut whole, &document);
    let mut server: GameServer = api::parse(whole).map_err(|problem| anyhow!("{problem}"))?;

    let (spec, status) = (&server.spec, &mut server.status);
    status.counters = spec.counters.clone().into_iter().chain(status.counters.clone()).collect();
    status.lists = spec.lists.clone().into_iter().chain(status.lists.clone()).collect();
    Ok(server)
}

/// Loads the file, and returns the task that loads it again whenever it changes.
pub fn follow_file(store: &Store, path: &Path) -> anyhow::Result<impl Future<Output = ()>> {
    let load = |content: &[u8]| parse(content).map(|server| store.edit(|ledger| ledger.replace(server)));
    let mut loaded = read(path)
        .and_then(|content| load(&content).map(|()| content))
        .with_context(|| format!("cannot load {}", path.display()))?;
    Ok(async move {
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            // An editor may remove the file for a moment as it saves.
            let Some(content) = read(path).ok().filter(|content| *content != loaded) else { continue };
            match load(&content) {
                Ok(()) => tracing::info!("reloaded {}", path.display()),
                Err(error) => tracing::error!("cannot reload {}, so nothing changes: {error:#}", path.display()),
            }
            loaded = content;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_gives_a_server_made_from_its_template() {
        let fleet = "kind: Fleet\nmetadata: {name: arena}\nspec: {template: {spec: {counters: {rooms: {count: 4}}}}}\n";
        let server = parse(format!("{fleet}---\nkind: FleetAutoscaler\n").as_bytes()).unwrap();
        assert_eq!((server.fleet_name(), server.status.counters["rooms"].count), (Some("arena"), 4));
        assert!(parse(format!("{fleet}---\n{fleet}").as_bytes()).is_err());
    }
}
