//! Acts on the labels through which an operator controls one server.

use async_trait::async_trait;

use crate::{
    api::{GameServer, OpsState, State, keys},
    engine::{Pass, Reconciler},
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
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        !pass.is_being_deleted() && !pass.is_adopted() && is_due_to_end(pass)
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        pass.edit().status.state = State::Shutdown;
        Ok(())
    }
}

/// Records an Event for each change to a control.
pub struct ControlEvents;

#[derive(Clone, PartialEq)]
struct LastSeen([Option<Box<str>>; keys::CONTROLS.len()]);

impl LastSeen {
    fn on(server: &GameServer) -> Self {
        Self(keys::CONTROLS.map(|key| server.control(key).map(|(_, value)| value.into())))
    }
}

#[async_trait]
impl Reconciler<GameServer> for ControlEvents {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.memory.get() != Some(&LastSeen::on(pass.stored()))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let now = LastSeen::on(pass.stored());
        let Some(before) = pass.memory.insert(now.clone()) else { return Ok(()) };
        for (key, (_, value)) in
            keys::CONTROLS.iter().zip(before.0.iter().zip(&now.0)).filter(|(_, (old, new))| old != new)
        {
            pass.note_fact(
                "ControlChanged",
                value.as_ref().map_or(format!("{key} was removed"), |value| format!("{key} is now {value}")),
            );
        }
        Ok(())
    }
}
