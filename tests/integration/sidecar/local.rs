//! The SDK's surface, in local mode.

use std::{fs, net::Ipv6Addr};

use futures::StreamExt;
use stadion::sidecar::proto::stable::{Empty, sdk_client::SdkClient};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::process::Sidecar;
use crate::support::{Test, prelude::*};

macro_rules! plain {
    ($($test:ident),* $(,)?) => { vec![$(Test::plain(module_path!(), stringify!($test), $test)),*] };
}

pub fn tests() -> Vec<Test> {
    plain![
        rest_encodes_as_agones_does,
        bad_calls_name_their_cause_and_change_nothing,
        lists_are_replaced_by_the_fields_given,
        every_kind_of_watch_sends_each_version,
        a_file_is_reloaded_and_a_bad_edit_changes_nothing,
        a_bad_file_stops_the_start,
        test_mode_compares_the_calls_made,
    ]
}

#[tokio::main(flavor = "current_thread")]
async fn rest_encodes_as_agones_does() -> Result<()> {
    let sidecar = Sidecar::start(&["--local"]).await?;
    let server = sidecar.call(Method::GET, "/gameserver", Value::Null).await?;
    assert_eq!(server["object_meta"]["deletion_timestamp"], "0");
    assert_eq!(server["spec"]["health"]["period_seconds"], 3);
    let status = json!({
        "state": "Ready", "address": "127.0.0.1", "addresses": [], "players": null,
        "ports": [{"name": "default", "port": 7777}],
        "counters": {"rooms": {"count": "1", "capacity": "10"}},
        "lists": {"players": {"capacity": "100", "values": ["test0", "test1", "test2"]}},
    });
    assert_eq!(server["status"], status);

    let update = json!({"capacity": "20", "count": 4, "countDiff": "-1", "unknown": 1});
    let counter = sidecar.call(Method::PATCH, "/v1beta1/counters/rooms", update).await?;
    assert_eq!(counter, json!({"name": "rooms", "count": "3", "capacity": "20"}));
    assert_eq!(sidecar.call(Method::PATCH, "/v1beta1/counters/rooms", json!({"capacity": 2})).await?["count"], "2");

    assert_eq!(http(Method::POST, sidecar.http, "/shutdown", "").await?.json()?, json!({}));
    sidecar.post("/ready").await?;
    sidecar.wait_to_see("/status/state", "Ready").await?;
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).await.is_ok() {
        http(Method::POST, (Ipv6Addr::LOCALHOST, sidecar.http.port()).into(), "/health", "{} {}\n").await?.json()?;
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn bad_calls_name_their_cause_and_change_nothing() -> Result<()> {
    let sidecar = Sidecar::start(&["--local"]).await?;
    let before = sidecar.call(Method::GET, "/gameserver", Value::Null).await?;
    let long_key = json!({"key": "k".repeat(60)}).to_string();
    let long_value = json!({"key": "k", "value": "v".repeat(600_000)}).to_string();
    let cases = [
        ("POST /ready", "{", 400, 3, "body"),
        ("POST /health", "", 400, 3, "body"),
        ("POST /reserve", r#"{"seconds": "soon"}"#, 400, 3, "seconds"),
        ("POST /reserve", r#"{"seconds": 9223372036854775807}"#, 400, 3, "seconds"),
        ("PUT /metadata/label", r#"{"key": "a/b", "value": "c"}"#, 400, 3, "key"),
        ("PUT /metadata/label", &long_key, 400, 3, "key"),
        ("PUT /metadata/label", r#"{"key": "a", "value": "b c"}"#, 400, 3, "value"),
        ("PUT /metadata/annotation", r#"{"key": "stadion-write"}"#, 400, 3, "reserved"),
        ("PUT /metadata/annotation", &long_value, 400, 3, "224 KiB"),
        ("GET /v1beta1/counters/other", "", 404, 5, "other"),
        ("PATCH /v1beta1/counters/rooms", "{}", 400, 3, "countDiff"),
        ("PATCH /v1beta1/counters/rooms", r#"{"capacity": -1}"#, 400, 11, "capacity"),
        ("PATCH /v1beta1/counters/rooms", r#"{"capacity": 5, "count": 6}"#, 400, 11, "count"),
        ("PATCH /v1beta1/counters/rooms", r#"{"countDiff": "9223372036854775807"}"#, 400, 11, "countDiff"),
        ("PATCH /v1beta1/lists/players", "{}", 400, 3, "update_mask"),
        ("PATCH /v1beta1/lists/players", r#"{"capacity": 1001}"#, 400, 11, "capacity"),
        ("PATCH /v1beta1/lists/other", r#"{"capacity": 1}"#, 404, 5, "other"),
        ("POST /v1beta1/lists/players:addValue", r#"{"value": "test0"}"#, 409, 6, "already"),
        ("POST /v1beta1/lists/players:addValue", &long_value, 400, 3, "512 KiB"),
        ("POST /v1beta1/lists/players:removeValue", r#"{"value": "x"}"#, 404, 5, "value"),
        ("GET /alpha/player/count", "", 501, 12, "list"),
        ("GET /ready", "", 405, 12, "method"),
    ];
    for (call, body, status, code, cause) in cases {
        let (method, path) = call.split_once(' ').context("no path")?;
        let reply = http(method.parse()?, sidecar.http, path, body).await?;
        let error: Value = serde_json::from_str(&reply.body)?;
        let is_right = reply.status == status && error["code"] == code && error.text("/message").contains(cause);
        assert!(is_right, "{call} {body:.80}: {reply:?}");
    }
    assert_eq!(sidecar.call(Method::GET, "/gameserver", Value::Null).await?, before);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn lists_are_replaced_by_the_fields_given() -> Result<()> {
    let sidecar = Sidecar::start(&["--local"]).await?;
    let update = async |body| sidecar.call(Method::PATCH, "/v1beta1/lists/players", body).await;
    assert_eq!(update(json!({"capacity": "2"})).await?["values"], json!(["test0", "test1"]));
    let list = update(json!({"values": ["a", "a", "b", "c"]})).await?;
    assert_eq!(list, json!({"name": "players", "capacity": "2", "values": ["a", "b"]}));
    let full = http(Method::POST, sidecar.http, "/v1beta1/lists/players:addValue", r#"{"value": "c"}"#).await?;
    assert!(full.status == 400 && full.body.contains("full"), "{full:?}");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn every_kind_of_watch_sends_each_version() -> Result<()> {
    let sidecar = Sidecar::start(&["--local"]).await?;
    let mut client = SdkClient::connect(format!("http://{}", sidecar.grpc)).await?;
    let mut grpc = client.watch_game_server(Empty {}).await?.into_inner();
    let (mut socket, _) = tokio_tungstenite::connect_async(format!("ws://{}/watch/gameserver", sidecar.http)).await?;
    let mut connection = TcpStream::connect(sidecar.http).await?;
    // HTTP/1.0 gets the same lines with no chunk headers between them.
    connection.write_all(b"GET /watch/gameserver HTTP/1.0\r\n\r\n").await?;
    let mut lines = BufReader::new(connection).lines();
    while !lines.next_line().await?.context("no reply")?.is_empty() {}

    client.allocate(Empty {}).await?;
    client.shutdown(Empty {}).await?;
    for state in ["Ready", "Allocated", "Shutdown"] {
        assert_eq!(grpc.message().await?.and_then(|server| server.status).context("no status")?.state, state);
        let message = socket.next().await.context("closed")??.into_text()?.to_string();
        assert_eq!(serde_json::from_str::<Value>(&message)?["result"]["status"]["state"], state);
        assert_eq!(lines.next_line().await?, Some(message));
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn a_file_is_reloaded_and_a_bad_edit_changes_nothing() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "\u{feff}---\r\nkind: GameServer\r\nspec:\r\n  counters:\r\n    rooms: {count: 4}\r\n---\r\n")?;
    let sidecar = Sidecar::start(&["--local", "-f", &file.path().to_string_lossy()]).await?;
    sidecar.wait_to_see("/status/counters/rooms/count", "4").await?;
    fs::write(&file, "status: {state: Busy}")?;
    sidecar.wait_for_log("status.state").await?;
    sidecar.wait_to_see("/status/counters/rooms/count", "4").await?;
    fs::write(&file, r#"{"status": {"state": "Allocated"}}"#)?;
    sidecar.wait_to_see("/status/state", "Allocated").await.map(drop)
}

#[tokio::main(flavor = "current_thread")]
async fn a_bad_file_stops_the_start() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    for (content, cause) in [("kind: Fleet", "one GameServer"), ("spec: {ports: 7}", "spec.ports")] {
        fs::write(&file, content)?;
        let mut sidecar = Sidecar::start(&["--file", &file.path().to_string_lossy()]).await?;
        assert!(!sidecar.exited().await?.success() && sidecar.log().contains(cause), "{}", sidecar.log());
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn test_mode_compares_the_calls_made() -> Result<()> {
    for (expected, passes) in [("ready,health", true), ("ready", false), ("ready,health,watch", false)] {
        let mut sidecar = Sidecar::start(&["--test", expected]).await?;
        sidecar.post("/ready").await?;
        sidecar.post("/health").await?;
        sidecar.terminate()?;
        assert_eq!(sidecar.exited().await?.success(), passes, "{}", sidecar.log());
    }
    Ok(())
}
