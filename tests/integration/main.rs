//! Stadion against a real API server, real containers and a real proxy. `docs/testing.md` says how to add a test.

#[macro_use]
mod support;

mod cluster;
mod manifests;
mod sidecar;

fn main() -> std::process::ExitCode {
    support::run([cluster::tests(), manifests::tests(), sidecar::tests()].into_iter().flatten().collect())
}
