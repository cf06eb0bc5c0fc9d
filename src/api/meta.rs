//! Access to object metadata without the layers of `Option`.

use std::collections::BTreeMap;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference, Time},
    jiff::Timestamp,
};
use kube::{Resource, core::ObjectMeta};
use serde::Deserialize;

pub type StringMap = BTreeMap<String, String>;

/// Makes a struct with a `metadata` field a Kubernetes resource, namespaced unless a scope is given.
macro_rules! resource {
    ($type:ty, $group:expr, $version:expr, $kind:expr, $plural:expr) => {
        $crate::api::resource!($type, $group, $version, $kind, $plural, NamespaceResourceScope);
    };
    ($type:ty, $group:expr, $version:expr, $kind:expr, $plural:expr, $scope:ident) => {
        impl kube::Resource for $type {
            type DynamicType = ();
            type Scope = k8s_openapi::$scope;

            fn kind(_: &()) -> std::borrow::Cow<'_, str> {
                $kind.into()
            }
            fn group(_: &()) -> std::borrow::Cow<'_, str> {
                $group.into()
            }
            fn version(_: &()) -> std::borrow::Cow<'_, str> {
                $version.into()
            }
            fn plural(_: &()) -> std::borrow::Cow<'_, str> {
                $plural.into()
            }
            fn meta(&self) -> &kube::core::ObjectMeta {
                &self.metadata
            }
            fn meta_mut(&mut self) -> &mut kube::core::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}
pub(crate) use resource;

/// Reads metadata without its `managedFields`, which can be half of an object.
#[derive(Deserialize)]
#[serde(remote = "ObjectMeta", rename_all = "camelCase")]
pub struct LeanMeta {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Option<StringMap>,
    annotations: Option<StringMap>,
    owner_references: Option<Vec<OwnerReference>>,
    finalizers: Option<Vec<String>>,
    #[serde(skip)]
    managed_fields: Option<Vec<ManagedFieldsEntry>>,
    #[serde(skip)]
    self_link: Option<String>,
}

pub trait Meta: Resource<DynamicType = ()> {
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// Empty for a cluster-wide object.
    fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    fn created_at(&self) -> Timestamp {
        self.meta().creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn labels(&self) -> &StringMap {
        self.meta().labels.as_ref().unwrap_or(const { &StringMap::new() })
    }

    fn annotations(&self) -> &StringMap {
        self.meta().annotations.as_ref().unwrap_or(const { &StringMap::new() })
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// `None` removes the label.
    fn set_label<'a>(&mut self, key: &str, value: impl Into<Option<&'a str>>) {
        set_entry(&mut self.meta_mut().labels, key, value.into());
    }

    /// `None` removes the annotation.
    fn set_annotation<'a>(&mut self, key: &str, value: impl Into<Option<&'a str>>) {
        set_entry(&mut self.meta_mut().annotations, key, value.into());
    }

    /// The owner that manages this object.
    fn controller(&self) -> Option<&OwnerReference> {
        self.meta().owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
    }

    fn is_controlled_by(&self, owner: &impl Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid())
    }

    /// The reference that this object's children carry.
    fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: Self::api_version(&()).into(),
            kind: Self::kind(&()).into(),
            name: self.name().into(),
            uid: self.uid().into(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

impl<K: Resource<DynamicType = ()>> Meta for K {}

fn set_entry(map: &mut Option<StringMap>, key: &str, value: Option<&str>) {
    match (value, map) {
        (Some(value), map) => map.get_or_insert_default().insert(key.into(), value.into()),
        (None, Some(map)) => map.remove(key),
        (None, None) => None,
    };
}
