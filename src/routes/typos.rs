//! Keys that look like ours but are not.

use crate::api::{GameServer, Meta, Problems, keys};

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

pub fn misplaced_and_unknown_keys(server: &GameServer) -> Problems {
    let mut problems = Problems::default();
    for (map, entries, here, elsewhere, other_kind) in [
        ("annotations", server.annotations(), keys::ANNOTATIONS, keys::LABELS, "a label"),
        ("labels", server.labels(), keys::LABELS, keys::ANNOTATIONS, "an annotation"),
    ] {
        for key in entries.keys().filter(|key| !here.contains(&key.as_str())) {
            let Some((domain, name)) = key.split_once('/') else { continue };
            if !["octops.io", "stadion.dev"].iter().any(|ours| ours.eq_ignore_ascii_case(domain)) {
                continue;
            }
            let name_of = |key: &&'static str| key.split_once('/').unwrap_or_default().1;
            let suggestion =
                closest(name, here.iter().map(name_of)).and_then(|name| here.iter().find(|key| name_of(key) == name));
            let message = match suggestion {
                _ if elsewhere.contains(&key.as_str()) => format!("has no effect here; it must be {other_kind}"),
                Some(known) => format!("is not a known key; did you mean {known}?"),
                None => "is not a known key, and has no effect".into(),
            };
            problems.add(format_args!("metadata.{map}[{key}]"), message);
        }
    }
    problems
}
