//! A tenant whose objects and webhook are as bad as the API server allows.

use std::net::TcpListener;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::{Cluster, simulated};

/// Its webhook hangs for as long as this lives.
pub struct Nuisance {
    _webhook: TcpListener,
}

/// It takes no host port.
fn server(name: &str, changes: Value) -> Value {
    let mut server = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": {"name": name}, "spec": {
        "ports": [{"containerPort": 7654, "protocol": "TCP", "portPolicy": "None"}],
        "template": {"spec": {"containers": [{"name": "game", "image": "game:1"}]}},
    }});
    json_patch::merge(&mut server["spec"]["template"]["spec"], &simulated::placement());
    json_patch::merge(&mut server, &changes);
    server
}

/// Selects what the tests' own client can parse.
pub const READABLE: &str = "!deep";

/// Too deep for a JSON parser with the usual limit.
pub fn deep_server() -> Value {
    server(
        "deep",
        json!({"metadata": {"labels": {"deep": "true"}}, "spec": {"template": {"x": (0..130).fold(json!(1), |inner, _| json!({"x": inner}))}}}),
    )
}

pub fn slow_server() -> Value {
    let slow = format!(r#"{{{{range 999}}}}{{{{$x := printf "%16000d" 1{}}}}}{{{{end}}}}"#, " | js".repeat(40));
    let mut annotations =
        json!({"octops.io/gameserver-ingress-mode": "domain", "octops.io/gameserver-ingress-domain": "slow.test"});
    (0..10).for_each(|index| annotations[format!("octops-example.com/a{index}")] = json!(slow));
    server("slow", json!({"metadata": {"annotations": annotations}}))
}

/// With as many list values and bytes as Stadion allows.
pub fn large_server(name: &str) -> Value {
    let list = json!({"capacity": 1000, "values": Vec::from_iter((0..1000).map(|value| format!("{value:048}")))});
    server(
        name,
        json!({"spec": {"lists": serde_json::Map::from_iter((0..10).map(|key| (format!("l{key}"), list.clone())))}}),
    )
}

impl Nuisance {
    /// Makes `large` servers that become Ready, and `stuck` ones whose pods meet the webhook.
    pub async fn move_in(cluster: &Cluster, namespace: &str, large: usize, stuck: usize) -> Result<Self> {
        // It accepts no connection, so each call waits for its handshake.
        let webhook = TcpListener::bind((cluster.layout.own_address(), 0))?;
        let (kube, home) = (&cluster.kube, cluster.kube.get("Namespace", namespace).await?);
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": home["metadata"]["uid"]});
        kube.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": namespace, "ownerReferences": [owner]},
            "webhooks": [{
                "name": "hangs.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{}/", webhook.local_addr()?)},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "objectSelector": {"matchLabels": {"stuck": "true"}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            }],
        }))
        .await?;
        let labelled = json!({"spec": {"template": {"metadata": {"labels": {"stuck": "true"}}}}});
        let large = (0..large).map(|number| large_server(&format!("large-{number}")));
        let stuck = (0..stuck).map(|number| server(&format!("stuck-{number}"), labelled.clone()));
        let path = format!("/apis/agones.dev/v1/namespaces/{namespace}/gameservers");
        for server in large.chain([deep_server(), slow_server()]).chain(stuck) {
            kube.text(Method::POST, &path, Some(&server)).await?;
        }
        Ok(Self { _webhook: webhook })
    }
}
