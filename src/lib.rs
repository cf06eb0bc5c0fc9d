//! Stadion runs dedicated game servers on Kubernetes and gives each its own URL.

pub mod admission;
pub mod allocation;
pub mod api;
pub mod autoscaler;
pub mod cli;
pub mod engine;
pub mod failures;
pub mod fleet;
pub mod gameserver;
pub mod gameserverset;
pub mod metrics;
pub mod ping;
mod router;
pub mod routes;
pub mod sidecar;
mod tickets;
