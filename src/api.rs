//! Resource types, keys, defaults and validation. Nothing here does I/O.

mod access;
mod allocation_policy;
mod amount;
mod autoscaler;
mod availability;
mod clock;
pub mod crd;
mod defaults;
mod duration;
mod failure;
mod fleet;
mod game_server;
pub mod keys;
pub mod limits;
mod listening;
mod match_limits;
mod matches;
mod meta;
pub mod names;
mod operations;
mod pod;
mod pod_template;
mod problem;
mod quantity;
mod raw_json;
mod set;
mod size;
mod state;
mod text_enum;
mod validation;

pub use access::{LONGEST_TICKET, ROOM_NAMES, Room, Rooms, ticket_lifetime_in};
pub use allocation_policy::{ConnectionInfo, GameServerAllocationPolicy};
pub use amount::Amount;
pub use autoscaler::*;
pub use availability::{Availability, Footing, Hindrance};
pub use clock::now;
pub use duration::parse_duration;
pub use failure::*;
pub use fleet::*;
pub use game_server::*;
pub use k8s_openapi::jiff::{SignedDuration, Timestamp};
pub use listening::{AFTER_ALLOCATION, NotListening};
pub use match_limits::{Gauge, Limit, Limits};
pub use matches::Match;
pub(crate) use meta::resource;
pub use meta::{LeanMeta, Meta, StringMap};
pub use operations::*;
pub use pod::*;
pub use pod_template::*;
pub use problem::{Problem, Problems, failure_status, parse};
pub use quantity::Quantity;
pub use raw_json::{RawJson, remove_nulls};
pub use set::*;
pub use size::Size;
pub use state::State;
pub(crate) use text_enum::text_enum;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Go clients write `null` for an empty list or map.
fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + serde::Deserialize<'de>,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
pub mod fixtures;
