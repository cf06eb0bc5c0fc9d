//! The one reconciler behind the Service, EndpointSlice, Middleware, Ingress and HTTPRoute: it takes the step that the
//! decision has for its kind.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;
use tokio::time::Instant;

use super::{
    Child, ChildKind, EndpointSlice, Facts, HttpRoute, Ingress, Piece, Reason, Routes, Seen, Service,
    child::{Children, candidate_names},
    claims::RECHECK,
    damper::{Damper, TRUCE},
    endpoints,
    middleware::Middleware,
    shape::Shape,
    steps::{Step, Steps},
    survey::Survey,
};
use crate::{
    api::{GameServer, Meta},
    engine::{ApiError, Key, Pass, Phase, Reconciler},
};

/// Where one kind of object is in the caches, the facts and the steps, and who owns it.
pub trait Part: ChildKind {
    fn children(routes: &Routes) -> &Children<Self>;
    fn seen(facts: &mut Facts) -> &mut Vec<Seen<Self>>;
    fn step(steps: &Steps) -> Option<&Step<Self>>;
    fn owner(server: &GameServer, facts: &Facts) -> Option<OwnerReference>;
}

macro_rules! part {
    ($kind:ty, $children:ident, $seen:ident, $step:ident, $owner:path) => {
        impl Part for $kind {
            fn children(routes: &Routes) -> &Children<Self> {
                &routes.$children
            }
            fn seen(facts: &mut Facts) -> &mut Vec<Seen<Self>> {
                &mut facts.$seen
            }
            fn step(steps: &Steps) -> Option<&Step<Self>> {
                steps.$step.as_ref()
            }
            fn owner(server: &GameServer, facts: &Facts) -> Option<OwnerReference> {
                $owner(server, facts)
            }
        }
    };
}

part!(Service, services, services, service, the_server);
part!(EndpointSlice, slices, own_slices, slice, endpoints::owner);
part!(Middleware, middlewares, middlewares, middleware, the_server);
part!(Ingress, ingresses, ingresses, ingress, the_server);
part!(HttpRoute, http_routes, http_routes, http_route, the_server);

fn the_server(server: &GameServer, _: &Facts) -> Option<OwnerReference> {
    Some(server.as_owner())
}

/// Our attempts at one shape of one kind. A new shape starts afresh.
#[derive(Default)]
pub struct Attempts {
    piece: Piece,
    shape: u64,
    damper: Damper,
    has_failed: bool,
    /// The API server called the shape invalid, so it is not sent again before then.
    not_before: Option<Instant>,
    pub obstacle: Option<Reason>,
}

pub struct Keeper<Kind>(Arc<Routes>, PhantomData<Kind>);

#[async_trait]
impl<Kind: Part> Reconciler<GameServer> for Keeper<Kind> {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        let is_blocked = |attempts: &Attempts| attempts.piece == Kind::PIECE && attempts.obstacle.is_some();
        Self::step(pass).is_some() || pass.memory.attempts.iter().any(is_blocked)
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let mut earlier = pass.memory.attempts.extract_if(.., |attempts| attempts.piece == Kind::PIECE).last();
        let known_obstacle = earlier.as_ref().and_then(|attempts| attempts.obstacle.clone());
        let (mut outcome, mut obstacle) = (Ok(()), None);
        if let Some((step, owner)) = Self::step(pass).map(|(step, owner)| (step.clone(), owner)) {
            let shape = step.shape().map_or(0, Shape::fingerprint);
            let fresh = || Attempts { piece: Kind::PIECE, shape, ..Default::default() };
            let mut attempts = earlier.take_if(|known| known.shape == shape).unwrap_or_else(fresh);
            outcome = self.attempt(pass, step, &owner, &mut attempts).await;
            obstacle = attempts.obstacle.clone();
            pass.memory.attempts.reserve_exact(1);
            pass.memory.attempts.push(attempts);
        }
        if obstacle != known_obstacle {
            // The verdict was stored before this.
            pass.wake_in(Duration::ZERO);
        }
        outcome
    }
}

impl<Kind: Part> Keeper<Kind> {
    pub fn boxed(routes: &Arc<Routes>) -> Box<dyn Reconciler<GameServer>> {
        Box::new(Self(routes.clone(), PhantomData))
    }

    fn step(pass: &Pass<GameServer>) -> Option<(&Step<Kind>, OwnerReference)> {
        let Survey { facts, decision } = pass.findings.survey.as_deref()?;
        Some((Kind::step(&decision.steps)?, Kind::owner(pass, facts)?))
    }

    async fn attempt(
        &self,
        pass: &mut Pass<GameServer>,
        step: Step<Kind>,
        owner: &OwnerReference,
        attempts: &mut Attempts,
    ) -> anyhow::Result<()> {
        if let Some(retry_at) = attempts.not_before.filter(|retry_at| *retry_at > Instant::now()) {
            pass.wake_in(retry_at - Instant::now());
            return Ok(());
        }
        let claims = step.shape().map(|shape| &*shape.claims).unwrap_or_default();
        let _reservation = match self.0.claims.reserve(claims, pass) {
            Ok(reservation) => reservation,
            Err(clash) => return attempts.block(pass, clash, RECHECK),
        };
        let is_dry_run = Kind::children(&self.0).store.is_dry_run();
        if !attempts.has_failed
            && !is_dry_run
            && let Err(pause) = attempts.damper.permit()
        {
            return attempts.block(pass, Reason::Contested(Kind::PIECE), pause);
        }

        let outcome = self.take(pass, step, owner).await;
        (attempts.has_failed, attempts.obstacle) = (outcome.is_err(), None);
        let Err(error) = outcome else { return Ok(()) };
        let why = Reason::Refused { piece: Kind::PIECE, message: error.to_string() };
        if error.is_invalid() {
            attempts.not_before = Some(Instant::now() + TRUCE);
            return attempts.block(pass, why, TRUCE);
        }
        if error.is_forbidden() || error.is_already_exists() {
            attempts.block(pass, why, TRUCE)?;
        }
        Err(anyhow::Error::from(error).context(format!("cannot write the {}", Kind::PIECE)))
    }

    async fn take(
        &self,
        pass: &mut Pass<GameServer>,
        step: Step<Kind>,
        owner: &OwnerReference,
    ) -> Result<(), ApiError> {
        let store = &Kind::children(&self.0).store;
        let (verb, child, remains) = match step {
            Step::Create(shape) => ("Created", self.create(pass, &shape, owner).await?, true),
            Step::Repair(present, _, patch) => ("Updated", store.patch(&present, patch).await?, true),
            Step::Delete(present) => store.delete(&present).await.map(|()| ("Deleted", present, false))?,
        };
        pass.note_fact(verb, format!("{verb} {} {}", Kind::PIECE, child.name()));
        Survey::revise(pass, |facts| {
            let seen = Kind::seen(facts);
            seen.retain(|earlier| earlier.name() != child.name());
            seen.splice(..0, remains.then(|| child.into()));
        });
        Ok(())
    }

    /// Takes the server's name if it is valid and free, else one made from it.
    async fn create(
        &self,
        server: &GameServer,
        shape: &Shape,
        owner: &OwnerReference,
    ) -> Result<Arc<Child<Kind>>, ApiError> {
        let store = &Kind::children(&self.0).store;
        let is_ours = |child: &Arc<Child<Kind>>| {
            !child.is_terminating() && child.controller().is_some_and(|found| found.uid == owner.uid)
        };
        for name in candidate_names(server, &owner.uid) {
            let mut object = shape.object(server.name());
            let identity = json!({"name": name, "namespace": server.namespace(), "ownerReferences": [owner]});
            json_patch::merge(&mut object["metadata"], &identity);
            let found = match store.create(object).await {
                // Ours is missing from the cache if someone took our label off.
                Err(error) if error.is_already_exists() => {
                    store.read_live(&Key::new(server.namespace(), &name)).await?
                }
                created => Some(created?),
            };
            if let Some(ours) = found.filter(is_ours) {
                let Some(patch) = shape.repair(&ours.clone().into(), server.name()).filter(|_| ours.uid() != "") else {
                    return Ok(ours);
                };
                return store.patch(&ours, patch).await;
            }
        }
        Err(ApiError::refusal(409, "AlreadyExists", "its name is taken by an object that this server does not own"))
    }
}

impl Attempts {
    fn block(&mut self, pass: &mut Pass<GameServer>, why: Reason, retry_in: Duration) -> anyhow::Result<()> {
        self.obstacle = Some(why);
        pass.wake_in(retry_in);
        Ok(())
    }
}
