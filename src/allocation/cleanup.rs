//! What the leader clears away when a session is over.

use async_trait::async_trait;

use super::sessions::{self, Claim, Sessions, Standing};
use crate::{
    api::{GameServer, Meta, State, keys},
    engine::{Controller, Events, Index, Key, Lane, Pass, Queue, Reconciler},
};

/// Takes the session off a server that has left its match, so that a game which allocates itself does not inherit it.
pub struct EndSessions;

#[async_trait]
impl Reconciler<GameServer> for EndSessions {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let has = |key: &&str| pass.annotation(key).is_some();
        matches!(pass.state(), State::Ready | State::Reserved)
            && has(&keys::ALLOCATION_WRITES)
            && keys::SESSION.iter().any(has)
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        sessions::forget_all(pass.edit());
        Ok(())
    }
}

struct RemoveVoidClaim(Sessions);

#[async_trait]
impl Reconciler<Claim> for RemoveVoidClaim {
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

pub fn claim_controller(sessions: &Sessions, events: Events) -> Controller<Claim> {
    let queue = Queue::new(|_: &Key| Lane::Deletion);
    let by_server = Index::new(&sessions.claims, |claim| claim.server().map(|key| key.as_str().to_owned()));
    queue.follow(&sessions.servers, move |server| {
        by_server.get(Key::of(server).as_str()).into_iter().map(|claim| Key::of(&*claim))
    });
    Controller::new(sessions.claims.clone(), queue, events, vec![Box::new(RemoveVoidClaim(sessions.clone()))])
}
