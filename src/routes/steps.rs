//! The writes that would give a server's objects their wanted shapes.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Child, ChildKind, EndpointSlice, HttpRoute, Ingress, Piece, Seen, Service, middleware::Middleware, shape::Shape,
};
use crate::api::{GameServer, Meta};

#[derive(Clone)]
pub enum Step<Kind> {
    Create(Shape),
    Repair(Arc<Child<Kind>>, Shape, Value),
    Delete(Arc<Child<Kind>>),
}

impl<Kind: ChildKind> Step<Kind> {
    /// Towards exactly one object of this shape. `present` has the one to keep first.
    pub fn toward(shape: Shape, present: &[Seen<Kind>], server: &GameServer) -> Option<Self> {
        let Some((kept, twins)) = present.split_first() else { return server.is_live().then_some(Self::Create(shape)) };
        match shape.repair(kept, server.name()) {
            Some(patch) => Some(Self::Repair(kept.child.clone(), shape, patch)),
            // A lost reply can leave a second one under the other name.
            None => Self::remove(twins),
        }
    }

    pub fn remove(present: &[Seen<Kind>]) -> Option<Self> {
        present.first().map(|doomed| Self::Delete(doomed.child.clone()))
    }

    pub fn shape(&self) -> Option<&Shape> {
        match self {
            Self::Create(shape) | Self::Repair(_, shape, _) => Some(shape),
            Self::Delete(_) => None,
        }
    }
}

/// The next step for each kind. With none, its objects stay as they are.
#[derive(Clone, Default)]
pub struct Steps {
    pub service: Option<Step<Service>>,
    pub slice: Option<Step<EndpointSlice>>,
    pub middleware: Option<Step<Middleware>>,
    pub ingress: Option<Step<Ingress>>,
    pub http_route: Option<Step<HttpRoute>>,
}

impl Steps {
    /// The first piece that has yet to be created or repaired.
    pub fn unfinished(&self) -> Option<Piece> {
        fn of<Kind: ChildKind>(step: &Option<Step<Kind>>) -> Option<Piece> {
            step.as_ref()?.shape().map(|_| Kind::PIECE)
        }
        of(&self.service).or(of(&self.slice)).or(of(&self.middleware)).or(of(&self.ingress)).or(of(&self.http_route))
    }
}
