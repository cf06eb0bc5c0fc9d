use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{RemovalOrder, Sets};
use crate::{
    api::{GameServer, GameServerSet, Meta, State, StringMap},
    engine::{Pass, Phase, Reconciler},
};

/// Marks the Allocated servers that a set would give up if it could, so that their games can wind down.
pub struct MarkOverflow(pub Arc<Sets>);

impl MarkOverflow {
    fn unmarked_excess(&self, set: &GameServerSet) -> Vec<Arc<GameServer>> {
        let Some(marks) = &set.spec.allocation_overflow else { return Vec::new() };
        let has_all =
            |wanted: &StringMap, found: &StringMap| wanted.iter().all(|(key, value)| found.get(key) == Some(value));
        let mut unmarked = self.0.members(set);
        unmarked.retain(|server| {
            let is_marked =
                has_all(&marks.labels, server.labels()) && has_all(&marks.annotations, server.annotations());
            server.state() == State::Allocated && server.is_live() && !is_marked
        });
        let excess = unmarked.len().saturating_sub(set.spec.replicas.try_into().unwrap_or_default());
        if excess > 0 {
            RemovalOrder::of(set, &self.0.lifecycle.node_load).sort(&mut unmarked);
        }
        unmarked.truncate(excess);
        unmarked
    }
}

#[async_trait]
impl Reconciler<GameServerSet> for MarkOverflow {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServerSet>) -> bool {
        !self.unmarked_excess(pass).is_empty()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServerSet>) -> anyhow::Result<()> {
        let (servers, marks) = (&self.0.lifecycle.servers, &json!({"metadata": pass.spec.allocation_overflow}));
        let mark = |server| async move { servers.patch(&server, marks.clone()).await.map(drop) };
        Ok(stream::iter(self.unmarked_excess(pass)).map(mark).buffer_unordered(8).try_collect().await?)
    }
}
