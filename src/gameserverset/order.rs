use std::{cmp::Reverse, sync::Arc};

use crate::{
    api::{GameServer, GameServerSet, Meta, Priority, Scheduling, Timestamp, keys},
    gameserver::NodeLoad,
};

/// A set's part in a rollout. The Fleet writes it on the set together with the size that depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    None,
    Incoming,
    Superseded,
}

impl Role {
    pub fn of(set: &GameServerSet) -> Self {
        let written = set.annotation(keys::ROLLOUT);
        [Self::Incoming, Self::Superseded].into_iter().find(|role| role.annotation() == written).unwrap_or_default()
    }

    pub fn annotation(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Incoming => Some("incoming"),
            Self::Superseded => Some("superseded"),
        }
    }
}

/// Which servers a set gives up first.
pub struct RemovalOrder<'a> {
    pub role: Role,
    pub scheduling: Scheduling,
    pub priorities: &'a [Priority],
    pub node_load: &'a NodeLoad,
}

impl<'a> RemovalOrder<'a> {
    pub fn of(set: &'a GameServerSet, node_load: &'a NodeLoad) -> Self {
        Self { role: Role::of(set), scheduling: set.spec.scheduling, priorities: &set.spec.priorities, node_load }
    }

    /// The first to go comes first.
    pub fn sort(&self, servers: &mut [Arc<GameServer>]) {
        servers.sort_by_cached_key(|server| {
            let is_available = server.availability().takes_players();
            // maxUnavailable rests on this: in a rollout, no priority puts an available server before another.
            let rollout = match self.role {
                Role::None => None,
                Role::Incoming => Some((is_available, Reverse(0))),
                Role::Superseded => Some((is_available, Reverse(server.update_priority()))),
            };
            let (node, created_at) = match self.scheduling {
                Scheduling::Packed => (Some(self.node_rank(server)), Timestamp::MIN),
                Scheduling::Distributed => (None, server.created_at()),
            };
            let first = (server.is_live(), rollout, Reverse(server.deletion_priority()), is_available);
            (first, node, server.status.rank(self.priorities), created_at, server.name().to_owned())
        });
    }

    /// Servers with no node come first, then those on the emptiest, so that the cluster autoscaler can free it.
    fn node_rank(&self, server: &GameServer) -> (u32, String) {
        let load = self.node_load.of(&server.status.node_name);
        (load.ready + load.allocated, server.status.node_name.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixtures::server_with;

    fn ready(name: &str, node: &str, mut changes: Value) -> Arc<GameServer> {
        json_patch::merge(&mut changes, &json!({"status": {"state": "Ready", "nodeName": node}}));
        Arc::new(server_with(name, changes))
    }

    fn sorted(scheduling: Scheduling, priorities: Value, servers: Vec<Arc<GameServer>>) -> String {
        sorted_as(Role::None, scheduling, priorities, servers)
    }

    fn sorted_as(role: Role, scheduling: Scheduling, priorities: Value, mut servers: Vec<Arc<GameServer>>) -> String {
        let (node_load, priorities) = (NodeLoad::default(), serde_json::from_value::<Vec<_>>(priorities).unwrap());
        servers.iter().for_each(|server| node_load.count(server, 1));
        RemovalOrder { role, scheduling, priorities: &priorities, node_load: &node_load }.sort(&mut servers);
        servers.iter().map(|server| server.name()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn packed_gives_up_unplaced_servers_and_then_the_emptiest_node() {
        let unplaced = Arc::new(server_with("d", json!({"status": {"state": "Starting"}})));
        let servers = vec![
            ready("a", "full", json!({})),
            ready("b", "full", json!({})),
            ready("c", "spare", json!({})),
            unplaced,
        ];
        assert_eq!(sorted(Scheduling::Packed, json!([]), servers), "d c a b");
    }

    #[test]
    fn a_rollout_takes_the_unavailable_first_and_then_goes_by_update_priority() {
        let with = |name, key: &str| ready(name, "node", json!({"metadata": {"labels": {key: "1"}}}));
        let starting = Arc::new(server_with("starting", json!({"status": {"state": "Starting"}})));
        let servers = vec![
            with("plain", "a"),
            with("update", keys::UPDATE_PRIORITY),
            with("delete", keys::DELETION_PRIORITY),
            starting,
        ];
        let order = |role| sorted_as(role, Scheduling::Packed, json!([]), servers.clone());
        assert_eq!(order(Role::None), "delete starting plain update");
        assert_eq!(order(Role::Incoming), "starting delete plain update");
        assert_eq!(order(Role::Superseded), "starting update delete plain");
    }

    #[test]
    fn distributed_goes_by_priorities_and_then_age() {
        let server = |name, year, counters| {
            let metadata = json!({"creationTimestamp": format!("{year}-01-01T00:00:00Z")});
            ready(name, "node", json!({"metadata": metadata, "status": {"counters": counters}}))
        };
        let servers = vec![
            server("new", 2025, json!({})),
            server("old", 2020, json!({})),
            server("empty", 2026, json!({"rooms": {"count": 0}})),
            server("busy", 2026, json!({"rooms": {"count": 9}})),
        ];
        let by_rooms = |order| json!([{"type": "Counter", "key": "rooms", "order": order}]);
        assert_eq!(sorted(Scheduling::Distributed, by_rooms("Ascending"), servers.clone()), "busy empty old new");
        assert_eq!(sorted(Scheduling::Distributed, by_rooms("Descending"), servers), "empty busy old new");
    }
}
