//! GameServerAllocation as an aggregated API. The API server has checked the caller's rights before it calls us.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    extract::{Path, Query, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{StatusCode, header::RETRY_AFTER};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Allocator, Refusal,
    regions::Grant,
    request::{self, Spec},
    trust::FrontProxy,
};
use crate::{
    api::{self, GameServer, Meta, Problem, Problems, Timestamp, keys},
    engine::{
        gateway::{Failure, Fields},
        server::ClientCertificate,
    },
};

pub const API_SERVICE: &str = "v1.allocation.agones.dev";
const GROUP: &str = "allocation.agones.dev";
const API_VERSION: &str = "allocation.agones.dev/v1";
const KIND: &str = "GameServerAllocation";
/// The API server gives up on a request after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(55);

pub fn router(allocator: Arc<Allocator>, front_proxy: FrontProxy) -> Router {
    // With no verb but `create`, namespace deletion and `kubectl get all` pass this kind by.
    let resources = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": [{
        "name": "gameserverallocations", "singularName": "gameserverallocation", "shortNames": ["gsa"],
        "kind": KIND, "namespaced": true, "verbs": ["create"],
    }]});
    let version = json!({"groupVersion": API_VERSION, "version": "v1"});
    let group = json!({"apiVersion": "v1", "kind": "APIGroup", "name": GROUP, "versions": [version], "preferredVersion": version});
    let no_schemas = json!({"swagger": "2.0", "info": {"title": GROUP, "version": "v1"}, "paths": {}});
    let only_create =
        async || failure(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", "allocations can only be created");
    let collection = format!("/apis/{API_VERSION}/namespaces/{{namespace}}/gameserverallocations");
    Router::new()
        .route(&format!("/apis/{GROUP}"), get(Json(group)))
        .route(&format!("/apis/{API_VERSION}"), get(Json(resources)))
        .route("/openapi/v2", get(Json(no_schemas)))
        .route("/openapi/v3", get(Json(json!({"paths": {}}))))
        .route(&collection, post(create).fallback(only_create))
        .fallback(async || failure(StatusCode::NOT_FOUND, "NotFound", "allocations are not stored"))
        .layer(from_fn_with_state(front_proxy, admit_only_the_api_server))
        .with_state(allocator)
}

async fn admit_only_the_api_server(
    State(front_proxy): State<FrontProxy>,
    Extension(client): Extension<ClientCertificate>,
    request: Request,
    next: Next,
) -> Response {
    if !front_proxy.is(&client) {
        return failure(StatusCode::FORBIDDEN, "Forbidden", "only the API server may call this port");
    }
    next.run(request).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the other fields are named so that a misspelt `spec` is refused")]
struct Allocation {
    #[serde(default)]
    spec: Spec,
    metadata: Option<Map<String, Value>>,
    status: Option<Value>,
}

fn read(object: &Value, namespace: &str) -> Result<request::Request, Problems> {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    request::drop_harmless(&mut fields, &["spec", "metadata"]);
    let request = api::parse::<Allocation>(fields.into())?.spec.into_request(namespace).map_err(|in_spec| {
        let mut problems = Problems::default();
        problems.nest("spec", in_spec);
        problems
    })?;
    if request.wait > Some(LONGEST_WAIT) {
        let message =
            "must be at most 55s, as the API server ends a request after 60; the allocator service can wait longer";
        return Err(
            Problem { field: format!("spec.metadata.annotations[{}]", keys::WAIT), message: message.into() }.into()
        );
    }
    Ok(request::Request { is_through_api_server: true, ..request })
}

/// What is wrong with a GameServerAllocation. `None` for any other object.
pub fn check(object: &Value) -> Option<Problems> {
    object["apiVersion"].as_str()?.starts_with(GROUP).then(|| match object["kind"] == KIND {
        true => read(object, "").err().unwrap_or_default(),
        false => Problem { field: "kind".into(), message: format!("must be {KIND}") }.into(),
    })
}

async fn create(
    State(allocator): State<Arc<Allocator>>,
    Path(namespace): Path<String>,
    Query(options): Query<HashMap<String, String>>,
    body: Result<Fields, Failure>,
) -> Response {
    let mut object = match body {
        Ok(Fields(fields)) => Value::Object(fields),
        Err(Failure(status)) => return failure(StatusCode::BAD_REQUEST, "BadRequest", status.message()),
    };
    let outcome = match read(&object, &namespace) {
        Ok(mut request) => {
            request.is_dry_run = options.contains_key("dryRun");
            allocator.allocate_anywhere(request).await
        }
        Err(problems) => Err(Refusal::Invalid(problems)),
    };
    object["status"] = match outcome {
        Ok(Grant { server, source }) => {
            object["metadata"]["name"] = json!(server.name());
            status_of(&server, &source)
        }
        Err(Refusal::NoneLeft(why)) => {
            json!({"state": "UnAllocated", "gameServerName": "", "reason": why, "message": why.sentence()})
        }
        Err(Refusal::Contention) => json!({"state": "Contention", "gameServerName": ""}),
        Err(Refusal::Invalid(problems)) => {
            let status = problems.as_status(GROUP, KIND, &object["metadata"]);
            return (StatusCode::UNPROCESSABLE_ENTITY, Json(status)).into_response();
        }
        Err(refusal @ (Refusal::Overloaded | Refusal::TooManyWaiting(_))) => {
            let refusal = failure(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", &refusal.to_string());
            return ([(RETRY_AFTER, "1")], refusal).into_response();
        }
        Err(Refusal::Unavailable(why)) => return failure(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", &why),
    };
    let metadata = json!({"namespace": namespace, "creationTimestamp": format!("{:.0}", Timestamp::now())});
    json_patch::merge(&mut object, &json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata}));
    (StatusCode::CREATED, Json(object)).into_response()
}

fn status_of(server: &GameServer, source: &str) -> Value {
    let status = &server.status;
    json!({
        "state": "Allocated",
        "gameServerName": server.name(),
        "address": status.address,
        "addresses": status.addresses,
        "ports": status.ports,
        "nodeName": status.node_name,
        "source": source,
        "metadata": {"labels": server.labels(), "annotations": server.annotations()},
        "counters": status.counters,
        "lists": status.lists,
    })
}

fn failure(code: StatusCode, reason: &str, message: &str) -> Response {
    (code, Json(api::failure_status(code.as_u16(), reason, message))).into_response()
}
