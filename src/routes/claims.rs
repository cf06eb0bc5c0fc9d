//! Keeps a server from a host and path that any route in the cluster serves. The present holder keeps it.

mod ledger;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};

use self::ledger::{Holder, Ledger};
use super::{
    Child, ChildKind, Gateway, HttpRoute, Ingress, Policy, Reason, Seen,
    claim::{Claim, Rival},
    route::Parent,
};
use crate::{
    api::{GameServer, Meta, Timestamp},
    engine::{Key, Store},
};

/// How soon a refused server looks again.
pub const RECHECK: Duration = Duration::from_secs(1);

type Reserved = Arc<Mutex<Vec<(Key, Claim)>>>;

pub struct Claims {
    ledger: Arc<RwLock<Ledger>>,
    /// Claims whose route is being written, and so is not in the cache yet.
    reserved: Reserved,
    servers: Store<GameServer>,
    gateways: Store<Gateway>,
    policy: Policy,
}

/// Holds a server's claims until it is dropped.
pub struct Reservation(Key, Reserved);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.1.lock().retain(|(server, _)| *server != self.0);
    }
}

type Read<Kind> = fn(&Seen<Kind>) -> (Vec<Claim>, Vec<Parent>);

fn follow<Kind: ChildKind>(store: &Store<Child<Kind>>, ledger: &Arc<RwLock<Ledger>>, read: Read<Kind>) {
    let ledger = ledger.clone();
    store.subscribe(move |old, new| {
        let is_alike = |(old, new): (&Arc<Child<Kind>>, &Arc<Child<Kind>>)| {
            (old.uid(), old.generation(), old.controller()) == (new.uid(), new.generation(), new.controller())
        };
        if old.zip(new).is_some_and(is_alike) {
            return;
        }
        let holder = |route: &Arc<Child<Kind>>| {
            let (claims, parents) = read(&route.clone().into());
            let server = Key::of_controller::<GameServer>(&**route).zip(route.controller().map(|one| one.uid.clone()));
            Holder { piece: Kind::PIECE, key: Key::of(&**route), server, since: route.created_at(), claims, parents }
        };
        let mut ledger = ledger.write();
        old.into_iter().for_each(|old| ledger.remove(&holder(old)));
        new.into_iter().for_each(|new| ledger.insert(holder(new)));
    });
}

impl Claims {
    pub fn new(
        ingresses: &Store<Child<Ingress>>,
        http_routes: &Store<Child<HttpRoute>>,
        servers: Store<GameServer>,
        gateways: Store<Gateway>,
        policy: Policy,
    ) -> Self {
        let ledger = Arc::default();
        follow(ingresses, &ledger, |ingress| (ingress.claims(), Vec::new()));
        follow(http_routes, &ledger, |route| (route.claims(), route.parents().collect()));
        Self { ledger, reserved: Arc::default(), servers, gateways, policy }
    }

    /// Fails if a route that is not the server's is in the way. With `since`, only an older one counts.
    pub fn check(&self, claims: &[Claim], server: &GameServer, since: Option<Timestamp>) -> Result<(), Reason> {
        let ledger = self.ledger.read();
        // Times are in whole seconds. In a tie a site wins, and then the first server by name.
        let is_older = |holder: &Holder| {
            let owner = holder.server.as_ref().map(|(key, _)| key);
            since.is_none_or(|since| (holder.since, owner) < (since, Some(&Key::of(server))))
        };
        for claim in claims {
            let is_in_the_way = |holder: &&Holder| {
                let rival = self.rival(holder, server).filter(|_| is_older(holder));
                rival
                    .is_some_and(|rival| self.claims_of(holder).iter().any(|theirs| claim.collides_with(theirs, rival)))
            };
            if let Some(holder) = ledger.near(claim).find(is_in_the_way) {
                return Err(match &holder.server {
                    Some((owner, _)) => clash(claim, "GameServer", owner),
                    None => clash(claim, holder.piece.as_str(), &holder.key),
                });
            }
        }
        Ok(())
    }

    /// Checks and returns those that the server's routes do not serve yet. The rest stay its own, whoever has come since.
    pub fn check_new(&self, claims: &[Claim], server: &GameServer) -> Result<Vec<Claim>, Reason> {
        let new = Vec::from_iter(claims.iter().filter(|claim| !self.ledger.read().holds(server.uid(), claim)).cloned());
        self.check(&new, server, None).map(|()| new)
    }

    /// For a write.
    pub fn reserve(&self, claims: &[Claim], server: &GameServer) -> Result<Reservation, Reason> {
        let new = self.check_new(claims, server)?;
        let mut reserved = self.reserved.lock();
        for claim in &new {
            if let Some((holder, _)) = reserved.iter().find(|(_, theirs)| claim.collides_with(theirs, Rival::Server)) {
                return Err(clash(claim, "GameServer", holder));
            }
        }
        reserved.extend(new.into_iter().map(|claim| (Key::of(server), claim)));
        Ok(Reservation(Key::of(server), self.reserved.clone()))
    }

    /// `None` for the server's own route, and for a deleted server's, which only waits for the garbage collector.
    fn rival(&self, holder: &Holder, server: &GameServer) -> Option<Rival> {
        let Some((owner, uid)) = &holder.server else {
            let is_own = self.policy.shares(server.namespace(), holder.key.namespace());
            return Some(if is_own { Rival::OwnSite } else { Rival::OtherSite });
        };
        let exists =
            || !self.servers.covers(owner.namespace()) || self.servers.get(owner).is_some_and(|one| one.uid() == uid);
        (*owner != Key::of(server) && exists()).then_some(Rival::Server)
    }

    fn claims_of(&self, holder: &Holder) -> Vec<Claim> {
        let mut claims = holder.claims.clone();
        for parent in holder.parents.iter().filter(|_| holder.claims.iter().any(|claim| claim.host.is_empty())) {
            let gateway = self.gateways.get(&parent.key(holder.key.namespace()));
            for host in gateway.iter().flat_map(|gateway| gateway.hostnames(parent.section.as_deref())) {
                claims.extend(holder.claims.iter().map(|claim| Claim { host: host.into(), ..claim.clone() }));
            }
        }
        claims
    }
}

fn clash(claim: &Claim, kind: &str, holder: &Key) -> Reason {
    Reason::Clash { claim: claim.to_string(), holder: format!("the {kind} {holder}") }
}
