//! Warnings about what works, but probably not as its author hopes.

use crate::api::{GameServer, PortPolicy, Problems, StringMap};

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
