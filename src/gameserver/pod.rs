//! The Pod that runs a server: the user's template, edited as JSON so that unknown fields pass through.

mod draft;
mod gsdk;
mod sidecar;

use std::collections::BTreeMap;

use serde_json::{Value, json};
pub use sidecar::SidecarOptions;

use self::draft::{Container, PodDraft};
use crate::api::{self, EvictionSafe, GameServer, Meta, PortPolicy, Problem, Scheduling, VERSION, keys};
use crate::engine::patch::managed_metadata;

pub fn build(server: &GameServer, options: &SidecarOptions) -> Result<Value, Problem> {
    let mut pod: PodDraft = api::parse(server.spec.template.to_value())
        .map_err(|problem| Problem { field: format!("spec.template.{}", problem.field), ..problem })?;
    add_identity(&mut pod, server);
    add_eviction_settings(&mut pod, server);
    add_ports(&mut pod, server);
    sidecar::add(&mut pod, server, options);
    gsdk::add(&mut pod, server);
    if server.spec.scheduling == Scheduling::Packed {
        let selector = json!({"matchLabels": {keys::ROLE: keys::ROLE_SERVER}});
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
        pod.spec.affinity.pod_affinity.preferred.push(json!({"weight": 100, "podAffinityTerm": term}));
    }

    let mut pod = json!(pod);
    let synced = super::pod_sync::synced_metadata(server);
    json_patch::merge(&mut pod["metadata"], &managed_metadata(&synced, &Default::default()));
    let identity =
        json!({"name": server.name(), "namespace": server.namespace(), "ownerReferences": [server.as_owner()]});
    json_patch::merge(&mut pod["metadata"], &identity);
    Ok(pod)
}

fn add_identity(pod: &mut PodDraft, server: &GameServer) {
    let pair = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    pod.metadata.labels.extend([(keys::ROLE, keys::ROLE_SERVER), (keys::SERVER, server.name())].map(pair));
    pod.metadata.labels.extend(server.needs_tickets().then_some((keys::TICKETS, "true")).map(pair));
    pod.metadata
        .annotations
        .extend([(keys::CONTAINER, &*server.spec.container), (keys::SDK_VERSION, VERSION)].map(pair));
    pod.spec.default_to("hostname", server.name().replace('.', "-"));
    // A game that exits has ended: restarting it would hand players an empty match.
    pod.spec.default_to("restartPolicy", "Never");
}

fn add_eviction_settings(pod: &mut PodDraft, server: &GameServer) {
    let safe = server.status.eviction.unwrap_or_default().safe;
    let (by_drain, by_autoscaler) = (safe != EvictionSafe::Never, safe == EvictionSafe::Always);
    pod.metadata.labels.entry(keys::SAFE_TO_EVICT.into()).or_insert(by_drain.to_string());
    let annotations = &mut pod.metadata.annotations;
    if annotations.entry(keys::AUTOSCALER_SAFE_TO_EVICT.into()).or_insert(by_autoscaler.to_string()) != "true" {
        annotations.entry(keys::KARPENTER_DO_NOT_DISRUPT.into()).or_insert("true".into());
    }
}

fn add_ports(pod: &mut PodDraft, server: &GameServer) {
    let mut passthrough = BTreeMap::<&str, Vec<usize>>::new();
    for port in &server.spec.ports {
        let Some(Container { ports, .. }) = pod.spec.container(&port.container) else { continue };
        if port.port_policy == PortPolicy::Passthrough {
            passthrough.entry(&port.container).or_default().push(ports.len());
        }
        let host_port = Some(port.host_port).filter(|number| *number != 0 && port.port_policy != PortPolicy::None);
        ports.push(json!({"containerPort": port.container_port, "hostPort": host_port, "protocol": port.protocol}));
    }
    if !passthrough.is_empty() {
        pod.metadata.annotations.insert(keys::PASSTHROUGH_PORTS.into(), json!(passthrough).to_string());
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::api::fixtures::server_with;

    pub fn pod_for(changes: Value) -> Result<Value, Problem> {
        let defaults = SidecarOptions::augment_args(Command::new("test")).get_matches_from(["test"]);
        let mut server = server_with("a.b", changes);
        server.apply_defaults();
        build(&server, &SidecarOptions::from_arg_matches(&defaults).unwrap())
    }

    fn pod_with(spec: Value) -> Result<Value, Problem> {
        pod_for(json!({"spec": {"template": {"spec": spec}}}))
    }

    #[test]
    fn fields_from_a_later_kubernetes_reach_the_pod() {
        let affinity = json!({"podAffinity": {"future": 3}});
        let pod = pod_with(json!({"future": 1, "affinity": affinity, "containers": [{"name": "game", "future": 2}]}));
        let spec = &pod.unwrap()["spec"];
        let found = [&spec["future"], &spec["containers"][0]["future"], &spec["affinity"]["podAffinity"]["future"]];
        assert_eq!(found, [1, 2, 3]);
        assert_eq!(spec["hostname"], "a-b");
    }

    #[test]
    fn a_field_of_the_wrong_shape_is_named() {
        let problem = pod_with(json!({"containers": [{"name": "game", "env": {"A": "b"}}]})).unwrap_err();
        assert_eq!(problem.field, "spec.template.spec.containers[0].env");
    }

    #[test]
    fn the_sidecars_probe_avoids_the_games_ports_and_the_game_gets_none() {
        let pod = pod_with(json!({"containers": [{"name": "game", "ports": [{"containerPort": 9359}]}]})).unwrap();
        assert_eq!(pod["spec"]["initContainers"][0]["livenessProbe"]["httpGet"]["port"], 9360);
        assert_eq!(pod["spec"]["containers"][0]["livenessProbe"], Value::Null);
    }

    #[test]
    fn eviction_settings_follow_the_spec() {
        for (safe, by_drain, by_autoscaler) in
            [("Never", "false", "false"), ("OnUpgrade", "true", "false"), ("Always", "true", "true")]
        {
            let metadata = &pod_for(json!({"spec": {"eviction": {"safe": safe}}})).unwrap()["metadata"];
            assert_eq!(metadata["labels"][keys::SAFE_TO_EVICT], by_drain);
            assert_eq!(metadata["annotations"][keys::AUTOSCALER_SAFE_TO_EVICT], by_autoscaler);
        }
    }
}
