//! Objects for unit tests.

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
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

const ODD_TEXT: [&str; 28] = [
    "",
    "-",
    ".",
    ",",
    "/",
    ":",
    "=",
    "%",
    "*",
    "@",
    "e",
    "0",
    "-1",
    "1e999",
    "99999999999999999999",
    "2147483647",
    "é",
    "\u{0}",
    " ",
    "\n",
    "\"",
    "{{",
    "}}",
    "[",
    "]",
    "&a ",
    "*a",
    "\u{feff}",
];

/// Up to three pieces to put in, each with its place and how much it replaces.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, &'static str)>> {
    prop::collection::vec((any::<Index>(), 0..4usize, select(&ODD_TEXT[..])), 1..4)
}

fn edited(text: &str, edits: &[(Index, usize, &str)]) -> String {
    let mut letters = Vec::from_iter(text.chars());
    for (place, length, piece) in edits {
        let start = place.index(letters.len() + 1);
        letters.splice(start..letters.len().min(start + length), piece.chars());
    }
    String::from_iter(letters)
}

/// One of `samples`, slightly spoilt.
pub fn mangled(samples: &'static [&'static str]) -> impl Strategy<Value = String> {
    (select(samples), edits()).prop_map(|(sample, edits)| edited(sample, &edits))
}

fn pointers(value: &Value, at: String) -> Vec<String> {
    let inner = match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key.replace('/', "~1"), value)).collect(),
        Value::Array(list) => list.iter().enumerate().map(|(index, value)| (index.to_string(), value)).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().flat_map(|(key, value)| pointers(value, format!("{at}/{key}"))).chain([at.clone()]).collect()
}

/// One of `samples`, with the text of one value spoilt, or an odd value in its place.
pub fn mangled_json(samples: Vec<Value>) -> impl Strategy<Value = Value> {
    let odd = json!([null, "", 0, -1, 65536, i32::MAX, i64::MAX, i64::MIN, 1e300, true, [], [null], {}]);
    let odd = select(odd.as_array().unwrap().clone());
    (select(samples), any::<Index>(), edits(), odd, prop::bool::weighted(0.8)).prop_map(
        |(mut sample, place, edits, odd, keeps_type)| {
            let pointer = place.get(&pointers(&sample, String::new())).clone();
            let value = sample.pointer_mut(&pointer).unwrap();
            *value = value.as_str().filter(|_| keeps_type).map_or(odd, |text| edited(text, &edits).into());
            sample
        },
    )
}
