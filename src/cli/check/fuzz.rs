//! Spoilt input for the parsers that users can reach. `PROPTEST_CASES` makes a longer run.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{
        FleetAutoscaler, Quantity,
        fixtures::{mangled, mangled_json, seeded},
    },
    engine::server::Address,
    gameserver::PortRange,
};

/// Every example, and one server with the settings that they lack.
fn objects() -> Vec<Value> {
    let files =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap().map(|entry| entry.unwrap().path());
    let mut files = Vec::from_iter(files.filter(|file| file.is_file()));
    files.sort();
    let documents = files.iter().flat_map(|file| document::parse(&fs::read(file).unwrap()).ok().unwrap());
    let annotations = json!({
        "octops.io/gameserver-ingress-mode": "path", "octops.io/gameserver-ingress-fqdn": "a.test,b.test",
        "octops-a.test/b": r#"{{ range 3 }}{{ printf "%s-%4d" $.Name $.Port | len }}{{ end }}"#,
        "octops-traefik.ingress.kubernetes.io/router.middlewares": "default-a@kubernetescrd",
        "octops-nginx.ingress.kubernetes.io/auth-url": "http://a.default.svc:80/a",
        "stadion.dev/url-template": "wss://{{ .Host }}:8443{{ .Path }}", "stadion.dev/route-port": "default", "stadion.dev/probe-path": "/a",
    });
    let server = json!(api::fixtures::server_with("a", json!({"metadata": {"annotations": annotations}})));
    let server = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": server["metadata"], "spec": server["spec"]});
    documents.map(|document| document.value).chain(vec![server; 5]).collect()
}

const FILES: [&str; 2] = [
    "kind: List\nitems:\n- &a {kind: A, b: [1, 'c']}\n- *a\n---\nkind: |\n  B\n",
    r#"{"kind": "A", "b": [{"c": 1.5}]}"#,
];
const WORDS: [&str; 8] = ["1.5Gi", "100m", "12e-3", "7000-8000", "extra=1-65535", ":8080", "[::1]:80", "25%"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 8 * seeded().cases, ..seeded() })]

    #[test]
    fn what_passes_review_is_complete_after_one_round_of_defaults(object in mangled_json(objects())) {
        aggregated::check(&object);
        let Some(kind) = object["kind"].as_str().and_then(Kind::named) else { return Ok(()) };
        if kind.review(&object, None, &Surroundings::default()).errors.is_empty() {
            let complete = kind.with_defaults(&object).unwrap();
            prop_assert_eq!(kind.with_defaults(&complete).ok(), Some(complete.clone()));
            prop_assert!(kind.review(&complete, Some(&object), &Surroundings::default()).errors.is_empty());
        }
        let schedule = api::parse::<FleetAutoscaler>(object).ok().and_then(|autoscaler| autoscaler.spec.policy.schedule);
        schedule.and_then(|schedule| schedule.timetable().ok()).map(|timetable| timetable.is_active(api::now()));
    }

    #[test]
    fn a_file_gives_documents_or_a_line_within_it(text in mangled(&FILES)) {
        let lines = match document::parse(text.as_bytes()) {
            Ok(documents) => documents.iter().map(|document| document.line_of(".b.0")).collect(),
            Err(error) => Vec::from_iter(error.line),
        };
        prop_assert!(lines.iter().all(|line| *line as usize <= text.lines().count() + 1));
    }

    #[test]
    fn a_word_is_read_or_refused_without_a_panic(text in mangled(&WORDS)) {
        _ = (text.parse::<PortRange>(), text.parse::<Address>());
        prop_assert_eq!(Quantity::from_json(&json!(text)).ok(), text.parse().ok());
    }
}
