//! The one reconciler behind the Service, EndpointSlice, Middleware, Ingress and HTTPRoute: it compares what a
//! [`Part`] wants with what the cache holds, and creates, repairs or deletes.

mod shape;

use std::{marker::PhantomData, sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
pub use shape::Shape;
use tokio::time::Instant;

use super::{
    Routes,
    child::{Child, ChildKind, Children},
    damper::{Damper, TRUCE},
    plan::Plan,
};
use crate::{
    api::{GameServer, Meta, names},
    engine::{ApiError, Key, Pass, Reconciler},
};

pub enum Want {
    Absent,
    /// Neither create, change nor delete it.
    Untouched,
    Present(Shape),
}

/// One kind of object in a route.
pub trait Part: ChildKind {
    fn children(routes: &Routes) -> &Children<Self>;

    /// Asked only while the server asks for a route.
    fn want(routes: &Routes, pass: &Pass<GameServer>, present: Option<&Child<Self>>) -> Want;

    fn owner(_routes: &Routes, server: &GameServer) -> Option<OwnerReference> {
        Some(server.as_owner())
    }
}

/// A finding: why some part is not as wanted. The first stands.
#[derive(Clone)]
pub struct Blocked(pub String);

/// A finding: some part is not as wanted, whether or not there is a reason to give.
#[derive(Clone)]
pub struct OutOfStep;

/// The server's object of this kind, as this pass has left it.
pub fn current<Kind: Part>(routes: &Routes, pass: &Pass<GameServer>) -> Option<Arc<Child<Kind>>> {
    // In a dry run, what we would have written is only in the findings.
    pass.findings.get().cloned().or_else(|| Kind::children(routes).of(&Kind::owner(routes, pass)?.uid))
}

enum Step<Kind> {
    Create(Shape, OwnerReference),
    Repair(Arc<Child<Kind>>, Shape, Value),
    Delete(Arc<Child<Kind>>),
}

/// Our attempts at one shape. A new shape starts afresh.
#[derive(Clone)]
struct Attempts<Kind> {
    shape: u64,
    damper: Damper,
    has_failed: bool,
    refused: Option<(Instant, String)>,
    kind: PhantomData<Kind>,
}

pub struct Keeper<Kind>(Arc<Routes>, PhantomData<Kind>);

#[async_trait]
impl<Kind: Part> Reconciler<GameServer> for Keeper<Kind> {
    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        self.next_step(pass).is_some()
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let Some(step) = self.next_step(pass) else { return Ok(()) };
        let shape = match &step {
            Step::Create(shape, _) | Step::Repair(_, shape, _) => shape.fingerprint(),
            Step::Delete(_) => 0,
        };
        let fresh =
            || Attempts { shape, damper: Damper::default(), has_failed: false, refused: None, kind: PhantomData };
        let mut attempts =
            pass.memory.remove::<Attempts<Kind>>().filter(|known| known.shape == shape).unwrap_or_else(fresh);
        let outcome = self.attempt(pass, step, &mut attempts).await;
        pass.memory.insert(attempts);
        if !matches!(outcome, Ok(true)) {
            pass.findings.insert(OutOfStep);
        }
        outcome.map(drop)
    }
}

impl<Kind: Part> Keeper<Kind> {
    pub fn boxed(routes: &Arc<Routes>) -> Box<dyn Reconciler<GameServer>> {
        Box::new(Self(routes.clone(), PhantomData))
    }

    fn next_step(&self, pass: &Pass<GameServer>) -> Option<Step<Kind>> {
        let (routes, plan) = (&*self.0, pass.findings.get::<Plan>()?);
        let owner = Kind::owner(routes, pass)?;
        let present = Kind::children(routes).of(&owner.uid);
        let want =
            if matches!(plan, Plan::OptedOut) { Want::Absent } else { Kind::want(routes, pass, present.as_deref()) };
        match (want, present) {
            (Want::Absent, Some(present)) => Some(Step::Delete(present)),
            (Want::Present(shape), None) if pass.is_live() => Some(Step::Create(shape, owner)),
            (Want::Present(shape), Some(present)) => match shape.repair(&present, pass.name()) {
                Some(patch) => Some(Step::Repair(present, shape, patch)),
                // A lost reply can leave a second one under the other name.
                None => Kind::children(routes)
                    .all_of(&owner.uid)
                    .into_iter()
                    .find(|twin| twin.uid() != present.uid())
                    .map(Step::Delete),
            },
            _ => None,
        }
    }

    /// Returns whether the step was taken.
    async fn attempt(
        &self,
        pass: &mut Pass<GameServer>,
        step: Step<Kind>,
        attempts: &mut Attempts<Kind>,
    ) -> anyhow::Result<bool> {
        if attempts.has_failed && pass.state() != pass.stored().state() {
            // Let the new state be stored first. That write brings another pass.
            return Ok(false);
        }
        if let Some((retry_at, why)) = attempts.refused.clone().filter(|(retry_at, _)| *retry_at > Instant::now()) {
            return Ok(block(pass, why, retry_at - Instant::now()));
        }
        let claims = match &step {
            Step::Create(shape, _) | Step::Repair(_, shape, _) => &*shape.claims,
            Step::Delete(_) => &[],
        };
        let _reservation = match self.0.claims.reserve(claims, pass, &self.0.servers) {
            Ok(reservation) => reservation,
            Err(clash) => return Ok(block(pass, clash, Duration::from_secs(1))),
        };
        let is_dry_run = Kind::children(&self.0).store.is_dry_run();
        if !attempts.has_failed
            && !is_dry_run
            && let Err(pause) = attempts.damper.permit()
        {
            let why = format!("something else keeps changing the {}, so Stadion has paused its repairs", Kind::KIND);
            return Ok(block(pass, why, pause));
        }

        let outcome = self.take(pass, step).await;
        attempts.has_failed = outcome.is_err();
        let Err(error) = outcome else { return Ok(true) };
        let why = format!("the {} was refused: {error}", Kind::KIND);
        if error.is_invalid() {
            attempts.refused = Some((Instant::now() + TRUCE, why.clone()));
            return Ok(block(pass, why, TRUCE));
        }
        if error.is_forbidden() || error.is_already_exists() {
            block(pass, why, TRUCE);
        }
        Err(anyhow::Error::from(error).context(format!("cannot write the {}", Kind::KIND)))
    }

    async fn take(&self, pass: &mut Pass<GameServer>, step: Step<Kind>) -> Result<(), ApiError> {
        let store = &Kind::children(&self.0).store;
        let (reason, written) = match step {
            Step::Create(shape, owner) => ("Created", self.create(pass, &shape, &owner).await?),
            Step::Repair(present, _, patch) => ("Updated", store.patch(&present, patch).await?),
            Step::Delete(present) => {
                store.delete(&present).await?;
                pass.note_fact("Deleted", format!("Deleted {} {}", Kind::KIND, present.name()));
                return Ok(());
            }
        };
        pass.note_fact(reason, format!("{reason} {} {}", Kind::KIND, written.name()));
        pass.findings.insert(written);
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
        for name in candidate_names(server, owner) {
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
                let Some(patch) = shape.repair(&ours, server.name()).filter(|_| ours.uid() != "") else {
                    return Ok(ours);
                };
                return store.patch(&ours, patch).await;
            }
        }
        let clash = kube::core::Status::failure(
            "its name is taken by an object that this server does not own",
            "AlreadyExists",
        );
        Err(ApiError::Refused(clash.with_code(409).boxed()))
    }
}

fn block(pass: &mut Pass<GameServer>, why: String, retry_in: Duration) -> bool {
    pass.findings.get_or_insert(Blocked(why));
    pass.wake_in(retry_in);
    false
}

/// Each is valid for every kind. A Service's name may have no dot, and must begin with a letter.
fn candidate_names(server: &GameServer, owner: &OwnerReference) -> impl Iterator<Item = String> {
    let name = server.name();
    let begins_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    let base = format!("{}{}", if begins_with_letter { "" } else { "gs-" }, name.replace('.', "-"));
    let own = (base == name).then(|| name.to_owned());
    own.into_iter().chain([names::with_suffix(&base, &names::digest(&owner.uid, 3), names::MAX_LABEL)])
}
