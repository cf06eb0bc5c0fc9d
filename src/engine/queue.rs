//! The objects that are due a pass. A key waits at most once, and never has two passes at a time.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{Key, Limiter, Object, Store};

/// Each lane has workers of its own, so that a flood in one cannot hold up the others. Within one, namespaces take turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Creation,
    /// Created, but not yet in service.
    Progress,
    /// In service.
    Upkeep,
    Deletion,
}

const LANES: usize = 4;
/// In each lane.
const WORKERS_FOR_A_NAMESPACE: usize = 12;
const WORKERS: usize = 3 * WORKERS_FOR_A_NAMESPACE;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Waiting(Lane),
    Running {
        again: bool,
        may_rest: bool,
    },
    /// Between passes, until its timer fires. Changes wait.
    Resting {
        again: bool,
    },
}

/// The keys that wait in one lane. Some may have since moved to another.
#[derive(Default)]
struct Lines {
    by_namespace: HashMap<Box<str>, VecDeque<(Key, Instant)>>,
    /// The same namespaces, the next to be served first.
    rotation: VecDeque<Box<str>>,
}

#[derive(Default)]
struct State {
    /// A replica that is not leading keeps no queue.
    is_open: bool,
    places: HashMap<Key, Place>,
    lanes: [Lines; LANES],
    last_finish: [Option<Instant>; LANES],
    running_since: HashMap<Key, Instant>,
    /// The end of each rest, and each requested wake-up.
    timers: BTreeSet<(Instant, Key)>,
    wake_ups: HashMap<Key, Instant>,
}

struct Shared {
    state: Mutex<State>,
    changed: Notify,
    workers: [Limiter; LANES],
    lane_of: Box<dyn Fn(&Key) -> Lane + Send + Sync>,
}

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

pub(super) struct Turn {
    pub key: Key,
    lane: Lane,
    _worker: super::Place,
}

impl Queue {
    pub fn new(lane_of: impl Fn(&Key) -> Lane + Send + Sync + 'static) -> Self {
        let workers = [(); LANES].map(|()| Limiter::new(WORKERS_FOR_A_NAMESPACE, WORKERS));
        Self(Arc::new(Shared { state: Mutex::default(), changed: Notify::new(), workers, lane_of: Box::new(lane_of) }))
    }

    pub fn add(&self, key: Key) {
        let lane = (self.0.lane_of)(&key);
        let state = &mut *self.0.state.lock();
        match state.places.get_mut(&key) {
            _ if !state.is_open => {}
            Some(Place::Running { again, .. } | Place::Resting { again }) => *again = true,
            Some(Place::Waiting(waiting_in)) if *waiting_in == lane => {}
            _ => {
                state.places.insert(key.clone(), Place::Waiting(lane));
                state.lanes[lane as usize].push(key);
                self.0.changed.notify_one();
            }
        }
    }

    /// As [`Self::add`], but the key does not wait out a rest.
    pub(super) fn hurry(&self, key: Key) {
        let mut state = self.0.state.lock();
        match state.places.get_mut(&key) {
            Some(Place::Running { may_rest, .. }) => *may_rest = false,
            Some(Place::Resting { .. }) => drop(state.places.remove(&key)),
            _ => {}
        }
        drop(state);
        self.add(key);
    }

    /// Adds the keys that `affected` names, for the old and the new copy, whenever an object in `store` changes.
    pub fn follow<K: Object, Keys>(&self, store: &Store<K>, affected: impl Fn(&K) -> Keys + Send + Sync + 'static)
    where
        Keys: IntoIterator<Item = Key>,
    {
        let queue = self.clone();
        store.subscribe(move |old, new| {
            old.into_iter().chain(new).flat_map(|object| affected(object)).for_each(|key| queue.add(key));
        });
    }

    /// Adds every key of `objects` when something in `store` comes, goes, or changes in a way that `matters`.
    pub fn follow_all<D: Object, K: Object>(&self, store: &Store<D>, objects: &Store<K>, matters: fn(&D, &D) -> bool) {
        let (queue, objects) = (self.clone(), objects.clone());
        store.subscribe(move |old, new| {
            if old.zip(new).is_none_or(|(old, new)| matters(old, new)) {
                queue.add_all(&objects);
            }
        });
    }

    /// Adds every key of `objects` when the CRD of an optional kind is installed or removed.
    pub fn follow_availability<D: Object, K: Object>(&self, store: &Store<D>, objects: &Store<K>) {
        let (queue, objects) = (self.clone(), objects.clone());
        store.feed.on_availability.lock().push(Box::new(move || queue.add_all(&objects)));
    }

    pub fn add_all<K: Object>(&self, objects: &Store<K>) {
        if self.is_open() {
            objects.all().iter().for_each(|object| self.add(Key::of(&**object)));
        }
    }

    /// Whether its controller is running.
    pub fn is_open(&self) -> bool {
        self.0.state.lock().is_open
    }

    /// How many keys are waiting or being worked on.
    pub fn depth(&self) -> usize {
        self.0.state.lock().places.len()
    }

    /// For how long some pass has run, or some lane has had keys waiting and finished none.
    pub fn stalled_for(&self) -> Duration {
        let state = self.0.state.lock();
        let since = state
            .lanes
            .iter()
            .zip(state.last_finish)
            .filter_map(|(lane, finish)| finish.max(Some(lane.longest_wait()?)));
        since.chain(state.running_since.values().copied()).min().map(|moment| moment.elapsed()).unwrap_or_default()
    }

    /// Empties the queue. While closed it ignores every key.
    pub(super) fn reset(&self, is_open: bool) {
        *self.0.state.lock() = State { is_open, ..Default::default() };
    }

    /// Waits for a key whose lane has a free worker.
    pub(super) async fn next(&self) -> Turn {
        loop {
            self.fire_timers();
            let next_timer = {
                let mut state = self.0.state.lock();
                if let Some(turn) = state.take_turn(&self.0.workers) {
                    return turn;
                }
                state.timers.first().map(|(moment, _)| *moment)
            };
            match next_timer {
                Some(moment) => drop(tokio::time::timeout_at(moment, self.0.changed.notified()).await),
                None => self.0.changed.notified().await,
            }
        }
    }

    fn fire_timers(&self) {
        let (mut due, now) = (Vec::new(), Instant::now());
        let mut state = self.0.state.lock();
        while state.timers.first().is_some_and(|(moment, _)| *moment <= now)
            && let Some((moment, key)) = state.timers.pop_first()
        {
            let was_changed = matches!(state.places.get(&key), Some(Place::Resting { .. }))
                && state.places.remove(&key) == Some(Place::Resting { again: true });
            let is_wake_up = state.wake_ups.get(&key) == Some(&moment) && state.wake_ups.remove(&key).is_some();
            due.extend((was_changed || is_wake_up).then_some(key));
        }
        drop(state);
        due.into_iter().for_each(|key| self.add(key));
    }

    /// Ends a turn. The key gets no pass before `rest_until`, and one at `wake_up` even if nothing changes.
    pub(super) fn finish(&self, Turn { key, lane, .. }: Turn, rest_until: Option<Instant>, wake_up: Option<Instant>) {
        let mut state = self.0.state.lock();
        state.running_since.remove(&key);
        state.last_finish[lane as usize] = Some(Instant::now());
        let (again, rest_until) = match state.places.remove(&key) {
            Some(Place::Running { again, may_rest }) => (again, rest_until.filter(|_| may_rest)),
            _ => (false, rest_until),
        };
        if let Some(earlier) = state.wake_ups.remove(&key) {
            state.timers.remove(&(earlier, key.clone()));
        }
        if let Some(moment) = wake_up.and(wake_up.max(rest_until)) {
            state.wake_ups.insert(key.clone(), moment);
            state.timers.insert((moment, key.clone()));
        }
        if let Some(moment) = rest_until {
            state.places.insert(key.clone(), Place::Resting { again });
            state.timers.insert((moment, key.clone()));
        }
        drop(state);
        self.0.changed.notify_one();
        if again {
            self.add(key);
        }
    }
}

impl Lines {
    fn push(&mut self, key: Key) {
        let line = self.by_namespace.entry(key.namespace().into()).or_insert_with(|| {
            self.rotation.push_back(key.namespace().into());
            VecDeque::new()
        });
        line.push_back((key, Instant::now()));
    }

    /// The first key of the next namespace that may have a worker.
    fn pop(&mut self, workers: &Limiter) -> Option<(Key, super::Place)> {
        let mut namespaces = self.rotation.iter().enumerate();
        let (index, worker) = namespaces.find_map(|(index, name)| Some((index, workers.of(name).try_enter()?)))?;
        let namespace = self.rotation.remove(index)?;
        let line = self.by_namespace.get_mut(&namespace)?;
        let (key, _) = line.pop_front()?;
        if line.is_empty() {
            self.by_namespace.remove(&namespace);
        } else {
            self.rotation.push_back(namespace);
        }
        Some((key, worker))
    }

    fn longest_wait(&self) -> Option<Instant> {
        self.by_namespace.values().filter_map(|line| Some(line.front()?.1)).min()
    }
}

impl State {
    fn take_turn(&mut self, workers: &[Limiter; LANES]) -> Option<Turn> {
        for lane in [Lane::Upkeep, Lane::Progress, Lane::Deletion, Lane::Creation] {
            while let Some((key, _worker)) = self.lanes[lane as usize].pop(&workers[lane as usize]) {
                if let Some(place) = self.places.get_mut(&key).filter(|place| **place == Place::Waiting(lane)) {
                    *place = Place::Running { again: false, may_rest: true };
                    self.running_since.insert(key.clone(), Instant::now());
                    return Some(Turn { key, lane, _worker });
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn open_queue() -> Queue {
        let queue = Queue::new(|key| if key.namespace() == "doomed" { Lane::Deletion } else { Lane::Creation });
        queue.reset(true);
        queue
    }

    #[tokio::test]
    async fn a_change_during_a_pass_gives_one_more_pass_afterwards() {
        let (queue, key) = (open_queue(), Key::new("", "a"));
        queue.add(key.clone());
        let turn = queue.next().await;
        queue.add(key.clone());
        queue.add(key);
        assert!(queue.next().now_or_never().is_none());
        queue.finish(turn, None, None);
        queue.finish(queue.next().await, None, None);
        assert_eq!(queue.depth(), 0);
    }

    #[tokio::test]
    async fn a_flood_of_creations_is_bounded_and_leaves_room_for_a_deletion_and_for_other_namespaces() {
        let queue = open_queue();
        (0..1000).for_each(|number| queue.add(Key::new("new", &number.to_string())));
        let hanging = Vec::from_iter(std::iter::from_fn(|| queue.next().now_or_never()));
        assert_eq!(hanging.len(), WORKERS_FOR_A_NAMESPACE);
        for namespace in ["doomed", "other"] {
            queue.add(Key::new(namespace, "a"));
            assert_eq!(queue.next().await.key.namespace(), namespace);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_waits_out_the_rest_and_a_wake_up_needs_no_change() {
        let (queue, key, start) = (open_queue(), Key::new("", "a"), Instant::now());
        let after = |seconds| Some(start + Duration::from_secs(seconds));
        queue.add(key.clone());
        queue.finish(queue.next().await, after(1), after(5));
        queue.add(key);
        let turn = queue.next().await;
        assert_eq!(Some(Instant::now()), after(1));
        queue.finish(turn, None, after(9));
        queue.next().await;
        assert_eq!(Some(Instant::now()), after(9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_hurried_key_does_not_rest() {
        let (queue, key) = (open_queue(), Key::new("", "a"));
        let rest_until = Some(Instant::now() + Duration::from_secs(1));
        queue.add(key.clone());
        queue.finish(queue.next().await, rest_until, None);
        queue.hurry(key.clone());
        let turn = queue.next().now_or_never().unwrap();
        queue.hurry(key);
        queue.finish(turn, rest_until, None);
        assert!(queue.next().now_or_never().is_some());
    }
}
