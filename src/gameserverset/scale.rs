use std::{sync::Arc, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use futures::{StreamExt, future::ready, stream};
use serde_json::json;
use tokio::time::Instant;

use super::{
    RemovalOrder, Sets,
    plan::{Plan, STEPS_FOR_WHOLE_SET, plan},
    rest_after_reading,
};
use crate::{
    api::{GameServer, GameServerSet, Meta, State, keys, names},
    engine::{Key, Pass, Phase, Reconciler, retry::Backoff},
    gameserver::Lifecycle,
};

const CONCURRENT_WRITES: usize = 8;
const CEILING_RECHECK: Duration = Duration::from_secs(1);

/// Why the set cannot create servers. It holds until the next try.
#[derive(Clone)]
pub struct Obstacle {
    pub message: String,
    backoff: Backoff,
    retry_at: Instant,
}

/// Creates and removes servers. The cache shows each write once it is answered, and a pass waits for its answers, so
/// the next pass counts right however far behind the watch is.
pub struct Scale(pub Arc<Sets>);

#[async_trait]
impl Reconciler<GameServerSet> for Scale {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServerSet>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServerSet>) -> anyhow::Result<()> {
        let (set, now) = (pass.stored().clone(), crate::api::now());
        let members = self.0.members(&set);
        let replicas = self.places_worth_filling(pass, &members);
        let mut crash_loop = std::mem::take(&mut pass.memory.crash_loop);
        let order = RemovalOrder::of(&set, &self.0.lifecycle.node_load);
        let is_stranded = |server: &GameServer| self.0.cordons.strand(server);
        let Plan { create, remove } = plan(replicas, &members, &order, is_stranded, |server| {
            let hold = crash_loop.remaining_hold(server, now);
            if !hold.is_zero() {
                pass.wake_in(hold);
            }
            hold.is_zero()
        });
        remove.iter().filter(|server| !server.is_live()).for_each(|server| crash_loop.count_replacement(server, now));
        pass.memory.crash_loop = crash_loop;

        if create == 0 {
            pass.memory.obstacle = None;
        }
        // A failed server that could not be removed still has its place.
        let removed = shut_down(&self.0, pass, &remove).await?;
        let missing = create.saturating_sub(remove.len() - removed);
        let created = if missing > 0 { self.create(pass, missing).await } else { 0 };
        // Only a large step is worth reading every member again at once.
        if (created + removed) * STEPS_FOR_WHOLE_SET * 2 <= members.len() {
            pass.rest(rest_after_reading(members.len()));
        }
        Ok(())
    }
}

/// Each write is conditional, so it loses to an allocation that the cache has not shown yet.
pub async fn shut_down(
    sets: &Sets,
    pass: &mut Pass<GameServerSet>,
    doomed: &[Arc<GameServer>],
) -> anyhow::Result<usize> {
    let servers = &sets.lifecycle.servers;
    let shut_down = |server: Arc<GameServer>| async move {
        let metadata = json!({"annotations": {keys::FAILURE: server.failure()}});
        servers.patch(&server, json!({"metadata": metadata, "status": {"state": State::Shutdown}})).await
    };
    let outcomes: Vec<_> =
        stream::iter(doomed.to_vec()).map(shut_down).buffer_unordered(CONCURRENT_WRITES).collect().await;
    let removed = outcomes.iter().flatten().count();
    if removed > 0 {
        pass.note("SuccessfulDelete", format!("Shut down {removed} GameServers"));
    }
    match outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_conflict() && !error.is_not_found()) {
        Some(error) => Err(error).context("cannot shut down a GameServer"),
        None => Ok(removed),
    }
}

impl Scale {
    /// `replicas`, but for empty places that are about to go, as when a match in an autoscaled Fleet has ended.
    fn places_worth_filling(&self, pass: &mut Pass<GameServerSet>, members: &[Arc<GameServer>]) -> usize {
        let replicas = pass.spec.replicas.try_into().unwrap_or_default();
        let filled = members
            .iter()
            .filter(|server| server.is_live() || (server.is_pinned() && !server.is_being_deleted()))
            .count();
        let ceiling = self.0.ceiling.get().filter(|_| filled < replicas).and_then(|ceiling| ceiling(pass));
        let Some(ceiling) = ceiling.filter(|ceiling| *ceiling < replicas) else { return replicas };
        pass.wake_in(CEILING_RECHECK);
        ceiling.max(filled)
    }

    /// Returns how many were created.
    async fn create(&self, pass: &mut Pass<GameServerSet>, count: usize) -> usize {
        let earlier = pass.memory.obstacle.clone();
        if let Some(Obstacle { retry_at, .. }) = earlier.as_ref().filter(|obstacle| obstacle.retry_at > Instant::now())
        {
            pass.wake_in(*retry_at - Instant::now());
            return 0;
        }
        let (created, failure) = self.create_until_failure(pass.stored(), count).await;
        if created > 0 {
            pass.note("SuccessfulCreate", format!("Created {created} GameServers"));
        }
        let Some(error) = failure else {
            pass.memory.obstacle = None;
            return created;
        };
        let mut backoff = earlier.filter(|_| created == 0).map(|obstacle| obstacle.backoff).unwrap_or_default();
        let (delay, message) = (backoff.next_delay(), format!("cannot create a GameServer: {error}"));
        // The server's random name would make each message a new one.
        let message = without_member_name(&message, pass.name());
        pass.warn("FailedCreate", message.clone());
        pass.memory.obstacle = Some(Obstacle { message, backoff, retry_at: Instant::now() + delay });
        pass.wake_in(delay);
        created
    }

    async fn create_until_failure(&self, set: &GameServerSet, count: usize) -> (usize, Option<anyhow::Error>) {
        let problems = set.validate();
        if !problems.is_empty() {
            return (0, Some(anyhow::anyhow!("{problems}")));
        }
        let (model, failure) = (member_of(set), parking_lot::Mutex::new(None));
        // Requests under way are never abandoned: we must learn whether each made a server.
        let created = stream::iter(0..count)
            .take_while(|_| ready(failure.lock().is_none()))
            .map(|_| self.create_one(set, model.clone()))
            .buffer_unordered(CONCURRENT_WRITES)
            .filter_map(|outcome| ready(outcome.map_err(|error| *failure.lock() = Some(error)).ok()))
            .count()
            .await;
        (created, failure.into_inner())
    }

    async fn create_one(&self, set: &GameServerSet, mut server: GameServer) -> anyhow::Result<()> {
        let lifecycle = &self.0.lifecycle;
        loop {
            server.metadata.name = Some(names::generate(set.name()));
            if lifecycle.servers.get(&Key::of(&server)).is_none() {
                break;
            }
        }
        lifecycle.ports.assign(&mut server).map_err(|problem| anyhow::anyhow!("spec.template.{problem}"))?;
        let (unstored, began) = (Unstored(&server, lifecycle), Instant::now());
        lifecycle.servers.create(json!(server)).await?;
        std::mem::forget(unstored);
        self.0.on_creation.get().inspect(|observer| observer(&server, began.elapsed()));
        Ok(())
    }
}

/// Gives a server's ports back if its creation fails, or is abandoned at the end of a term as leader.
struct Unstored<'a>(&'a GameServer, &'a Lifecycle);

impl Drop for Unstored<'_> {
    fn drop(&mut self) {
        let Self(server, lifecycle) = self;
        if lifecycle.servers.get(&Key::of(*server)).is_none() {
            lifecycle.ports.release(server);
        }
    }
}

/// A new server of this set, complete but for its name and host ports, so that it needs no write before its pod.
fn member_of(set: &GameServerSet) -> GameServer {
    let mut server = set.spec.template.to_server();
    server.metadata.namespace = set.metadata.namespace.clone();
    server.metadata.owner_references = Some(vec![set.as_owner()]);
    server.set_label(keys::SET, set.name());
    server.set_label(keys::FLEET, set.label(keys::FLEET).unwrap_or_default());
    server.spec.scheduling = set.spec.scheduling;
    server.apply_defaults();
    server
}

fn without_member_name(message: &str, set: &str) -> String {
    let is_member_name =
        |quoted: &str| quoted.rsplit_once('-').is_some_and(|(base, _)| !base.is_empty() && set.starts_with(base));
    let parts = message
        .split('"')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 && is_member_name(part) { "…" } else { part });
    parts.collect::<Vec<_>>().join("\"")
}
