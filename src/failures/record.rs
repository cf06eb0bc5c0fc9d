use std::{sync::Arc, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use kube::Resource;
use serde_json::json;
use tokio::time::timeout;

use super::{Failures, record_key, retention};
use crate::{
    api::{Cause, ContainerStatus, GameServer, GameServerFailure, Meta, Pod, keys, names},
    engine::{Pass, Phase, Reconciler},
    gameserverset::cause_of_failure,
};

const LOG_LINES: usize = 50;
const LOG_BYTES: usize = 8 << 10;
/// The kubelet cuts a long reply at its end, which is the part that matters. So more is read than is kept.
const READ_BYTES: usize = 1 << 20;
const LOG_DEADLINE: Duration = Duration::from_secs(3);
const MESSAGE_BYTES: usize = 1024;

/// Writes down what is known of a failed server, while its pod is still there.
pub struct Record(pub Arc<Failures>);

#[async_trait]
impl Reconciler<GameServer> for Record {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.failure().is_some()
            && !pass.memory.has_recorded_failure
            && !pass.is_adopted()
            && self.0.records.is_served()
            && self.0.records.get(&record_key(pass)).is_none()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let pod = self.0.pods.of(pass);
        let game = pod.as_ref().and_then(|pod| pod.container_status(&pass.spec.container));
        let mut record = describe(pass, game);
        if retention::adds_anything(&record, &self.0.by_namespace.get(pass.namespace())) {
            if let Some(game) = game.filter(|game| game.state.running.is_some() || game.last_exit().is_some()) {
                match self.read_log(pass, game, record.exit_code.is_some()).await {
                    Ok(log) => record.log = tail(&log).into(),
                    Err(why) => record.log_problem = format!("{why:.200}"),
                }
            }
            match self.0.records.create(json!(record)).await {
                // Its namespace is being deleted, most likely.
                Err(error) if error.is_forbidden() || error.is_already_exists() => {}
                outcome => drop(outcome.context("cannot record the failure")?),
            }
        }
        pass.memory.has_recorded_failure = true;
        Ok(())
    }
}

impl Record {
    async fn read_log(&self, server: &GameServer, game: &ContainerStatus, has_exited: bool) -> Result<String, String> {
        if server.footing.is_node_unreachable {
            return Err("its node is not Ready".into());
        }
        let is_restarted = has_exited && game.state.terminated.is_none();
        let path = format!(
            "{}/{}/log?container={}&previous={is_restarted}&tailLines={LOG_LINES}&limitBytes={READ_BYTES}",
            Pod::url_path(&(), Some(server.namespace())),
            server.name(),
            game.name
        );
        let log = timeout(LOG_DEADLINE, self.0.sender.read_lossy(&path)).await;
        log.map_err(|_| format!("the kubelet did not send it within {LOG_DEADLINE:?}"))?
            .map_err(|error| error.to_string())
    }
}

fn describe(server: &GameServer, game: Option<&ContainerStatus>) -> GameServerFailure {
    let cause = server.failure().unwrap_or_default();
    // A game that hangs may have been restarted before it was Ready.
    let exit = game.filter(|game| game.state.running.is_none() || matches!(cause, Cause::Crashed | Cause::OutOfMemory));
    let (exit_code, message) = (exit.and_then(|game| Some(game.last_exit()?.exit_code)), cause_of_failure(server));
    let mut record = GameServerFailure {
        cause,
        message: message[..message.floor_char_boundary(MESSAGE_BYTES)].into(),
        exit_code,
        signal: exit_code.filter(|code| (129..=192).contains(code)).map(|code| code - 128),
        node_name: server.status.node_name.clone(),
        was_in_match: server.match_began().is_some(),
        session_id: format!("{:.256}", server.annotation(keys::SESSION_ID).unwrap_or_default()),
        ..Default::default()
    };
    record.metadata.name = Some(record_key(server).name().into());
    record.metadata.namespace = server.metadata.namespace.clone();
    record.set_label(keys::SERVER, Some(server.name()).filter(|name| name.len() <= names::MAX_LABEL));
    record.set_label(keys::FLEET, server.fleet_name());
    record
}

fn tail(log: &str) -> &str {
    &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_end() {
        let log = "é".repeat(LOG_BYTES) + "the end";
        assert!(tail(&log).ends_with("éthe end") && tail(&log).len() <= LOG_BYTES);
    }
}
