//! Allocation through each of its three doors, and under races and faults.

pub mod aggregated;
pub mod matchmaker;
mod races;
mod service;
mod sessions;
mod waiting;

pub fn tests() -> Vec<crate::support::Test> {
    [aggregated::tests(), races::tests(), service::tests(), sessions::tests(), waiting::tests()]
        .into_iter()
        .flatten()
        .collect()
}
