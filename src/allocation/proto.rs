//! The allocator service's messages, to and from our own types.

use std::collections::BTreeMap;

pub use self::generated::*;
use super::{
    actions,
    regions::Grant,
    request::{MultiCluster, Spec},
    selector,
};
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
            multi_cluster_setting: request.multi_cluster_setting.map_or_else(Default::default, |setting| {
                let match_labels = setting.policy_selector.unwrap_or_default().match_labels;
                let policy_selector = selector::Selector { match_labels, ..Default::default() };
                MultiCluster { enabled: setting.enabled, policy_selector }
            }),
        })
    }
}

impl From<selector::Selector> for GameServerSelector {
    fn from(selector: selector::Selector) -> Self {
        let expression = |selector::Expression { key, operator, values }| LabelMatchExpressions {
            key,
            operator: operator as i32,
            values: values.into_iter().collect(),
        };
        Self {
            match_labels: selector.match_labels,
            match_expressions: selector.match_expressions.into_iter().map(expression).collect(),
            game_server_state: selector.game_server_state as i32,
            counters: map_values(
                selector.counters,
                |selector::CounterFilter { min_count, max_count, min_available, max_available }| CounterSelector {
                    min_count,
                    max_count,
                    min_available,
                    max_available,
                },
            ),
            lists: map_values(
                selector.lists,
                |selector::ListFilter { contains_value, min_available, max_available }| ListSelector {
                    contains_value,
                    min_available,
                    max_available,
                },
            ),
            players: None,
        }
    }
}

impl Spec {
    /// For one other cluster, which is to pass it on to no further one.
    pub fn into_message(self, namespace: &str) -> AllocationRequest {
        let Self { mut selectors, preferred, required, metadata: api::MetaPatch { labels, annotations }, .. } = self;
        if selectors.is_empty() {
            selectors = preferred.into_iter().chain([required]).collect();
        }
        let priority = |api::Priority { kind, key, order }| Priority { r#type: kind as i32, key, order: order as i32 };
        AllocationRequest {
            namespace: namespace.into(),
            game_server_selectors: selectors.into_iter().map(Into::into).collect(),
            scheduling: self.scheduling as i32,
            priorities: self.priorities.into_iter().map(priority).collect(),
            metadata: Some(MetaPatch { labels, annotations }),
            counters: map_values(self.counters, |actions::CounterAction { action, amount, capacity }| CounterAction {
                action: action.map(Into::into),
                amount: amount.map(Into::into),
                capacity: capacity.map(Into::into),
            }),
            lists: map_values(self.lists, |actions::ListAction { capacity, add_values, delete_values }| ListAction {
                capacity: capacity.map(Into::into),
                add_values,
                delete_values,
            }),
            ..Default::default()
        }
    }
}

/// As much of another cluster's server as its reply tells.
impl From<AllocationResponse> for GameServer {
    fn from(reply: AllocationResponse) -> Self {
        use allocation_response::*;
        let (mut server, number) =
            (Self::default(), |it: Option<pbjson_types::Int64Value>| it.unwrap_or_default().value);
        let GameServerMetadata { labels, annotations } = reply.metadata.unwrap_or_default();
        let metadata = &mut server.metadata;
        (metadata.name, metadata.labels, metadata.annotations) =
            (Some(reply.game_server_name), Some(labels), Some(annotations));
        let port =
            |GameServerStatusPort { name, port }| api::StatusPort { name, port: port.try_into().unwrap_or_default() };
        let address = |GameServerStatusAddress { r#type, address }| api::Address { kind: r#type, address };
        server.status = api::GameServerStatus {
            address: reply.address,
            addresses: reply.addresses.into_iter().map(address).collect(),
            ports: reply.ports.into_iter().map(port).collect(),
            node_name: reply.node_name,
            counters: map_values(reply.counters, |it| api::Counter {
                count: number(it.count),
                capacity: number(it.capacity),
            }),
            lists: map_values(reply.lists, |it| api::List { capacity: number(it.capacity), values: it.values.into() }),
            ..Default::default()
        };
        server
    }
}

impl From<Grant> for AllocationResponse {
    fn from(Grant { server, source }: Grant) -> Self {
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
            source,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_reaches_another_cluster_whole() {
        let selector = json!({
            "matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}],
            "gameServerState": "Allocated", "counters": {"e": {"minCount": 1, "maxAvailable": 2}}, "lists": {"f": {"containsValue": "g"}},
        });
        let spec: Spec = api::parse(json!({
            "selectors": [selector], "scheduling": "Distributed", "metadata": {"labels": {"h": "i"}, "annotations": {"j": "k"}},
            "priorities": [{"type": "List", "key": "f", "order": "Descending"}],
            "counters": {"e": {"action": "Increment", "amount": 3}}, "lists": {"f": {"addValues": ["l"], "capacity": 4}},
        }))
        .unwrap();
        assert_eq!(format!("{:?}", Spec::try_from(spec.clone().into_message("games")).unwrap()), format!("{spec:?}"));
    }
}
