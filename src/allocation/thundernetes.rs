//! Thundernetes' allocation API. A build is the servers that have one `stadion.dev/build-id`.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Allocator, Refusal, request::Spec, selector::Selector};
use crate::{
    api::{Meta, keys, names},
    engine::gateway::{Failure, Fields},
};

async fn namespace_of(allocator: &Allocator, build: &str) -> Result<String, Error> {
    match &allocator.builds.namespaces_of(build).await.map_err(Refusal::from)?[..] {
        [] => Err(Error(StatusCode::NOT_FOUND, format!("buildID: nothing has the label {}={build}", keys::BUILD_ID))),
        [namespace] => Ok(namespace.clone()),
        several => {
            Err(Error(StatusCode::CONFLICT, format!("buildID: used in several namespaces: {}", several.join(", "))))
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
    wait: String,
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
    names::is_uuid(text).then_some(()).ok_or_else(|| Failure::invalid(format_args!("{field}: must be a UUID")))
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
    let Arguments { buildid: build, sessionid: session, sessioncookie: cookie, initialplayers: players, wait } =
        fields.parse()?;
    check_uuid("buildID", &build).and(check_uuid("sessionID", &session))?;
    allocator.synced.clone().await;
    let namespace = namespace_of(&allocator, &build).await?;

    let required = Selector { match_labels: [(keys::BUILD_ID.into(), build.clone())].into(), ..Default::default() };
    let mut spec = Spec { required, ..Default::default() };
    let players = if players.is_empty() { String::new() } else { json!(players).to_string() };
    let annotations = [
        (keys::SESSION_ID, session.clone()),
        (keys::SESSION_COOKIE, cookie),
        (keys::INITIAL_PLAYERS, players),
        (keys::WAIT, wait),
    ];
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
