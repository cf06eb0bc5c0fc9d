//! The runner, and the vocabulary in which tests are written.

// The vocabulary is a library: a word is kept even while no test says it.
#![allow(dead_code, unused_imports)]

#[macro_use]
mod runner;

mod api_proxy;
mod network;
mod servers;
mod webhook;
mod world;

pub use runner::{Test, run};

/// Everything that a test usually needs.
pub mod prelude {
    pub use anyhow::{Context, Result, bail, ensure};
    pub use http::Method;
    pub use serde_json::{Value, json};
    pub use stadion_cluster::{
        Controller, GATEWAY, GATEWAY_DOMAIN, INGRESS_CLASS, PROXY_HTTP, PROXY_HTTPS, Run, eventually,
        eventually_within, game::Player, image, project, refusal_code, simulated,
    };

    pub use super::{
        api_proxy::{ApiProxy, ApiRequest, Fault},
        network::{Puppet, Reply, http, https},
        servers::{Object, Server, from_zero, merged},
        webhook::Webhook,
        world::World,
    };
}
