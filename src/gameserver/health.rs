//! What the pod says about the server's health. The sidecar judges the game's pings.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Lifecycle, fail, needs_pod};
use crate::{
    api::{Cause, GameServer, Meta, OpsState, Pod, SidecarExit, State, keys},
    engine::{Key, Pass, Phase, Reconciler},
};

#[derive(Debug, PartialEq)]
enum Ending {
    Finished,
    /// The sidecar could only say so by exiting.
    Unreported,
    Failed(Cause, String),
}

pub struct Health(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for Health {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let pod = self.0.pods.of(pass);
        needs_pod(pass) && (ending(pass, pod.as_deref()).is_some() || new_early_exits(pass, pod.as_deref()).is_some())
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let mut pod = self.0.pods.of(pass);
        if pod.is_none() {
            // The cache may only be behind, or someone may have taken our label off the pod.
            pod = self.0.pods.owned.read_live(&Key::of(&**pass)).await?.filter(|pod| pod.is_controlled_by(&**pass));
            if let Some(pod) = pod.as_ref().filter(|pod| pod.label(keys::ROLE) != Some(keys::ROLE_SERVER)) {
                let labels = serde_json::json!({"metadata": {"labels": {keys::ROLE: keys::ROLE_SERVER}}});
                self.0.pods.owned.patch(pod, labels).await?;
            }
        }
        match ending(pass, pod.as_deref()) {
            Some(Ending::Finished) if pass.ops_state() == OpsState::Maintaining => {
                fail(pass, Cause::Other, "the game exited")
            }
            Some(Ending::Finished) => pass.edit().enter(State::Shutdown),
            Some(Ending::Unreported) => {
                pass.warn("SidecarCutOff", "the game has ended, and its sidecar was not allowed to say so");
                pass.edit().enter(State::Shutdown);
            }
            Some(Ending::Failed(cause, why)) => fail(pass, cause, &why),
            None => {
                let count = new_early_exits(pass, pod.as_deref());
                count.inspect(|count| pass.edit().set_annotation(keys::EARLY_EXITS, &*count.to_string()));
            }
        }
        Ok(())
    }
}

fn ending(server: &GameServer, pod: Option<&Pod>) -> Option<Ending> {
    let deleted = || match pod.and_then(Pod::disruption) {
        Some(reason) => Ending::Failed(Cause::Evicted, format!("the pod was deleted: {reason}")),
        None => Ending::Failed(Cause::PodDeleted, "the pod was deleted".into()),
    };
    let Some(pod) = pod else { return (server.state() > State::Creating).then(deleted) };
    let ending = ending_of_game(server, pod);
    if pod.is_terminating() {
        // A match may use the pod's grace period, but no new one may begin.
        return (ending.is_some() || !server.state().is_taken()).then(deleted);
    }
    ending
}

fn early_exits(server: &GameServer) -> u32 {
    server.annotation(keys::EARLY_EXITS).and_then(|count| count.parse().ok()).unwrap_or_default()
}

/// The count to store, if the game has exited again before it is Ready.
fn new_early_exits(server: &GameServer, pod: Option<&Pod>) -> Option<u32> {
    let exits = pod?.container_status(&server.spec.container)?.exits();
    (server.state().is_before_ready() && exits > early_exits(server)).then_some(exits)
}

fn ending_of_game(server: &GameServer, pod: &Pod) -> Option<Ending> {
    let status = &pod.status;
    if status.phase == "Failed" && !status.reason.is_empty() {
        let cause =
            if status.reason == "Evicted" || pod.disruption().is_some() { Cause::Evicted } else { Cause::Other };
        return Some(Ending::Failed(cause, format!("the pod failed: {} {}", status.reason, status.message)));
    }
    if pod.sidecars_word() == Some(SidecarExit::GameHasEnded) {
        return Some(Ending::Unreported);
    }
    let game =
        pod.container_status(&server.spec.container).filter(|game| match server.annotation(keys::READY_CONTAINER_ID) {
            // Agones let this game restart until it was Ready, and did not count.
            Some(_) => game.state.terminated.is_some(),
            None => game.exits() > early_exits(server) || pod.has_ended(),
        });
    match (game.and_then(|game| game.last_exit()), status.phase.as_str()) {
        (Some(exit), _)
            if server.state().is_before_ready() && server.spec.restarts_after(exit.exit_code) && !pod.has_ended() =>
        {
            None
        }
        (Some(exit), _) if exit.exit_code != 0 => {
            let cause = if exit.reason == "OOMKilled" { Cause::OutOfMemory } else { Cause::Crashed };
            Some(Ending::Failed(cause, format!("the game exited with code {} ({})", exit.exit_code, exit.reason)))
        }
        (Some(_), _) | (None, "Succeeded") if server.state().has_called_ready() => Some(Ending::Finished),
        (Some(_), _) | (None, "Succeeded") => {
            Some(Ending::Failed(Cause::EndedBeforeReady, "the game exited before it called Ready".into()))
        }
        (None, "Failed") => {
            Some(Ending::Failed(Cause::EndedBeforeReady, "the pod failed before the game started".into()))
        }
        (None, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixtures::server;

    fn ending_in(state: State, pod: Value) -> Option<Ending> {
        let mut server = server("a");
        server.status.state = state;
        ending(&server, Some(&serde_json::from_value(pod).unwrap()))
    }

    fn exit_of(container: &str, field: &str, code: i32) -> Value {
        let status = json!({"name": container, field: {"terminated": {"exitCode": code}}});
        json!({"status": {"phase": "Running", "containerStatuses": [status]}})
    }

    #[test]
    fn only_the_games_own_exit_ends_a_running_pod() {
        assert_eq!(ending_in(State::Allocated, exit_of("game", "state", 0)), Some(Ending::Finished));
        assert!(matches!(ending_in(State::Allocated, exit_of("game", "lastState", 3)), Some(Ending::Failed(..))));
        assert_eq!(ending_in(State::Allocated, exit_of(keys::SIDECAR_CONTAINER, "state", 1)), None);
    }

    #[test]
    fn ending_before_ready_is_a_failure() {
        assert!(matches!(ending_in(State::Scheduled, exit_of("game", "state", 0)), Some(Ending::Failed(..))));
    }

    #[test]
    fn a_terminating_pod_keeps_its_match_but_takes_no_new_one() {
        let pod = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        assert_eq!(ending_in(State::Allocated, pod.clone()), None);
        assert!(matches!(ending_in(State::Ready, pod), Some(Ending::Failed(..))));
    }
}
