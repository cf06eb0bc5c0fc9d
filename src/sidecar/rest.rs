//! The SDK over REST.

use std::convert::Infallible;

use axum::{
    Json, Router,
    body::Body,
    extract::{
        Path, State, WebSocketUpgrade,
        ws::{Message, WebSocket, rejection::WebSocketUpgradeRejection},
    },
    response::{IntoResponse, Response},
    routing::{any, get, post, put},
};
use futures::{Stream, StreamExt, future};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tonic::{Request, Status};

use super::{
    proto::{
        beta::{self, sdk_server::Sdk as _},
        stable::{self, Empty, sdk_server::Sdk as _},
    },
    sdk::{Reply, Sdk, player_tracking},
};
use crate::engine::gateway::{Failure, Fields};

/// The most that is kept of what a client streams to us: a ping, or a WebSocket message.
const STREAM_BUFFER_BYTES: usize = 4096;

type Answer<T> = Result<Json<T>, Failure>;

fn answer<T>(reply: Reply<T>) -> Answer<T> {
    Ok(Json(reply?.into_inner()))
}

/// The handler for a method whose request is the whole body.
macro_rules! call {
    ($method:ident) => {
        async |State(sdk): State<Sdk>, body: Fields| answer(sdk.$method(Request::new(body.parse()?)).await)
    };
}

pub fn router(sdk: Sdk) -> Router {
    Router::new()
        .route("/ready", post(call!(ready)))
        .route("/allocate", post(call!(allocate)))
        .route("/shutdown", post(call!(shutdown)))
        .route("/reserve", post(call!(reserve)))
        .route("/health", post(health))
        .route("/gameserver", get(game_server))
        .route("/watch/gameserver", get(watch))
        .route("/metadata/label", put(call!(set_label)))
        .route("/metadata/annotation", put(call!(set_annotation)))
        .route("/v1beta1/counters/{name}", get(get_counter).patch(update_counter))
        .route("/v1beta1/lists/{name}", get(get_list).patch(update_list).post(change_list_value))
        .route("/alpha/player/{*call}", any(async || Failure(player_tracking())))
        .fallback(async || no_such_call())
        .method_not_allowed_fallback(async || {
            (
                http::StatusCode::METHOD_NOT_ALLOWED,
                Failure(Status::unimplemented("this call takes another HTTP method")),
            )
        })
        .with_state(sdk)
}

fn no_such_call() -> Failure {
    Failure(Status::not_found("the SDK has no call at this path"))
}

/// Each JSON value is a ping as it arrives, so a client may keep one request open for good.
async fn health(State(sdk): State<Sdk>, body: Body) -> Answer<Empty> {
    let malformed = || Failure::invalid("body: must be one {} for each ping");
    let (mut chunks, mut unread, mut has_pinged) = (body.into_data_stream(), Vec::new(), false);
    while let Some(chunk) = chunks.next().await {
        unread.extend_from_slice(&chunk.map_err(Failure::invalid)?);
        let mut values = serde_json::Deserializer::from_slice(&unread).into_iter::<IgnoredAny>();
        for value in &mut values {
            match value {
                Ok(_) => sdk.ping(),
                Err(error) if error.is_eof() => break,
                Err(_) => return Err(malformed()),
            }
            has_pinged = true;
        }
        unread.drain(..values.byte_offset());
        if unread.len() > STREAM_BUFFER_BYTES {
            return Err(malformed());
        }
    }
    if has_pinged && unread.trim_ascii().is_empty() { Ok(Json(Empty {})) } else { Err(malformed()) }
}

fn to_json(server: stable::GameServer) -> Value {
    let mut server = json!(server);
    // The one message that is ever absent. Clients expect a null for it.
    server["status"]["players"] = Value::Null;
    server
}

async fn game_server(State(sdk): State<Sdk>) -> Answer<Value> {
    Ok(Json(to_json(sdk.get_game_server(Request::new(Empty {})).await?.into_inner())))
}

async fn watch(
    State(sdk): State<Sdk>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Failure> {
    let versions = sdk.watch_game_server(Request::new(Empty {})).await?.into_inner();
    let updates = versions.flat_map(futures::stream::iter).map(|server| json!({"result": to_json(server)}).to_string());
    Ok(match upgrade {
        Ok(upgrade) => upgrade
            .read_buffer_size(STREAM_BUFFER_BYTES)
            .max_frame_size(STREAM_BUFFER_BYTES)
            .max_message_size(STREAM_BUFFER_BYTES)
            .on_upgrade(|socket| send_all(socket, updates)),
        Err(_) => {
            let lines = Body::from_stream(updates.map(|update| Ok::<_, Infallible>(update + "\n")));
            ([(http::header::CONTENT_TYPE, "application/json")], lines).into_response()
        }
    })
}

async fn send_all(socket: WebSocket, updates: impl Stream<Item = String>) {
    let (sink, incoming) = socket.split();
    tokio::select! {
        _ = updates.map(|update| Ok(Message::text(update))).forward(sink) => {}
        // Reading answers the client's pings, and ends when it leaves.
        _ = incoming.take_while(|message| future::ready(message.is_ok())).count() => {}
    }
}

async fn get_counter(State(sdk): State<Sdk>, Path(name): Path<String>) -> Answer<beta::Counter> {
    answer(sdk.get_counter(Request::new(beta::GetCounterRequest { name })).await)
}

async fn update_counter(State(sdk): State<Sdk>, Path(name): Path<String>, body: Fields) -> Answer<beta::Counter> {
    let counter_update_request = Some(beta::CounterUpdateRequest { name, ..body.parse()? });
    answer(sdk.update_counter(Request::new(beta::UpdateCounterRequest { counter_update_request })).await)
}

async fn get_list(State(sdk): State<Sdk>, Path(name): Path<String>) -> Answer<beta::List> {
    answer(sdk.get_list(Request::new(beta::GetListRequest { name })).await)
}

async fn update_list(State(sdk): State<Sdk>, Path(name): Path<String>, body: Fields) -> Answer<beta::List> {
    let is_given = |field: &&str| body.0.get(*field).is_some_and(|value| !value.is_null());
    let paths = ["capacity", "values"].into_iter().filter(is_given).map(String::from).collect();
    let list = Some(beta::List { name, ..body.parse()? });
    let update_mask = Some(pbjson_types::FieldMask { paths });
    answer(sdk.update_list(Request::new(beta::UpdateListRequest { list, update_mask })).await)
}

async fn change_list_value(State(sdk): State<Sdk>, Path(target): Path<String>, body: Fields) -> Answer<beta::List> {
    let (name, verb) = target.rsplit_once(':').ok_or_else(no_such_call)?;
    let (name, beta::AddListValueRequest { value, .. }) = (name.to_owned(), body.parse()?);
    match verb {
        "addValue" => answer(sdk.add_list_value(Request::new(beta::AddListValueRequest { name, value })).await),
        "removeValue" => {
            answer(sdk.remove_list_value(Request::new(beta::RemoveListValueRequest { name, value })).await)
        }
        _ => Err(no_such_call()),
    }
}
