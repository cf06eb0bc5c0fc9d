//! What a GameServer gets where its author was silent.

use super::{
    DEFAULT_GRPC_PORT, DEFAULT_HTTP_PORT, DEFAULT_RANGE, Eviction, EvictionSafe, GameServer, GameServerSpec, Meta,
    Port, State, VERSION, keys,
};

const PERIOD_SECONDS: i32 = 5;

fn fill<T: Default + PartialEq>(field: &mut T, default: T) {
    if *field == T::default() {
        *field = default;
    }
}

impl GameServerSpec {
    pub fn apply_defaults(&mut self) {
        if let [only] = self.pod_outline().spec.containers.as_slice() {
            self.container = only.name.clone();
        }
        for port in &mut self.ports {
            fill(&mut port.range, DEFAULT_RANGE.into());
            fill(&mut port.container, self.container.clone());
        }
        if !self.health.disabled {
            fill(&mut self.health.initial_delay_seconds, 5);
            fill(&mut self.health.period_seconds, PERIOD_SECONDS);
            fill(&mut self.health.failure_threshold, 3);
        }
        fill(&mut self.sdk_server.grpc_port, DEFAULT_GRPC_PORT);
        fill(&mut self.sdk_server.http_port, DEFAULT_HTTP_PORT);
        self.eviction.get_or_insert_default();
    }
}

impl GameServer {
    /// Makes a new server complete but for its host ports. Applying it twice changes nothing.
    pub fn apply_defaults(&mut self) {
        if self.uses_gsdk() && !self.spec.health.disabled {
            // Unity's GSDK pauses for 30 s after one failed heartbeat.
            let period = Some(self.spec.health.period_seconds).filter(|period| *period > 0).unwrap_or(PERIOD_SECONDS);
            fill(&mut self.spec.health.failure_threshold, 3 + 30 / period);
        }
        self.spec.apply_defaults();
        if self.annotation(keys::SDK_VERSION).is_none() {
            self.set_annotation(keys::SDK_VERSION, VERSION);
        }
        if !self.has_finalizer() {
            self.metadata.finalizers.get_or_insert_default().push(keys::FINALIZER.into());
        }

        if self.state() == State::New {
            self.enter(if self.spec.ports.iter().any(Port::is_pooled) {
                State::PortAllocation
            } else {
                State::Creating
            });
        }
        let (spec, status) = (&self.spec, &mut self.status);
        fill(&mut status.counters, spec.counters.clone());
        fill(&mut status.lists, spec.lists.clone());
        let pod_annotations = spec.pod_outline().metadata.annotations;
        let pod_is_evictable = pod_annotations.get(keys::AUTOSCALER_SAFE_TO_EVICT).is_some_and(|safe| safe == "true");
        status.eviction = if pod_is_evictable { Some(Eviction { safe: EvictionSafe::Always }) } else { spec.eviction };
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|name| name == keys::FINALIZER || name == keys::OLD_FINALIZER)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixtures::server_with;

    #[test]
    fn a_minimal_server_gets_every_default() {
        let mut server = server_with("a", json!({"spec": {"container": "stale", "counters": {"rooms": {}}}}));
        server.apply_defaults();
        let spec = &server.spec;
        assert_eq!((&*spec.container, &*spec.ports[0].container, &*spec.ports[0].range), ("game", "game", "default"));
        assert_eq!(
            (spec.health.period_seconds, spec.health.failure_threshold, spec.sdk_server.grpc_port),
            (5, 3, 9357)
        );
        assert_eq!((server.state(), server.status.counters["rooms"].capacity), (State::PortAllocation, 1000));
        assert!(server.has_finalizer());

        let mut again = server.clone();
        again.apply_defaults();
        assert_eq!(again, server);
    }

    #[test]
    fn what_a_go_client_sends_for_unset_fields_is_read_as_unset() {
        let status = json!({"state": "", "ports": null, "addresses": null, "reservedUntil": null, "players": null});
        let server: GameServer = serde_json::from_value(json!({"spec": {"template": {}}, "status": status})).unwrap();
        assert_eq!(server.status, Default::default());
    }
}
