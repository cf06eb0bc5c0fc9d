//! Every reason why a route does not work, with its sentence, its advice and its metric label.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::Piece;
use crate::api::{AFTER_ALLOCATION, NotListening, keys};

pub const IS_STADION_RUNNING: &str = "Check that Stadion is running: kubectl -n stadion-system logs deployment/stadion";

/// The links between a server's annotations and its mark, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Annotations,
    Service,
    Endpoint,
    Listener,
    Route,
    Router,
    Entrance,
    Class,
    Gateway,
    Tls,
    Proxy,
    Mark,
}

/// It is stored on the server as JSON, so a variant keeps its name and its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    /// Nothing has been reported.
    Pending,
    /// A sentence from a version of Stadion whose reasons this one cannot read.
    Other(String),
    Annotations(String),
    NoGatewayApi,
    NoDefaultClass,
    OneIngressForEachHost,
    Disabled,

    Missing(Piece),
    Unrepaired(Piece),
    Refused {
        piece: Piece,
        message: String,
    },
    Contested(Piece),
    Clash {
        claim: String,
        holder: String,
    },

    NoPod,
    Unready {
        container: String,
    },
    /// The game's container is ready, but this proxy goes by the whole pod.
    PodUnready {
        container: Option<String>,
    },
    StrayEndpoint,
    NoEndpoint,
    NotListening(NotListening),

    /// Found by dialling the pod, where there is no sidecar.
    PortClosed,
    PodUnreachable {
        error: String,
    },

    NoRouter,
    RouterDown,
    NoEntrance {
        domain: String,
    },
    RouterUnreached {
        domain: String,
        status: Option<u16>,
    },

    NoClass {
        class: String,
        similar: Option<String>,
    },
    NoGateway {
        name: String,
        namespace: String,
    },
    Unreported {
        gateway: String,
    },
    NotAccepted {
        condition: String,
        detail: String,
    },

    CertificatePending {
        name: String,
        detail: String,
    },
    CertificateNames {
        name: String,
        host: String,
    },
    NoSecret {
        name: String,
    },
    SecretNames {
        name: String,
        host: String,
    },
    /// The proxy shows no certificate for this host. `secret` is the Ingress's; a Gateway has its own.
    NoCertificate {
        host: String,
        secret: Option<String>,
    },
    CertificateExpired {
        host: String,
    },

    NoProxy {
        name: String,
    },
    ProxyUnreachable {
        name: String,
        error: String,
    },
    Probing,
    /// The proxy is still working through other routes.
    ProxyBusy,
    NotLoaded {
        place: String,
    },
    GameUnreached {
        place: String,
        answer: String,
    },
}

impl Piece {
    fn link(self) -> Link {
        match self {
            Self::Service => Link::Service,
            Self::EndpointSlice => Link::Endpoint,
            Self::Middleware | Self::Ingress | Self::HTTPRoute => Link::Route,
        }
    }
}

impl Reason {
    pub fn link(&self) -> Link {
        use Reason::*;
        match self {
            Pending | Other(_) | Disabled => Link::Mark,
            Annotations(_) | NoGatewayApi | NoDefaultClass | OneIngressForEachHost => Link::Annotations,
            Missing(piece) | Unrepaired(piece) | Refused { piece, .. } | Contested(piece) => piece.link(),
            Clash { .. } => Link::Route,
            NoPod | Unready { .. } | PodUnready { .. } | StrayEndpoint | NoEndpoint => Link::Endpoint,
            NotListening(_) | PortClosed => Link::Listener,
            NoRouter | RouterDown => Link::Router,
            NoEntrance { .. } | RouterUnreached { .. } => Link::Entrance,
            NoClass { .. } => Link::Class,
            NoGateway { .. } | Unreported { .. } | NotAccepted { .. } => Link::Gateway,
            CertificatePending { .. } | CertificateNames { .. } | NoSecret { .. } | SecretNames { .. } => Link::Tls,
            NoCertificate { .. } | CertificateExpired { .. } => Link::Tls,
            NoProxy { .. } | ProxyUnreachable { .. } | Probing | ProxyBusy => Link::Proxy,
            NotLoaded { .. } | GameUnreached { .. } | PodUnreachable { .. } => Link::Proxy,
        }
    }

    /// Its `problem` in the metric `stadion_routes`.
    pub fn label(&self) -> &'static str {
        match (self, self.link()) {
            (Self::Disabled, _) => "disabled",
            (Self::Refused { .. }, _) => "refused",
            (Self::Contested(_), _) => "contested",
            (Self::Clash { .. }, _) => "clash",
            (Self::Probing | Self::Missing(_) | Self::Unrepaired(_), _) => "pending",
            (_, Link::Service | Link::Route | Link::Mark) => "pending",
            (_, Link::Annotations) => "annotation",
            (_, Link::Endpoint) => "endpoint",
            (_, Link::Listener) => "listener",
            (_, Link::Router | Link::Entrance) => "router",
            (_, Link::Class) => "class",
            (_, Link::Gateway) => "gateway",
            (_, Link::Tls) => "certificate",
            (_, Link::Proxy) => "probe",
        }
    }

    /// For how long this is only to be expected. `None` if it lasts until somebody acts.
    pub fn patience(&self) -> Option<Duration> {
        use Reason::*;
        let seconds = match self {
            // Images are pulled slowly, Kubernetes fills 20 Services a second, and Traefik takes up five routes.
            Pending | Other(_) | Missing(_) | Unready { .. } | NoEndpoint | Probing | ProxyBusy => 600,
            NoPod | StrayEndpoint => 60,
            Unrepaired(_) | PodUnready { .. } | Unreported { .. } | NotAccepted { .. } | NoProxy { .. } => 10,
            ProxyUnreachable { .. } | NotLoaded { .. } | GameUnreached { .. } | NoCertificate { .. } => 10,
            RouterDown | RouterUnreached { .. } | PortClosed | PodUnreachable { .. } => 10,
            CertificatePending { .. } => 5,
            // Many games call Ready a moment before they listen.
            NotListening(_) => 3,
            _ => return None,
        };
        Some(Duration::from_secs(seconds))
    }

    /// Whether it lies with this one server, so that another of the same template could do better.
    pub fn is_the_servers_own(&self) -> bool {
        let waits_for_kubernetes = *self == Self::NoEndpoint;
        self.link() <= Link::Route && !waits_for_kubernetes
    }

    pub fn advice(&self) -> String {
        use Reason::*;
        match self {
            Pending | Missing(_) | Unrepaired(_) | NoEndpoint | StrayEndpoint | Probing => IS_STADION_RUNNING.into(),
            Other(_) | Refused { .. } | Contested(_) => "Stadion goes on by itself once that is fixed.".into(),
            Annotations(_) | NoGatewayApi | NoDefaultClass | OneIngressForEachHost => {
                "Fix it on the server, and in its Fleet's template.".into()
            }
            Disabled => format!("Remove the label {}.", keys::NETWORK_DISABLED),
            Clash { .. } => "Use another name or domain. A path may lie under a site in the server's own namespace, \
                 or in the controller's --shared-namespaces."
                .into(),
            NoPod => "Look at what should have made it.".into(),
            Unready { .. } | PodUnready { .. } => "Look at its readiness probe, and at its log.".into(),
            NotListening(_) | PortClosed => format!(
                "Listen on containerPort, at all addresses, before calling Ready; or set {}: {AFTER_ALLOCATION}.",
                keys::LISTENS
            ),
            PodUnreachable { .. } => "Check that no NetworkPolicy keeps the controller from the game.".into(),
            NoRouter => "Apply manifests/router.yaml, or set the chart's router.enabled.".into(),
            RouterDown => "Read its log: kubectl -n stadion-system logs deployment/stadion-router".into(),
            NoEntrance { .. } => {
                "Add it to the chart's router.domains, or lead it to the Service stadion-router yourself.".into()
            }
            RouterUnreached { .. } => "Check the domain's route, and read the proxy's log.".into(),
            NoClass { .. } => format!("Set {} to one of: kubectl get ingressclass", keys::INGRESS_CLASS),
            NoGateway { .. } => {
                format!("Set {} and {} to one of: kubectl get gateway -A", keys::GATEWAY_NAME, keys::GATEWAY_NAMESPACE)
            }
            Unreported { .. } | NotAccepted { .. } => "Check the listener's name, hostname and allowedRoutes.".into(),
            CertificatePending { name, .. } => format!("For details: kubectl describe certificate {name}"),
            CertificateNames { .. } | SecretNames { .. } | NoCertificate { .. } => format!(
                "Name a Secret with a wildcard certificate in {}, and no issuer; or an issuer, and no Secret.",
                keys::TLS_SECRET
            ),
            NoSecret { .. } => {
                format!("Create it in the server's namespace, or have cert-manager do so with {}.", keys::TLS_ISSUER)
            }
            CertificateExpired { .. } => "Renew it.".into(),
            NoProxy { .. } | ProxyUnreachable { .. } => {
                "Check that the proxy runs, and that no NetworkPolicy keeps Stadion from it.".into()
            }
            ProxyBusy => "Wait, or turn off the proxy's Ingress statuses and name it with --probe-proxy.".into(),
            NotLoaded { .. } => "Read the proxy's log.".into(),
            GameUnreached { .. } => {
                "Check that the game listens on containerPort, and that no NetworkPolicy keeps the proxy from it."
                    .into()
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use Reason::*;
        let remedies = format_args!(
            "give the controller its address with --probe-proxy, or trust it with {}: none on the class or Gateway",
            keys::PROBE
        );
        match self {
            Pending => f.write_str("it is not routable yet"),
            Other(sentence) | Annotations(sentence) => f.write_str(sentence),
            NoGatewayApi => write!(
                f,
                "{} asks for an HTTPRoute, but the Gateway API is not installed or --enable-gateway-api is false",
                keys::ROUTER_BACKEND
            ),
            NoDefaultClass => {
                write!(f, "{} is required, as the cluster has no default IngressClass", keys::INGRESS_CLASS)
            }
            OneIngressForEachHost => f.write_str(
                "F5's NGINX serves only one Ingress for each host, so path mode cannot work: use domain mode, or give \
                 the host a master Ingress and set octops-nginx.org/mergeable-ingress-type: minion",
            ),
            Disabled => write!(f, "the label {} is set", keys::NETWORK_DISABLED),

            Missing(piece) => write!(f, "there is no {piece}"),
            Unrepaired(piece) => write!(f, "the {piece} is waiting for a repair"),
            Refused { piece, message } => write!(f, "the {piece} was refused: {message}"),
            Contested(piece) => {
                write!(f, "something else keeps changing the {piece}, so Stadion has paused its repairs")
            }
            Clash { claim, holder } => write!(f, "{claim} is already routed, in whole or in part, by {holder}"),

            NoPod => f.write_str("the server has no pod"),
            Unready { container } => write!(f, "the container {container} is not ready"),
            PodUnready { container } => {
                f.write_str("this proxy turns players away while the pod is not ready")?;
                container.iter().try_for_each(|container| write!(f, ", and the container {container} is not"))
            }
            StrayEndpoint => f.write_str("the Service also leads to an address that is not this server's"),
            NoEndpoint => f.write_str("no EndpointSlice leads to the server"),
            NotListening(report) => report.fmt(f),

            PortClosed => f.write_str("the game does not listen on the routed port"),
            PodUnreachable { error } => write!(f, "the pod cannot be asked whether the game listens ({error})"),

            NoRouter => f.write_str("the router is not installed: Stadion's namespace has no Service stadion-router"),
            RouterDown => f.write_str("the router has no ready replica"),
            NoEntrance { domain } => write!(f, "no Ingress, HTTPRoute or load balancer leads {domain} to the router"),
            RouterUnreached { domain, status } => {
                write!(f, "a request for {domain} does not reach the router")?;
                status.iter().try_for_each(|status| write!(f, ": the proxy answers {status}"))
            }

            NoClass { class, similar } => {
                write!(f, "there is no IngressClass {class}")?;
                similar.iter().try_for_each(|similar| write!(f, "; did you mean {similar}?"))
            }
            NoGateway { name, namespace } => {
                write!(
                    f,
                    "there is no Gateway {name} in the namespace {namespace}, so it has not reported on the route"
                )
            }
            Unreported { gateway } => write!(f, "the Gateway {gateway} has not reported on the HTTPRoute"),
            NotAccepted { condition, detail } => write!(f, "the HTTPRoute is not {condition}: {detail}"),

            CertificatePending { name, detail } => write!(f, "the Certificate {name} is not Ready: {detail}"),
            CertificateNames { name, host } => write!(
                f,
                "the Certificate {name} does not cover {host}: cert-manager gives a shared Secret only the hosts of \
                 the first Ingress that names it"
            ),
            NoSecret { name } => write!(f, "there is no Secret {name} with a certificate"),
            SecretNames { name, host } => write!(f, "the certificate in the Secret {name} does not cover {host}"),
            NoCertificate { host, secret } => {
                write!(f, "the proxy has no certificate for {host}: ")?;
                match secret {
                    Some(secret) => write!(f, "the TLS Secret {secret} is missing, or does not cover that host"),
                    None => f.write_str("the listener's TLS Secret is missing, or does not cover that host"),
                }
            }
            CertificateExpired { host } => write!(f, "the proxy's certificate for {host} has expired"),

            NoProxy { name } => write!(f, "no proxy serves {name}, or it publishes no address; {remedies}"),
            ProxyUnreachable { name, error } => {
                write!(f, "the proxy of {name} cannot be reached ({error}); {remedies}")
            }
            Probing => f.write_str("the proxy has not confirmed the route yet"),
            ProxyBusy => f.write_str("the proxy is still taking up other routes"),
            NotLoaded { place } => write!(f, "the proxy has not loaded the route for {place}"),
            GameUnreached { place, answer } => write!(f, "the proxy {answer} for {place}, so the game is not reached"),
        }
    }
}
