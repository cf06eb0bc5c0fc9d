use async_trait::async_trait;

use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Pass, Reconciler},
};

/// Records an Event for each stored state, whoever wrote it: the sidecar may not create Events.
pub struct StateEvents;

#[derive(Clone, PartialEq)]
struct LastSeen(State);

#[async_trait]
impl Reconciler<GameServer> for StateEvents {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.memory.get() != Some(&LastSeen(pass.stored().state()))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let server = pass.stored().clone();
        let (state, status) = (server.state(), &server.status);
        let is_news = pass.memory.insert(LastSeen(state)).is_some();
        let message = match state {
            State::Unhealthy if server.annotation(keys::PROBLEM).is_none() => {
                pass.warn(state.as_str(), "the game stopped sending health pings, or reported itself unhealthy");
                return Ok(());
            }
            State::Starting => "The pod was created".into(),
            State::Scheduled => format!("Running on {} at {}", status.node_name, status.address),
            State::Ready => "Ready for players".into(),
            State::Reserved | State::Allocated | State::Shutdown => format!("The server is now {state}"),
            _ => return Ok(()),
        };
        if is_news {
            pass.note_fact(state.as_str(), message);
        }
        Ok(())
    }
}
