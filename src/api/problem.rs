use std::{collections::HashSet, fmt};

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Something wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A path as Kubernetes writes it: `spec.ports[0].name`, `metadata.annotations[example.com/key]`.
    pub field: String,
    pub message: String,
}

impl Problem {
    /// As one of the `details.causes` of a Status.
    fn as_cause(&self) -> Value {
        // Every check words the same kind of problem in the same way.
        let kinds = [
            ("is required", "FieldValueRequired"),
            ("Required value", "FieldValueRequired"),
            ("cannot be set", "FieldValueForbidden"),
            ("cannot be removed; supported values", "FieldValueNotSupported"),
            ("must be at most 63 characters", "FieldValueTooLong"),
        ];
        let kind = kinds.into_iter().find(|(start, _)| self.message.starts_with(start));
        let reason = kind.map_or("FieldValueInvalid", |(_, kind)| kind);
        serde_json::json!({"reason": reason, "field": self.field, "message": self.message})
    }

    /// The field, spelt so that `a[b]` equals `a.b`.
    pub fn path(&self) -> String {
        self.field.replace('[', ".").replace(']', "")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Every problem found in one object, so that a user can fix them all at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(&mut self, field: impl fmt::Display, message: impl fmt::Display) {
        self.0.push(Problem { field: field.to_string(), message: message.to_string() });
    }

    /// Adds the message of a failed check.
    pub fn check(&mut self, field: impl fmt::Display, result: Result<(), impl fmt::Display>) {
        if let Err(message) = result {
            self.add(field, message);
        }
    }

    /// Adds the problems of the part of this object that lies at `path`.
    pub fn nest(&mut self, path: &str, part: Problems) {
        for problem in part.0 {
            self.add(format_args!("{path}.{}", problem.field), problem.message);
        }
    }

    /// Adds what a second check found, but for fields that already have a problem.
    pub fn merge(&mut self, others: Problems) {
        let known: HashSet<_> = self.0.iter().map(Problem::path).collect();
        self.0.extend(others.0.into_iter().filter(|problem| !known.contains(&problem.path())));
    }

    /// Adds what a better judge found, in place of ours on the same fields or on their direct members.
    pub fn overrule(&mut self, others: Problems) {
        let judged: HashSet<_> = others.0.iter().map(|problem| problem.field.as_str()).collect();
        let is_judged = |field: &str| {
            judged.contains(field)
                || field.rsplit_once('[').is_some_and(|(map, key)| key.ends_with(']') && judged.contains(map))
        };
        self.0.retain(|problem| !is_judged(&problem.field));
        self.0.extend(others.0);
    }

    /// The 422 with which Kubernetes refuses the object that has this metadata.
    pub fn as_status(&self, group: &str, kind: &str, metadata: &Value) -> Value {
        let name = metadata["name"].as_str().unwrap_or_default();
        let causes = Vec::from_iter(self.0.iter().map(Problem::as_cause));
        let mut status = failure_status(422, "Invalid", &format!("{kind}.{group} {name:?} is invalid: {self}"));
        status["details"] = serde_json::json!({"name": name, "group": group, "kind": kind, "causes": causes});
        status
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
    }
}

/// The body with which Kubernetes refuses a request.
pub fn failure_status(code: u16, reason: &str, message: &str) -> Value {
    serde_json::json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message,
    })
}

/// Reads what a user wrote, naming the field that does not fit.
pub fn parse<T: DeserializeOwned>(mut value: Value) -> Result<T, Problem> {
    super::remove_nulls(&mut value);
    serde_path_to_error::deserialize(value)
        .map_err(|error| Problem { field: error.path().to_string(), message: error.inner().to_string() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cause_has_kubernetes_word_for_its_kind() {
        let mut server = crate::api::fixtures::server(&"a".repeat(64));
        (server.spec.ports[0].container_port, server.spec.ports[0].host_port) = (0, 1);
        let kinds = Vec::from_iter(server.validate().0.iter().map(|problem| problem.as_cause()["reason"].take()));
        assert_eq!(kinds, ["FieldValueTooLong", "FieldValueForbidden", "FieldValueRequired"]);
    }
}
