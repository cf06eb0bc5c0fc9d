use async_trait::async_trait;

use super::address::status_ports;
use crate::{
    api::{Address, GameServer, State},
    engine::{Pass, Phase, Reconciler},
};

/// Makes a development server Ready at the address that its author gave.
pub struct Development;

#[async_trait]
impl Reconciler<GameServer> for Development {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live() && pass.state().is_before_ready() && pass.dev_address().is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let (address, ports) = (pass.dev_address().unwrap_or_default().to_owned(), status_ports(pass));
        let status = &mut pass.edit().status;
        status.addresses = vec![Address { kind: "InternalIP".into(), address: address.clone() }];
        (status.ports, status.node_name, status.address) = (ports, address.clone(), address);
        pass.edit().enter(State::Ready);
        Ok(())
    }
}
