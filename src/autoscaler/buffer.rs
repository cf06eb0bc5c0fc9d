//! The Buffer policy: spare servers.

use std::sync::Arc;

use super::policy::Target;
use crate::api::{Amount, BufferPolicy, GameServer, State, limits};

/// How much to keep spare beside what is `used`. A percentage is of the two together.
pub fn spare(buffer: Amount, used: i128) -> i128 {
    match buffer {
        Amount::Count(count) => count.into(),
        Amount::Percent(percent) => (used * i128::from(percent) + i128::from(99 - percent)) / i128::from(100 - percent),
    }
}

/// Reserved servers count as spare, since they come back by themselves. Those that allocations wait for count as taken.
pub fn target(policy: &BufferPolicy, servers: &[Arc<GameServer>], awaited: usize) -> Result<Target, String> {
    let taken = servers
        .iter()
        .filter(|server| server.state() == State::Allocated || server.availability().is_set_aside())
        .count();
    let taken = (taken + awaited) as i128;
    let wanted = taken + spare(Amount::of_buffer(&policy.buffer_size)?, taken);
    let replicas = wanted.max(policy.min_replicas.into()).min(policy.max_replicas.min(limits::REPLICAS).into());
    Ok(Target { replicas: Some(replicas as i32), is_limited: replicas != wanted })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{fixtures::server_with, keys, parse};

    #[test]
    fn the_buffer_lies_beyond_allocated_and_maintained_servers_within_the_bounds() {
        let server = |state, ops| json!({"metadata": {"labels": {keys::OPS_STATE: ops}}, "status": {"state": state}});
        let servers = [("Allocated", ""), ("Allocated", "Maintaining"), ("Ready", "Maintaining"), ("Reserved", "")]
            .map(|(state, ops)| Arc::new(server_with("a", server(state, ops))));
        let decide = |size: Value, min, max| {
            let policy = parse(json!({"bufferSize": size, "minReplicas": min, "maxReplicas": max})).unwrap();
            target(&policy, &servers, 0).map(|target| (target.replicas.unwrap(), target.is_limited)).unwrap()
        };
        assert_eq!(decide(json!(2), 0, 5), (5, false));
        assert_eq!([decide(json!(2), 0, 4), decide(json!(2), 8, 9)], [(4, true), (8, true)]);
        assert_eq!(["25%", "26%", "99%"].map(|size| decide(json!(size), 1, 999).0), [4, 5, 300]);
        assert_eq!(decide(json!(i32::MAX), 0, i32::MAX), (limits::REPLICAS, true));

        let from_zero = parse(json!({"bufferSize": 0, "maxReplicas": 9})).unwrap();
        assert_eq!([0, 5, 50].map(|awaited| target(&from_zero, &[], awaited).unwrap().replicas), [0, 5, 9].map(Some));
    }
}
