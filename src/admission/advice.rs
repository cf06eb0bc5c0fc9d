//! Warnings about what works, but probably not as its author hopes.

use crate::{
    api::{GameServer, Meta, PortPolicy, Problems, StringMap, keys},
    routes::Flavour,
};

/// `annotations` lie under the field `place`, and belong in `home`.
pub fn on_misplaced_route(annotations: &StringMap, place: &str, home: &str, warnings: &mut Problems) {
    if let Some(key) = annotations.keys().find(|key| key.starts_with("octops")) {
        let message = format!("has no effect here; route annotations belong in the GameServer's {home}.annotations");
        warnings.add(format_args!("{place}metadata.annotations[{key}]"), message);
    }
}

pub fn on_server(server: &GameServer, warnings: &mut Problems) {
    for (index, port) in server.spec.ports.iter().enumerate() {
        if port.port_policy == PortPolicy::Static && port.host_port == 0 {
            let message = "is missing, so this Static port gets no host port; if that is meant, use portPolicy None";
            warnings.add(format_args!("spec.ports[{index}].hostPort"), message);
        }
    }
    if !server.wants_route() {
        on_misplaced_route(&server.spec.pod_outline().metadata.annotations, "spec.template.", "metadata", warnings);
    }
}

pub fn on_route(server: &GameServer, flavour: Flavour, is_one_of_many: bool, warnings: &mut Problems) {
    let is_set = |key| server.annotation(key).is_some_and(|value| !value.trim().is_empty());
    let mut warn = |key, message: &str| warnings.add(format_args!("metadata.annotations[{key}]"), message);
    if is_one_of_many && is_set(keys::TLS_ISSUER) && !is_set(keys::TLS_SECRET) {
        let message = "orders a certificate for every server, which is slow and meets the issuer's rate limits";
        warn(keys::TLS_ISSUER, &format!("{message}; name a shared one in {}", keys::TLS_SECRET));
    }
    if flavour == Flavour::Nginx {
        warn(
            keys::INGRESS_CLASS,
            "ingress-nginx reloads whenever a server comes or goes, and then cuts other servers' WebSockets",
        );
    }
}
