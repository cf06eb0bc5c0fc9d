//! What the leader clears away when a session is over.

use async_trait::async_trait;

use super::{
    builds::{Builds, ReleaseBuild},
    demand::RemoveDeadDemand,
    sessions::{Claim, Sessions, Standing},
};
use crate::{
    api::GameServer,
    engine::{Controller, Events, Index, Key, Lane, Pass, Phase, Queue, Reconciler, Subject},
};

/// Takes the sessions of an earlier match off a server. They count for nothing by then, unless an old sidecar ended it.
pub struct EndSessions;

#[async_trait]
impl Reconciler<GameServer> for EndSessions {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        pass.is_live() && pass.has_stale_sessions()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        pass.edit().forget_sessions();
        Ok(())
    }
}

impl Subject for Claim {
    type Findings = ();
    type Memory = ();
}

struct RemoveVoidClaim(Sessions);

#[async_trait]
impl Reconciler<Claim> for RemoveVoidClaim {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<Claim>) -> bool {
        pass.server().is_some() && matches!(self.0.cached_standing(pass), None | Some(Standing::Void))
    }

    async fn reconcile(&self, pass: &mut Pass<Claim>) -> anyhow::Result<()> {
        if let Standing::Void = self.0.standing(pass.stored()).await? {
            self.0.claims.delete_unchanged(pass.stored()).await?;
        }
        Ok(())
    }
}

pub fn claim_controller(sessions: &Sessions, builds: &Builds, events: Events) -> Controller<Claim> {
    let queue = Queue::new(|_: &Key| Lane::Deletion);
    let by_server = Index::new(&sessions.claims, |claim| claim.server().map(|key| key.as_str().to_owned()));
    queue.follow(&sessions.servers, move |server| {
        by_server.get(Key::of(server).as_str()).into_iter().map(|claim| Key::of(&*claim))
    });
    let (void, unused) = (RemoveVoidClaim(sessions.clone()), ReleaseBuild(builds.clone()));
    let dead = RemoveDeadDemand(sessions.clone());
    Controller::new(sessions.claims.clone(), queue, events, vec![Box::new(void), Box::new(unused), Box::new(dead)])
}
