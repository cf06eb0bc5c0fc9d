//! Stadion against a real API server, real containers and a real proxy. `docs/testing.md` says how to add a test.

#[macro_use]
mod support;

mod admission;
mod adoption;
mod allocation;
mod autoscalers;
mod availability;
mod check;
mod cluster;
mod companion;
mod docs;
mod evidence;
mod examples;
mod failures;
mod faults;
mod fleets;
mod healing;
mod hosts;
mod install;
mod isolation;
mod lifecycle;
mod limits;
mod manifests;
mod matches;
mod metrics;
mod operations;
mod ports;
mod regions;
mod router;
mod routes;
mod security;
mod sets;
mod sidecar;
mod startup;
mod status;
mod takeover;
mod traffic;
mod tutorial;
mod upgrade;

fn main() -> std::process::ExitCode {
    let topics = [
        admission::tests(),
        allocation::tests(),
        check::tests(),
        autoscalers::tests(),
        availability::tests(),
        cluster::tests(),
        companion::tests(),
        evidence::tests(),
        examples::tests(),
        limits::tests(),
        failures::tests(),
        faults::tests(),
        fleets::tests(),
        healing::tests(),
        hosts::tests(),
        install::tests(),
        isolation::tests(),
        matches::tests(),
        lifecycle::tests(),
        manifests::tests(),
        adoption::tests(),
        operations::tests(),
        status::tests(),
        metrics::tests(),
        docs::tests(),
        ports::tests(),
        regions::tests(),
        router::marks::tests(),
        router::proxying::tests(),
        router::rooms::tests(),
        router::tickets::tests(),
        routes::tests(),
        security::tests(),
        sets::tests(),
        sidecar::tests(),
        startup::tests(),
        takeover::tests(),
        traffic::tests(),
        tutorial::tests(),
        upgrade::tests(),
    ];
    support::run(topics.into_iter().flatten().collect())
}
