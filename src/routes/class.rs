//! IngressClasses.

use std::{cmp::Reverse, sync::Arc};

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{Reason, flavour::Flavour, typos::closest};
use crate::api::{Meta, resource};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct IngressClass {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: ClassSpec,
}
resource!(IngressClass, "networking.k8s.io", "v1", "IngressClass", "ingressclasses", ClusterResourceScope);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ClassSpec {
    controller: String,
}

impl IngressClass {
    /// The class that a proxy's chart makes by default.
    pub fn usual() -> Vec<Arc<Self>> {
        let class = |(name, controller): (&str, &str)| {
            let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
            Arc::new(Self { metadata, spec: ClassSpec { controller: controller.into() } })
        };
        Flavour::USUAL_CLASSES.into_iter().map(class).collect()
    }

    pub fn controller_name(&self) -> &str {
        &self.spec.controller
    }

    pub fn named<'a>(name: &str, classes: &'a [Arc<Self>]) -> Option<&'a Self> {
        classes.iter().find(|class| class.name() == name).map(|class| &**class)
    }

    /// The cluster's default. Among several Kubernetes takes the newest.
    pub fn default_among(classes: &[Arc<Self>]) -> Option<&Self> {
        let is_default =
            |class: &&Self| class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
        let defaults = classes.iter().map(|class| &**class).filter(is_default);
        defaults.max_by_key(|class| (class.created_at(), Reverse(class.name())))
    }

    pub fn absence(name: &str, classes: &[Arc<Self>]) -> Reason {
        let similar = closest(name, classes.iter().map(|class| class.name())).map(Into::into);
        Reason::NoClass { class: name.into(), similar }
    }
}
