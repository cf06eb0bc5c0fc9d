use async_trait::async_trait;

use super::fail;
use crate::{
    api::{Cause, GameServer, State},
    engine::{Pass, Phase, Reconciler},
};

/// Applying a manifest again replaces the list of ports whole.
fn lacks_defaults(server: &GameServer) -> bool {
    server.spec.ports.iter().any(|port| port.range.is_empty())
}

/// Applies defaults to a new server, and stops an invalid one.
pub struct Admit;

#[async_trait]
impl Reconciler<GameServer> for Admit {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live()
            && !pass.is_adopted()
            && (pass.state() <= State::Creating || !pass.has_finalizer() || lacks_defaults(pass))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        pass.edit().apply_defaults();
        // Once a server runs, no edit may stop it.
        let problems = if pass.state() <= State::Creating { pass.validate() } else { Default::default() };
        if !problems.is_empty() {
            fail(pass, Cause::Refused, &problems.to_string());
        }
        Ok(())
    }
}
