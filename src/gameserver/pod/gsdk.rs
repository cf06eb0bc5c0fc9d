//! What the pod of a game on PlayFab's GSDK needs besides the sidecar.

use serde_json::json;

use super::draft::PodDraft;
use crate::{
    api::{GameServer, Meta, keys},
    sidecar::gsdk::{CONFIGURED_PATH, TERMINATE_PATH, config},
};

const VOLUME: &str = "gsdkdata";
const FOLDER: &str = "/gsdkdata";

/// Comes after the sidecar has been added.
pub fn add(pod: &mut PodDraft, server: &GameServer) {
    let Some(sidecar) = pod.spec.container(keys::SIDECAR_CONTAINER).filter(|_| server.uses_gsdk()) else { return };
    let health_port = sidecar.rest["livenessProbe"]["httpGet"]["port"].clone();
    if let Some(arguments) = sidecar.rest["args"].as_array_mut() {
        arguments.push(format!("--gsdk={FOLDER}").into());
    }
    // No later container starts before this succeeds.
    let configured = json!({"path": CONFIGURED_PATH, "port": health_port});
    let probe = json!({"httpGet": configured, "periodSeconds": 1, "failureThreshold": 600});
    sidecar.rest.insert("startupProbe".into(), probe);

    // The hook is the game's: the sidecar's would not hold back the game's SIGTERM, and would run at each restart.
    if let Some(game) = pod.spec.container(&server.spec.container)
        && let Some(hooks) = game.rest.entry("lifecycle").or_insert(json!({})).as_object_mut()
    {
        let terminate = json!({"path": format!("{TERMINATE_PATH}/{}", server.uid()), "port": health_port});
        hooks.entry("preStop").or_insert(json!({"httpGet": terminate}));
    }

    pod.spec.volumes.push(json!({"name": VOLUME, "emptyDir": {}}));
    for container in pod.spec.all_containers() {
        container.volume_mounts.push(json!({"name": VOLUME, "mountPath": FOLDER}));
        container.set_env("GSDK_CONFIG_FILE", format!("{FOLDER}/{}", config::FILE));
        container.set_env("PF_SERVER_LOG_DIRECTORY", format!("{FOLDER}/{}", config::LOGS));
        container.set_env("PF_GAMESERVER_NAME", server.name());
        container.set_env("PF_GAMESERVER_NAMESPACE", server.namespace());
        if let Some(build) = server.label(keys::BUILD_ID) {
            container.set_env("PF_BUILD_ID", build);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::pod_for, *};

    #[test]
    fn the_game_waits_for_its_file_and_keeps_a_hook_of_its_own() {
        let own = json!({"preStop": {"sleep": {"seconds": 1}}});
        let ours = json!({"preStop": {"httpGet": {"path": "/gsdk/terminate/uid-a.b", "port": 9359}}});
        for (given, expected) in [(json!(null), &ours), (own.clone(), &own)] {
            let template = json!({"spec": {"containers": [{"name": "game", "lifecycle": given}]}});
            let pod = pod_for(json!({"metadata": {"labels": {keys::SDK: "GSDK"}}, "spec": {"template": template}}));
            let spec = &pod.unwrap()["spec"];
            assert_eq!(&spec["containers"][0]["lifecycle"], expected);
            assert_eq!(spec["containers"][0]["volumeMounts"][0]["mountPath"], FOLDER);
            assert_eq!(spec["initContainers"][0]["startupProbe"]["httpGet"]["path"], CONFIGURED_PATH);
        }
    }
}
