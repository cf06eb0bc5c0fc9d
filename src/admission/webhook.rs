//! The AdmissionReview protocol.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, Surroundings, Verdict, pod_dry_run};
use crate::{api::Problem, engine::Sender};

/// The name of both webhook configurations.
pub const CONFIGURATION: &str = "stadion";
/// Two copies of the largest object that the API server takes, and some.
const LARGEST_REVIEW: usize = 7 << 20;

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
    object: Value,
    old_object: Option<Value>,
}

#[derive(Deserialize)]
struct GroupKind {
    group: String,
    kind: String,
}

type Shared = Arc<(Surroundings, Sender)>;

pub fn router(surroundings: Surroundings, sender: Sender) -> Router {
    let routes = Router::new().route("/mutate", post(mutate)).route("/validate", post(validate));
    routes.layer(DefaultBodyLimit::max(LARGEST_REVIEW)).with_state(Arc::new((surroundings, sender)))
}

fn answer(request: &Request, mut response: Value) -> Json<Value> {
    response["uid"] = json!(request.uid);
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

async fn mutate(Json(Review { request }): Json<Review>) -> Json<Value> {
    let defaulted =
        Kind::named(&request.kind.kind).and_then(|kind| kind.amend(&request.object, request.old_object.as_ref()));
    let patch = json_patch::diff(&request.object, defaulted.as_ref().unwrap_or(&request.object));
    answer(
        &request,
        json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(json!(patch).to_string().into())}),
    )
}

async fn validate(State(shared): State<Shared>, Json(Review { request }): Json<Review>) -> Json<Value> {
    let (surroundings, sender) = &*shared;
    let verdict = Kind::named(&request.kind.kind)
        .map(|kind| kind.review(&request.object, request.old_object.as_ref(), surroundings));
    let Verdict { mut errors, warnings, pod_template, .. } = verdict.unwrap_or_default();
    if let Some((field, template)) = pod_template.filter(|_| crate::api::names::is_dns_label(&request.namespace)) {
        errors.overrule(pod_dry_run::problems(sender, &request.namespace, field, template).await);
    }
    let warnings = Vec::from_iter(warnings.0.iter().map(Problem::to_string));
    let GroupKind { group, kind } = &request.kind;
    let status = (!errors.is_empty()).then(|| errors.as_status(group, kind, &request.object["metadata"]));
    answer(&request, json!({"allowed": errors.is_empty(), "warnings": warnings, "status": status}))
}
