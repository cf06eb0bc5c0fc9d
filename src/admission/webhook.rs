//! The AdmissionReview protocol.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use http::StatusCode;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Kind, Surroundings, Verdict, pod_dry_run};
use crate::{
    api::Problem,
    engine::{Limiter, Sender},
};

/// The name of both webhook configurations.
pub const CONFIGURATION: &str = "stadion";
/// Two copies of the largest object that the API server takes, and some.
pub const LARGEST_REVIEW: usize = 7 << 20;

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: GroupKind,
    #[serde(default)]
    namespace: String,
    object: Box<RawValue>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct GroupKind {
    group: String,
    kind: String,
}

/// The kind, the object and the one that it replaces.
type Parsed = (Kind, Value, Option<Value>);

impl Request {
    /// `None` if this is not ours to judge.
    fn parse(&self) -> Option<Result<Parsed, Problem>> {
        let old = self.old_object.as_ref().map(|old| serde_json::from_str(old.get())).transpose();
        let kind = Kind::named(&self.kind.kind)?;
        match serde_json::from_str(self.object.get()) {
            Ok(object) => Some(Ok((kind, object, old.ok().flatten()))),
            // One that got in must stay open to repair and deletion.
            Err(_) if old.is_err() => None,
            Err(error) => Some(Err(Problem { field: "spec".into(), message: format!("cannot be read: {error}") })),
        }
    }
}

struct Shared {
    surroundings: Surroundings,
    sender: Sender,
    threads: Limiter,
}

pub fn router(surroundings: Surroundings, sender: Sender) -> Router {
    let routes = Router::new().route("/mutate", post(mutate)).route("/validate", post(validate));
    let shared = Shared { surroundings, sender, threads: Limiter::new(2, 1) };
    routes.layer(DefaultBodyLimit::max(LARGEST_REVIEW)).with_state(Arc::new(shared))
}

type Answer = Result<Json<Value>, StatusCode>;

fn answer(request: &Request, mut response: Value) -> Json<Value> {
    response["uid"] = json!(request.uid);
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

async fn mutate(State(shared): State<Arc<Shared>>, Json(Review { request }): Json<Review>) -> Answer {
    let threads = shared.threads.of(&request.namespace);
    let amend = move || {
        let amended =
            |(kind, object, old): Parsed| Some(json_patch::diff(&object, &kind.amend(&object, old.as_ref())?));
        let patch = request.parse().and_then(Result::ok).and_then(amended).unwrap_or_default();
        answer(
            &request,
            json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(json!(patch).to_string().into())}),
        )
    };
    threads.compute(amend).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn validate(State(shared): State<Arc<Shared>>, Json(Review { request }): Json<Review>) -> Answer {
    let (threads, context) = (shared.threads.of(&request.namespace), shared.clone());
    let review = move || match request.parse() {
        Some(Ok((kind, mut object, old))) => {
            (kind.review(&object, old.as_ref(), &context.surroundings), object["metadata"].take(), request)
        }
        Some(Err(problem)) => (Verdict { errors: problem.into(), ..Default::default() }, Value::Null, request),
        None => (Verdict::default(), Value::Null, request),
    };
    let (Verdict { mut errors, warnings, pod_template, .. }, metadata, request) =
        threads.compute(review).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    if let Some((field, template)) = pod_template.filter(|_| crate::api::names::is_dns_label(&request.namespace)) {
        errors.overrule(pod_dry_run::problems(&shared.sender, &request.namespace, field, template).await);
    }
    let warnings = Vec::from_iter(warnings.0.iter().map(Problem::to_string));
    let GroupKind { group, kind } = &request.kind;
    let status = (!errors.is_empty()).then(|| errors.as_status(group, kind, &metadata));
    Ok(answer(&request, json!({"allowed": errors.is_empty(), "warnings": warnings, "status": status})))
}
