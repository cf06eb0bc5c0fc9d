//! Agones' allocator service, over gRPC and REST.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    middleware::map_response,
    response::Response,
    routing::{any, post},
};
use tonic::{Code, Status};

use super::{
    Allocator, Refusal,
    proto::{
        AllocationRequest, AllocationResponse,
        allocation_service_server::{AllocationService, AllocationServiceServer},
    },
    request::{Spec, drop_harmless},
    thundernetes,
};
use crate::{
    api::Problems,
    engine::gateway::{Failure, Fields, MAX_REQUEST_BYTES},
};

/// As a GameServerAllocation has them, and as this service does.
const FIELD_NAMES: [(&str, &str); 3] = [
    ("selectors", "gameServerSelectors"),
    ("preferred", "preferredGameServerSelectors"),
    ("required", "requiredGameServerSelector"),
];

pub fn router(allocator: Arc<Allocator>) -> Router {
    let grpc = AllocationServiceServer::from_arc(allocator.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    Router::new()
        .route_service("/allocation.AllocationService/{method}", grpc)
        .route_layer(map_response(blame_the_request))
        .route("/gameserverallocation", post(rest))
        .route("/api/v1/allocate", any(thundernetes::allocate))
        .with_state(allocator)
}

/// tonic calls a message that is too large OutOfRange, and one that it cannot decode Internal. We use neither code.
async fn blame_the_request(mut response: Response) -> Response {
    let code = Status::from_header_map(response.headers()).map(|status| status.code());
    if matches!(code, Some(Code::OutOfRange | Code::Internal)) {
        response.headers_mut().insert(Status::GRPC_STATUS, (Code::InvalidArgument as i32).into());
    }
    response
}

async fn rest(State(allocator): State<Arc<Allocator>>, mut body: Fields) -> Result<Json<AllocationResponse>, Failure> {
    drop_harmless(&mut body.0, &["namespace", "scheduling"]);
    for (ours, theirs) in FIELD_NAMES {
        if let Some(selectors) = (!body.0.contains_key(theirs)).then(|| body.0.remove(ours)).flatten() {
            body.0.insert(theirs.into(), selectors);
        }
    }
    Ok(Json(answer(&allocator, body.parse()?).await?))
}

#[tonic::async_trait]
impl AllocationService for Allocator {
    async fn allocate(
        &self,
        request: tonic::Request<AllocationRequest>,
    ) -> tonic::Result<tonic::Response<AllocationResponse>> {
        answer(self, request.into_inner()).await.map(tonic::Response::new)
    }
}

async fn answer(allocator: &Allocator, message: AllocationRequest) -> tonic::Result<AllocationResponse> {
    let namespace = message.namespace.clone();
    let request = Spec::try_from(message).map_err(Problems::from).and_then(|spec| spec.into_request(&namespace));
    match allocator.allocate_anywhere(request.map_err(in_protocol_terms)?).await {
        Ok(grant) => Ok(grant.into()),
        Err(refusal @ Refusal::NoneLeft(_)) => Err(Status::new(allocator.none_left, refusal.to_string())),
        Err(refusal) => Err(refusal.into()),
    }
}

/// The code that REST clients see as this HTTP status.
pub fn code_for(status: &str) -> Result<Code, &'static str> {
    use Code::*;
    let codes = [
        InvalidArgument,
        PermissionDenied,
        NotFound,
        Aborted,
        ResourceExhausted,
        Unknown,
        Unimplemented,
        Unavailable,
        DeadlineExceeded,
    ];
    let found = codes.into_iter().find(|code| Failure(Status::new(*code, "")).http_status().as_str() == status);
    found.ok_or("must be 400, 403, 404, 409, 429, 500, 501, 503 or 504")
}

fn in_protocol_terms(mut problems: Problems) -> Refusal {
    for problem in &mut problems.0 {
        if let Some((ours, theirs)) = FIELD_NAMES.iter().find(|(ours, _)| problem.field.starts_with(ours)) {
            problem.field.replace_range(..ours.len(), theirs);
        }
    }
    Refusal::Invalid(problems)
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::NoneLeft(_) | Refusal::Overloaded | Refusal::TooManyWaiting(_) => Code::ResourceExhausted,
            Refusal::Contention => Code::Aborted,
            Refusal::Invalid(_) => Code::InvalidArgument,
            Refusal::Unavailable(_) => Code::Unavailable,
        };
        // The message travels in a header, and clients drop a reply whose headers are large.
        let message = refusal.to_string();
        Self::new(code, &message[..message.floor_char_boundary(2048)])
    }
}
