//! Objects for unit tests.

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::GameServer;

/// A minimal server as a user would write it, with `changes` merged in.
pub fn server_with(name: &str, changes: Value) -> GameServer {
    let mut server = json!({
        "metadata": {"name": name, "namespace": "games", "uid": format!("uid-{name}")},
        "spec": {
            "ports": [{"name": "default", "containerPort": 7654, "protocol": "TCP"}],
            "template": {"spec": {"containers": [{"name": "game", "image": "game:1"}]}},
        },
    });
    json_patch::merge(&mut server, &changes);
    super::parse(server).unwrap()
}

/// A minimal server with its defaults.
pub fn server(name: &str) -> GameServer {
    let mut server = server_with(name, json!({}));
    server.apply_defaults();
    server
}

/// Makes a property test run the same cases every time.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
