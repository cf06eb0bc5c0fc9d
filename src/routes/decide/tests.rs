use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::fixtures::server_with,
    routes::{Child, ChildKind, Installed, Policy, Seen, read},
};

const TRAEFIK: &str = "traefik.io/ingress-controller";
const POD_IP: &str = "10.0.0.7";

fn parsed<T: DeserializeOwned>(object: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(object).unwrap())
}

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// As the API server would, which counts a generation for each change of the spec.
fn edit<Kind: ChildKind>(present: &mut Vec<Seen<Kind>>, patch: &Value) {
    let metadata = json!({"name": "a", "namespace": "games", "uid": Kind::PLURAL});
    let stored = |old: &Seen<Kind>| merged(old.body.clone(), &json!({"metadata": kube::Resource::meta(&**old)}));
    let mut object = merged(present.first().map_or(json!({"metadata": metadata}), stored), patch);
    let changes = present.first().is_none_or(|old| old.body["spec"] != object["spec"]);
    object["metadata"]["generation"] = json!(present.first().map_or(0, |old| old.generation()) + i64::from(changes));
    *present = vec![parsed::<Child<Kind>>(object).into()];
}

fn take<Kind: ChildKind>(step: Option<Step<Kind>>, present: &mut Vec<Seen<Kind>>) -> bool {
    match step {
        Some(Step::Create(shape)) => edit(present, &shape.object("a")),
        Some(Step::Repair(_, _, patch)) => edit(present, &patch),
        Some(Step::Delete(_)) => present.clear(),
        None => return false,
    }
    true
}

/// A Ready server whose pod runs, in a cluster whose one class `proxy` has the given controller.
struct Case {
    server: GameServer,
    facts: Facts,
}

impl Case {
    fn new(controller: &str, annotations: Value) -> Self {
        let usual = json!({keys::INGRESS_MODE: "domain", keys::INGRESS_DOMAIN: "a.test", keys::INGRESS_FQDN: "a.test", keys::INGRESS_CLASS: "proxy"});
        let changes = json!({"metadata": {"annotations": merged(usual, &annotations)}, "status": {"state": "Ready"}});
        let mut server = server_with("a", changes);
        server.apply_defaults();
        let status = json!({"podIPs": [{"ip": POD_IP}], "containerStatuses": [{"name": "game", "ready": true}]});
        let facts = Facts {
            pod: Some(parsed(json!({"metadata": {"name": "a", "uid": "pod"}, "status": status}))),
            classes: vec![parsed(json!({"metadata": {"name": "proxy"}, "spec": {"controller": controller}}))],
            installed: Installed::EVERYTHING,
            has_sidecar: true,
            ..Default::default()
        };
        let mut case = Self { server, facts };
        case.set_serving(true);
        case
    }

    fn through_gateway(listeners: Value) -> Self {
        let mut case = Self::new("", json!({keys::ROUTER_BACKEND: "gateway", keys::GATEWAY_NAME: "door"}));
        let metadata = json!({"name": "door", "namespace": "games"});
        case.facts.gateway = Some(parsed(json!({"metadata": metadata, "spec": listeners, "status": listeners})));
        case.settle();
        case
    }

    fn set_serving(&mut self, is_serving: bool) {
        let owner = json!({"apiVersion": "v1", "kind": "Service", "name": "a", "uid": "services", "controller": true});
        let slice = json!({
            "metadata": {"labels": {endpoints::SERVICE_NAME: "a"}, "ownerReferences": [owner]},
            "ports": [{"port": 7654}],
            "endpoints": [{"addresses": [POD_IP], "conditions": {"ready": true, "serving": is_serving}}],
        });
        edit(&mut self.facts.other_slices, &slice);
    }

    /// Takes every step, and stores what was verified.
    fn settle(&mut self) -> Decision {
        let facts = &mut self.facts;
        facts.reading = read(&self.server, &Policy::default()).into();
        for _ in 0..10 {
            let decision = decide(&self.server, facts);
            decision.verified.iter().for_each(|version| self.server.set_annotation(keys::VERIFIED_ROUTE, &**version));
            let Steps { service, slice, middleware, ingress, http_route } = decision.steps.clone();
            let has_written = take(service, &mut facts.services)
                || take(slice, &mut facts.own_slices)
                || take(middleware, &mut facts.middlewares)
                || take(ingress, &mut facts.ingresses)
                || take(http_route, &mut facts.http_routes);
            if !has_written {
                return decision;
            }
        }
        panic!("the steps never end")
    }

    fn answer(&mut self, finding: Finding) -> Decision {
        self.facts.probe = Some((self.settle().question.expect("nothing is asked"), finding));
        self.settle()
    }

    fn verdict(&mut self) -> Verdict {
        self.settle().verdict.unwrap()
    }
}

const WORKS: Verdict = Verdict::Works { despite: None };

#[test]
fn evidence_gates_the_first_mark_and_a_changed_route_and_nothing_else() {
    let mut case = Case::new(TRAEFIK, json!({}));
    assert_eq!(case.verdict(), Verdict::Waiting(Reason::Probing));
    assert_eq!(case.answer(Finding::Proven).urls, ["http://a.a.test"]);

    // A new leader knows of no probe, and asks for none.
    let proof = case.facts.probe.take();
    let decision = case.settle();
    assert_eq!((decision.verdict, decision.question), (Some(WORKS), None));

    case.facts.probe = proof;
    case.server.set_annotation(keys::INGRESS_DOMAIN, "b.test");
    assert_eq!(case.verdict(), Verdict::Waiting(Reason::Probing));
    assert_eq!(case.answer(Finding::Proven).urls, ["http://a.b.test"]);
}

#[test]
fn until_ready_a_loaded_route_is_enough_to_tell_the_game() {
    let unreached = Reason::GameUnreached { place: "a.a.test".into(), answer: "answers 502".into() };
    for (state, is_provisional) in [(State::Scheduled, true), (State::RequestReady, false), (State::Ready, false)] {
        let mut case = Case::new(TRAEFIK, json!({}));
        case.server.status.state = state;
        let decision = case.answer(Finding::Loaded(unreached.clone()));
        assert_eq!((decision.is_provisional, decision.verdict), (is_provisional, Some(unreached.clone().into())));
    }
}

#[test]
fn the_proof_that_is_needed_depends_on_who_else_watches_the_game() {
    for (has_sidecar, listens, proof) in
        [(true, None, Proof::Forwards), (false, None, Proof::Answers), (false, Some("after-allocation"), Proof::Loaded)]
    {
        let mut case = Case::new(TRAEFIK, json!({keys::LISTENS: listens}));
        case.facts.has_sidecar = has_sidecar;
        assert_eq!(case.settle().question.unwrap().needs, proof);
    }
}

#[test]
fn an_address_that_the_author_wrote_is_never_dialled() {
    let listeners = json!([{"name": "web", "protocol": "HTTP", "port": 80}]);
    let mut case = Case::through_gateway(json!({"listeners": listeners, "addresses": [{"value": "192.0.2.1"}]}));
    report(&mut case, "example.com/gateway", Value::Null);
    assert_eq!(case.settle().question.unwrap().site.published, []);

    let mut case = Case::new(TRAEFIK, json!({keys::DEV_ADDRESS: POD_IP}));
    case.server.spec.ports[0].host_port = 7654;
    let policy = Policy::allowing_everything();
    (case.facts.allows_dev_address, case.facts.reading) = (true, read(&case.server, &policy).into());
    let target = case.facts.reading.route.clone().map(|route| route.backend().fit(&case.server, route, &case.facts));
    assert_eq!(question(&case.server, &target.unwrap().unwrap(), "1", &case.facts).unwrap().pod, None);
}

#[test]
fn an_unready_pod_counts_only_with_a_proxy_that_skips_it() {
    for (controller, is_skipped) in [(TRAEFIK, true), ("k8s.io/ingress-nginx", false)] {
        let mut case = Case::new(controller, json!({}));
        case.answer(Finding::Proven);
        case.set_serving(false);
        assert_eq!(case.verdict() != WORKS, is_skipped);
        // The proxy needs time to take the endpoint up again.
        case.facts.probe = None;
        case.set_serving(true);
        assert_eq!(case.verdict() == Verdict::Waiting(Reason::Probing), is_skipped);
    }
}

/// Has the Gateway accept the HTTPRoute.
fn report(case: &mut Case, controller: &str, section: Value) {
    let conditions =
        ["Accepted", "ResolvedRefs"].map(|kind| json!({"type": kind, "status": "True", "observedGeneration": 1}));
    let parent = json!({"parentRef": {"name": "door", "sectionName": section}, "controllerName": controller, "conditions": conditions});
    edit(&mut case.facts.http_routes, &json!({"status": {"parents": [parent]}}));
}

#[test]
fn a_gateway_may_report_under_a_listeners_name_and_later_fall_silent() {
    let mut case = Case::through_gateway(json!({"listeners": [{"name": "web", "protocol": "HTTP", "port": 80}]}));
    assert_eq!(case.verdict(), Verdict::Waiting(Reason::Unreported { gateway: "door".into() }));
    report(&mut case, "gateway.nginx.org/nginx-gateway-controller", json!("web"));
    assert_eq!(case.answer(Finding::Proven).verdict, Some(WORKS));
    edit(&mut case.facts.http_routes, &json!({"status": null}));
    assert_eq!(case.verdict(), WORKS);

    report(&mut case, "gateway.envoyproxy.io/gatewayclass-controller", Value::Null);
    case.set_serving(false);
    assert_eq!(case.verdict(), Verdict::Waiting(Reason::PodUnready { container: None }));
}

#[test]
fn each_proxy_gets_what_it_needs() {
    for (controller, class, on_ingress, on_service) in [
        ("nginx.org/ingress-controller", "proxy", Some(("nginx.org/websocket-services", "a")), None),
        ("nginx.org/ingress-controller", "proxy", Some(("nginx.org/proxy-read-timeout", "3600s")), None),
        ("ingress-controllers.konghq.com/kong", "proxy", None, Some(("konghq.com/read-timeout", "3600000"))),
        ("ingress.k8s.aws/alb", "proxy", Some(("alb.ingress.kubernetes.io/target-type", "ip")), None),
        (
            "",
            "gce",
            Some(("kubernetes.io/ingress.class", "gce")),
            Some(("cloud.google.com/neg", r#"{"ingress": true}"#)),
        ),
    ] {
        let mut case = Case::new(controller, json!({keys::INGRESS_CLASS: class}));
        assert_eq!(case.verdict(), Verdict::Waiting(Reason::Probing));
        let (ingress, service) = (&case.facts.ingresses[0], &case.facts.services[0]);
        on_ingress.iter().for_each(|(key, value)| assert_eq!(ingress.annotation(key), Some(*value)));
        on_service.iter().for_each(|(key, value)| assert_eq!(service.annotation(key), Some(*value)));
        // The API server refuses an Ingress that has both.
        assert_eq!(ingress.body["spec"]["ingressClassName"].is_null(), class == "gce");
    }
    let mut by_path = Case::new("nginx.org/ingress-controller", json!({keys::INGRESS_MODE: "path"}));
    assert_eq!(by_path.verdict(), Verdict::Broken(Reason::OneIngressForEachHost));
}

#[test]
fn a_shared_certificate_must_name_the_host_and_its_loss_unmarks_nobody() {
    let tls = json!({keys::TERMINATE_TLS: "true", keys::TLS_SECRET: "shared", keys::TLS_ISSUER: "acme"});
    let mut case = Case::new(TRAEFIK, tls);
    let certificate = |name: &str| {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        vec![parsed(json!({"metadata": {"name": "shared"}, "spec": {"dnsNames": [name]}, "status": status}))]
    };
    case.facts.certificates = certificate("first.a.test");
    assert!(matches!(case.verdict(), Verdict::Broken(Reason::CertificateNames { .. })));
    case.facts.certificates = certificate("*.a.test");
    assert_eq!(case.answer(Finding::Proven).verdict, Some(WORKS));
    case.facts.certificates.clear();
    assert_eq!(case.verdict(), WORKS);
}
