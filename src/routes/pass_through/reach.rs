//! Annotations through which a proxy would act for a server outside the server's namespace.

use http::Uri;

use crate::routes::{Policy, middleware::traefik_name};

const NGINX: &str = "nginx.ingress.kubernetes.io";
const TRAEFIK: &str = "traefik.ingress.kubernetes.io";

/// `value` is the rendered one, as a template could hide anything.
pub fn check(key: &str, value: &str, namespace: &str, policy: &Policy) -> Result<(), String> {
    let key = key.to_ascii_lowercase();
    let (prefix, name) = key.split_once('/').unwrap_or_default();
    let is_proxy_key = prefix.ends_with("ingress.kubernetes.io") || prefix.contains("haproxy");
    let namespaces = || policy.shared_namespaces.iter().map(|shared| shared.trim()).chain([namespace]);
    let is_within_reach = |other: &str| policy.shares(namespace, other);
    let require = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
    let foreign = "names something in another namespace, which needs the controller's --shared-namespaces";
    let mut entries = value.split(',').map(str::trim).filter(|entry| !entry.is_empty());

    match (prefix, name) {
        _ if policy.allow_snippets => Ok(()),
        _ if key.contains("snippet") || (is_proxy_key && injects_configuration(name)) => {
            Err("injects configuration into the shared proxy, which needs the controller's --allow-snippets".into())
        }
        (TRAEFIK, "router.middlewares" | "service.middlewares" | "router.tls.options" | "service.serverstransport") => {
            // What other providers offer is the installer's own.
            let is_allowed = |entry: &str| {
                !entry.contains("@kubernetes")
                    || namespaces().any(|allowed| entry.starts_with(&format!("{}-", traefik_name(allowed))))
            };
            require(entries.all(is_allowed), foreign)
        }
        (_, "auth-url" | "mirror-target") if is_proxy_key => require(
            service_namespace(value.trim()).is_some_and(|found| is_within_reach(&found)),
            "has the proxy call a URL, so it must be http(s)://SERVICE.NAMESPACE.svc[.cluster.local] in this namespace \
             or the controller's --shared-namespaces; any other needs its --allow-snippets",
        ),
        _ if is_proxy_key && names_an_object(name) => {
            require(value.trim().split_once('/').is_none_or(|(other, _)| is_within_reach(other)), foreign)
        }
        (NGINX, "canary") => require(
            value.trim().eq_ignore_ascii_case("false"),
            "takes traffic from another route of the same host, which needs the controller's --allow-snippets",
        ),
        (_, "hostname" | "internal-hostname" | "cloudflare-custom-hostname") if prefix.contains("external-dns") => {
            require(
                entries.all(|host| policy.allows_host(&host.trim_end_matches('.').to_ascii_lowercase())),
                "names a host outside the controller's --allowed-domains",
            )
        }
        _ => Ok(()),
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
    use super::*;

    #[test]
    fn what_reaches_past_the_namespace_needs_consent() {
        let policy = Policy {
            shared_namespaces: vec!["proxy".into()],
            allowed_domains: vec!["games.test".into()],
            ..Default::default()
        };
        let middlewares = "traefik.ingress.kubernetes.io/router.middlewares";
        let nginx = |name| format!("{NGINX}/{name}");
        for (key, value, is_allowed) in [
            (middlewares.into(), "red-strip@kubernetescrd, proxy-tls@kubernetescrd,limit@file", true),
            (middlewares.into(), "red-strip@kubernetescrd,blue-keys@kubernetescrd", false),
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
            assert_eq!(check(&key, value, "red", &policy).is_ok(), is_allowed, "{key}: {value}");
            assert_eq!(check(&key, value, "red", &Policy::allowing_everything()), Ok(()));
        }
    }
}
