//! Compares templates by the servers that they make, not by how they are spelt.

use serde_json::{Map, Value, json};

use crate::api::{GameServerTemplate, Quantity, Scheduling, keys};

pub fn is_same(a: &GameServerTemplate, b: &GameServerTemplate) -> bool {
    a == b || canonical(a) == canonical(b)
}

/// The same for all templates that mean the same.
pub fn canonical(template: &GameServerTemplate) -> Value {
    let mut template = template.clone();
    template.metadata.annotations.remove(keys::SDK_VERSION);
    template.spec.apply_defaults();
    // The Fleet's own field overrides this one.
    template.spec.scheduling = Scheduling::default();
    let mut template = json!(template);
    simplify("", &mut template["spec"]["template"]);
    template
}

/// Maps whose keys are the user's own, and in which an empty value counts.
const FREE_FORM: &[&str] = &["labels", "annotations", "matchLabels", "nodeSelector", "options", "volumeAttributes"];

/// Simplifies the part of a pod template that lies under the field `name`.
fn simplify(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| simplify(name, item)),
        Value::Object(_) if FREE_FORM.contains(&name) => {}
        Value::Object(fields) if matches!(name, "requests" | "limits" | "overhead") => {
            fields.values_mut().for_each(spell_quantity);
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(field, value)| simplify(field, value));
            let pull_policy = default_pull_policy(fields);
            fields.retain(|field, value| {
                !(is_unset(field, value)
                    || is_default(name, field, value)
                    || field == "imagePullPolicy" && value == pull_policy)
            });
        }
        _ if matches!(name, "sizeLimit" | "divisor") => spell_quantity(value),
        _ => {}
    }
}

fn spell_quantity(value: &mut Value) {
    if let Ok(Quantity(billionths)) = Quantity::from_json(value) {
        *value = json!(format!("{billionths}n"));
    }
}

/// Whether Kubernetes reads the value as it would an absent field. It tells `runAsUser: 0` from none, for one.
fn is_unset(field: &str, value: &Value) -> bool {
    match field {
        "labelSelector" | "namespaceSelector" | "selector" | "storageClassName" => false,
        "hostNetwork" | "hostPID" | "hostIPC" | "stdin" | "stdinOnce" | "tty" | "readOnly" | "optional"
        | "privileged" => value == false,
        "hostPort"
        | "initialDelaySeconds"
        | "timeoutSeconds"
        | "periodSeconds"
        | "successThreshold"
        | "failureThreshold" => value == 0,
        "divisor" => value == "0n" || value == "1000000000n",
        _ => value == "" || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty),
    }
}

/// Whether the API server would fill in the same value.
fn is_default(parent: &str, field: &str, value: &Value) -> bool {
    match (parent, field) {
        ("spec", "dnsPolicy") => value == "ClusterFirst",
        ("spec", "schedulerName") => value == "default-scheduler",
        ("spec", "terminationGracePeriodSeconds") => value == 30,
        ("spec", "enableServiceLinks") => value == true,
        ("ports", "protocol") => value == "TCP",
        ("httpGet", "scheme") => value == "HTTP",
        ("httpGet", "path") => value == "/",
        ("fieldRef", "apiVersion") => value == "v1",
        ("tolerations", "operator") => value == "Equal",
        (_, "terminationMessagePath") => value == "/dev/termination-log",
        (_, "terminationMessagePolicy") => value == "File",
        (_, "timeoutSeconds" | "successThreshold") => value == 1,
        (_, "periodSeconds") => value == 10,
        (_, "failureThreshold") => value == 3,
        (_, "defaultMode") => value == 0o644,
        _ => false,
    }
}

fn default_pull_policy(container: &Map<String, Value>) -> &'static str {
    let image = container.get("image").and_then(Value::as_str).unwrap_or_default();
    let (name, digest) = image.split_once('@').unzip();
    let tag = name.unwrap_or(image).rsplit('/').next().and_then(|last| Some(last.split_once(':')?.1));
    if tag == Some("latest") || tag.or(digest).is_none() { "Always" } else { "IfNotPresent" }
}

pub fn digest(template: &GameServerTemplate) -> String {
    crate::api::names::digest(&canonical(template).to_string(), 12)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::parse;

    fn template(pod: Value, container: Value) -> GameServerTemplate {
        let (mut game, mut spec) = (json!({"name": "game", "image": "host:5000/game:1"}), pod);
        json_patch::merge(&mut game, &container);
        spec["containers"] = json!([game]);
        parse(json!({"spec": {"ports": [{"containerPort": 7654}], "template": {"spec": spec}}})).unwrap()
    }

    #[test]
    fn what_go_makes_of_a_template_means_the_same() {
        let written = template(
            json!({"hostNetwork": false, "tolerations": []}),
            json!({
                "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
                "env": [{"name": "A", "value": ""}, {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
            }),
        );
        let stored = json!({
            "metadata": {"creationTimestamp": null, "annotations": {"agones.dev/sdk-version": "1.56.0"}},
            "spec": {
                "container": "game", "scheduling": "Distributed", "players": null, "eviction": {"safe": "Never"},
                "health": {"periodSeconds": 5}, "sdkServer": {}, "immutableReplicas": 1,
                "ports": [{"containerPort": 7654, "portPolicy": "Dynamic", "protocol": "UDP", "range": "default"}],
                "template": {"metadata": {"creationTimestamp": null}, "spec": {"dnsPolicy": "ClusterFirst", "containers": [{
                    "name": "game", "image": "host:5000/game:1", "imagePullPolicy": "IfNotPresent",
                    "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {}},
                    "env": [{"name": "A"}, {"name": "B", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "0"}}}],
                }]}},
            },
        });
        assert_eq!(canonical(&written), canonical(&serde_json::from_value(stored).unwrap()));
    }

    #[test]
    fn an_empty_value_that_has_an_effect_is_a_change() {
        let affinity =
            |term| json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
        let plain = template(json!({}), json!({}));
        for changed in [
            template(json!({"automountServiceAccountToken": false}), json!({})),
            template(json!({"terminationGracePeriodSeconds": 0}), json!({})),
            template(json!({"nodeSelector": {"games": ""}}), json!({})),
            template(json!({}), json!({"securityContext": {"runAsUser": 0}})),
            template(json!({}), json!({"args": [""]})),
            template(json!({}), json!({"imagePullPolicy": "Always"})),
            template(json!({}), json!({"resources": {"requests": {"cpu": 0}}})),
        ] {
            assert!(!is_same(&plain, &changed), "{}", changed.spec.template.as_str());
        }
        let [none, all] = [json!({}), json!({"labelSelector": {}})].map(|term| template(affinity(term), json!({})));
        assert!(!is_same(&none, &all));
    }
}
