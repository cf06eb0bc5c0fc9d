//! Hands servers to matchmakers. Every replica does so, from its own cache.
//!
//! ```text
//! aggregated ---.                         .- candidates: which server
//! service ------+-> Request -> Allocator -+- writer: one conditional write for all who chose it
//! thundernetes -+                         +- sessions: one server for each session id
//! rooms --------'                         '- waitlist, demand: who waits, and for which Fleet
//! ```

mod actions;
pub mod aggregated;
mod allocator;
mod board;
mod builds;
mod candidates;
mod cleanup;
mod demand;
mod invitation;
pub mod proto;
mod recheck;
pub mod regions;
mod request;
pub mod rooms;
mod selector;
pub mod service;
mod sessions;
mod shortage;
mod thundernetes;
pub mod trust;
mod waitlist;
mod writer;

pub use allocator::{Allocator, Outcome, Refusal};
pub use cleanup::EndSessions;

use crate::engine::server::{Address, Limits};

/// With room for every request that may wait, beside the others.
pub const PORT_LIMITS: Limits = Limits { connections: 6144, requests: 4096, ..Limits::API };

#[derive(Clone, Debug, clap::Args)]
#[group(id = "allocation")]
pub struct Options {
    /// Where GameServerAllocations are served to the API server [default: nowhere]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "companion")]
    pub allocation_api_addrs: Option<Address>,
    /// Where the allocator service is served: gRPC, REST and Thundernetes' API [default: nowhere]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "companion")]
    pub allocator_addrs: Option<Address>,
    /// Where the router asks for open rooms [default: nowhere]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "companion")]
    pub rooms_addrs: Option<Address>,
    /// The HTTP status, and so the gRPC code, with which that service says that no server is left
    #[arg(long = "http-unallocated-status-code", value_name = "STATUS", default_value = "429", value_parser = service::code_for)]
    pub none_left: tonic::Code,
    /// How long another cluster's allocator may take to answer, before it is taken for down
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    pub remote_allocation_timeout: humantime::Duration,
    /// Let clients of the allocator service in without a certificate
    #[arg(long, num_args = 0..=1, default_value = "false", default_missing_value = "true", require_equals = true, value_name = "BOOL")]
    pub disable_mtls: Option<bool>,
    /// Serve the allocator service in plain text, to anyone who can reach it
    #[arg(long, num_args = 0..=1, default_value = "false", default_missing_value = "true", require_equals = true, value_name = "BOOL")]
    pub disable_tls: Option<bool>,
}

impl Options {
    pub fn is_served(&self) -> bool {
        self.allocation_api_addrs.is_some() || self.allocator_addrs.is_some() || self.rooms_addrs.is_some()
    }
}
