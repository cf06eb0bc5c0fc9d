//! What each proxy needs to carry WebSockets and to strip a path, and how it behaves.

use std::sync::Arc;

use super::{IngressClass, Reason, Route};

const TRAEFIK: &str = "traefik.io/ingress-controller";
const NGINX: &str = "k8s.io/ingress-nginx";
const HAPROXY: &str = "haproxy.org/ingress-controller";
const CONTOUR: &str = "projectcontour.io/";
const ALB: &str = "ingress.k8s.aws/alb";
const KONG: &str = "ingress-controllers.konghq.com/kong";
const TRAEFIK_TLS: &str = "traefik.ingress.kubernetes.io/router.tls";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Traefik,
    TraefikGateway,
    EnvoyGateway,
    Contour,
    Nginx,
    F5Nginx,
    HaProxy,
    Kong,
    Alb,
    Gke,
    Other,
}

impl Flavour {
    pub(super) const USUAL_CLASSES: [(&str, &str); 6] = [
        ("traefik", TRAEFIK),
        ("nginx", NGINX),
        ("haproxy", HAPROXY),
        ("contour", CONTOUR),
        ("alb", ALB),
        ("kong", KONG),
    ];

    /// By the name in an IngressClass, or in an HTTPRoute's status.
    pub fn of_controller(name: &str) -> Self {
        match name {
            TRAEFIK => Self::Traefik,
            "traefik.io/gateway-controller" => Self::TraefikGateway,
            NGINX => Self::Nginx,
            "nginx.org/ingress-controller" => Self::F5Nginx,
            ALB => Self::Alb,
            _ if name.starts_with("gateway.envoyproxy.io/") => Self::EnvoyGateway,
            _ if name.starts_with(CONTOUR) => Self::Contour,
            _ if name.starts_with(HAPROXY) => Self::HaProxy,
            _ if name.contains("konghq.com/") => Self::Kong,
            _ => Self::Other,
        }
    }

    /// `None` if there is no such class.
    pub fn of_class(name: &str, classes: &[Arc<IngressClass>]) -> Option<Self> {
        let flavour = IngressClass::named(name, classes).map(|class| Self::of_controller(class.controller_name()));
        // These serve their names without any IngressClass.
        match (flavour, name) {
            (None | Some(Self::Other), "gce" | "gce-internal" | "gce-regional-external") => Some(Self::Gke),
            (None, "contour") => Some(Self::Contour),
            _ => flavour,
        }
    }

    /// Whether it skips an endpoint that is not `serving`, whatever `publishNotReadyAddresses` says.
    pub fn needs_a_ready_pod(self) -> bool {
        matches!(self, Self::Traefik | Self::EnvoyGateway)
    }

    /// Whether each Ingress may get a load balancer, and so an address, of its own.
    pub fn has_a_balancer_for_each(self) -> bool {
        matches!(self, Self::Alb | Self::Gke)
    }

    pub fn is_traefik(self) -> bool {
        matches!(self, Self::Traefik | Self::TraefikGateway)
    }

    /// Whether it answers 502 for a closed port, and something else for a Service with no endpoint.
    pub fn tells_a_closed_port_apart(self) -> bool {
        self.is_traefik() || matches!(self, Self::Nginx | Self::Kong)
    }

    pub fn check(self, route: &Route) -> Result<(), Reason> {
        let is_merged = route.metadata.annotations.contains_key("nginx.org/mergeable-ingress-type");
        if self == Self::F5Nginx && !route.prefix.is_empty() && !is_merged {
            return Err(Reason::OneIngressForEachHost);
        }
        Ok(())
    }

    /// Whether an Ingress of this flavour can.
    pub fn can_strip(self) -> bool {
        matches!(self, Self::Traefik | Self::Nginx | Self::HaProxy | Self::Kong)
    }

    /// The paths of one rule, each with its `pathType`.
    pub fn paths(self, route: &Route) -> Vec<(String, &'static str)> {
        let prefix = &route.prefix;
        match self {
            // These do not match a Prefix by segment: `/game-1` would catch `/game-10`.
            Self::Traefik | Self::F5Nginx if !prefix.is_empty() => {
                vec![(prefix.clone(), "Exact"), (format!("{prefix}/"), "Prefix")]
            }
            Self::Nginx if route.strip_prefix => {
                vec![(format!("{}(/|$)(.*)", pattern(prefix)), "ImplementationSpecific")]
            }
            _ => vec![(route.path().into(), "Prefix")],
        }
    }

    /// The user's own annotations take the place of these. With `has_certificate`, the route brings its own.
    pub fn ingress_annotations(
        self,
        route: &Route,
        service: &str,
        has_certificate: bool,
    ) -> Vec<(&'static str, String)> {
        let sets_tls_itself = || route.metadata.annotations.keys().any(|key| key.starts_with(TRAEFIK_TLS));
        let (always, for_stripping): (&[_], &[_]) = match self {
            // It would also cut the route off from its entry point's certificate resolver.
            Self::Traefik if has_certificate && !sets_tls_itself() => (&[(TRAEFIK_TLS, "true")], &[]),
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
            Self::F5Nginx => (
                &[
                    ("nginx.org/websocket-services", service),
                    ("nginx.org/proxy-read-timeout", "3600s"),
                    ("nginx.org/proxy-send-timeout", "3600s"),
                ],
                &[],
            ),
            Self::HaProxy => (
                &[("haproxy.org/timeout-server", "1h")],
                &[("haproxy.org/path-rewrite", &*format!(r"^{}/?(.*) /\1", pattern(&route.prefix)))],
            ),
            Self::Kong => (&[], &[("konghq.com/strip-path", "true")]),
            Self::Alb => (&[("alb.ingress.kubernetes.io/target-type", "ip")], &[]),
            _ => (&[], &[]),
        };
        let wanted = always.iter().chain(for_stripping.iter().filter(|_| route.strip_prefix));
        wanted.map(|(key, value)| (*key, value.to_string())).collect()
    }

    /// Likewise, for the Service.
    pub fn service_annotations(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Kong => &[("konghq.com/read-timeout", "3600000"), ("konghq.com/write-timeout", "3600000")],
            Self::Gke => &[("cloud.google.com/neg", r#"{"ingress": true}"#)],
            _ => &[],
        }
    }
}

/// A dot is the only character of a name that a regular expression reads specially.
fn pattern(prefix: &str) -> String {
    prefix.replace('.', "[.]")
}
