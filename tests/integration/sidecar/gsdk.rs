//! The heartbeat protocol of PlayFab's GSDK.

use std::fs;

use super::process::{NAME, Sidecar, allocate};
use crate::support::prelude::*;

tests! {
    a_game_stands_by_plays_its_session_and_is_terminated [own_controller],
    bad_health_fails_the_server_and_a_bad_beat_changes_nothing [own_controller],
    a_pod_is_told_to_terminate_before_it_is_signalled [containers],
}

const HEARTBEAT: &str = "/v1/sessionHosts/game";

fn beat(state: &str, players: &[&str]) -> Value {
    let players: Vec<_> = players.iter().map(|id| json!({"PlayerId": id})).collect();
    json!({"CurrentGameState": state, "CurrentGameHealth": "Healthy", "CurrentPlayers": players})
}

async fn told_to(operation: &str, send_beat: impl AsyncFn() -> Result<Value>) -> Result<Value> {
    eventually(&format!("the operation {operation}"), async || {
        let reply = send_beat().await?;
        ensure!(reply["operation"] == operation, "the reply is {reply}");
        Ok(reply)
    })
    .await
}

async fn a_game_stands_by_plays_its_session_and_is_terminated(t: &World) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ports = json!([{"name": "web", "containerPort": 80, "hostPort": 7001}]);
    let changes = json!({"spec": {"ports": ports}, "status": {"lists": null}});
    let flags = ["--log-level=trace", "--gsdk", &folder.path().to_string_lossy()];
    let (sidecar, proxy) = Sidecar::for_server(t, changes, &flags).await?;
    let send = async |state, players| sidecar.call(Method::PATCH, HEARTBEAT, beat(state, players)).await;

    let file = folder.path().join("Config/gsdkConfig.json");
    let config: Value = serde_json::from_slice(&eventually("the file", async || Ok(fs::read(&file)?)).await?)?;
    assert_eq!(config["heartbeatEndpoint"], sidecar.http.to_string());
    assert_eq!(config["IpV4Address"], "192.0.2.1");
    assert_eq!(config["gamePorts"], json!({"web": "80"}));
    assert_eq!(config["gameServerConnectionInfo"]["gamePortsConfiguration"][0]["clientConnectionPort"], 7001);

    let reply = send("StandingBy", &[]).await?;
    assert_eq!(reply, json!({"operation": "Continue", "nextHeartbeatIntervalMs": 100}));
    let uid = t.wait_for_state(NAME, "Ready").await?.uid().to_owned();
    let session = json!({
        "stadion.dev/session-id": "match-1",
        "stadion.dev/session-cookie": "secret-cookie",
        "stadion.dev/initial-players": r#"["a,1", "b"]"#,
    });
    allocate(t, session).await?;
    let reply = told_to("Active", async || send("StandingBy", &[]).await).await?;
    let session = json!({"sessionId": "match-1", "sessionCookie": "secret-cookie", "initialPlayers": ["a,1", "b"]});
    assert_eq!(reply["sessionConfig"], session);
    sidecar.wait_for_log("the watch is closed").await?;
    sidecar.call(Method::POST, "/v1/metrics/game/gsdkinfo", json!({"Flavor": "C#"})).await?;
    let for_dotnet = send("StandingBy", &[]).await?["sessionConfig"].take();
    assert!(stadion::api::names::is_uuid(for_dotnet.text("/sessionId")), "{for_dotnet}");
    assert_eq!(for_dotnet["metadata"]["stadion.dev/session-id"], "match-1");

    for players in [&["a", "b"], &["a", "c"]] {
        assert_eq!(send("Active", players).await?["operation"], "Continue");
        let is_listed = |server: &Value| server["status"]["lists"]["players"]["values"] == json!(players);
        assert_eq!(t.wait_for("GameServer", NAME, is_listed).await?.state(), "Allocated");
    }
    let watches = || proxy.requests().iter().filter(|request| request.is_watch()).count();
    assert_eq!(watches(), 1);
    t.patch("GameServer", NAME, json!({"metadata": {"labels": {"later": "yes"}}})).await?;
    sidecar.wait_to_see("/object_meta/labels/later", "yes").await?;

    let hook = async |uid: &str| http(Method::GET, sidecar.health, &format!("/gsdk/terminate/{uid}"), "").await;
    assert_eq!(hook("another-uid").await?.status, 404);
    assert_eq!(send("Active", &[]).await?["operation"], "Continue");
    let (hook, _) = tokio::try_join!(hook(&uid), told_to("Terminate", async || send("Active", &[]).await))?;
    assert_eq!(hook.status, 200);
    assert!(!sidecar.log().contains("secret-cookie"));
    Ok(())
}

async fn bad_health_fails_the_server_and_a_bad_beat_changes_nothing(t: &World) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let changes = json!({"spec": {"health": {"disabled": false, "initialDelaySeconds": 3600}}});
    let (sidecar, _proxy) = Sidecar::for_server(t, changes, &["--gsdk", &folder.path().to_string_lossy()]).await?;
    for field in ["CurrentGameState", "CurrentGameHealth", "CurrentPlayers"] {
        let bad = merged(beat("Terminated", &[]), json!({field: 7}));
        let reply = http(Method::PATCH, sidecar.http, HEARTBEAT, &bad.to_string()).await?;
        assert!(reply.status == 400 && reply.body.contains(field), "{reply:?}");
    }
    let as_unity = async |state, health| {
        let beat = json!({"currentGameState": state, "currentGameHealth": health, "currentPlayers": null});
        sidecar.call(Method::POST, &format!("{HEARTBEAT}/heartbeats"), beat).await
    };
    as_unity("Initializing", "Unhealthy").await?;
    as_unity("StandingBy", "").await?;
    t.wait_for_state(NAME, "Ready").await?;
    as_unity("StandingBy", "Unhealthy").await?;
    t.wait_for_state(NAME, "Unhealthy").await.map(drop)
}

async fn a_pod_is_told_to_terminate_before_it_is_signalled(t: &World) -> Result<()> {
    let server = Server::real().annotation("stadion.dev/sdk", "gsdk").behaving(&["--never-ready", "--never-ping"]);
    t.apply(&server.spec(json!({"health": {"disabled": true}})).named(NAME)).await?;
    let puppet = t.puppet(NAME).await?;
    let send = async |state| puppet.sdk(Method::PATCH, HEARTBEAT, beat(state, &[])).await;
    send("StandingBy").await?;
    t.wait_for_state(NAME, "Ready").await?;
    allocate(t, json!({"stadion.dev/initial-players": "a, b"})).await?;
    let reply = told_to("Active", async || send("StandingBy").await).await?;
    assert_eq!(reply["sessionConfig"]["initialPlayers"], json!(["a", "b"]));

    // Deleting only the pod leaves the hook as the one way for the sidecar to know.
    tokio::try_join!(t.delete("Pod", NAME), told_to("Terminate", async || send("Active").await))?;
    t.wait_until_gone("Pod", NAME).await
}
