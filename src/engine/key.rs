use std::{fmt, sync::Arc};

use kube::core::ObjectMeta;

use crate::api::Meta;

/// The namespace and name of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    pub fn of(object: &impl Meta) -> Self {
        Self::of_metadata(object.meta())
    }

    pub fn of_metadata(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }

    /// The key of the object's controller, if that is a `K`.
    pub fn of_controller<K: Meta>(object: &impl Meta) -> Option<Self> {
        let owner = object
            .controller()
            .filter(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()))?;
        Some(Self::new(object.namespace(), &owner.name))
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.trim_start_matches('/'))
    }
}
