//! What is wanted of one object.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::{ChildKind, Seen, claim::Claim};
use crate::{
    api::{Meta, StringMap, TemplateMeta, keys},
    engine::patch::{managed_metadata, satisfies},
};

/// What we want of one object. Fields that it does not mention belong to others.
#[derive(Clone, Default)]
pub struct Shape {
    /// `None` leaves the object's labels and annotations as they are.
    pub metadata: Option<TemplateMeta>,
    /// A `null` forbids a field.
    pub body: Value,
    /// The hosts and paths that the object would serve.
    pub claims: Vec<Claim>,
}

impl Shape {
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.object("").to_string())
    }

    /// A new object, but for its identity.
    pub fn object(&self, server: &str) -> Value {
        self.over(&StringMap::new(), server)
    }

    fn over(&self, annotations: &StringMap, server: &str) -> Value {
        let mut object = self.body.clone();
        if let Some(metadata) = &self.metadata {
            object["metadata"] = managed_metadata(metadata, annotations);
        }
        object["metadata"]["labels"][keys::SERVER] = json!(server);
        object
    }

    /// The merge patch that gives `present` this shape, if it needs one.
    pub fn repair<Kind: ChildKind>(&self, present: &Seen<Kind>, server: &str) -> Option<Value> {
        let wanted = self.over(present.annotations(), server);
        let metadata = json!({"labels": present.labels(), "annotations": present.annotations()});
        let actual = |field: &str| if field == "metadata" { &metadata } else { &present.body[field] };
        let is_met = wanted.as_object()?.iter().all(|(field, wanted)| satisfies(actual(field), wanted));
        (!is_met).then_some(wanted)
    }
}
