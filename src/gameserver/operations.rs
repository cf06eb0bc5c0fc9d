//! Acts on the labels through which an operator controls one server.

use async_trait::async_trait;

use crate::{
    api::{GameServer, OpsState, State, keys},
    engine::{Pass, Phase, Reconciler},
};

/// Whether the server's ops-state asks for it to end now.
pub fn is_due_to_end(server: &GameServer) -> bool {
    match server.ops_state() {
        OpsState::Kill => true,
        OpsState::WaitToBeDeleted => !server.state().is_taken(),
        OpsState::None | OpsState::Maintaining => false,
    }
}

/// Shuts down a server that is killed, or drained. Its set then replaces it.
pub struct EndOnRequest;

#[async_trait]
impl Reconciler<GameServer> for EndOnRequest {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        !pass.is_being_deleted() && !pass.is_adopted() && is_due_to_end(pass)
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        pass.edit().enter(State::Shutdown);
        Ok(())
    }
}

/// Records an Event for each change to a control.
pub struct ControlEvents;

/// Each control that differs from the last pass's, with its value now.
fn changes(pass: &Pass<GameServer>) -> impl Iterator<Item = (&'static str, Option<&str>)> {
    fn value<'a>(server: &'a GameServer, key: &str) -> Option<&'a str> {
        server.control(key).map(|(_, value)| value)
    }
    let has_changed = |(key, now): &(&str, _)| pass.previous.as_ref().is_some_and(|before| value(before, key) != *now);
    keys::CONTROLS.into_iter().map(|key| (key, value(pass.stored(), key))).filter(has_changed)
}

#[async_trait]
impl Reconciler<GameServer> for ControlEvents {
    fn phase(&self) -> Phase {
        Phase::Report
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        changes(pass).next().is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let message = |(key, value): (_, Option<_>)| {
            value.map_or(format!("{key} was removed"), |value| format!("{key} is now {value}"))
        };
        for message in Vec::from_iter(changes(pass).map(message)) {
            pass.note_fact("ControlChanged", message);
        }
        Ok(())
    }
}
