use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::api::fixtures::{seeded, server_with};

fn routed(name: &str, mut annotations: Value) -> GameServer {
    let mut all = json!({keys::INGRESS_MODE: "domain", keys::INGRESS_DOMAIN: "example.com"});
    json_patch::merge(&mut all, &annotations.take());
    server_with(name, json!({"metadata": {"annotations": all}}))
}

fn reading(annotations: Value) -> Reading {
    read(&routed("gs1", annotations), &Policy::default())
}

fn host_names(reading: Reading) -> Vec<String> {
    reading.route.unwrap().hosts.into_iter().map(|host| host.name).collect()
}

#[test]
fn values_as_people_type_them_give_the_clean_result() {
    let typed = json!({keys::INGRESS_MODE: " Domain ", keys::INGRESS_DOMAIN: "A.com, b.com.,a.com,\n"});
    assert_eq!(host_names(read(&routed("5v5.eu", typed), &Policy::default())), ["5v5-eu.a.com", "5v5-eu.b.com"]);
}

#[test]
fn default_secrets_have_octops_names() {
    let secret = |annotations| reading(annotations).route.unwrap().hosts[0].tls_secret.clone().unwrap();
    assert_eq!(secret(json!({keys::TERMINATE_TLS: "T"})), "example-com-gs1-tls");
    let path_mode =
        json!({keys::TERMINATE_TLS: "1", keys::INGRESS_MODE: "path", keys::INGRESS_FQDN: "play.example.com"});
    assert_eq!(secret(path_mode), "play-example-com-gs1-tls");
}

#[test]
fn each_error_names_its_annotation() {
    for (key, value) in [
        (keys::INGRESS_MODE, ""),
        (keys::INGRESS_DOMAIN, " , "),
        (keys::INGRESS_DOMAIN, "https://example.com"),
        (keys::TERMINATE_TLS, "maybe"),
        (keys::ROUTE_PORT, "absent"),
        (keys::PROBE_PATH, "/../other"),
        (keys::URL_TEMPLATE, "{{ .Hostname }}"),
        ("octops-", "x"),
        ("octops-a", "{{ if }}"),
        ("octops.service-agones.dev/gameserver", "other"),
        ("octops-nginx.ingress.kubernetes.io/server-snippet", "x"),
    ] {
        let Reading { route, errors, .. } = reading(json!({key: value}));
        assert_eq!((route, errors.0.len()), (None, 1), "{key}: {errors}");
        assert_eq!(errors.0[0].field, format!("metadata.annotations[{key}]"));
    }
}

#[test]
fn each_warning_suggests_the_fix_and_keeps_the_route() {
    for (key, value, fix) in [
        ("octops.io/terminate-tsl", "true", "did you mean octops.io/terminate-tls?"),
        ("octops.io/strip-path", "true", "did you mean stadion.dev/strip-path?"),
        (keys::OPS_STATE, "Kill", "must be a label"),
        (keys::TLS_SECRET, "cert", "octops.io/terminate-tls"),
        ("octops-a", "{{ .Nmae }}", "did you mean .Name?"),
    ] {
        let Reading { route, warnings, .. } = reading(json!({key: value}));
        assert!(route.is_some() && warnings.to_string().contains(fix), "{key}: {warnings}");
    }
}

#[test]
fn the_first_tcp_port_is_routed_unless_one_is_named() {
    let routed_port = |annotations| {
        let mut server = routed("a", annotations);
        let ports =
            json!([{"name": "voice"}, {"name": "web", "protocol": "TCP"}, {"name": "ws-tcp", "protocol": "TCP"}]);
        server.spec.ports = serde_json::from_value(ports).unwrap();
        read(&server, &Policy::default()).route.unwrap().port.name
    };
    assert_eq!(routed_port(json!({})), "web");
    assert_eq!(routed_port(json!({keys::ROUTE_PORT: "ws"})), "ws-tcp");
}

#[test]
fn allowed_domains_match_whole_labels() {
    let policy = Policy { allowed_domains: vec!["Example.com".into()], ..Default::default() };
    let is_routed = |domain| read(&routed("a", json!({keys::INGRESS_DOMAIN: domain})), &policy).route.is_some();
    assert!(is_routed("example.com") && is_routed("eu.example.com"));
    assert!(!is_routed("badexample.com") && !is_routed("example.com,other.org"));
}

#[test]
fn a_url_template_covers_tls_ended_upstream() {
    let server = routed("a", json!({keys::URL_TEMPLATE: "wss://{{ .Host }}:8443{{ .Path }}/play"}));
    let urls = read(&server, &Policy::default()).route.unwrap().urls(false);
    assert_eq!(urls, ["wss://a.example.com:8443/play"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_input_yields_an_empty_or_invalid_host(list in "[aB1 ,.*/:é\n-]{0,12}", mode in "domain|path") {
        let reading = reading(json!({keys::INGRESS_MODE: mode, keys::INGRESS_DOMAIN: list, keys::INGRESS_FQDN: list}));
        prop_assert_ne!(reading.route.is_some(), !reading.errors.is_empty());
        if reading.route.is_some() {
            let hosts = host_names(reading);
            prop_assert!(!hosts.is_empty());
            prop_assert!(hosts.iter().all(|host| names::is_dns_subdomain(host.strip_prefix("*.").unwrap_or(host))));
        }
    }
}
