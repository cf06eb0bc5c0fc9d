//! The limits that end a match, and what its players are counted by.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    GameServer, Meta, OpsState, Port, PriorityKind, Problems, Protocol, Rooms, State, StringMap, keys, now, parse_bool,
    parse_duration, text_enum,
};

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30 * 86_400);
/// Anyone can open a room and walk away, so these hold there unless others are given.
const IN_OPEN_ROOMS: [(Limit, u64); 2] = [(Limit::JoinTimeout, 60_000), (Limit::IdleTimeout, 120_000)];

text_enum!(Limit { JoinTimeout, IdleTimeout, MaxDuration });

impl Limit {
    pub fn key(self) -> &'static str {
        match self {
            Self::JoinTimeout => keys::JOIN_TIMEOUT,
            Self::IdleTimeout => keys::IDLE_TIMEOUT,
            Self::MaxDuration => keys::MAX_DURATION,
        }
    }

    /// As users write it.
    pub fn name(self) -> &'static str {
        self.key().trim_start_matches(keys::OUR_PREFIX)
    }

    fn read(self, annotations: &StringMap) -> Option<Result<Duration, String>> {
        Some(parse_duration(annotations.get(self.key())?, SHORTEST..=LONGEST))
    }
}

/// In milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits(BTreeMap<Limit, u64>);

impl Limits {
    /// One that is malformed counts as unset; [`Self::problems_in`] reports it.
    pub fn read(annotations: &StringMap) -> Self {
        let millis = |limit: &Limit| Some((*limit, limit.read(annotations)?.ok()?.as_millis() as u64));
        Self(Limit::ALL.iter().filter_map(millis).collect())
    }

    pub fn problems_in(annotations: &StringMap) -> Problems {
        let mut problems = Problems::default();
        for (limit, read) in Limit::ALL.iter().filter_map(|limit| Some((limit, limit.read(annotations)?))) {
            problems.check(format_args!("annotations[{}]", limit.key()), read.map(drop));
        }
        problems
    }

    pub fn get(&self, limit: Limit) -> Option<Duration> {
        self.0.get(&limit).copied().map(Duration::from_millis)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that `server` could not keep, because nothing counts its players.
    pub fn unmeasurable_on(&self, server: &GameServer) -> Problems {
        let mut problems = Problems::default();
        for limit in self.0.keys().filter(|limit| **limit != Limit::MaxDuration || server.is_adopted()) {
            problems.check(format_args!("annotations[{}]", limit.key()), server.gauge().map(drop));
        }
        problems
    }
}

/// What a server's players are counted by.
#[derive(Clone, Debug, PartialEq)]
pub enum Gauge {
    /// Open connections to these TCP ports.
    Sockets(Vec<u16>),
    /// A counter or list.
    Named,
}

impl GameServer {
    /// The server's own, overruled by those of its allocations. An operator's hold suspends them all.
    pub fn match_limits(&self) -> Limits {
        if self.state() != State::Allocated || self.ops_state() == OpsState::Maintaining || self.is_adopted() {
            return Limits::default();
        }
        let mut limits = Limits(IN_OPEN_ROOMS.into_iter().filter(|_| self.rooms() == Some(Rooms::Open)).collect());
        limits.0.extend(Limits::read(self.annotations()).0);
        limits.0.extend(self.allocated_limits().0);
        limits
    }

    fn allocated_limits(&self) -> Limits {
        self.annotation(keys::MATCH_LIMITS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Takes in the limits of an allocation. One that `joins` a match can lengthen its limits, but not shorten them.
    pub fn add_limits(&mut self, given: &Limits, joins: bool) {
        let (mut stored, in_force) = (self.allocated_limits(), self.match_limits());
        let played = self.match_began().map_or(0, |began| now().duration_since(began).as_millis().max(0) as u64);
        for (limit, millis) in &given.0 {
            let millis = millis + if joins && *limit == Limit::MaxDuration { played } else { 0 };
            stored.0.insert(*limit, in_force.0.get(limit).filter(|_| joins).map_or(millis, |old| millis.max(*old)));
        }
        if !given.is_empty() {
            self.set_annotation(keys::MATCH_LIMITS, serde_json::to_string(&stored).ok().as_deref());
        }
    }

    pub fn end_by(&mut self, limit: Limit) {
        self.set_annotation(keys::ENDED_BY, limit.name());
        self.enter(State::Shutdown);
    }

    pub fn ended_by(&self) -> Option<Limit> {
        let name = self.annotation(keys::ENDED_BY).filter(|_| self.state() == State::Shutdown)?;
        Limit::ALL.iter().copied().find(|limit| limit.name() == name)
    }

    /// Or why there is none.
    pub fn gauge(&self) -> Result<Gauge, &'static str> {
        let is_tcp = |port: &Port| {
            let is_routed = self.wants_route() && self.routed_port().is_some_and(|routed| std::ptr::eq(routed, port));
            port.protocol == Protocol::TCP || (port.protocol == Protocol::UDP && is_routed)
        };
        let (ports, name) = (&self.spec.ports, self.annotation(keys::PLAYERS).map(str::trim));
        match name {
            _ if self.is_adopted() => Err("cannot be kept on an adopted pod, which has no sidecar"),
            Some(name) if self.spec.counters.contains_key(name) || self.spec.lists.contains_key(name) => {
                Ok(Gauge::Named)
            }
            Some(_) => Err("cannot be measured: stadion.dev/players names no counter or list of the server"),
            None if ports.is_empty() || !ports.iter().all(is_tcp) => {
                Err("cannot be measured, as only TCP has connections: \
                 give the server stadion.dev/players, naming a counter or list")
            }
            None if self.dev_address().is_some() || self.spec.pod_outline().spec.host_network => {
                Err("cannot be measured outside a pod's own network: \
                 give the server stadion.dev/players, naming a counter or list")
            }
            None => Ok(Gauge::Sockets(ports.iter().map(|port| port.container_port).collect())),
        }
    }

    /// How full the counter or list under `stadion.dev/players` is.
    pub fn named_players(&self) -> Option<u32> {
        let name = self.annotation(keys::PLAYERS)?.trim();
        let usage = PriorityKind::ALL.iter().find_map(|kind| self.status.usage(*kind, name))?;
        Some(usage.count.clamp(0, u32::MAX.into()) as u32)
    }

    pub(super) fn is_set(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| parse_bool(value) == Ok(true))
    }

    pub fn asks_for_count(&self) -> bool {
        self.is_set(keys::COUNT_CONNECTIONS)
    }

    pub fn is_ready_when_empty(&self) -> bool {
        self.is_set(keys::READY_WHEN_EMPTY) && self.annotation(keys::PLAYERS).is_some()
    }

    /// As the sidecar last stored it.
    pub fn connections(&self) -> Option<u32> {
        self.annotation(keys::CONNECTIONS)?.parse().ok()
    }

    /// By their fields under `metadata`.
    pub fn match_problems(&self) -> Problems {
        let mut problems = Limits::problems_in(self.annotations());
        let field = |key| format!("annotations[{key}]");
        for key in [keys::COUNT_CONNECTIONS, keys::READY_WHEN_EMPTY] {
            problems.check(field(key), self.annotation(key).map(parse_bool).transpose().map(drop));
        }
        if self.annotation(keys::PLAYERS).is_some() {
            problems.check(field(keys::PLAYERS), self.gauge().map(drop).map_err(|_| "must name a counter or list"));
            return problems;
        }
        problems.0.extend(Limits::read(self.annotations()).unmeasurable_on(self).0);
        if self.asks_for_count() {
            problems.check(field(keys::COUNT_CONNECTIONS), self.gauge().map(drop));
        }
        if self.is_set(keys::READY_WHEN_EMPTY) {
            problems.add(field(keys::READY_WHEN_EMPTY), "needs stadion.dev/players, naming a counter or list");
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::fixtures::server_with;

    fn annotated(annotations: Value, protocols: &[&str]) -> GameServer {
        let ports = Vec::from_iter(protocols.iter().map(|protocol| json!({"containerPort": 1, "protocol": protocol})));
        let spec = json!({"ports": ports, "lists": {"players": {}}});
        server_with("a", json!({"metadata": {"annotations": annotations}, "spec": spec}))
    }

    fn is_refused(annotations: Value, protocols: &[&str]) -> bool {
        !annotated(annotations, protocols).match_problems().is_empty()
    }

    #[test]
    fn a_duration_must_be_well_formed_and_above_zero() {
        for (text, is_bad) in [("90s", false), (" 1h30m ", false), ("1.5h", false)]
            .into_iter()
            .chain(["", "90", "0s", "-5s", "soon", "999ms", "31d", "99999999999999999999s"].map(|text| (text, true)))
        {
            assert_eq!(is_refused(json!({keys::MAX_DURATION: text}), &["UDP"]), is_bad, "{text:?}");
        }
    }

    #[test]
    fn a_limit_that_could_miss_a_player_is_refused() {
        let idle = json!({keys::IDLE_TIMEOUT: "9s"});
        let refusals = [&["TCP"][..], &["UDP"], &["TCPUDP"], &["TCP", "UDP"], &[]];
        assert_eq!(refusals.map(|protocols| is_refused(idle.clone(), protocols)), [false, true, true, true, true]);
        assert!(!is_refused(json!({keys::IDLE_TIMEOUT: "9s", keys::INGRESS_MODE: "domain"}), &["UDP"]));
        assert!(!is_refused(json!({keys::IDLE_TIMEOUT: "9s", keys::PLAYERS: "players"}), &["UDP"]));
        assert!(is_refused(json!({keys::PLAYERS: "absent"}), &["TCP"]));
        assert!(is_refused(json!({keys::READY_WHEN_EMPTY: "true"}), &["TCP"]));
    }

    #[test]
    fn an_open_room_has_both_time_outs_unless_it_sets_its_own() {
        let seconds = |rooms: &str| {
            let mut server = annotated(json!({keys::ROOMS: rooms, keys::IDLE_TIMEOUT: "9s"}), &["TCP"]);
            server.enter(State::Allocated);
            [Limit::JoinTimeout, Limit::IdleTimeout].map(|limit| Some(server.match_limits().get(limit)?.as_secs()))
        };
        assert_eq!(["open", "invited"].map(seconds), [[Some(60), Some(9)], [None, Some(9)]]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_allocations_limits_last_for_its_match_and_a_later_one_shortens_none() {
        let mut server = annotated(json!({keys::MAX_DURATION: "100s"}), &["TCP"]);
        let lasting = |text: &str| Limits::read(&[(keys::MAX_DURATION.into(), text.into())].into());
        let seconds = |server: &GameServer| server.match_limits().get(Limit::MaxDuration).unwrap().as_secs();
        server.enter(State::Allocated);
        server.add_limits(&lasting("60s"), false);
        tokio::time::advance(Duration::from_secs(50)).await;
        for (given, in_force) in [("5s", 60), ("30s", 80)] {
            server.add_limits(&lasting(given), true);
            assert_eq!(seconds(&server), in_force);
        }
        [State::Ready, State::Allocated].into_iter().for_each(|state| server.enter(state));
        assert_eq!(seconds(&server), 100);
    }
}
