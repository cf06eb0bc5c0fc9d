//! The controller's own HTTP endpoints, for the kubelet.

use std::time::Duration;

use axum::{Router, routing::get};
use futures::FutureExt;
use http::StatusCode;

use crate::engine::Running;

/// `/readyz` succeeds once `started` has ended.
pub fn health(
    controllers: &[Box<dyn Running>],
    stall_limit: Duration,
    started: impl Future<Output = ()> + Send + 'static,
) -> Router {
    let queues: Vec<_> = controllers.iter().map(|controller| controller.queue().clone()).collect();
    let started = started.shared();
    let answer = |is_well, otherwise| {
        if is_well { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
    };
    let is_moving = move || queues.iter().all(|queue| queue.stalled_for() < stall_limit);
    Router::new()
        .route("/healthz", get(async move || answer(is_moving(), "a queue is stuck")))
        .route("/readyz", get(async move || answer(started.now_or_never().is_some(), "still starting")))
}
