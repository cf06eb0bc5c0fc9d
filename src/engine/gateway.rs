//! How gRPC messages and errors look as JSON over HTTP, by grpc-gateway's rules.

use axum::{
    Json,
    extract::{FromRequest, Request},
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tonic::{Code, Status};

pub const MAX_REQUEST_BYTES: usize = 1024 * 1024;

pub struct Failure(pub Status);

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl Failure {
    pub fn invalid(message: impl ToString) -> Self {
        Self(Status::invalid_argument(message.to_string()))
    }

    pub fn http_status(&self) -> StatusCode {
        match self.0.code() {
            Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition => StatusCode::BAD_REQUEST,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = json!({"code": self.0.code() as i32, "message": self.0.message(), "details": []});
        (self.http_status(), Json(body)).into_response()
    }
}

/// A request's body: YAML if its Content-Type says so, and else JSON. An empty body is an empty object.
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, Failure> {
        crate::api::parse(Value::Object(self.0)).map_err(Failure::invalid)
    }
}

impl<S: Sync> FromRequest<S> for Fields {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let is_yaml =
            request.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/yaml"));
        let body = axum::body::to_bytes(request.into_body(), MAX_REQUEST_BYTES).await;
        let limit = MAX_REQUEST_BYTES / 1024;
        let body =
            body.map_err(|error| Failure::invalid(format_args!("body: {error}; at most {limit} KiB are read")))?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        let fields: Option<_> = match text {
            [] => None,
            _ if is_yaml => serde_saphyr::from_slice(text)
                .map_err(|error| Failure::invalid(format_args!("body: not a YAML map: {error}")))?,
            _ => serde_json::from_slice(text)
                .map_err(|error| Failure::invalid(format_args!("body: not a JSON object: {error}")))?,
        };
        Ok(Self(fields.unwrap_or_default()))
    }
}
