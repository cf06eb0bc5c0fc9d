use std::sync::Arc;

use async_trait::async_trait;

use super::{Lifecycle, fail, port_pool::lacks_ports};
use crate::{
    api::{GameServer, State},
    engine::{Pass, Reconciler},
};

/// Gives a new server its host ports.
pub struct AssignPorts(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for AssignPorts {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let is_due = || pass.state() == State::PortAllocation || (lacks_ports(pass) && self.0.pods.of(pass).is_none());
        pass.is_live() && pass.state() <= State::Creating && is_due()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        if let Err(problem) = self.0.ports.assign(pass.edit()) {
            fail(pass, State::Error, &problem.to_string());
        }
        Ok(())
    }
}
