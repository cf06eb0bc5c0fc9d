use async_trait::async_trait;

use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Pass, Phase, Reconciler},
};

/// Records an Event for each stored state, whoever wrote it: the sidecar may not create Events.
pub struct StateEvents;

#[async_trait]
impl Reconciler<GameServer> for StateEvents {
    fn phase(&self) -> Phase {
        Phase::Report
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.previous.as_ref().is_none_or(|before| before.state() != pass.stored().state())
            || pass.annotation(keys::SDK_PROBLEM).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let server = pass.stored().clone();
        let (state, status) = (server.state(), &server.status);
        let is_news = pass.previous.as_ref().is_some_and(|before| before.state() != state);
        server.annotation(keys::SDK_PROBLEM).inspect(|problem| pass.warn("Sidecar", *problem));
        // A new leader may be the first to see it.
        if let Some(limit) = server.ended_by().filter(|_| is_news || !server.is_terminating()) {
            pass.note_fact("LimitReached", format!("The match was ended by its {}", limit.name()));
            return Ok(());
        }
        let message = match state {
            State::Unhealthy if server.problem().is_none() => {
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
