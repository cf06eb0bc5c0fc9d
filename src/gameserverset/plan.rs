//! The next step towards a set's size.

use std::sync::Arc;

use super::RemovalOrder;
use crate::api::{GameServer, OpsState, State};

/// One step is bounded, so that a change of mind takes effect soon.
const SMALLEST_BATCH: usize = 64;
/// Beyond this, more servers would only lengthen the scheduler's queue.
const MOST_STARTING: usize = 5000;

#[derive(Debug, Default)]
pub struct Plan {
    pub create: usize,
    pub remove: Vec<Arc<GameServer>>,
}

/// A failed server keeps its place until `is_due_for_replacement`, which is how a set backs off.
pub fn plan(
    replicas: usize,
    members: &[Arc<GameServer>],
    order: &RemovalOrder,
    mut is_due_for_replacement: impl FnMut(&GameServer) -> bool,
) -> Plan {
    let is_removable = |server: &GameServer| !server.state().is_taken() && server.ops_state() != OpsState::Maintaining;
    let (mut remove, mut kept): (Vec<_>, Vec<_>) =
        (members.iter().filter(|server| !server.is_being_deleted()).cloned())
            .partition(|server| server.state().is_final() && is_removable(server) && is_due_for_replacement(server));

    // Each step reads every member, so steps grow with the set to keep the total work linear.
    let batch = SMALLEST_BATCH.max(members.len() / 16);
    let not_removed_yet = remove.len().saturating_sub(batch);
    let starting =
        kept.iter().filter(|server| server.state() <= State::Scheduled || server.state() == State::Error).count();
    let missing = replicas.saturating_sub(kept.len() + not_removed_yet);
    let create = missing.min(batch).min(MOST_STARTING.saturating_sub(starting));

    let surplus = kept.len().saturating_sub(replicas);
    if surplus > 0 {
        kept.retain(|server| is_removable(server));
        order.sort(&mut kept);
        remove.extend(kept.into_iter().take(surplus));
    }
    remove.truncate(batch);
    Plan { create, remove }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        api::{Meta, Scheduling, fixtures},
        gameserver::NodeLoad,
    };

    fn member(template: &GameServer, number: usize, state: State) -> Arc<GameServer> {
        let mut server = template.clone();
        (server.metadata.name, server.status.state) = (Some(number.to_string()), state);
        Arc::new(server)
    }

    proptest! {
        #![proptest_config(fixtures::seeded())]

        #[test]
        fn a_set_settles_at_its_size_without_overshoot_or_a_lost_match(
            states in prop::collection::vec(prop::sample::select(State::ALL), 0..200),
            replicas in 0..200_usize,
            replaces_failures: bool,
        ) {
            let (template, node_load) = (fixtures::server("a"), NodeLoad::default());
            let order = RemovalOrder { scheduling: Scheduling::Packed, priorities: &[], node_load: &node_load };
            let mut members: Vec<_> = states.iter().enumerate().map(|(n, state)| member(&template, n, *state)).collect();
            let size = |members: &[Arc<GameServer>]| members.iter().filter(|server| !server.is_being_deleted()).count();
            let (taken, ceiling) = (states.iter().filter(|state| state.is_taken()).count(), size(&members).max(replicas));

            for _ in 0..8 {
                let Plan { create, remove } = plan(replicas, &members, &order, |_| replaces_failures);
                for server in remove {
                    prop_assert!(!server.state().is_taken());
                    let number = server.name().parse().unwrap();
                    members[number] = member(&template, number, State::Shutdown);
                }
                members.extend((members.len()..).take(create).map(|n| member(&template, n, State::Creating)));
                prop_assert!(size(&members) <= ceiling);
            }
            let last = plan(replicas, &members, &order, |_| replaces_failures);
            prop_assert_eq!((last.create, last.remove.len(), size(&members)), (0, 0, replicas.max(taken)));
            let has_failed = |server: &Arc<GameServer>| matches!(server.state(), State::Unhealthy | State::Error);
            prop_assert!(!replaces_failures || !members.iter().any(has_failed));
        }
    }
}
