//! The CustomResourceDefinitions, generated from the Rust types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    Fleet, FleetAutoscaler, GameServer, GameServerAllocationPolicy, GameServerFailure, GameServerSet, Meta, keys,
};

pub fn all() -> Vec<Value> {
    vec![
        game_server(),
        scalable::<GameServerSet>(&["gss", "gsset"]),
        scalable::<Fleet>(&["flt"]),
        autoscaler(),
        failure(),
        allocation_policy(),
    ]
}

fn game_server() -> Value {
    let wide = |name: &str, path: String| json!({"name": name, "type": "string", "jsonPath": path, "priority": 1});
    let version = json!({
        "additionalPrinterColumns": [
            column("State", "string", ".status.state"),
            column("Address", "string", ".status.address"),
            column("Port", "string", ".status.ports[0].port"),
            column("Node", "string", ".status.nodeName"),
            age(),
            wide("URL", in_map("annotations", keys::URL)),
            wide("Routable", in_map("labels", keys::ROUTABLE)),
            wide("Connections", in_map("annotations", keys::CONNECTIONS)),
            wide("Ops-State", in_map("labels", keys::OPS_STATE)),
        ],
        "selectableFields": [{"jsonPath": ".status.state"}, {"jsonPath": ".status.nodeName"}],
        // No status subresource: one write can then change labels and state together.
        "subresources": {
            "scale": {"specReplicasPath": ".spec.immutableReplicas", "statusReplicasPath": ".status.immutableReplicas"},
        },
    });
    let mut crd = definition::<GameServer>(&["gs"], version);
    // Agones' webhook adds these as nulls after the API server has dropped nulls. Agones could create no server.
    let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    for field in ["addresses", "ports", "reservedUntil", "players"] {
        status["properties"][field]["nullable"] = json!(true);
    }
    crd
}

fn autoscaler() -> Value {
    let version = json!({
        "additionalPrinterColumns": [
            column("Fleet", "string", ".spec.fleetName"),
            column("Policy", "string", ".spec.policy.type"),
            column("Desired", "integer", ".status.desiredReplicas"),
            column("Able", "boolean", ".status.ableToScale"),
            age(),
        ],
        "subresources": {"status": {}},
    });
    definition::<FleetAutoscaler>(&["fas"], version)
}

fn allocation_policy() -> Value {
    let columns = [
        column("Cluster", "string", ".spec.connectionInfo.clusterName"),
        column("Priority", "integer", ".spec.priority"),
        column("Weight", "integer", ".spec.weight"),
        age(),
    ];
    definition::<GameServerAllocationPolicy>(&["gsap"], json!({"additionalPrinterColumns": columns}))
}

fn failure() -> Value {
    let columns = [
        column("Server", "string", &in_map("labels", keys::SERVER)),
        column("Cause", "string", ".cause"),
        column("Exit", "integer", ".exitCode"),
        age(),
    ];
    definition::<GameServerFailure>(&["gsf"], json!({"additionalPrinterColumns": columns}))
}

fn scalable<K: Meta + JsonSchema>(short_names: &[&str]) -> Value {
    let version = json!({
        "additionalPrinterColumns": [
            column("Scheduling", "string", ".spec.scheduling"),
            column("Desired", "integer", ".spec.replicas"),
            column("Current", "integer", ".status.replicas"),
            column("Allocated", "integer", ".status.allocatedReplicas"),
            column("Ready", "integer", ".status.readyReplicas"),
            age(),
            {"name": "Routable", "type": "integer", "jsonPath": ".status.routableReplicas", "priority": 1},
        ],
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.labelSelector",
            },
        },
    });
    let mut crd = definition::<K>(short_names, version);
    // A template is stored as its author wrote it, and admission has to see that a strategy was left out.
    for field in ["template", "strategy"] {
        let path = format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}");
        if let Some(part) = crd.pointer_mut(&path) {
            for_each_schema(part, &mut |schema| drop(schema.remove("default")));
        }
    }
    crd
}

fn in_map(map: &str, key: &str) -> String {
    format!(".metadata.{map}.{}", key.replace('.', "\\."))
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn age() -> Value {
    column("Age", "date", ".metadata.creationTimestamp")
}

fn definition<K: Meta + JsonSchema>(short_names: &[&str], mut version: Value) -> Value {
    let schema = json!({"openAPIV3Schema": schema::<K>()});
    json_patch::merge(
        &mut version,
        &json!({"name": K::version(&()), "served": true, "storage": true, "schema": schema}),
    );
    let (kind, plural, group) = (K::kind(&()), K::plural(&()), K::group(&()));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "shortNames": short_names},
            "versions": [version],
        },
    })
}

/// The OpenAPI schema of a type, in the form that Kubernetes accepts.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    for_each_schema(&mut schema, &mut |schema| {
        // Without `nullable` the API server drops a null, which is what a Go client means by it.
        schema.retain(|key, _| key != "nullable" && key != "title");
        if let Some(Value::Array(values)) = schema.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        if schema.get("format").is_some_and(|format| format == "uint16") {
            schema.insert("format".into(), "int32".into());
        }
    });
    schema
}

fn for_each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut serde_json::Map<String, Value>)) {
    let Value::Object(schema) = schema else { return };
    visit(schema);
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| for_each_schema(field, visit))
            }
            ("items" | "additionalProperties", inner) => for_each_schema(inner, visit),
            _ => {}
        }
    }
}
