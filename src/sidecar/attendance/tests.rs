use serde_json::{Value, json};

use super::*;
use crate::api::fixtures::server_with;

const NOBODY: Look = Look { players: 0, is_active: false };
const VISIT: Look = Look { players: 0, is_active: true };
/// A proxy's connection from before the allocation.
const KEPT_ALIVE: Look = Look { players: 1, is_active: false };

fn playing(players: u32) -> Look {
    Look { players, is_active: players > 0 }
}

/// A match that is looked at once a second, and whose changes are stored at once.
struct Play {
    server: GameServer,
    register: Register,
    began: Timestamp,
    second: u64,
    writes: usize,
}

impl Play {
    fn with(annotations: Value) -> Self {
        let status = json!({"address": "a", "addresses": [{"type": "PodIP"}], "lists": {"players": {}}});
        let mut server = server_with("a", json!({"metadata": {"annotations": annotations}, "status": status}));
        server.enter(State::Allocated);
        Self { register: Register::new(&server, false, now()), server, began: now(), second: 0, writes: 0 }
    }

    fn now(&self) -> Timestamp {
        self.began + Duration::from_secs(self.second)
    }

    /// The second in which the match ended, and by which limit.
    fn until(&mut self, end: u64, look: impl Fn(u64) -> Look) -> Option<(u64, Option<Limit>)> {
        while self.second < end && self.server.state() == State::Allocated {
            self.second += 1;
            self.register.follow(&self.server, self.now());
            if let Some(change) = self.register.take(&self.server, look(self.second), self.now()) {
                change.apply(&mut self.server);
                self.writes += 1;
            }
        }
        (self.server.state() != State::Allocated).then(|| (self.second, self.server.ended_by()))
    }

    fn restart(&mut self) {
        self.register = Register::new(&self.server, true, self.now());
    }

    fn allocate_again(&mut self) {
        self.server.set_annotation(keys::LAST_ALLOCATED, &*self.now().to_string());
    }
}

fn limited() -> Play {
    Play::with(json!({keys::JOIN_TIMEOUT: "30s", keys::IDLE_TIMEOUT: "60s"}))
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_holds_a_match_only_while_it_lasts() {
    assert_eq!(limited().until(999, |_| NOBODY), Some((30, Some(Limit::JoinTimeout))));
    let kept = |second| if second < 90 { KEPT_ALIVE } else { NOBODY };
    assert_eq!(limited().until(999, kept), Some((90, Some(Limit::JoinTimeout))));
}

#[tokio::test(start_paused = true)]
async fn short_requests_keep_a_match_going() {
    let polling = |second| if second % 20 == 0 && second <= 500 { VISIT } else { NOBODY };
    assert_eq!(limited().until(999, polling), Some((561, Some(Limit::IdleTimeout))));
    assert_eq!(Play::with(json!({keys::JOIN_TIMEOUT: "30s"})).until(999, polling), None);
}

#[tokio::test(start_paused = true)]
async fn the_clocks_survive_a_restart_and_never_run_ahead() {
    let mut play = limited();
    play.until(15, |_| NOBODY);
    play.restart();
    assert_eq!(play.until(999, |_| NOBODY), Some((30, Some(Limit::JoinTimeout))));
    for (restart, end) in [(40, 70), (12, 73), (65, 75)] {
        let mut play = limited();
        play.until(restart, |second| playing((second < 10).into()));
        play.restart();
        assert_eq!(play.until(999, |_| NOBODY), Some((end, Some(Limit::IdleTimeout))));
    }
}

#[tokio::test(start_paused = true)]
async fn the_players_of_a_later_allocation_get_their_time_to_come() {
    let mut play = limited();
    play.until(65, |second| playing((second < 10).into()));
    let ends = play.server.current_match().unwrap();
    play.allocate_again();
    Change::State(Transition::TimeOut { ends, limit: Limit::IdleTimeout }).apply(&mut play.server);
    assert_eq!(play.until(999, |_| NOBODY), Some((96, Some(Limit::IdleTimeout))));
}

#[tokio::test(start_paused = true)]
async fn a_full_server_whose_players_come_and_go_costs_a_write_a_minute() {
    let mut play = limited();
    assert_eq!(play.until(600, |second| playing(90 + (second % 7) as u32)), None);
    assert!(play.writes <= 10 && play.server.connections() >= Some(90), "{}", play.writes);
}

#[tokio::test(start_paused = true)]
async fn a_shared_server_is_ready_again_once_it_has_emptied_unless_it_was_allocated_meanwhile() {
    let shared = || Play::with(json!({keys::PLAYERS: "players", keys::READY_WHEN_EMPTY: "true"}));
    let mut play = shared();
    assert_eq!(play.until(999, |second| playing((50..70).contains(&second).into())), Some((70, None)));
    assert_eq!((play.server.state(), play.server.connections()), (State::Ready, None));

    let mut play = shared();
    play.until(9, |_| playing(1));
    let vacate = play.register.take(&play.server, NOBODY, play.now()).unwrap();
    play.allocate_again();
    vacate.apply(&mut play.server);
    assert_eq!(play.until(999, |_| NOBODY), None);
}
