//! What an adopted pod's server takes from it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use crate::api::{Container, GameServer, Meta, Pod, Port, PortPolicy, Protocol, StringMap, TemplateMeta, keys};

/// Brings the server's owner, spec, labels and route annotations into line with the pod.
pub fn describe(server: &mut GameServer, pod: &Pod) {
    // Under a StatefulSet the server must outlive the pod.
    let workload = pod.controller().filter(|owner| owner.kind == "StatefulSet" && owner.api_version == "apps/v1");
    let owner = workload.cloned().unwrap_or_else(|| pod.as_owner());
    server.metadata.owner_references = Some(vec![OwnerReference { block_owner_deletion: None, ..owner }]);
    server.set_annotation(keys::ADOPTED, "true");

    // The template remembers what was last copied. Only changes to that are applied, so an operator's edits stay.
    let (before, now) = (server.spec.pod_outline().metadata, copied_metadata(pod));
    apply_changes(server.metadata.labels.get_or_insert_default(), &before.labels, &now.labels);
    apply_changes(server.metadata.annotations.get_or_insert_default(), &before.annotations, &now.annotations);
    server.metadata.labels.take_if(|labels| labels.is_empty());

    let (containers, spec) = (&pod.spec.containers, &mut server.spec);
    spec.ports = containers.iter().flat_map(ports_of).collect();
    let game = containers.iter().find(|container| !container.ports.is_empty()).or(containers.first());
    spec.container = game.map(|game| game.name.clone()).unwrap_or_default();
    spec.health.disabled = true;
    let names = Vec::from_iter(containers.iter().map(|container| json!({"name": container.name})));
    spec.template = json!({"metadata": now, "spec": {"containers": names}}).into();
}

/// Labels, so that allocations can select by them, and route annotations. Never what flows from server to pod.
fn copied_metadata(pod: &Pod) -> TemplateMeta {
    let select = |map: &StringMap, is_wanted: &dyn Fn(&str) -> bool| {
        map.iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let is_reserved =
        |key: &str| [keys::OUR_PREFIX, keys::SYNC_PREFIX, "agones.dev/"].iter().any(|prefix| key.starts_with(prefix));
    let is_route_input =
        |key: &str| (key.starts_with("octops") && key != keys::INGRESS_READY) || keys::ROUTE_SETTINGS.contains(&key);
    TemplateMeta {
        labels: select(pod.labels(), &|key| !is_reserved(key) || key == keys::BUILD_ID),
        annotations: select(pod.annotations(), &is_route_input),
    }
}

fn apply_changes(map: &mut StringMap, before: &StringMap, now: &StringMap) {
    map.retain(|key, _| now.contains_key(key) || !before.contains_key(key));
    map.extend(
        now.iter()
            .filter(|(key, value)| before.get(*key) != Some(value))
            .map(|(key, value)| (key.clone(), value.clone())),
    );
}

pub fn ports_of(container: &Container) -> impl Iterator<Item = Port> {
    container.ports.iter().filter(|port| port.protocol != "SCTP").map(|port| Port {
        name: port.name.clone(),
        port_policy: if port.host_port == 0 { PortPolicy::None } else { PortPolicy::Static },
        container: container.name.clone(),
        container_port: port.container_port,
        host_port: port.host_port,
        protocol: if port.protocol == "UDP" { Protocol::UDP } else { Protocol::TCP },
        ..Default::default()
    })
}
