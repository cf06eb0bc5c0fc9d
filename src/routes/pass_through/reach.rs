//! Annotations through which a proxy would act for a server outside the server's namespace.

use http::Uri;

use super::Source;
use crate::{
    api::{Meta, keys},
    routes::middleware::traefik_name,
};

const NGINX: &str = "nginx.ingress.kubernetes.io";
const TRAEFIK: &str = "traefik.ingress.kubernetes.io";

impl Source<'_> {
    /// `value` is the rendered one, as a template could hide anything. `to` is the prefix that passed it on.
    pub(super) fn check_reach(&self, key: &str, value: &str, to: &str) -> Result<(), String> {
        let (key, policy, namespace) = (key.to_ascii_lowercase(), self.policy, self.server.namespace());
        let (prefix, name) = key.split_once('/').unwrap_or_default();
        let is_proxy_key = prefix.ends_with("ingress.kubernetes.io") || prefix.contains("haproxy");
        let is_within_reach = |other: &str| policy.shares(namespace, other);
        let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
        let foreign = "names something in another namespace, which needs the controller's --shared-namespaces";
        let mut entries = value.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let as_host = |entry: &str| entry.trim_end_matches('.').to_ascii_lowercase();
        let is_routed = |entry: &str| self.hosts.iter().any(|host| host.name == as_host(entry));
        let is_dns_key = prefix.contains("external-dns");

        match (prefix, name) {
            _ if policy.allow_snippets => Ok(()),
            _ if key.contains("snippet") || (is_proxy_key && injects_configuration(name)) => {
                Err("injects configuration into the shared proxy, which needs the controller's --allow-snippets".into())
            }
            (
                TRAEFIK,
                "router.middlewares" | "service.middlewares" | "router.tls.options" | "service.serverstransport",
            ) => {
                let allowed = || policy.shared_namespaces.iter().map(|shared| shared.trim()).chain([namespace]);
                let is_allowed = |entry: &str| {
                    allowed().any(|allowed| entry.starts_with(&format!("{}-", traefik_name(allowed))))
                        && policy.namespaces.owners_of(entry).iter().all(|owner| is_within_reach(owner))
                };
                // What other providers offer is the installer's own.
                require(entries.filter(|entry| entry.contains("@kubernetes")).all(is_allowed), foreign)
            }
            (_, "auth-url" | "mirror-target") if is_proxy_key => require(
                service_namespace(value.trim()).is_some_and(|found| is_within_reach(&found)),
                "has the proxy call a URL, so it must be http(s)://SERVICE.NAMESPACE.svc[.cluster.local] in this \
                 namespace or the controller's --shared-namespaces; any other needs its --allow-snippets",
            ),
            _ if is_proxy_key && names_an_object(name) => {
                require(value.trim().split_once('/').is_none_or(|(other, _)| is_within_reach(other)), foreign)
            }
            (NGINX, "canary") => require(
                value.trim().eq_ignore_ascii_case("false"),
                "takes traffic from another route of the same host, which needs the controller's --allow-snippets",
            ),
            _ if self.shares_hosts
                && ((is_proxy_key && name == "ssl-passthrough") || (is_dns_key && name == "target")) =>
            {
                require(
                    value.trim().eq_ignore_ascii_case("false"),
                    "takes the whole of a host that others share, which needs the controller's --allow-snippets",
                )
            }
            (_, "hostname" | "internal-hostname" | "cloudflare-custom-hostname") if is_dns_key => {
                // Such a record does not lead to the shared proxy, which would keep each host with its holder.
                let is_target =
                    |key: &String| key.contains("external-dns") && key.to_ascii_lowercase().ends_with("/target");
                let mut keys = self.server.annotations().keys();
                if to == keys::TO_SERVICE_PREFIX || keys.any(is_target) {
                    let message =
                        "on a Service or beside a target, it may name only the server's own hosts in domain mode";
                    return require(!self.shares_hosts && entries.all(is_routed), message);
                }
                require(
                    entries.all(|host| policy.allows_host(&as_host(host))),
                    "names a host outside the controller's --allowed-domains",
                )
            }
            ("cert-manager.io", "common-name" | "alt-names" | "ip-sans" | "uri-sans" | "email-sans") => require(
                entries.all(is_routed),
                "asks for a certificate for a name that is not one of the server's hosts",
            ),
            _ => Ok(()),
        }
    }
}

/// Raw configuration, and hosts that would escape the checks on a server's own.
fn injects_configuration(name: &str) -> bool {
    name.starts_with("config-") || name.starts_with("server-alias") || name == "route-acl"
}

/// Whether the value is `[NAMESPACE/]NAME`.
fn names_an_object(name: &str) -> bool {
    let others = ["auth-proxy-set-headers", "custom-headers", "default-backend", "server-ca", "server-crt"];
    name.ends_with("-secret") || name.ends_with("-configmap") || others.contains(&name)
}

fn service_namespace(url: &str) -> Option<String> {
    // nginx expands variables anywhere, and a mirror's target commonly ends in this one.
    let url: Uri = url.strip_suffix("$request_uri").unwrap_or(url).parse().ok()?;
    let is_plain = matches!(url.scheme_str()?, "http" | "https") && !url.authority()?.as_str().contains(['$', '@']);
    let service = url.host().filter(|_| is_plain)?.trim_end_matches(".cluster.local").strip_suffix(".svc")?;
    Some(service.split_once('.')?.1.into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::fixtures::server_with,
        routes::{Policy, read},
    };

    /// For the server `red/a`, at `a.games.test` unless the annotations say otherwise.
    fn is_routed(annotations: Value, policy: &Policy) -> bool {
        let mut all =
            json!({keys::INGRESS_MODE: "domain", keys::INGRESS_DOMAIN: "games.test", keys::INGRESS_FQDN: "games.test"});
        json_patch::merge(&mut all, &annotations);
        read(&server_with("a", json!({"metadata": {"namespace": "red", "annotations": all}})), policy).route.is_some()
    }

    #[test]
    fn a_server_cannot_turn_a_name_that_others_use_its_own_way() {
        let [hostname, target] = ["hostname", "target"].map(|name| format!("octops-external-dns.kubernetes.io/{name}"));
        for (annotations, is_allowed) in [
            (json!({&hostname: "www.games.test"}), true),
            (json!({&hostname: "a.games.test", &target: "192.0.2.1"}), true),
            (json!({&hostname: "www.games.test", &target: "192.0.2.1"}), false),
            (json!({"octops.service-external-dns.kubernetes.io/hostname": "www.games.test"}), false),
            (json!({keys::INGRESS_MODE: "path", &target: "192.0.2.1"}), false),
            (json!({format!("octops-{NGINX}/ssl-passthrough"): "true"}), true),
            (json!({keys::INGRESS_MODE: "path", format!("octops-{NGINX}/ssl-passthrough"): "true"}), false),
            (json!({"octops-cert-manager.io/common-name": "{{ .Name }}.games.test"}), true),
            (json!({"octops-cert-manager.io/common-name": "www.games.test"}), false),
        ] {
            assert_eq!(is_routed(annotations.clone(), &Policy::default()), is_allowed, "{annotations}");
        }
    }

    #[test]
    fn what_reaches_past_the_namespace_needs_consent() {
        let policy = Policy {
            shared_namespaces: vec!["proxy".into()],
            allowed_domains: vec!["games.test".into()],
            ..Default::default()
        };
        ["red", "red-team"].into_iter().for_each(|name| policy.namespaces.set(name, true));
        let middlewares = "traefik.ingress.kubernetes.io/router.middlewares";
        let nginx = |name| format!("{NGINX}/{name}");
        for (key, value, is_allowed) in [
            (middlewares.into(), "red-strip@kubernetescrd, proxy-tls@kubernetescrd,limit@file", true),
            (middlewares.into(), "red-strip@kubernetescrd,blue-keys@kubernetescrd", false),
            (middlewares.into(), "red-team-keys@kubernetescrd", false),
            (middlewares.into(), "red-teams@kubernetescrd", true),
            (middlewares.into(), "redder-keys@kubernetescrd", false),
            (format!("{TRAEFIK}/service.middlewares"), "red-strip@kubernetescrd", true),
            (format!("{TRAEFIK}/service.middlewares"), "blue-keys@kubernetescrd", false),
            ("external-dns.kubernetes.io/hostname".into(), "a.games.test", true),
            ("external-dns.kubernetes.io/hostname".into(), "www.example.test", false),
            (nginx("auth-url"), "http://login.red.svc.cluster.local:8080/check?to=$host", true),
            (nginx("mirror-target"), "http://log.proxy.svc$request_uri", true),
            (nginx("auth-url"), "http://login.blue.svc/", false),
            (nginx("auth-url"), "http://$http_x.red.svc/", false),
            (nginx("auth-url"), "https://login.red.svc.example.test/", false),
            (nginx("auth-secret"), "users", true),
            (nginx("auth-tls-secret"), "red/users", true),
            (nginx("auth-secret"), "blue/users", false),
            (nginx("default-backend"), "blue/web", false),
            (nginx("canary"), "true", false),
            (nginx("server-alias"), "www.example.test", false),
            (nginx("server-Snippet"), "x", false),
            (nginx("proxy-read-timeout"), "3600", true),
            ("haproxy.org/server-crt".into(), "blue/key", false),
            ("haproxy-ingress.github.io/config-backend".into(), "x", false),
            ("projectcontour.io/websocket-routes".into(), "/", true),
            ("external-dns.alpha.kubernetes.io/hostname".into(), "a.games.test.", true),
            ("external-dns.alpha.kubernetes.io/hostname".into(), "a.games.test,www.example.test", false),
        ] {
            let annotations = json!({format!("octops-{key}"): value});
            assert_eq!(is_routed(annotations.clone(), &policy), is_allowed, "{key}: {value}");
            assert!(is_routed(annotations, &Policy::allowing_everything()));
        }
    }
}
