//! What makes an object invalid. The controllers, the webhooks and `stadion check` all ask here.

use std::{collections::HashSet, net::IpAddr};

use super::{
    ContainerOutline, GameServer, GameServerSet, GameServerSetSpec, GameServerSpec, Meta, PodOutline, Port, PortPolicy,
    Problems, Quantity, Size, State, keys, limits, names,
};

impl GameServer {
    /// Expects defaults to be applied.
    pub fn validate(&self) -> Problems {
        let mut problems = check_name(self);
        if self.dev_address().is_some_and(|address| address.parse::<IpAddr>().is_err()) {
            problems.add(format_args!("metadata.annotations[{}]", keys::DEV_ADDRESS), "must be an IP address");
        }
        if !self.uses_gsdk() && self.sdk().is_some_and(|sdk| !sdk.eq_ignore_ascii_case("agones")) {
            let place = if self.annotation(keys::SDK).is_some() { "annotations" } else { "labels" };
            problems.add(format_args!("metadata.{place}[{}]", keys::SDK), "must be agones or gsdk");
        }
        problems.nest("metadata", self.match_problems());
        problems.nest("spec", self.check_spec());
        problems
    }

    fn check_spec(&self) -> Problems {
        let (spec, mut problems) = (&self.spec, check_counters_and_lists(&self.spec));
        if spec.players.is_some() {
            problems.add("players", "player tracking is not supported; keep players in a list under `lists`");
        }
        if spec.sdk_server.grpc_port == spec.sdk_server.http_port {
            problems.add("sdkServer.httpPort", "must differ from grpcPort");
        }
        if spec.ports.len() > limits::PORTS {
            problems.add("ports", format_args!("must have at most {} entries", limits::PORTS));
            return problems;
        }
        for (index, port) in spec.ports.iter().enumerate() {
            problems.nest(&format!("ports[{index}]"), self.check_port(port));
        }
        match PodOutline::of(&spec.template) {
            _ if self.dev_address().is_some() => {}
            Ok(pod) => problems.0.extend(check_pod(spec, &pod).0),
            Err(problem) => problems.nest("template", problem.into()),
        }
        problems
    }

    fn check_port(&self, port: &Port) -> Problems {
        let mut problems = Problems::default();
        let policy = port.port_policy;
        if self.dev_address().is_some() {
            if policy != PortPolicy::Static {
                problems.add("portPolicy", "must be Static on a development server");
            }
            if port.host_port == 0 {
                problems.add("hostPort", "is required on a development server");
            }
            return problems;
        }
        // Past these states the numbers are Stadion's own.
        let is_unassigned = self.state() <= State::PortAllocation;
        if port.is_pooled() && is_unassigned && port.host_port != 0 {
            problems.add("hostPort", format_args!("cannot be set with portPolicy {policy}; use Static to choose it"));
        }
        if policy == PortPolicy::Passthrough && is_unassigned && port.container_port != 0 {
            problems.add("containerPort", "cannot be set with portPolicy Passthrough, where it is the host port");
        }
        if policy != PortPolicy::Passthrough && port.container_port == 0 {
            problems.add("containerPort", format_args!("is required with portPolicy {policy}"));
        }
        problems
    }
}

impl GameServerSet {
    pub fn validate(&self) -> Problems {
        let mut problems = check_name(self);
        problems.nest("spec", self.spec.validate());
        problems
    }
}

impl GameServerSetSpec {
    pub fn validate(&self) -> Problems {
        let mut problems = Problems::default();
        if !(0..=limits::REPLICAS).contains(&self.replicas) {
            problems.add("replicas", format_args!("must be between 0 and {}", limits::REPLICAS));
        }
        if let Some(marks) = &self.allocation_overflow {
            problems.nest("allocationOverflow", names::check_metadata(&marks.labels, &marks.annotations));
        }
        let mut server = self.template.to_server();
        problems.nest("template.metadata", names::check_metadata(server.labels(), server.annotations()));
        if matches!(server.ops_state(), super::OpsState::Kill | super::OpsState::WaitToBeDeleted) {
            let field = format_args!("template.metadata.labels[{}]", keys::OPS_STATE);
            problems.add(field, "would have every new server deleted at once; put it on single servers");
        }
        server.apply_defaults();
        problems.nest("template", server.validate());
        problems
    }
}

/// These names become label values.
pub(super) fn check_name(object: &impl Meta) -> Problems {
    let mut problems = Problems::default();
    if object.name().len() > names::MAX_LABEL {
        problems.add("metadata.name", "must be at most 63 characters");
    }
    problems
}

fn check_counters_and_lists(spec: &GameServerSpec) -> Problems {
    let mut problems = Problems::default();
    for (field, count) in [("counters", spec.counters.len()), ("lists", spec.lists.len())] {
        if count > limits::COUNTERS {
            problems.add(field, format_args!("must have at most {} entries", limits::COUNTERS));
        }
    }
    problems.check("lists", Size::default().check_room_for(Size::of_lists(spec.lists.values())));
    for (name, counter) in &spec.counters {
        if counter.count < 0 || counter.capacity < 0 {
            problems.add(format_args!("counters[{name}]"), "count and capacity cannot be negative");
        }
    }
    for (name, list) in &spec.lists {
        if !(0..=limits::LIST_CAPACITY).contains(&list.capacity) || list.usage().count > limits::LIST_CAPACITY {
            problems.add(format_args!("lists[{name}]"), format_args!("holds 0 to {} values", limits::LIST_CAPACITY));
        }
        let mut seen = HashSet::new();
        if let Some(repeated) = list.values.iter().find(|value| !seen.insert(*value)) {
            problems.add(format_args!("lists[{name}].values"), format_args!("{repeated:?} appears twice"));
        }
    }
    problems
}

fn check_pod(spec: &GameServerSpec, pod: &PodOutline) -> Problems {
    let mut problems = Problems::default();
    let containers = &pod.spec.containers;
    let names = || containers.iter().map(|container| &*container.name).collect::<Vec<_>>().join(", ");
    if containers.is_empty() {
        problems.add("template.spec.containers", "needs at least one container");
    } else if spec.container.is_empty() && containers.len() > 1 {
        problems.add("container", format_args!("is required with several containers; name one of: {}", names()));
    } else if !containers.iter().any(|container| container.name == spec.container) {
        problems.add("container", format_args!("{:?} is not one of the containers: {}", spec.container, names()));
    }
    for (index, port) in spec.ports.iter().enumerate() {
        let name = &port.container;
        if *name != spec.container && !pod.lasting_containers().any(|container| container.name == *name) {
            problems.add(format_args!("ports[{index}].container"), format_args!("the pod has no container {name:?}"));
        }
    }
    problems.nest("template.metadata", names::check_metadata(&pod.metadata.labels, &pod.metadata.annotations));
    for (field, containers) in [("containers", containers), ("initContainers", &pod.spec.init_containers)] {
        for (index, container) in containers.iter().enumerate() {
            problems.nest(&format!("template.spec.{field}[{index}]"), check_container(container));
        }
    }
    problems
}

fn check_container(container: &ContainerOutline) -> Problems {
    let mut problems = Problems::default();
    match container.name.as_str() {
        "" => problems.add("name", "is required"),
        keys::SIDECAR_CONTAINER => problems.add("name", "is the name of the sidecar that Stadion adds"),
        _ => {}
    }
    let resources = &container.resources;
    for (field, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts {
            let field = format!("resources.{field}[{name}]");
            let limit = resources.limits.get(name).and_then(|limit| Quantity::from_json(limit).ok());
            match Quantity::from_json(amount) {
                Err(message) => problems.add(field, message),
                Ok(amount) if amount < Quantity(0) => problems.add(field, "cannot be negative"),
                Ok(amount) if limit.is_some_and(|limit| amount > limit) => problems.add(field, "is above its limit"),
                Ok(_) => {}
            }
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::api::fixtures::server_with;

    fn invalid_fields(changes: Value) -> Vec<String> {
        let mut server = server_with("a", changes);
        server.apply_defaults();
        server.validate().0.into_iter().map(|problem| problem.field).collect()
    }

    fn with_containers(containers: Value) -> Value {
        json!({"spec": {"template": {"spec": {"containers": containers}}}})
    }

    #[test]
    fn each_port_policy_has_its_own_rules() {
        let ports = json!([
            {"containerPort": 1, "hostPort": 2},
            {"portPolicy": "Passthrough", "containerPort": 1},
            {"portPolicy": "Static"},
            {"portPolicy": "Static", "containerPort": 1},
            {"portPolicy": "None", "containerPort": 1, "container": "absent"},
        ]);
        let expected = ["[0].hostPort", "[1].containerPort", "[2].containerPort", "[4].container"];
        assert_eq!(invalid_fields(json!({"spec": {"ports": ports}})), expected.map(|end| format!("spec.ports{end}")));
    }

    #[test]
    fn the_game_container_must_be_named_among_several() {
        assert_eq!(invalid_fields(with_containers(json!([{"name": "a"}, {"name": "b"}]))), ["spec.container"]);
    }

    #[test]
    fn a_malformed_template_is_reported_at_its_field() {
        assert_eq!(invalid_fields(with_containers(json!("game"))), ["spec.template.spec.containers"]);
    }

    #[test]
    fn a_request_above_its_limit_is_refused() {
        let resources = json!({"requests": {"cpu": "1500m", "memory": "1G"}, "limits": {"cpu": 1, "memory": "1Gi"}});
        assert_eq!(
            invalid_fields(with_containers(json!([{"name": "a", "resources": resources}]))),
            ["spec.template.spec.containers[0].resources.requests[cpu]"]
        );
    }

    #[test]
    fn a_development_server_needs_an_ip_and_static_ports() {
        assert_eq!(
            invalid_fields(json!({"metadata": {"annotations": {"agones.dev/dev-address": "laptop"}}})),
            ["metadata.annotations[agones.dev/dev-address]", "spec.ports[0].portPolicy", "spec.ports[0].hostPort"]
        );
    }
}
