//! What each ingress controller needs to carry WebSockets and to strip a path.

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::Route;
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Traefik,
    Contour,
    Nginx,
    HaProxy,
    Other,
}

impl IngressClass {
    pub fn controller_name(&self) -> &str {
        &self.spec.controller
    }

    /// The cluster's default. Among several Kubernetes takes the newest.
    pub fn default_among<'a>(classes: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let is_default =
            |class: &&Self| class.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
        classes.into_iter().filter(is_default).max_by_key(|class| (class.created_at(), std::cmp::Reverse(class.name())))
    }
}

impl Flavour {
    pub fn of(name: &str, class: Option<&IngressClass>) -> Self {
        match class.map(IngressClass::controller_name) {
            Some("traefik.io/ingress-controller") => Self::Traefik,
            Some("k8s.io/ingress-nginx") => Self::Nginx,
            Some(controller) if controller.starts_with("projectcontour.io/") => Self::Contour,
            Some(controller) if controller.starts_with("haproxy.org/ingress-controller") => Self::HaProxy,
            // Contour serves the class of its own name without any IngressClass.
            None if name == "contour" => Self::Contour,
            _ => Self::Other,
        }
    }

    /// The paths of one rule, each with its `pathType`.
    pub(super) fn paths(self, route: &Route) -> Vec<(String, &'static str)> {
        let prefix = &route.prefix;
        match self {
            // Traefik's Prefix is not matched by segment: `/game-1` would catch `/game-10`.
            Self::Traefik if !prefix.is_empty() => vec![(prefix.clone(), "Exact"), (format!("{prefix}/"), "Prefix")],
            Self::Nginx if route.strip_prefix => {
                vec![(format!("{}(/|$)(.*)", pattern(prefix)), "ImplementationSpecific")]
            }
            _ => vec![(route.path().into(), "Prefix")],
        }
    }

    /// The user's own annotations take the place of these.
    pub(super) fn annotations(self, route: &Route) -> Vec<(&'static str, String)> {
        let (for_websockets, for_stripping): (&[_], &[_]) = match self {
            Self::Contour => (&[("projectcontour.io/websocket-routes", route.path())], &[]),
            Self::Nginx => (
                &[
                    ("nginx.ingress.kubernetes.io/proxy-read-timeout", "3600"),
                    ("nginx.ingress.kubernetes.io/proxy-send-timeout", "3600"),
                ],
                &[
                    ("nginx.ingress.kubernetes.io/use-regex", "true"),
                    ("nginx.ingress.kubernetes.io/rewrite-target", "/$2"),
                ],
            ),
            Self::HaProxy => (
                &[("haproxy.org/timeout-server", "1h")],
                &[("haproxy.org/path-rewrite", &*format!(r"^{}/?(.*) /\1", pattern(&route.prefix)))],
            ),
            Self::Traefik | Self::Other => (&[], &[]),
        };
        let wanted = for_websockets.iter().chain(for_stripping.iter().filter(|_| route.strip_prefix));
        wanted.map(|(key, value)| (*key, value.to_string())).collect()
    }
}

/// A dot is the only character of a name that a regular expression reads specially.
fn pattern(prefix: &str) -> String {
    prefix.replace('.', "[.]")
}
