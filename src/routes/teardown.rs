//! Removes a deleted server's route once its pod has gone. The garbage collector would, but at only 20 objects a second:
//! in a large rollout dead routes would pile up, and their endpoints would lead to the next users of the addresses.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::{Child, ChildKind, Routes, child::Children};
use crate::{
    api::{GameServer, Meta},
    engine::{ApiError, Pass, Phase, Reconciler},
};

pub struct Teardown(pub Arc<Routes>);

#[async_trait]
impl Reconciler<GameServer> for Teardown {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    /// This pass lets the server go.
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_terminating() && pass.stored().has_finalizer() && !pass.has_finalizer()
    }

    /// What a failure leaves behind is left to the garbage collector.
    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let (routes, server, uid) = (&*self.0, &**pass, pass.uid());
        let services = routes.services.of(server, uid);
        let slices = services.iter().flat_map(|service| routes.slices_of(service)).filter(|slice| slice.is_ours());
        tokio::try_join!(
            delete(&routes.slices, slices.collect()),
            delete(&routes.ingresses, routes.ingresses.of(server, uid)),
            delete(&routes.http_routes, routes.http_routes.of(server, uid)),
            delete(&routes.middlewares, routes.middlewares.of(server, uid)),
            delete(&routes.services, services),
        )?;
        Ok(())
    }
}

async fn delete<Kind: ChildKind>(children: &Children<Kind>, doomed: Vec<Arc<Child<Kind>>>) -> Result<(), ApiError> {
    try_join_all(doomed.iter().map(|child| children.store.delete(child))).await.map(drop)
}
