//! Decides what becomes of a pod whose match is over: another turn, or its end.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Role, Sets};
use crate::{
    api::{Footing, GameServer, GameServerSet, Meta, OpsState, State},
    engine::{Key, Pass, Phase, Reconciler},
};

pub struct NextTurn(pub Arc<Sets>);

#[async_trait]
impl Reconciler<GameServer> for NextTurn {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    /// The end is stored first, so that every replica counts it.
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live() && pass.is_match_over() && pass.stored().is_match_over()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let set = Key::of_controller::<GameServerSet>(&**pass).and_then(|key| self.0.store.get(&key));
        let Some(set) = set.filter(|set| pass.is_controlled_by(&**set) && self.is_wanted(pass, set)) else {
            pass.edit().enter(State::Shutdown);
            return Ok(());
        };
        if let Some(limit) = pass.ended_by() {
            pass.note_fact("LimitReached", limit.sentence());
        }
        pass.edit().take_next_turn(&set.spec.template.metadata);
        Ok(())
    }
}

impl NextTurn {
    fn is_wanted(&self, server: &GameServer, set: &GameServerSet) -> bool {
        let (summary, replicas) = (&set.status.summary, set.spec.replicas);
        // The status is quicker to read, and is enough while it shows no surplus.
        let may_have_surplus =
            summary.replicas > replicas || Some(summary.observed_generation) != set.metadata.generation;
        let count = || self.0.members(set).iter().filter(|member| !member.is_being_deleted()).count();
        Role::of(set) != Role::Superseded
            && server.footing == Footing::default()
            && server.ops_state() == OpsState::None
            && !self.0.cordons.strand(server)
            && !(may_have_surplus && count() > replicas.try_into().unwrap_or_default())
    }
}
