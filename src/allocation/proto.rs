//! The allocator service's messages, to and from our own types.

use std::collections::BTreeMap;

pub use self::generated::*;
use super::{actions, request::Spec, selector};
use crate::api::{self, GameServer, Meta, Problem};

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("allocation");
    tonic::include_proto!("allocation.serde");
}

/// The variant with that number. Each enum lists its variants in the order of the protocol's.
fn variant<T: Copy>(all: &[T], number: i32, field: &str) -> Result<T, Problem> {
    let found = usize::try_from(number).ok().and_then(|index| all.get(index)).copied();
    found.ok_or_else(|| Problem { field: field.into(), message: format!("{number} is not a known value") })
}

fn map_values<A, B>(map: BTreeMap<String, A>, convert: impl Fn(A) -> B) -> BTreeMap<String, B> {
    map.into_iter().map(|(key, value)| (key, convert(value))).collect()
}

impl TryFrom<GameServerSelector> for selector::Selector {
    type Error = Problem;

    fn try_from(selector: GameServerSelector) -> Result<Self, Problem> {
        let expression = |LabelMatchExpressions { key, operator, values }| {
            let operator = variant(selector::Operator::ALL, operator, "matchExpressions.operator")?;
            Ok(selector::Expression { key, operator, values: values.into_iter().collect() })
        };
        let PlayerSelector { min_available, max_available } = selector.players.unwrap_or_default();
        Ok(Self {
            match_labels: selector.match_labels,
            match_expressions: selector.match_expressions.into_iter().map(expression).collect::<Result<_, _>>()?,
            game_server_state: variant(selector::WantedState::ALL, selector.game_server_state, "gameServerState")?,
            counters: map_values(
                selector.counters,
                |CounterSelector { min_count, max_count, min_available, max_available }| selector::CounterFilter {
                    min_count,
                    max_count,
                    min_available,
                    max_available,
                },
            ),
            lists: map_values(selector.lists, |ListSelector { contains_value, min_available, max_available }| {
                selector::ListFilter { contains_value, min_available, max_available }
            }),
            players: selector::PlayerFilter { min_available, max_available },
        })
    }
}

impl TryFrom<AllocationRequest> for Spec {
    type Error = Problem;

    fn try_from(request: AllocationRequest) -> Result<Self, Problem> {
        let selectors = |all: Vec<GameServerSelector>| all.into_iter().map(TryInto::try_into).collect::<Result<_, _>>();
        let priority = |Priority { r#type, key, order }| {
            let kind = variant(api::PriorityKind::ALL, r#type, "priorities.type")?;
            Ok(api::Priority { kind, key, order: variant(api::Order::ALL, order, "priorities.order")? })
        };
        let MetaPatch { labels, annotations } = request.metadata.or(request.meta_patch).unwrap_or_default();
        let number = |wrapped: Option<pbjson_types::Int64Value>| wrapped.map(|wrapped| wrapped.value);
        Ok(Self {
            selectors: selectors(request.game_server_selectors)?,
            preferred: selectors(request.preferred_game_server_selectors)?,
            required: request.required_game_server_selector.unwrap_or_default().try_into()?,
            scheduling: variant(api::Scheduling::ALL, request.scheduling, "scheduling")?,
            priorities: request.priorities.into_iter().map(priority).collect::<Result<_, _>>()?,
            metadata: api::MetaPatch { labels, annotations },
            counters: map_values(request.counters, |CounterAction { action, amount, capacity }| {
                actions::CounterAction {
                    action: action.map(|action| action.value),
                    amount: number(amount),
                    capacity: number(capacity),
                }
            }),
            lists: map_values(request.lists, |ListAction { add_values, capacity, delete_values }| {
                actions::ListAction { capacity: number(capacity), add_values, delete_values }
            }),
            multi_cluster_setting: serde_json::json!(request.multi_cluster_setting),
        })
    }
}

impl From<GameServer> for AllocationResponse {
    fn from(server: GameServer) -> Self {
        use allocation_response::*;
        let metadata =
            GameServerMetadata { labels: server.labels().clone(), annotations: server.annotations().clone() };
        let (game_server_name, status) = (server.name().into(), server.status);
        let port = |api::StatusPort { name, port }| GameServerStatusPort { name, port: port.into() };
        let address = |api::Address { kind, address }| GameServerStatusAddress { r#type: kind, address };
        Self {
            game_server_name,
            ports: status.ports.into_iter().map(port).collect(),
            address: status.address,
            node_name: status.node_name,
            source: "local".into(),
            metadata: Some(metadata),
            addresses: status.addresses.into_iter().map(address).collect(),
            counters: map_values(status.counters, |counter| CounterStatus {
                count: Some(counter.count.into()),
                capacity: Some(counter.capacity.into()),
            }),
            lists: map_values(status.lists, |list| ListStatus {
                values: std::sync::Arc::unwrap_or_clone(list.values),
                capacity: Some(list.capacity.into()),
            }),
        }
    }
}
