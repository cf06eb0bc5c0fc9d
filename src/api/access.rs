//! How players come to a server's match: by a room's name, and with or without a ticket.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GameServer, Meta, PortPolicy, Problems, StringMap, keys, names, parse_bool, parse_duration};

pub const LONGEST_TICKET: Duration = Duration::from_secs(24 * 3600);
pub const ROOM_NAMES: &str = "1 to 64 letters, digits, '-' or '_'";

/// Who may make a room.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Rooms {
    Invited,
    Open,
}

impl Rooms {
    pub fn read(annotations: &StringMap) -> Result<Option<Self>, &'static str> {
        match annotations.get(keys::ROOMS).map(|text| text.trim().to_ascii_lowercase()).as_deref() {
            None | Some("") => Ok(None),
            Some("invited") => Ok(Some(Self::Invited)),
            Some("open") => Ok(Some(Self::Open)),
            Some(_) => Err("must be \"open\" or \"invited\""),
        }
    }
}

/// A session that belongs to one Fleet, and whose id can stand in a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub namespace: String,
    pub fleet: String,
    pub name: String,
}

impl Room {
    /// `None` unless the name is one of [`ROOM_NAMES`].
    pub fn new(namespace: &str, fleet: &str, name: &str) -> Option<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ((1..=64).contains(&name.len()) && name.bytes().all(is_allowed)).then(|| Self {
            namespace: namespace.into(),
            fleet: fleet.into(),
            name: name.into(),
        })
    }

    /// How its server lists it. No other session's text has a colon in its namespace.
    pub fn digest(&self) -> String {
        names::digest(&format!("{}:{}/{}", self.namespace, self.fleet, self.name), 12)
    }
}

pub fn ticket_lifetime_in(annotations: &StringMap) -> Option<Result<Duration, String>> {
    Some(parse_duration(annotations.get(keys::TICKET_LIFETIME)?, Duration::from_secs(1)..=LONGEST_TICKET))
}

impl GameServer {
    pub fn rooms(&self) -> Option<Rooms> {
        Rooms::read(self.annotations()).unwrap_or_default()
    }

    /// A value that cannot be read keeps strangers out.
    pub fn needs_tickets(&self) -> bool {
        self.annotation(keys::TICKETS).is_some_and(|value| parse_bool(value) != Ok(false))
    }

    /// By their fields under `metadata`.
    pub fn access_problems(&self) -> Problems {
        let (mut problems, field) = (Problems::default(), |key| format!("annotations[{key}]"));
        problems.check(field(keys::ROOMS), Rooms::read(self.annotations()).and_then(|_| self.check_rooms()));
        let value = self.annotation(keys::TICKETS).map(parse_bool).transpose();
        problems.check(field(keys::TICKETS), value.and_then(|_| self.check_tickets()));
        problems.check(field(keys::TICKET_LIFETIME), ticket_lifetime_in(self.annotations()).transpose().map(drop));
        problems
    }

    fn asks_for_router(&self) -> bool {
        self.wants_route() && self.is_set(keys::ROUTER)
    }

    fn check_rooms(&self) -> Result<(), &'static str> {
        match self.rooms() {
            None => Ok(()),
            Some(_) if self.fleet_name().is_none() => Err("is only for a Fleet's template"),
            Some(_) if !self.asks_for_router() => Err("needs a route with stadion.dev/router: \"true\""),
            Some(Rooms::Open) if self.needs_tickets() => {
                Err("cannot be \"open\" with tickets, which only an allocation gives: use \"invited\"")
            }
            Some(Rooms::Open) if self.gauge().is_err() => Err("cannot be \"open\", as an empty room would never end: \
                 give the server stadion.dev/players, naming a counter or list"),
            Some(_) => Ok(()),
        }
    }

    fn check_tickets(&self) -> Result<(), &'static str> {
        if !self.needs_tickets() {
            return Ok(());
        }
        let pod = self.spec.pod_outline();
        let mut declared = pod.lasting_containers().flat_map(|container| &container.ports);
        match () {
            () if !self.asks_for_router() => {
                Err("needs a route with stadion.dev/router: \"true\", as only the router checks tickets")
            }
            () if self.spec.ports.iter().any(|port| port.port_policy != PortPolicy::None) => {
                Err("would not keep anyone from a host port: give every port portPolicy None")
            }
            () if pod.spec.host_network || declared.any(|port| port.host_port != 0) => {
                Err("would not keep anyone from the node's address: remove the pod's hostNetwork and hostPort")
            }
            () => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixtures::server_with;

    fn refusal(changes: Value) -> String {
        let annotations = json!({keys::INGRESS_MODE: "domain", keys::ROUTER: "true", keys::TICKETS: "true"});
        let mut server = json!({
            "metadata": {"labels": {keys::FLEET: "arena"}, "annotations": annotations},
            "spec": {"ports": [{"containerPort": 1, "portPolicy": "None"}]},
        });
        json_patch::merge(&mut server, &changes);
        server_with("a", server).access_problems().to_string()
    }

    #[test]
    fn what_would_let_a_stranger_in_or_leak_a_room_is_refused() {
        let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
        let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
        let open = json!({keys::ROOMS: " Open", keys::TICKETS: "false"});
        let udp = json!([{"containerPort": 1}, {"containerPort": 2}]);
        assert_eq!(
            [json!({}), annotated(open.clone()), annotated(json!({keys::ROOMS: "invited"}))].map(refusal),
            [""; 3]
        );
        for (changes, says) in [
            (annotated(json!({keys::ROUTER: null})), "only the router"),
            (annotated(json!({keys::INGRESS_MODE: null})), "only the router"),
            (annotated(json!({keys::TICKETS: "on"})), "must be \"true\""),
            (annotated(json!({keys::TICKET_LIFETIME: "2d"})), "must be a duration"),
            (json!({"spec": {"ports": [{"containerPort": 1}]}}), "portPolicy None"),
            (pod(json!({"hostNetwork": true})), "hostNetwork"),
            (pod(json!({"containers": [{"ports": [{"containerPort": 2, "hostPort": 2}]}]})), "hostPort"),
            (annotated(json!({keys::ROOMS: "true"})), "must be \"open\""),
            (annotated(json!({keys::ROOMS: "open"})), "use \"invited\""),
            (json!({"metadata": {"labels": null, "annotations": open}}), "a Fleet's template"),
            (json!({"metadata": {"annotations": open}, "spec": {"ports": udp}}), "never end"),
        ] {
            assert!(refusal(changes.clone()).contains(says), "{changes}: {}", refusal(changes.clone()));
        }
    }

    #[test]
    fn a_rooms_name_is_short_plain_text() {
        let is_name = |name: &str| Room::new("games", "arena", name).is_some();
        assert!(["a", "-", "Red_7", &"x".repeat(64)].into_iter().all(is_name));
        assert!(!["", "..", "a/b", "a b", "a%20", "é", "a\r\n", "<b>", &"x".repeat(65)].into_iter().any(is_name));
    }
}
