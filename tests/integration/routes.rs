//! The objects that annotations ask for, and what is refused.

use crate::support::prelude::*;

tests! {
    the_service_and_ingress_are_those_of_octops,
    each_ingress_controller_gets_what_websockets_and_stripping_need,
    the_default_class_is_used_when_none_is_named [alone],
    awkward_names_are_routed_and_a_strangers_objects_are_left_alone,
    a_bad_annotation_gives_one_warning_and_the_server_still_runs [own_controller],
    the_installer_limits_domains_and_development_addresses [own_controller],
    a_certificate_holds_the_mark_back_even_if_cert_manager_comes_later [own_controller, alone],
    the_mark_waits_for_the_gateway_to_accept_the_route [gateway, containers],
    the_gateway_api_is_noticed_when_it_is_installed_later [own_controller, gateway],
}

const OTHER_PROXY: &str = "example.com/proxy";

async fn the_service_and_ingress_are_those_of_octops(t: &World) -> Result<()> {
    let (a, b) = (format!("a.{}", t.domain), format!("b.{}", t.domain));
    let legacy = t.trusted_class(OTHER_PROXY).await?;
    let server = Server::simulated()
        .domain_route(&format!("{a}, {},", b.to_uppercase()))
        .class("")
        .annotation("octops-kubernetes.io/ingress.class", &legacy)
        .annotation("octops.io/terminate-tls", "True")
        .annotation("octops.io/issuer-tls-name", "acme")
        .annotation("octops-example.com/target", "{{ .Name }}:{{ .Port }}")
        .annotation("octops.service-example.com/tier", "gold")
        .label("octops-team", "red")
        .behaving(&["--never-ready"]);
    t.apply(&server.named("game")).await?;
    let server = t.wait_for("GameServer", "game", Value::is_routed).await?;
    assert_eq!((server.state(), server.label("stadion.dev/routable")), ("Scheduled", Some("true")));
    assert_eq!(server.annotation("stadion.dev/urls"), Some(&*format!("https://game.{a},https://game.{b}")));

    let (service, ingress) = (t.get("Service", "game").await?, t.get("Ingress", "game").await?);
    let port = &server["status"]["ports"][0]["port"];
    assert_eq!(
        service["spec"]["ports"],
        json!([{"name": "gameserver", "port": port, "targetPort": 7654, "protocol": "TCP"}])
    );
    assert_eq!(service["spec"]["selector"], json!({"agones.dev/gameserver": "game"}));
    assert_eq!((service.text("/spec/clusterIP"), service.annotation("example.com/tier")), ("None", Some("gold")));

    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "game", "port": {"number": port}}}});
    let rules = [&a, &b].map(|domain| json!({"host": format!("game.{domain}"), "http": {"paths": [path]}}));
    let tls = [&a, &b].map(|domain| json!({"hosts": [format!("game.{domain}")], "secretName": format!("{domain}-game-tls").replace('.', "-")}));
    assert_eq!(ingress["spec"], json!({"ingressClassName": legacy, "rules": rules, "tls": tls}));
    assert_eq!(ingress.annotation("example.com/target"), Some(&*format!("game:{port}")));
    assert_eq!(ingress.annotation("cert-manager.io/cluster-issuer"), Some("acme"));
    assert_eq!((ingress.annotation("kubernetes.io/ingress.class"), ingress.label("team")), (None, Some("red")));

    t.delete("GameServer", "game").await?;
    t.wait_until_gone("Service", "game").await?;
    t.wait_until_gone("Ingress", "game").await
}

async fn each_ingress_controller_gets_what_websockets_and_stripping_need(t: &World) -> Result<()> {
    const READ_TIMEOUT: &str = "nginx.ingress.kubernetes.io/proxy-read-timeout";
    for (name, controller, annotations) in [
        ("contour", "projectcontour.io/ingress-controller", vec![("projectcontour.io/websocket-routes", "/contour")]),
        (
            "haproxy",
            "haproxy.org/ingress-controller/haproxy",
            vec![("haproxy.org/path-rewrite", r"^/haproxy/?(.*) /\1")],
        ),
        (
            "nginx",
            "k8s.io/ingress-nginx",
            vec![
                (READ_TIMEOUT, "7"),
                ("nginx.ingress.kubernetes.io/proxy-send-timeout", "3600"),
                ("nginx.ingress.kubernetes.io/rewrite-target", "/$2"),
            ],
        ),
    ] {
        let server = Server::simulated().path_route(&t.domain).class(&t.unserved_class(controller).await?);
        let server =
            server.annotation("stadion.dev/strip-path", "true").annotation(&format!("octops-{READ_TIMEOUT}"), "7");
        t.apply(&server.named(name)).await?;
        let has_all = |ingress: &Value| annotations.iter().all(|(key, value)| ingress.annotation(key) == Some(value));
        t.wait_for("Ingress", name, has_all).await?;
    }
    assert_eq!(t.get("Ingress", "nginx").await?.text("/spec/rules/0/http/paths/0/path"), "/nginx(/|$)(.*)");
    t.wait_for_warning("contour", "cannot strip a path").await.map(drop)
}

async fn the_default_class_is_used_when_none_is_named(t: &World) -> Result<()> {
    t.apply(&Server::simulated().domain_route(&t.domain).class("").named("game")).await?;
    t.wait_for_warning("game", "no default IngressClass").await?;
    let class = t.trusted_class(OTHER_PROXY).await?;
    let is_default = json!({"metadata": {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}});
    t.patch("IngressClass", &class, is_default).await?;
    let server = t.wait_for("GameServer", "game", Value::is_routed).await;
    t.delete("IngressClass", &class).await?;
    assert_eq!(server?.route_problem(), "");
    assert_eq!(t.get("Ingress", "game").await?.text("/spec/ingressClassName"), class);
    Ok(())
}

async fn awkward_names_are_routed_and_a_strangers_objects_are_left_alone(t: &World) -> Result<()> {
    let database =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"ports": [{"port": 5432}]}});
    let database = t.apply(&database).await?;
    let long = "9".repeat(63);
    for (name, label) in [("5v5-duel", "5v5-duel"), ("eu.west", "eu-west"), (&long, &long), ("db", "db")] {
        t.apply(&Server::simulated().domain_route(&t.domain).named(name)).await?;
        let server = t.wait_for("GameServer", name, Value::is_routed).await?;
        assert_eq!(server.url(), format!("http://{label}.{}", t.domain));
        let ingress = t.select("Ingress", &format!("agones.dev/gameserver={name}")).await?.remove(0);
        let service = t.get("Service", ingress.text("/spec/rules/0/http/paths/0/backend/service/name")).await?;
        assert_eq!(service.text("/metadata/ownerReferences/0/uid"), server.uid());
    }
    assert_eq!(t.get("Service", "db").await?, database);
    Ok(())
}

async fn a_bad_annotation_gives_one_warning_and_the_server_still_runs(t: &World) -> Result<()> {
    let (mut controller, proxy) = t.proxied_controller(&[]).await?;
    let server = Server::simulated().domain_route(&t.domain);
    t.apply(&server.clone().annotation("octops.io/gameserver-ingress-mode", "domian").named("mode")).await?;
    t.apply(
        &server
            .annotation("octops.service-service.kubernetes.io/topology-mode", "Auto")
            .annotation("octops.service-service.kubernetes.io/topology-aware-hints", "Disabled")
            .named("refused"),
    )
    .await?;
    t.wait_for_warning("mode", "octops.io/gameserver-ingress-mode").await?;
    t.wait_for_warning("refused", "the Service was refused").await?;
    controller.stop().await?;
    controller.restart().await?;
    proxy.settled().await?;
    for server in t.wait_for_servers(2, Value::is_ready).await? {
        assert_eq!(server.annotation("octops.io/ingress-ready"), None);
        assert_eq!(t.events(server.name()).await?.iter().filter(|event| event["type"] == "Warning").count(), 1);
    }
    assert_eq!(t.list("Ingress").await?.len(), 0);
    Ok(())
}

async fn the_installer_limits_domains_and_development_addresses(t: &World) -> Result<()> {
    let _controller =
        t.controller(&[&format!("--allowed-domains={}", t.domain), "--dev-address-cidrs=192.0.2.96/28"]).await?;
    let ports = json!({"ports": [{"portPolicy": "Static", "hostPort": 7777}]});
    let routed = Server::real().domain_route(&t.domain).class(&t.trusted_class(OTHER_PROXY).await?).spec(ports);
    let development = |address| routed.clone().annotation("agones.dev/dev-address", address);
    t.apply(&development("192.0.2.99").named("inside")).await?;
    t.apply(&development("192.0.2.7").named("outside")).await?;
    t.apply(&Server::simulated().path_route("bank.example").named("elsewhere")).await?;
    t.wait_for_warning("outside", "--dev-address-cidrs").await?;
    t.wait_for_warning("elsewhere", "--allowed-domains").await?;
    t.wait_for("GameServer", "inside", Value::is_routed).await?;
    let slices = t.list("EndpointSlice").await?;
    assert_eq!((slices.len(), t.list("Ingress").await?.len()), (1, 1));
    assert_eq!(
        (slices[0].text("/endpoints/0/addresses/0"), &slices[0]["ports"][0]["port"]),
        ("192.0.2.99", &json!(7777))
    );
    Ok(())
}

async fn a_certificate_holds_the_mark_back_even_if_cert_manager_comes_later(t: &World) -> Result<()> {
    let _controller = t.controller(&[]).await?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = t.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "certificates.cert-manager.io"},
        "spec": {
            "group": "cert-manager.io", "scope": "Namespaced", "names": {"kind": "Certificate", "plural": "certificates"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await?;
    let certificate = |status| {
        json!({
            "apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "cert"},
            "status": {"conditions": [{"type": "Ready", "status": status, "message": "the order is pending"}]},
        })
    };
    eventually("the kind Certificate", async || t.apply(&certificate("False")).await).await?;
    t.tls_secret("cert").await?;
    let server = Server::simulated().domain_route(&t.domain).with_tls("cert");
    t.apply(&server.annotation("octops.io/issuer-tls-name", "acme").named("game")).await?;
    let is_held_back = |server: &Value| !server.is_routed() && server.route_problem().contains("the order is pending");
    t.wait_for("GameServer", "game", is_held_back).await?;
    t.apply(&certificate("True")).await?;
    t.wait_for("GameServer", "game", |server| server.is_routed() && server.route_problem().is_empty()).await?;
    t.apply(&certificate("False")).await?;
    t.wait_for("GameServer", "game", is_held_back).await?;
    t.delete("CustomResourceDefinition", crd.name()).await?;
    t.wait_for("GameServer", "game", Value::is_routed).await.map(drop)
}

async fn the_mark_waits_for_the_gateway_to_accept_the_route(t: &World) -> Result<()> {
    // The Gateway's certificate covers only the names directly under its domain.
    let (name, server) = (&*t.namespace, Server::simulated().domain_route(GATEWAY_DOMAIN).through_gateway());
    t.apply(&server.annotation("octops.io/gateway-name", "absent").named(name)).await?;
    assert!(!t.wait_for_problem(name, "has not reported").await?.is_routed());
    t.annotate(name, json!({"octops.io/gateway-name": GATEWAY})).await?;
    assert_eq!(t.wait_for("GameServer", name, Value::is_routed).await?.url(), format!("https://{}", t.domain));
    t.annotate(name, json!({"octops.io/gateway-section-name": "absent"})).await?;
    t.wait_for("GameServer", name, |server| server.label("stadion.dev/routable") == Some("false")).await.map(drop)
}

async fn the_gateway_api_is_noticed_when_it_is_installed_later(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    proxy.intercept(|request| (request.resource() == "httproutes").then_some(Fault::Fail(404)));
    let mut insistent = t.spawn_controller(Some(&proxy), &["--enable-gateway-api=true"]).await?;
    assert!(
        !insistent.exited().await?.success()
            && insistent.log().contains("httproutes.gateway.networking.k8s.io is missing")
    );

    let _controller = t.spawn_controller(Some(&proxy), &["--enable-gateway-api=auto"]).await?;
    t.apply(&Server::simulated().domain_route(&t.domain).through_gateway().named("game")).await?;
    t.wait_for_warning("game", "Gateway API is not installed").await?;
    proxy.intercept(|_| None);
    t.wait_for("HTTPRoute", "game", |_| true).await.map(drop)
}
