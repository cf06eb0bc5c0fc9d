//! Allocation through each of its three doors, and under races and faults.

mod aggregated;
pub mod matchmaker;
mod races;
mod service;
mod sessions;

pub fn tests() -> Vec<crate::support::Test> {
    [aggregated::tests(), races::tests(), service::tests(), sessions::tests()].into_iter().flatten().collect()
}
