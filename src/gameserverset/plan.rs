//! The next step towards a set's size.

use std::sync::Arc;

use super::RemovalOrder;
use crate::api::{GameServer, State};

/// One step is bounded, so that a change of mind takes effect soon.
pub(super) const SMALLEST_BATCH: usize = 64;
/// Each step reads every member, so steps grow with the set to keep the total work linear.
pub(super) const STEPS_FOR_WHOLE_SET: usize = 16;
/// Beyond this, more servers would only lengthen the scheduler's queue.
const MOST_STARTING: usize = 5000;

#[derive(Debug, Default)]
pub struct Plan {
    pub create: usize,
    pub remove: Vec<Arc<GameServer>>,
}

/// A failed server keeps its place until `is_due_for_replacement`, which is how a set backs off.
/// A Ready server that `is_stranded` keeps its place until a server made in addition can take over.
pub fn plan(
    replicas: usize,
    members: &[Arc<GameServer>],
    order: &RemovalOrder,
    is_stranded: impl Fn(&GameServer) -> bool,
    mut is_due_for_replacement: impl FnMut(&GameServer) -> bool,
) -> Plan {
    let is_removable = |server: &GameServer| !server.is_pinned();
    let (mut remove, kept): (Vec<_>, Vec<_>) = (members.iter().filter(|server| !server.is_being_deleted()).cloned())
        .partition(|server| server.state().is_final() && is_removable(server) && is_due_for_replacement(server));

    let batch = SMALLEST_BATCH.max(members.len() / STEPS_FOR_WHOLE_SET);
    let not_removed_yet = remove.len().saturating_sub(batch);
    let (mut stranded, mut kept): (Vec<_>, Vec<_>) = (kept.into_iter())
        .partition(|server| server.state() == State::Ready && is_stranded(server) && is_removable(server));
    let has_arrived =
        |server: &GameServer| server.is_pinned() || server.is_free() || server.availability().is_set_aside();
    let still_needed = stranded.len().min(replicas.saturating_sub(kept.iter().filter(|s| has_arrived(s)).count()));
    order.sort(&mut stranded);
    remove.extend(stranded.drain(..stranded.len() - still_needed));
    let replicas = replicas - still_needed + still_needed.min(replicas.div_ceil(4));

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
        gameserverset::Role,
    };

    fn member(template: &GameServer, number: usize, state: State) -> Arc<GameServer> {
        let mut server = template.clone();
        (server.metadata.name, server.status.state) = (Some(number.to_string()), state);
        Arc::new(server)
    }

    #[test]
    fn stranded_servers_go_only_as_their_successors_arrive() {
        let (template, node_load) = (fixtures::server("a"), NodeLoad::default());
        let order =
            RemovalOrder { role: Role::None, scheduling: Scheduling::Packed, priorities: &[], node_load: &node_load };
        let step = |replicas, stranded: usize, others: &[State]| {
            let states = std::iter::repeat_n(State::Ready, stranded).chain(others.iter().copied());
            let members: Vec<_> = states.enumerate().map(|(n, state)| member(&template, n, state)).collect();
            let is_stranded = |server: &GameServer| server.name().parse::<usize>().unwrap() < stranded;
            let Plan { create, remove } = plan(replicas, &members, &order, is_stranded, |_| true);
            assert!(remove.iter().all(|server| is_stranded(server)));
            (create, remove.len())
        };
        assert_eq!(step(8, 8, &[]), (2, 0));
        assert_eq!(step(8, 8, &[State::Starting; 2]), (0, 0));
        assert_eq!(step(8, 8, &[State::Starting, State::Ready]), (1, 1));
        assert_eq!(step(2, 1, &[State::Allocated, State::Ready]), (0, 1));
        assert_eq!(step(0, 3, &[]), (0, 3));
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
            let order = RemovalOrder { role: Role::None, scheduling: Scheduling::Packed, priorities: &[], node_load: &node_load };
            let mut members: Vec<_> = states.iter().enumerate().map(|(n, state)| member(&template, n, *state)).collect();
            let size = |members: &[Arc<GameServer>]| members.iter().filter(|server| !server.is_being_deleted()).count();
            let (taken, ceiling) = (states.iter().filter(|state| state.is_taken()).count(), size(&members).max(replicas));

            for _ in 0..8 {
                let Plan { create, remove } = plan(replicas, &members, &order, |_| false, |_| replaces_failures);
                for server in remove {
                    prop_assert!(!server.state().is_taken());
                    let number = server.name().parse().unwrap();
                    members[number] = member(&template, number, State::Shutdown);
                }
                members.extend((members.len()..).take(create).map(|n| member(&template, n, State::Creating)));
                prop_assert!(size(&members) <= ceiling);
            }
            let last = plan(replicas, &members, &order, |_| false, |_| replaces_failures);
            prop_assert_eq!((last.create, last.remove.len(), size(&members)), (0, 0, replicas.max(taken)));
            let has_failed = |server: &Arc<GameServer>| matches!(server.state(), State::Unhealthy | State::Error);
            prop_assert!(!replaces_failures || !members.iter().any(has_failed));
        }
    }
}
