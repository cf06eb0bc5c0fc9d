//! The SDK's messages, and a GameServer in their terms.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::{self, Meta, State, keys};

#[allow(clippy::all)]
pub mod stable {
    tonic::include_proto!("agones.dev.sdk");
    tonic::include_proto!("agones.dev.sdk.serde");
}

#[allow(clippy::all)]
pub mod beta {
    tonic::include_proto!("agones.dev.sdk.beta");
    tonic::include_proto!("agones.dev.sdk.beta.serde");
}

use stable::game_server::{ObjectMeta, Spec, Status, spec, status};

impl From<&api::GameServer> for stable::GameServer {
    fn from(server: &api::GameServer) -> Self {
        let api::Health { disabled, period_seconds, failure_threshold, initial_delay_seconds } = server.spec.health;
        let health = spec::Health { disabled, period_seconds, failure_threshold, initial_delay_seconds };
        Self {
            object_meta: Some(object_meta(server)),
            spec: Some(Spec { health: Some(health) }),
            status: Some(server.status.clone().into()),
        }
    }
}

fn object_meta(server: &api::GameServer) -> ObjectMeta {
    let seconds = |time: &Option<Time>| time.as_ref().map_or(0, |time| time.0.as_second());
    let mut annotations = server.annotations().clone();
    annotations.remove(keys::SDK_WRITE);
    ObjectMeta {
        name: server.name().into(),
        namespace: server.namespace().into(),
        uid: server.uid().into(),
        resource_version: server.metadata.resource_version.clone().unwrap_or_default(),
        generation: server.metadata.generation.unwrap_or_default(),
        creation_timestamp: seconds(&server.metadata.creation_timestamp),
        deletion_timestamp: seconds(&server.metadata.deletion_timestamp),
        annotations,
        labels: server.labels().clone(),
    }
}

impl From<api::GameServerStatus> for Status {
    fn from(status: api::GameServerStatus) -> Self {
        let port = |api::StatusPort { name, port }| status::Port { name, port: port.into() };
        let address = |api::Address { kind, address }| status::Address { r#type: kind, address };
        let counter = |(name, api::Counter { count, capacity })| (name, status::CounterStatus { count, capacity });
        let list = |(name, api::List { capacity, values })| {
            (name, status::ListStatus { capacity, values: Vec::clone(&values) })
        };
        Self {
            state: if status.state == State::New { String::new() } else { status.state.to_string() },
            address: status.address,
            ports: status.ports.into_iter().map(port).collect(),
            players: None,
            counters: status.counters.into_iter().map(counter).collect(),
            lists: status.lists.into_iter().map(list).collect(),
            addresses: status.addresses.into_iter().map(address).collect(),
        }
    }
}
