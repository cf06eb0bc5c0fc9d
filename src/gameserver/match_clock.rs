use async_trait::async_trait;

use crate::{
    api::{GameServer, Limit},
    engine::{Pass, Phase, Reconciler},
};

/// Ends a match at its `max-duration`. The other limits are the sidecar's, which sees the players.
pub struct MatchClock;

#[async_trait]
impl Reconciler<GameServer> for MatchClock {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live() && (pass.has_stale_match() || pass.match_limits().get(Limit::MaxDuration).is_some())
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        match (pass.match_limits().get(Limit::MaxDuration), pass.match_began()) {
            (None, _) => pass.edit().end_match(),
            (Some(_), None) => pass.edit().name_match(),
            (Some(longest), Some(began)) => {
                if pass.has_waited(began, longest) {
                    pass.edit().end_by(Limit::MaxDuration);
                }
            }
        }
        Ok(())
    }
}
