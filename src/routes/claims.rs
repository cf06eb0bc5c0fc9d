//! Keeps a server from a host and path that any route in the cluster serves. The present holder keeps it.

mod ledger;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};

use self::ledger::{Holder, Ledger};
use super::{
    Child, Gateway, HttpRoute, Ingress, Lobby, Policy, Reason, Seen, Served,
    claim::{Claim, Rival},
    entrances::Leads,
    route::Parent,
};
use crate::{
    api::{Fleet, GameServer, Meta, Timestamp, keys},
    engine::{Key, Store},
};

/// How soon a refused server looks again.
pub const RECHECK: Duration = Duration::from_secs(1);
const FLEET: &str = "Fleet";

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

fn follow<Kind: Leads>(store: &Store<Child<Kind>>, ledger: &Arc<RwLock<Ledger>>, home: &str, read: Read<Kind>) {
    let (ledger, home) = (ledger.clone(), home.to_owned());
    store.subscribe(move |old, new| {
        let is_alike = |(old, new): (&Arc<Child<Kind>>, &Arc<Child<Kind>>)| {
            (old.uid(), old.generation(), old.controller()) == (new.uid(), new.generation(), new.controller())
        };
        // A site's status can make it an entrance.
        if old.zip(new).is_some_and(|(old, new)| new.is_labelled() && is_alike((old, new))) {
            return;
        }
        let holder = |route: &Arc<Child<Kind>>| {
            let seen = route.clone().into();
            let ((mut claims, parents), doorways) = (read(&seen), Kind::doorways(&seen, &home));
            // What leads to the router is there for every server.
            claims.retain(|claim| !claim.path.is_empty() || doorways.iter().all(|doorway| doorway.host != claim.host));
            let server = Key::of_controller::<GameServer>(&**route).zip(route.controller().map(|one| one.uid.clone()));
            Holder {
                kind: Kind::PIECE.as_str(),
                key: Key::of(&**route),
                server,
                since: route.created_at(),
                claims,
                parents,
            }
        };
        let mut ledger = ledger.write();
        old.into_iter().for_each(|old| ledger.remove(&holder(old)));
        new.into_iter().for_each(|new| ledger.insert(holder(new)));
    });
}

fn follow_router(servers: &Store<GameServer>, ledger: &Arc<RwLock<Ledger>>) {
    let ledger = ledger.clone();
    servers.subscribe(move |old, new| {
        let [was, is] = [old, new]
            .map(|server| server.and_then(|server| Some((server.uid(), server.annotation(keys::VERIFIED_ROUTE)?))));
        let holder = |server: &Arc<GameServer>| {
            let (key, claims) = (Key::of(&**server), Served::on(server)?.claims());
            // Of one that was there before we were, only its server's age is known.
            let since = if old.is_none() { server.created_at() } else { crate::api::now() };
            Some(Holder {
                kind: "GameServer",
                server: Some((key.clone(), server.uid().into())),
                key,
                since,
                claims,
                parents: Vec::new(),
            })
        };
        if was != is {
            let [old, new] = [old, new].map(|server| server.and_then(holder));
            if old
                .as_ref()
                .zip(new.as_ref())
                .is_none_or(|(old, new)| (&old.claims, &old.server) != (&new.claims, &new.server))
            {
                let mut ledger = ledger.write();
                old.into_iter().for_each(|old| ledger.remove(&old));
                new.into_iter().for_each(|new| ledger.insert(new));
            }
        }
    });
}

impl Claims {
    pub fn new(
        ingresses: &Store<Child<Ingress>>,
        http_routes: &Store<Child<HttpRoute>>,
        servers: Store<GameServer>,
        gateways: Store<Gateway>,
        policy: Policy,
        home: &str,
    ) -> Self {
        let ledger = Arc::default();
        follow_router(&servers, &ledger);
        follow(ingresses, &ledger, home, |ingress| (ingress.claims(), Vec::new()));
        follow(http_routes, &ledger, home, |route| (route.claims(), route.parents().collect()));
        Self { ledger, reserved: Arc::default(), servers, gateways, policy }
    }

    pub fn follow_lobbies(&self, fleets: &Store<Fleet>) {
        let ledger = self.ledger.clone();
        fleets.subscribe(move |old, new| {
            let [was, is] = [old, new].map(|fleet| fleet.and_then(|fleet| Some(Lobby::of(fleet)?.claims())));
            let Some(fleet) = new.or(old).filter(|_| was != is) else { return };
            let since = if old.is_none() { fleet.created_at() } else { crate::api::now() };
            let holder = |claims| Holder {
                kind: FLEET,
                key: Key::of(&**fleet),
                server: None,
                since,
                claims,
                parents: Vec::new(),
            };
            let mut ledger = ledger.write();
            was.into_iter().for_each(|claims| ledger.remove(&holder(claims)));
            is.into_iter().for_each(|claims| ledger.insert(holder(claims)));
        });
    }

    /// Fails if anything else is where the Fleet's rooms would be.
    pub fn check_lobby(&self, fleet: &Fleet) -> Result<(), Reason> {
        // With no name, it is not taken for a server of the Fleet's name.
        let mut stranger = GameServer::default();
        stranger.metadata.namespace = fleet.metadata.namespace.clone();
        let is_other = |holder: &Holder| (holder.kind, &holder.key) != (FLEET, &Key::of(fleet));
        Lobby::of(fleet).map_or(Ok(()), |lobby| self.check_among(is_other, &lobby.claims(), &stranger, None))
    }

    /// Fails if a route that is not the server's is in the way. With `since`, only an older one counts.
    pub fn check(&self, claims: &[Claim], server: &GameServer, since: Option<Timestamp>) -> Result<(), Reason> {
        self.check_among(|_| true, claims, server, since)
    }

    /// Fails if another server, or a Fleet, has had for longer what the router serves for this one.
    pub fn check_served(&self, claims: &[Claim], server: &GameServer) -> Result<(), Reason> {
        let since = claims.iter().filter_map(|claim| self.ledger.read().held_since(server.uid(), claim)).max();
        self.check_among(|holder| holder.server.is_some() || holder.kind == FLEET, claims, server, since)
    }

    fn check_among(
        &self,
        counts: impl Fn(&Holder) -> bool,
        claims: &[Claim],
        server: &GameServer,
        since: Option<Timestamp>,
    ) -> Result<(), Reason> {
        let ledger = self.ledger.read();
        // Times are in whole seconds. In a tie a site wins, and then the first server by name.
        let is_older = |holder: &Holder| {
            let owner = holder.server.as_ref().map(|(key, _)| key);
            since.is_none_or(|since| (holder.since, owner) < (since, Some(&Key::of(server))))
        };
        for claim in claims {
            let is_in_the_way = |holder: &&Holder| {
                let rival = self.rival(holder, server).filter(|_| counts(holder) && is_older(holder));
                rival
                    .is_some_and(|rival| self.claims_of(holder).iter().any(|theirs| claim.collides_with(theirs, rival)))
            };
            if let Some(holder) = ledger.near(claim).find(is_in_the_way) {
                return Err(match &holder.server {
                    Some((owner, _)) => clash(claim, "GameServer", owner),
                    None => clash(claim, holder.kind, &holder.key),
                });
            }
        }
        Ok(())
    }

    /// Checks and returns those that the server's routes do not serve yet. The rest stay its own, whoever has come since.
    pub fn check_new(&self, claims: &[Claim], server: &GameServer) -> Result<Vec<Claim>, Reason> {
        let new = Vec::from_iter(
            claims.iter().filter(|claim| self.ledger.read().held_since(server.uid(), claim).is_none()).cloned(),
        );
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
            let is_own = holder.kind != FLEET && self.policy.shares(server.namespace(), holder.key.namespace());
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
