//! Counts this process's requests to the API server.

use std::{sync::LazyLock, time::Duration};

use http::Method;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = [(&'static str, String); 2];

static OUTCOMES: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static DURATIONS: LazyLock<Family<Labels, Histogram>> =
    LazyLock::new(|| Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.002, 2.0, 13))));

/// `status` is an HTTP status, or `<error>` for a time-out, a broken connection or a server error.
pub(super) fn count(method: &Method, path: &str, status: String, took: Duration) {
    let segments = Vec::from_iter(path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 }));
    let resource = if let ["namespaces", _, resource, ..] | [resource, ..] = segments[..] { resource } else { "other" };
    OUTCOMES.get_or_create(&[("verb", method.to_string()), ("status_code", status)]).inc();
    DURATIONS.get_or_create(&[("verb", method.to_string()), ("endpoint", resource.into())]).observe(took.as_secs_f64());
}

pub fn register(registry: &mut Registry) {
    registry.register("agones_k8s_client_http_request", "Requests to the API server, watches aside", OUTCOMES.clone());
    registry.register("agones_k8s_client_http_request_duration_seconds", "How long they took", DURATIONS.clone());
}
