//! Comparisons of JSON documents, in the terms of a JSON merge patch (RFC 7386).

use serde_json::{Map, Value};

use crate::api::{StringMap, TemplateMeta, keys};

/// The merge patch that turns `before` into `after`: an empty object if they are the same.
pub fn diff(before: &Value, after: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (before, after) else { return after.clone() };
    let removed = before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter_map(|(key, value)| match before.get(key) {
        Some(old) if old == value => None,
        Some(old) => Some((key.clone(), diff(old, value))),
        None => Some((key.clone(), value.clone())),
    });
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}

/// Whether `actual` has everything in `wanted`. It may have more fields; a `null` in `wanted` forbids one.
pub fn satisfies(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| satisfies(&actual[key], field)),
        (Value::Array(actual), Value::Array(wanted)) => {
            actual.len() == wanted.len() && actual.iter().zip(wanted).all(|(actual, wanted)| satisfies(actual, wanted))
        }
        _ => actual == wanted,
    }
}

/// Metadata that has the `wanted` keys, and lacks those that we put there before and want no more. One annotation,
/// read from `present`, lists our keys; so everyone else's are left alone.
pub fn managed_metadata(wanted: &TemplateMeta, present: &StringMap) -> Value {
    let earlier: Value =
        present.get(keys::MANAGED_KEYS).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
    let (mut metadata, mut managed) = (Value::Null, Value::Null);
    for (map, entries) in [("labels", &wanted.labels), ("annotations", &wanted.annotations)] {
        let removals = earlier[map].as_array().into_iter().flatten().filter_map(Value::as_str).map(|key| (key, None));
        metadata[map] =
            removals.chain(entries.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())))).collect();
        if !entries.is_empty() {
            managed[map] = entries.keys().map(String::as_str).collect();
        }
    }
    metadata["annotations"][keys::MANAGED_KEYS] = managed.is_object().then(|| managed.to_string()).into();
    metadata
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_holds_only_what_changed() {
        let before = json!({"same": 1, "gone": 2, "inner": {"same": 1, "list": [1]}});
        let after = json!({"same": 1, "new": 3, "inner": {"same": 1, "list": [1, 2]}});
        assert_eq!(diff(&before, &after), json!({"gone": null, "new": 3, "inner": {"list": [1, 2]}}));
    }

    #[test]
    fn added_fields_satisfy_but_added_items_do_not() {
        let wanted = json!({"ports": [{"port": 1}], "tls": null});
        assert!(satisfies(&json!({"ports": [{"port": 1, "protocol": "TCP"}], "type": "ClusterIP"}), &wanted));
        assert!(!satisfies(&json!({"ports": [{"port": 1}, {"port": 2}]}), &wanted));
        assert!(!satisfies(&json!({"ports": [{"port": 1}], "tls": []}), &wanted));
    }
}
