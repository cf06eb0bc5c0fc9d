//! Applying a running server's manifest again, or replacing it, must take nothing from the server.

use super::port_pool::{is_unassigned, pooled_health_port, split_tcp_udp};
use crate::api::{GameServer, Meta, Port, PortPolicy, State, StringMap, keys};

/// Gives `server`, which is to replace `old`, what Stadion and the game had added to that.
pub fn keep_what_runs(server: &mut GameServer, old: &GameServer) {
    if server.state() == State::New {
        server.status = old.status.clone();
        let is_inherited = |key: &&String| !is_the_authors(key);
        let inherit = |new: &mut Option<StringMap>, old: &StringMap| {
            for key in old.keys().filter(is_inherited) {
                new.get_or_insert_default().entry(key.clone()).or_insert_with(|| old[key].clone());
            }
        };
        inherit(&mut server.metadata.labels, old.labels());
        inherit(&mut server.metadata.annotations, old.annotations());
        server.metadata.finalizers = server.metadata.finalizers.take().or(old.metadata.finalizers.clone());
        server.metadata.owner_references =
            server.metadata.owner_references.take().or(old.metadata.owner_references.clone());
    }
    if pooled_health_port(old).is_some() {
        let (sdk, assigned) = (&mut server.spec.sdk_server, old.spec.sdk_server);
        (sdk.grpc_port, sdk.http_port) = (assigned.grpc_port, assigned.http_port);
    }
    if old.state() > State::PortAllocation {
        keep_ports(&mut server.spec.ports, old.spec.ports.clone());
    }
}

/// Whether a manifest that leaves the key out means it to go.
fn is_the_authors(key: &str) -> bool {
    let is_ours = key.starts_with("agones.dev/") || key.starts_with(keys::OUR_PREFIX) || key == keys::INGRESS_READY;
    let settings = [&keys::ROUTE_SETTINGS[..], &keys::MATCH_SETTINGS, &[keys::DEV_ADDRESS, keys::SDK, keys::BUILD_ID]];
    !is_ours || settings.iter().any(|some| some.contains(&key))
}

/// Fills in the numbers that `ports` lack from those that the pod was given.
pub fn keep_ports(ports: &mut Vec<Port>, mut given: Vec<Port>) {
    split_tcp_udp(ports);
    given.retain(|old| {
        old.host_port != 0 && !ports.iter().any(|port| (port.host_port, port.protocol) == (old.host_port, old.protocol))
    });
    for port in ports.iter_mut().filter(|port| is_unassigned(port)) {
        let inner =
            |old: &Port| if port.port_policy == PortPolicy::Passthrough { old.host_port } else { port.container_port };
        if let Some(index) =
            given.iter().position(|old| old.protocol == port.protocol && old.container_port == inner(old))
        {
            let old = given.remove(index);
            (port.container_port, port.host_port) = (old.container_port, old.host_port);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::fixtures::server_with, gameserver::PortPool};

    #[test]
    fn the_same_manifest_changes_nothing_of_a_match() {
        let ports = json!([{"name": "a", "containerPort": 1, "protocol": "TCPUDP"}, {"name": "b", "portPolicy": "Passthrough"}]);
        let manifest = server_with("a", json!({"spec": {"ports": ports, "template": {"spec": {"hostNetwork": true}}}}));
        let mut running = manifest.clone();
        running.apply_defaults();
        PortPool::new(Vec::new()).unwrap().assign(&mut running).unwrap();
        running.enter(State::Allocated);
        running.add_session("session");
        running.set_label(keys::ROUTABLE, "true");

        let mut replaced = manifest;
        keep_what_runs(&mut replaced, &running);
        replaced.apply_defaults();
        assert_eq!(replaced, running);
    }
}
