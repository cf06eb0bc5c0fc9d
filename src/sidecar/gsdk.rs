//! The agent that PlayFab's Game Server SDK (GSDK) sends its heartbeats to.

pub mod config;

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{any, get},
};
use http::StatusCode;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};

use super::{
    change::{Change, Transition},
    health::Pings,
    store::Store,
};
use crate::{
    api::{self, GameServer, Meta, StringMap, keys, names, text_enum},
    engine::gateway::{Failure, Fields},
};

/// On the health port: succeeds once the configuration file is there.
pub const CONFIGURED_PATH: &str = "/gsdk/configured";
/// On the health port, followed by the server's uid, which keeps the rest of the pod network from ending a match.
pub const TERMINATE_PATH: &str = "/gsdk/terminate";

/// A file in the GSDK folder, as a game says which GSDK it has only once, and the sidecar may restart.
const NEEDS_UUID: &str = "Config/needs-uuid";
const PLAYERS_LIST: &str = "players";
/// A game hears of its allocation only in the reply to a heartbeat.
const STANDING_BY_INTERVAL: Duration = Duration::from_millis(100);
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// A terminating game that has been silent for this long is done.
const SILENCE: Duration = Duration::from_secs(3);

text_enum!(GameState { Invalid, Initializing, StandingBy, Active, Terminating, Terminated, Quarantined });
text_enum!(Operation { Continue, Active, Terminate });

struct Heartbeat {
    state: GameState,
    is_healthy: bool,
    players: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Instruction {
    operation: Operation,
    /// The Java GSDK fails on one with no id, and Unity's on Active without one.
    #[serde(skip_serializing_if = "Option::is_none")]
    session_config: Option<Session>,
    next_heartbeat_interval_ms: u128,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    session_id: String,
    session_cookie: String,
    /// The id as it was given, if `session_id` had to differ.
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    metadata: StringMap,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    initial_players: Vec<String>,
}

/// GSDKs differ in the case of their keys.
fn field<'a>(object: &'a Map<String, Value>, name: &str) -> &'a Value {
    object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

impl Heartbeat {
    fn parse(body: &Map<String, Value>) -> Result<Self, &'static str> {
        let name = field(body, "CurrentGameState").as_str().unwrap_or_default();
        let state = GameState::ALL.iter().find(|state| state.as_str().eq_ignore_ascii_case(name));
        let state = *state.ok_or("CurrentGameState: must be a GSDK state, such as Initializing or StandingBy")?;
        let health = field(body, "CurrentGameHealth");
        let is_healthy = match health.as_str().map(str::to_ascii_lowercase).as_deref() {
            None if health.is_null() => true,
            Some("" | "healthy") => true,
            Some("unhealthy") => false,
            _ => return Err("CurrentGameHealth: must be Healthy or Unhealthy"),
        };
        let id = |player: &Value| field(player.as_object()?, "PlayerId").as_str().map(String::from);
        let players = match field(body, "CurrentPlayers") {
            Value::Null => Some(Vec::new()),
            players => players.as_array().and_then(|players| players.iter().map(id).collect()),
        };
        Ok(Self {
            state,
            is_healthy,
            players: players.ok_or("CurrentPlayers: must be a list of objects with a PlayerId")?,
        })
    }

    fn transition(&self, server: &GameServer) -> Option<Transition> {
        match self.state {
            _ if !server.is_live() => None,
            GameState::Terminated => Some(Transition::Shutdown { ends: server.current_match() }),
            // The C# GSDK reports bad health until the game has registered its callback.
            GameState::Initializing => None,
            _ if !self.is_healthy && !server.spec.health.disabled => Some(Transition::Unhealthy),
            GameState::StandingBy if server.state() < api::State::RequestReady => Some(Transition::FirstReady),
            _ => None,
        }
    }
}

impl Session {
    fn of(server: &GameServer, needs_uuid: bool) -> Self {
        let text = |key| server.annotation(key).filter(|_| !server.has_stale_sessions()).unwrap_or_default();
        let (id, players) = (text(keys::SESSION_ID), text(keys::INITIAL_PLAYERS));
        let (session_id, original) = match id {
            "" => (
                names::uuid_of(&format!("{} {}", server.uid(), server.annotation(keys::MATCH).unwrap_or_default())),
                None,
            ),
            _ if needs_uuid && !names::is_uuid(id) => (names::uuid_of(id), Some((keys::SESSION_ID.into(), id.into()))),
            _ => (id.into(), None),
        };
        let by_commas = |_| players.split(',').map(str::trim).filter(|id| !id.is_empty()).map(String::from).collect();
        Self {
            session_id,
            session_cookie: text(keys::SESSION_COOKIE).into(),
            metadata: original.into_iter().collect(),
            initial_players: serde_json::from_str(players).unwrap_or_else(by_commas),
        }
    }
}

/// What is remembered from one heartbeat to the next.
#[derive(Default)]
struct Game {
    last_beat: Option<Instant>,
    players: Option<Vec<String>>,
    must_terminate: bool,
}

pub struct Agent {
    store: Arc<Store>,
    pings: Arc<Pings>,
    folder: PathBuf,
    game: Mutex<Game>,
}

impl Agent {
    pub fn new(store: Arc<Store>, pings: Arc<Pings>, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { store, pings, folder, game: Mutex::default() })
    }

    /// For the game. A sidecar has one server, so the id in the path adds nothing.
    pub fn game_routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/v1/sessionHosts/{id}", any(heartbeat))
            .route("/v1/sessionHosts/{id}/heartbeats", any(heartbeat))
            .route("/v1/metrics/{id}/gsdkinfo", any(introduction))
            .with_state(self.clone())
    }

    pub fn kubelet_routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route(CONFIGURED_PATH, get(configured))
            .route(&format!("{TERMINATE_PATH}/{{uid}}"), get(terminate))
            .with_state(self.clone())
    }

    fn record(&self, beat: Heartbeat) -> Result<(), tonic::Status> {
        if beat.is_healthy {
            self.pings.record();
        }
        let mut game = self.game.lock();
        game.last_beat = Some(Instant::now());
        if let Some(transition) = self.store.read(|ledger| beat.transition(ledger.expected()?)) {
            if transition == Transition::Unhealthy {
                tracing::error!("the game reports that it is unhealthy");
            }
            self.store.submit(Change::State(transition))?;
        }
        // Only news is written, so that what an allocation put in the list stays until the game has something to say.
        let is_news = game.players.as_ref().map_or(!beat.players.is_empty(), |known| *known != beat.players);
        if is_news || (game.players.is_none() && beat.state == GameState::Active) {
            let values = Some(beat.players.clone());
            self.store.submit(Change::List { name: PLAYERS_LIST.into(), capacity: None, values })?;
        }
        game.players = Some(beat.players);
        Ok(())
    }

    /// Goes by the stored server alone: a game must not start a match that nobody was given.
    fn instruction(&self, state: GameState) -> Instruction {
        let server = self.store.read(|ledger| ledger.stored().cloned());
        let allocated = server.as_deref().filter(|server| server.state() == api::State::Allocated);
        let is_standing_by = state == GameState::StandingBy;
        let operation =
            if self.game.lock().must_terminate || server.as_deref().is_some_and(GameServer::is_being_deleted) {
                Operation::Terminate
            } else if is_standing_by && allocated.is_some() {
                Operation::Active
            } else {
                Operation::Continue
            };
        let interval = if is_standing_by { STANDING_BY_INTERVAL } else { USUAL_INTERVAL };
        Instruction {
            operation,
            session_config: allocated.map(|server| Session::of(server, self.folder.join(NEEDS_UUID).exists())),
            next_heartbeat_interval_ms: interval.as_millis(),
        }
    }
}

async fn heartbeat(State(agent): State<Arc<Agent>>, body: Fields) -> Result<Json<Instruction>, Failure> {
    let beat = Heartbeat::parse(&body.0).map_err(Failure::invalid)?;
    let state = beat.state;
    // Unity's GSDK would pause for 30 s after an error, and the next heartbeat says it all again.
    _ = agent.record(beat).inspect_err(|error| tracing::warn!("a heartbeat was not recorded: {}", error.message()));
    Ok(Json(agent.instruction(state)))
}

/// The C# and Java GSDKs cannot read a session id that is not a UUID.
async fn introduction(State(agent): State<Arc<Agent>>, body: Result<Fields, Failure>) {
    if body.is_ok_and(|body| matches!(field(&body.0, "Flavor").as_str(), Some("C#" | "Java"))) {
        _ = std::fs::write(agent.folder.join(NEEDS_UUID), "")
            .inspect_err(|error| tracing::warn!("{NEEDS_UUID}: {error}"));
    }
}

async fn configured(State(agent): State<Arc<Agent>>) -> (StatusCode, &'static str) {
    if agent.folder.join(config::FILE).exists() {
        return (StatusCode::OK, "ok");
    }
    (StatusCode::SERVICE_UNAVAILABLE, "waiting for the GameServer to get its address")
}

/// The game's preStop hook. The kubelet holds back SIGTERM until this returns, or the grace period ends.
async fn terminate(State(agent): State<Arc<Agent>>, Path(uid): Path<String>) -> StatusCode {
    if !agent.store.read(|ledger| ledger.stored().is_some_and(|server| server.uid() == uid)) {
        return StatusCode::NOT_FOUND;
    }
    agent.game.lock().must_terminate = true;
    let done_at = || agent.game.lock().last_beat.map(|beat| beat + SILENCE).filter(|at| *at > Instant::now());
    while let Some(at) = done_at() {
        sleep_until(at).await;
    }
    StatusCode::OK
}
