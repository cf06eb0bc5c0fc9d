//! The SDK over gRPC.

use axum::{Router, body::Body, routing::any};
use tonic::service::Routes;

use super::{
    proto::{beta, stable},
    sdk::{Sdk, player_tracking},
};
use crate::engine::gateway::MAX_REQUEST_BYTES;

pub fn router(sdk: Sdk) -> Router {
    Routes::new(stable::sdk_server::SdkServer::new(sdk.clone()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(beta::sdk_server::SdkServer::new(sdk).max_decoding_message_size(MAX_REQUEST_BYTES))
        .into_axum_router()
        .route("/agones.dev.sdk.alpha.SDK/{method}", any(async || player_tracking().into_http::<Body>()))
}
