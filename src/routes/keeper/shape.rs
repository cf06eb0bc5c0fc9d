use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use crate::{
    api::{Meta, TemplateMeta, keys},
    engine::patch::satisfies,
    routes::{Child, ChildKind},
};

/// What we want of one object. Fields that it does not mention belong to others.
#[derive(Default)]
pub struct Shape {
    /// `None` leaves the object's labels and annotations as they are.
    pub metadata: Option<TemplateMeta>,
    /// A `null` forbids a field.
    pub body: Value,
    /// The hosts and paths that the object would serve.
    pub claims: Vec<String>,
}

impl Shape {
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.object("").to_string())
    }

    /// The object but for its identity. It lists the keys that we put on it, so that we can take them off again.
    pub fn object(&self, server: &str) -> Value {
        let mut object = self.body.clone();
        if let Some(TemplateMeta { labels, annotations }) = &self.metadata {
            let managed =
                json!({"labels": Vec::from_iter(labels.keys()), "annotations": Vec::from_iter(annotations.keys())});
            let managed = Some(managed.to_string()).filter(|_| !labels.is_empty() || !annotations.is_empty());
            object["metadata"] = json!({"labels": labels, "annotations": annotations});
            object["metadata"]["annotations"][keys::MANAGED_KEYS] = json!(managed);
        }
        object["metadata"]["labels"][keys::SERVER] = json!(server);
        object
    }

    /// The merge patch that gives `present` this shape, if it needs one.
    pub fn repair<Kind: ChildKind>(&self, present: &Child<Kind>, server: &str) -> Option<Value> {
        let mut wanted = self.object(server);
        let managed = present.annotation(keys::MANAGED_KEYS).filter(|_| self.metadata.is_some());
        let managed: Value = managed.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
        for map in ["labels", "annotations"] {
            for key in managed[map].as_array().into_iter().flatten().filter_map(Value::as_str) {
                // Indexing adds a null, which removes the key, unless it is still wanted.
                let _ = &mut wanted["metadata"][map][key];
            }
        }
        let mut actual = present.body();
        actual["metadata"] = json!({"labels": present.labels(), "annotations": present.annotations()});
        (!satisfies(&actual, &wanted)).then_some(wanted)
    }
}
