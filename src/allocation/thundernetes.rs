//! Thundernetes' allocation API. A build is the servers that have one `stadion.dev/build-id`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Allocator, Refusal, request::Spec, selector::Selector};
use crate::{
    api::{GameServer, GameServerSet, Meta, keys},
    engine::{
        Object, Store,
        gateway::{Failure, Fields},
    },
};

/// For each build, how many servers and sets it has in each namespace. A request names no namespace.
#[derive(Clone, Default)]
pub struct Builds(Arc<Mutex<HashMap<String, BTreeMap<String, usize>>>>);

impl Builds {
    pub fn new(servers: &Store<GameServer>, sets: &Store<GameServerSet>) -> Self {
        let builds = Self::default();
        builds.follow(servers, |server| server.labels().get(keys::BUILD_ID));
        builds.follow(sets, |set| set.spec.template.metadata.labels.get(keys::BUILD_ID));
        builds
    }

    fn follow<K: Object>(&self, store: &Store<K>, build_of: fn(&K) -> Option<&String>) {
        let builds = self.clone();
        store.subscribe(move |old, new| {
            let mut builds = builds.0.lock();
            for (object, change) in [(new, 1), (old, -1)] {
                let Some((object, build)) = object.and_then(|object| Some((object, build_of(object)?))) else {
                    continue;
                };
                let namespaces = builds.entry(build.clone()).or_default();
                let count = namespaces.entry(object.namespace().into()).or_default();
                *count = count.saturating_add_signed(change);
                namespaces.retain(|_, count| *count > 0);
                if namespaces.is_empty() {
                    builds.remove(build);
                }
            }
        });
    }

    fn namespace_of(&self, build: &str) -> Result<String, Error> {
        let namespaces = Vec::from_iter(self.0.lock().get(build).into_iter().flat_map(BTreeMap::keys).cloned());
        match &namespaces[..] {
            [] => {
                Err(Error(StatusCode::NOT_FOUND, format!("buildID: nothing has the label {}={build}", keys::BUILD_ID)))
            }
            [namespace] => Ok(namespace.clone()),
            _ => Err(Error(
                StatusCode::CONFLICT,
                format!("buildID: used in several namespaces: {}", namespaces.join(", ")),
            )),
        }
    }
}

/// Go reads keys in any letter case, so they are lowered first.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    buildid: String,
    sessionid: String,
    sessioncookie: String,
    initialplayers: Vec<String>,
}

pub struct Error(StatusCode, String);

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.0, format!("{} - {}", self.0.as_u16(), self.1)).into_response()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self(failure.http_status(), failure.0.message().into())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Failure(refusal.into()).into()
    }
}

fn check_uuid(field: &str, text: &str) -> Result<(), Failure> {
    let is_uuid =
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    is_uuid.then_some(()).ok_or_else(|| Failure::invalid(format_args!("{field}: must be a UUID")))
}

pub async fn allocate(
    State(allocator): State<Arc<Allocator>>,
    method: Method,
    body: Result<Fields, Failure>,
) -> Result<Json<Value>, Error> {
    match method {
        Method::POST | Method::PATCH => {}
        Method::OPTIONS => return Ok(Json(json!({}))),
        _ => return Err(Failure::invalid("only POST and PATCH are accepted").into()),
    }
    let fields = Fields(body?.0.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect());
    let Arguments { buildid: build, sessionid: session, sessioncookie: cookie, initialplayers: players } =
        fields.parse()?;
    check_uuid("buildID", &build).and(check_uuid("sessionID", &session))?;
    allocator.synced.clone().await;
    let namespace = allocator.builds.namespace_of(&build)?;

    let required = Selector { match_labels: [(keys::BUILD_ID.into(), build.clone())].into(), ..Default::default() };
    let mut spec = Spec { required, ..Default::default() };
    let players = if players.is_empty() { String::new() } else { json!(players).to_string() };
    let annotations =
        [(keys::SESSION_ID, session.clone()), (keys::SESSION_COOKIE, cookie), (keys::INITIAL_PLAYERS, players)];
    let given = annotations.into_iter().filter(|(_, value)| !value.is_empty());
    spec.metadata.annotations.extend(given.map(|(key, value)| (key.into(), value)));
    let server = allocator.allocate(spec.into_request(&namespace).map_err(Refusal::Invalid)?).await?;
    if server.label(keys::BUILD_ID) != Some(&build) {
        return Err(Error(StatusCode::CONFLICT, "sessionID: in use by another build".into()));
    }
    let ports =
        Vec::from_iter(server.spec.ports.iter().map(|port| format!("{}:{}", port.container_port, port.host_port)));
    let mut reply = json!({"IPV4Address": server.status.address, "Ports": ports.join(","), "SessionID": session});
    if let Some(url) = server.annotation(keys::URL) {
        reply["URL"] = json!(url);
    }
    Ok(Json(reply))
}
