//! Puts the supervisor before the game's command. It comes out of the sidecar's image, so the game's needs nothing.

use serde_json::{Value, json};

use super::draft::{Container, PodDraft};
use crate::{
    api::{GameServer, keys},
    supervisor::{PROGRAM, SCRATCH},
};

const INSTALLER: &str = "stadion-supervisor";
const SCRATCH_VOLUME: &str = "stadion-scratch";
const USUAL_GRACE_SECONDS: u64 = 30;

/// Comes after the sidecar has been added.
pub fn add(pod: &mut PodDraft, server: &GameServer) {
    let Some(sidecar) = pod.spec.container(keys::SIDECAR_CONTAINER).filter(|_| server.turn().is_some()) else { return };
    let mut rest = sidecar.rest.clone();
    rest.retain(|field, _| ["image", "resources", "securityContext"].contains(&field.as_str()));
    rest.insert("args".into(), json!(["supervise", "--install"]));
    let folder = PROGRAM.rsplit_once('/').unwrap_or_default().0;
    let volume_mounts = vec![json!({"name": INSTALLER, "mountPath": folder})];
    pod.spec.init_containers.push(Container { name: INSTALLER.into(), volume_mounts, rest, ..Default::default() });
    pod.spec.volumes.extend([INSTALLER, SCRATCH_VOLUME].map(|name| json!({"name": name, "emptyDir": {}})));

    let grace =
        pod.spec.rest.get("terminationGracePeriodSeconds").and_then(Value::as_u64).unwrap_or(USUAL_GRACE_SECONDS);
    let Some(game) = pod.spec.container(&server.spec.container) else { return };
    game.volume_mounts.push(json!({"name": INSTALLER, "mountPath": folder, "readOnly": true}));
    game.volume_mounts.push(json!({"name": SCRATCH_VOLUME, "mountPath": SCRATCH}));
    game.set_env("STADION_SCRATCH", SCRATCH);
    if let Some(command) = game.rest.get_mut("command").and_then(Value::as_array_mut) {
        let port = format!("--sdk-port={}", server.spec.sdk_server.http_port);
        command.splice(..0, [PROGRAM, "supervise", &port, &format!("--grace-seconds={grace}"), "--"].map(Value::from));
    }
}
