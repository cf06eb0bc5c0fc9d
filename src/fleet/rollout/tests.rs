//! Random histories, played against the sets' real plan.

use proptest::prelude::*;

use super::*;
use crate::{
    api::{Meta, OpsState, Scheduling, State, fixtures, keys},
    gameserver::NodeLoad,
    gameserverset::{RemovalOrder, Role, plan},
};

const TEMPLATES: usize = 4;
/// Servers of this template never become Ready.
const NEVER_READY: usize = 2;
/// Servers of this one become Ready, but never routable.
const NEVER_ROUTABLE: usize = 3;

#[derive(Clone, Debug)]
enum Event {
    FleetActs,
    SetActs(usize),
    /// Up to this many of a set's servers finish starting.
    Start(usize, usize),
    /// Up to this many available servers are taken.
    Take(usize, State),
    /// One server, by its position, goes into this state.
    Become(usize, State),
    Label(usize, &'static str, &'static str),
    Scale(i32),
    Switch(usize),
}

fn event() -> impl Strategy<Value = Event> {
    let labels = [(keys::OPS_STATE, "Maintaining"), (keys::DELETION_PRIORITY, "5"), (keys::UPDATE_PRIORITY, "5")];
    prop_oneof![
        8 => Just(Event::FleetActs),
        12 => (0..TEMPLATES).prop_map(Event::SetActs),
        8 => (0..TEMPLATES, 1..12_usize).prop_map(|(set, count)| Event::Start(set, count)),
        2 => (1..20_usize, prop::sample::select(&[State::Allocated, State::Reserved]))
            .prop_map(|(count, state)| Event::Take(count, state)),
        3 => (0..99_usize, prop::sample::select(&[State::Shutdown, State::Unhealthy]))
            .prop_map(|(position, state)| Event::Become(position, state)),
        3 => (0..99_usize, prop::sample::select(labels.to_vec()))
            .prop_map(|(position, (key, value))| Event::Label(position, key, value)),
        1 => prop_oneof![1 => Just(0), 3 => 1..30].prop_map(Event::Scale),
        2 => (0..TEMPLATES).prop_map(Event::Switch),
    ]
}

fn amount() -> impl Strategy<Value = Amount> {
    prop_oneof![(1..6).prop_map(Amount::Count), (1..100).prop_map(Amount::Percent)]
}

#[derive(Default)]
struct Set {
    size: i32,
    role: Role,
    servers: Vec<Arc<GameServer>>,
}

impl Set {
    fn standing(&self) -> Standing {
        let standing = Standing::of(self.size, &self.servers);
        Standing { is_proven: standing.works, ..standing }
    }

    fn plan(&self) -> crate::gameserverset::Plan {
        let node_load = NodeLoad::default();
        let order =
            RemovalOrder { role: self.role, scheduling: Scheduling::Packed, priorities: &[], node_load: &node_load };
        plan(self.size as usize, &self.servers, &order, |_| false, |_| true)
    }
}

#[derive(Default)]
struct World {
    replicas: i32,
    bounds: Option<(Amount, Amount)>,
    active: usize,
    sets: [Set; TEMPLATES],
    made: usize,
}

impl World {
    fn settled(replicas: i32, bounds: Option<(Amount, Amount)>) -> Self {
        let mut world = Self { replicas, bounds, ..Default::default() };
        world.settle();
        world
    }

    fn total(&self, count: impl Fn(Standing) -> i32) -> i32 {
        self.sets.iter().map(|set| count(set.standing())).sum()
    }

    fn servers(&mut self) -> impl Iterator<Item = &mut Arc<GameServer>> {
        self.sets.iter_mut().flat_map(|set| &mut set.servers)
    }

    /// The available servers that would be left if every set acted now.
    fn available_after_sets_act(&self) -> i32 {
        self.sets.iter().map(|set| set.standing().available - Standing::of(0, &set.plan().remove).available).sum()
    }

    fn fleet_acts(&mut self) {
        let footprint = |world: &Self| world.total(|set| set.size.max(set.present));
        let (most_before, available_before) = (footprint(self), self.available_after_sets_act());
        let others: Vec<_> = (0..TEMPLATES).filter(|index| *index != self.active).collect();
        let old: Vec<_> = others.iter().map(|index| self.sets[*index].standing()).collect();
        let active = self.sets[self.active].standing();
        let sizes = Rollout {
            replicas: self.replicas,
            bounds: self.bounds,
            active,
            lacks_room: false,
            is_stalled: false,
            old: &old,
        }
        .step();
        for (index, size) in others.into_iter().zip(sizes.old) {
            assert!((0..=self.sets[index].size).contains(&size), "an old set grew");
            (self.sets[index].size, self.sets[index].role) = (size, Role::Superseded);
        }
        (self.sets[self.active].size, self.sets[self.active].role) = (sizes.active, Role::Incoming);

        let of = |amount, whole: i32| match amount {
            Amount::Count(count) => f64::from(count),
            Amount::Percent(percent) => f64::from(whole * percent) / 100.0,
        };
        let surge = self.bounds.map_or(0, |(surge, _)| of(surge, self.replicas).ceil() as i32);
        assert!(footprint(self) <= most_before.max(self.replicas + surge), "beyond maxSurge");
        if let Some((_, unavailable)) = self.bounds {
            let waiting = (self.replicas - self.total(|set| set.pinned)).max(0);
            let spared = if active.is_proven { of(unavailable, waiting) as i32 } else { 0 };
            assert!(self.available_after_sets_act() >= available_before.min(waiting - spared), "beyond maxUnavailable");
        }
    }

    fn set_acts(&mut self, index: usize) {
        let (step, set) = (self.sets[index].plan(), &mut self.sets[index]);
        for doomed in step.remove {
            assert!(!doomed.state().is_taken() && doomed.ops_state() != OpsState::Maintaining, "{doomed:?}");
            set.servers.retain(|server| server.name() != doomed.name());
        }
        for _ in 0..step.create {
            let mut server = GameServer::default();
            self.made += 1;
            (server.metadata.name, server.status.state) = (Some(self.made.to_string()), State::Starting);
            server.set_annotation(keys::INGRESS_MODE, (index == NEVER_ROUTABLE).then_some("domain"));
            set.servers.push(Arc::new(server));
        }
    }

    fn play(&mut self, event: Event) {
        let enter = |server: &mut Arc<GameServer>, state| Arc::make_mut(server).status.state = state;
        let count = self.servers().count().max(1);
        match event {
            Event::FleetActs => self.fleet_acts(),
            Event::SetActs(index) => self.set_acts(index),
            Event::Start(NEVER_READY, _) => {}
            Event::Start(index, count) => {
                let starting = self.sets[index].servers.iter_mut().filter(|server| server.state() == State::Starting);
                starting.take(count).for_each(|server| enter(server, State::Ready));
            }
            Event::Take(count, state) => {
                let available = self.servers().filter(|server| server.is_free());
                available.take(count).for_each(|server| enter(server, state));
            }
            Event::Become(position, state) => {
                self.servers().nth(position % count).into_iter().for_each(|server| enter(server, state));
                self.sets.iter_mut().for_each(|set| set.servers.retain(|server| !server.is_being_deleted()));
            }
            Event::Label(position, key, value) => {
                self.servers().nth(position % count).into_iter().for_each(|s| Arc::make_mut(s).set_label(key, value));
            }
            Event::Scale(replicas) => self.replicas = replicas,
            Event::Switch(index) => self.active = index,
        }
    }

    /// Lets everything act until nothing changes.
    fn settle(&mut self) {
        let snapshot = |world: &Self| (world.made, world.sets.each_ref().map(Set::standing));
        for _ in 0..200 {
            let before = snapshot(self);
            self.fleet_acts();
            for index in 0..TEMPLATES {
                self.set_acts(index);
                self.play(Event::Start(index, usize::MAX));
            }
            if snapshot(self) == before {
                return;
            }
        }
        panic!("it never settles");
    }
}

proptest! {
    #![proptest_config(fixtures::seeded())]

    #[test]
    fn any_history_keeps_within_the_bounds_and_finishes_on_a_template_that_works(
        replicas in 0..30,
        bounds in prop::option::weighted(0.85, (amount(), amount())),
        history in prop::collection::vec(event(), 0..150),
        last in 0..2_usize,
    ) {
        let mut world = World::settled(replicas, bounds);
        history.into_iter().for_each(|event| world.play(event));
        world.settle();

        world.play(Event::Switch(last));
        world.settle();
        let waiting = (world.replicas - world.total(|set| set.pinned)).max(0);
        for (index, set) in world.sets.iter().map(Set::standing).enumerate() {
            if index == last {
                prop_assert_eq!((set.available, set.present), (waiting, waiting + set.pinned));
            } else {
                prop_assert!(set.is_retired(), "{:?}", set);
            }
        }
    }

    #[test]
    fn a_template_that_never_works_costs_no_server(
        replicas in 1..30,
        allocated in 0..30_usize,
        bounds in (amount(), amount()),
        broken in prop::collection::vec(prop::sample::select(&[NEVER_READY, NEVER_ROUTABLE]), 1..4),
    ) {
        let mut world = World::settled(replicas, Some(bounds));
        world.play(Event::Take(allocated, State::Allocated));
        let before = world.sets[0].servers.clone();
        for template in broken {
            world.play(Event::Switch(template));
            world.settle();
            prop_assert_eq!(&world.sets[0].servers, &before);
        }
    }
}

#[test]
fn a_full_cluster_gives_up_one_server_to_make_room() {
    let old = [Standing { size: 3, present: 3, pinned: 0, available: 3, works: true, is_proven: true }];
    let (active, bounds) =
        (Standing { size: 1, present: 1, ..Default::default() }, (Amount::Percent(25), Amount::Percent(25)));
    let step = |lacks_room| {
        Rollout { replicas: 3, bounds: Some(bounds), active, lacks_room, is_stalled: false, old: &old }.step()
    };
    assert_eq!((step(false), step(true)), (Sizes { active: 1, old: vec![3] }, Sizes { active: 1, old: vec![2] }));
}

#[test]
fn an_unproven_template_costs_no_server_and_a_stalled_one_leaves_demand_to_the_last_good() {
    let good = Standing { size: 4, present: 4, pinned: 3, available: 1, works: true, is_proven: true };
    let bounds = Some((Amount::Count(1), Amount::Count(1)));
    let step =
        |active, is_stalled, old| Rollout { replicas: 7, bounds, active, lacks_room: false, is_stalled, old }.step();
    let fresh = Standing { size: 4, present: 4, available: 4, works: true, ..Default::default() };
    let (only_good, broken) = ([good], Standing { size: 1, present: 1, ..Default::default() });
    assert_eq!(step(fresh, false, &only_good), Sizes { active: 4, old: vec![4] });
    assert_eq!(step(Standing { is_proven: true, ..fresh }, false, &only_good), Sizes { active: 4, old: vec![0] });
    assert_eq!(step(fresh, true, &[broken, good]), Sizes { active: 1, old: vec![0, 7] });
}
