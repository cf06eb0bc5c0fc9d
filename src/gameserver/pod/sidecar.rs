//! The sidecar's container, and the token that only it can see.

use serde_json::{Value, json};

use super::draft::{Container, PodDraft};
use crate::{
    api::{GameServer, Meta, Quantity, keys},
    gameserver::{namespace::SDK_ACCOUNT, port_pool::pooled_health_port},
    sidecar::{DEFAULT_HEALTH_PORT, HEALTH_PATH},
};

const TOKEN_VOLUME: &str = "stadion-sdk-token";

#[derive(Clone, Debug, clap::Args)]
pub struct SidecarOptions {
    /// The image of the sidecar in each game pod: normally the controller's own
    #[arg(long = "sidecar-image", value_name = "IMAGE", default_value = concat!("stadion:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// A Secret, in each game namespace, for pulling the sidecar's image; repeatable
    #[arg(long = "sidecar-pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
    /// The ServiceAccount of game pods that name none. It is made and bound in each game namespace
    #[arg(long = "sidecar-account", value_name = "NAME", default_value = SDK_ACCOUNT)]
    pub account: String,
    /// Leave the sidecar's user id to the platform, as OpenShift demands
    #[arg(long = "sidecar-any-user")]
    runs_as_any_user: bool,
    /// The CPU that each sidecar requests
    #[arg(long = "sidecar-cpu-request", value_name = "QUANTITY", default_value = "5m", value_parser = quantity)]
    cpu_request: String,
    /// The memory that each sidecar requests
    #[arg(long = "sidecar-memory-request", value_name = "QUANTITY", value_parser = quantity)]
    memory_request: Option<String>,
    /// Each sidecar's CPU limit, for namespaces whose quota demands one
    #[arg(long = "sidecar-cpu-limit", value_name = "QUANTITY", value_parser = quantity)]
    cpu_limit: Option<String>,
    /// Each sidecar's memory limit
    #[arg(long = "sidecar-memory-limit", value_name = "QUANTITY", value_parser = quantity)]
    memory_limit: Option<String>,
}

fn quantity(text: &str) -> Result<String, String> {
    text.parse::<Quantity>().map(|_| text.into())
}

pub fn add(pod: &mut PodDraft, server: &GameServer, options: &SidecarOptions) {
    let sdk = server.spec.sdk_server;
    for container in pod.spec.all_containers() {
        container.set_env("AGONES_SDK_HTTP_PORT", sdk.http_port);
        container.set_env("AGONES_SDK_GRPC_PORT", sdk.grpc_port);
    }
    // The kubelet ignores a ServiceAccount's pull secrets once the pod names any, so this is only done on request.
    pod.spec.image_pull_secrets.extend(options.pull_secrets.iter().map(|name| json!({"name": name})));
    if !pod.spec.is_set("serviceAccountName") && !pod.spec.is_set("serviceAccount") {
        pod.spec.default_to("serviceAccountName", &*options.account);
        pod.spec.default_to("automountServiceAccountToken", false);
    }
    pod.spec.volumes.push(token_volume());
    let health_port = pooled_health_port(server).unwrap_or_else(|| unused_port(pod, server));
    pod.spec.init_containers.insert(0, container(server, health_port, options));
}

fn unused_port(pod: &mut PodDraft, server: &GameServer) -> u16 {
    let declared = pod.spec.all_containers().flat_map(|container| &container.ports);
    let mut taken: Vec<Value> = declared.map(|port| port["containerPort"].clone()).collect();
    taken.extend([server.spec.sdk_server.grpc_port, server.spec.sdk_server.http_port].map(Value::from));
    (DEFAULT_HEALTH_PORT..=u16::MAX).find(|number| !taken.contains(&json!(number))).unwrap_or(DEFAULT_HEALTH_PORT)
}

fn container(server: &GameServer, health_port: u16, options: &SidecarOptions) -> Container {
    let sdk = server.spec.sdk_server;
    let ports = [("grpc", sdk.grpc_port), ("http", sdk.http_port), ("health", health_port)];
    let mut args = vec!["sidecar".to_owned()];
    args.extend(ports.map(|(name, number)| format!("--{name}-port={number}")));
    let rest = json!({
        "image": options.image,
        "args": args,
        "restartPolicy": "Always",
        "resources": {
            "requests": {"cpu": options.cpu_request, "memory": options.memory_request},
            "limits": {"cpu": options.cpu_limit, "memory": options.memory_limit},
        },
        "livenessProbe": {"httpGet": {"path": HEALTH_PATH, "port": health_port}, "periodSeconds": 10, "timeoutSeconds": 5},
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": (!options.runs_as_any_user).then_some(1000),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    // Declared host ports make the scheduler keep clashing sidecars on different nodes.
    let host_ports = pooled_health_port(server).map(|_| ports.map(|(_, n)| json!({"containerPort": n, "hostPort": n})));
    let token_path = "/var/run/secrets/kubernetes.io/serviceaccount";
    Container {
        name: keys::SIDECAR_CONTAINER.into(),
        env: vec![
            json!({"name": "GAMESERVER_NAME", "value": server.name()}),
            json!({"name": "POD_NAMESPACE", "value": server.namespace()}),
            json!({"name": "LOG_LEVEL", "value": sdk.log_level}),
        ],
        ports: host_ports.into_iter().flatten().collect(),
        volume_mounts: vec![json!({"name": TOKEN_VOLUME, "mountPath": token_path, "readOnly": true})],
        rest: rest.as_object().cloned().unwrap_or_default(),
    }
}

/// What Kubernetes would mount in every container.
fn token_volume() -> Value {
    let sources = json!([
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]);
    json!({"name": TOKEN_VOLUME, "projected": {"sources": sources}})
}
