//! The sidecar: alone, against the API server, and in a pod.

mod gsdk;
mod local;
mod official;
pub mod process;
mod stored;

pub fn tests() -> Vec<crate::support::Test> {
    [local::tests(), stored::tests(), gsdk::tests(), official::tests()].into_iter().flatten().collect()
}
