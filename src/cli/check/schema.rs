//! What the API server would check against a schema: names, types and ranges of fields.

use serde_json::{Value, json};

use crate::{admission::Verdict, routes::closest};

pub fn check_object(object: &Value, schema: &Value, verdict: &mut Verdict) {
    static METADATA: std::sync::LazyLock<Value> =
        std::sync::LazyLock::new(crate::api::crd::schema::<kube::core::ObjectMeta>);
    let mut walk = Walk { verdict, may_be_newer: false };
    walk.value(&object["metadata"], &METADATA, "metadata");
    let is_own = |(name, _): &(&String, &Value)| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str());
    let own_fields =
        object.as_object().into_iter().flatten().filter(is_own).map(|(name, value)| (name.clone(), value.clone()));
    walk.value(&own_fields.collect(), schema, "");
}

pub fn check_pod(template: &Value, schema: &Value, field: &str, verdict: &mut Verdict) {
    Walk { verdict, may_be_newer: true }.value(template, schema, field);
    // Optional in the schema, but not in a pod.
    for list in ["containers", "initContainers"] {
        for (index, container) in template["spec"][list].as_array().into_iter().flatten().enumerate() {
            if container.is_object() && [Value::Null, json!("")].contains(&container["image"]) {
                verdict.errors.add(format_args!("{field}.spec.{list}[{index}].image"), "is required");
            }
        }
    }
}

struct Walk<'a> {
    verdict: &'a mut Verdict,
    /// The cluster may know fields that this schema does not.
    may_be_newer: bool,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, schema: &Value, path: &str) {
        if let Some(complaint) = complaint(value, schema) {
            return self.verdict.errors.add(path, complaint);
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.value(item, &schema["items"], &format!("{path}[{index}]"));
        }
        let Value::Object(fields) = value else { return };
        let inner = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if value[name].is_null() {
                self.verdict.errors.add(inner(name), "is required");
            }
        }
        let Some(known) = schema["properties"].as_object() else {
            return fields.iter().for_each(|(key, field)| {
                self.value(field, &schema["additionalProperties"], &format!("{path}[{key}]"))
            });
        };
        for (name, field) in fields {
            match (known.get(name), || closest(name, known.keys().map(String::as_str))) {
                (Some(schema), _) => self.value(field, schema, &inner(name)),
                (None, _) if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                (None, suggest) => self.unknown_field(&inner(name), name, suggest()),
            }
        }
    }

    fn unknown_field(&mut self, path: &str, name: &str, suggestion: Option<&str>) {
        let is_slip = suggestion
            .is_some_and(|known| strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase()) <= 2);
        let hint =
            suggestion.map_or("check its spelling and indentation".into(), |known| format!("did you mean {known}?"));
        if self.may_be_newer && !is_slip {
            self.verdict.warnings.add(path, format_args!("is not a field here in Kubernetes 1.34; {hint}"));
        } else {
            self.verdict.errors.add(path, format_args!("is not a known field; {hint}"));
        }
    }
}

fn complaint(value: &Value, schema: &Value) -> Option<String> {
    let wanted = match schema["type"].as_str() {
        _ if value.is_null() => return None,
        Some("string") if value.is_number() || value.is_boolean() => "text; put it in quotes",
        Some("string") if !value.is_string() => "text",
        Some("integer") if !value.is_i64() && value.is_string() => "a whole number, with no quotes",
        Some("integer") if !value.is_i64() => "a whole number",
        Some("boolean") if !value.is_boolean() => "true or false, with no quotes",
        Some("array") if !value.is_array() => "a list",
        Some("object") if !value.is_object() => "a mapping",
        _ => "",
    };
    let (choices, number) = (schema["enum"].as_array(), value.as_f64());
    let passes = |bound: &str, is_past: fn(&f64, &f64) -> bool| {
        number.zip(schema[bound].as_f64()).is_some_and(|(n, b)| is_past(&n, &b))
    };
    if !wanted.is_empty() {
        Some(format!("must be {wanted}"))
    } else if let Some(choices) = choices.filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).filter(|choice| !choice.is_empty()).collect();
        Some(format!("{value} is not one of {}", choices.join(", ")))
    } else if passes("minimum", f64::lt) {
        Some(format!("must be at least {}", schema["minimum"]))
    } else if passes("maximum", f64::gt) {
        Some(format!("must be at most {}", schema["maximum"]))
    } else {
        None
    }
}
