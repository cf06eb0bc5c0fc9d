//! Why a server has failed, and the record of that which outlasts it.

use kube::core::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GameServer, Meta, State, is_default, keys, resource, text_enum};

pub const EARLY_SHUTDOWN: &str = "the game called Shutdown before it called Ready";

text_enum!(Cause {
    Other,
    Crashed,
    OutOfMemory,
    MissedPings,
    EndedBeforeReady,
    Evicted,
    PodDeleted,
    NodeLost,
    Refused
});

/// What was known of a GameServer when it failed. Its labels name the server and its Fleet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct GameServerFailure {
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub cause: Cause,
    pub message: String,
    /// Set if the game's process had ended.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The signal that the exit code stands for, if it does.
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub was_in_match: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub session_id: String,
    /// The last lines that the game wrote.
    #[serde(skip_serializing_if = "is_default")]
    pub log: String,
    /// Why the log could not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub log_problem: String,
}
resource!(GameServerFailure, "stadion.dev", "v1", "GameServerFailure", "gameserverfailures");

impl GameServer {
    /// Also once the server is on its way out.
    pub fn failure(&self) -> Option<Cause> {
        let stated = self.annotation(keys::FAILURE).filter(|_| self.state().is_final());
        let stated = stated.and_then(|name| Cause::ALL.iter().copied().find(|cause| cause.as_str() == name));
        // A sidecar cannot write that annotation.
        stated.or(match self.state() {
            State::Unhealthy if self.annotation(keys::PROBLEM).is_some() => Some(Cause::Other),
            State::Unhealthy if self.problem() == Some(EARLY_SHUTDOWN) => Some(Cause::EndedBeforeReady),
            State::Unhealthy => Some(Cause::MissedPings),
            State::Error => Some(Cause::Refused),
            _ => None,
        })
    }
}
