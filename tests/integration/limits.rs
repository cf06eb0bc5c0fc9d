//! Matches that end by themselves, with real pods and real players.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use stadion_cluster::sidecars::sidecar_of;
use tokio::time::sleep;

use crate::{
    allocation::{aggregated::allocation, matchmaker::Replica},
    metrics::{scrape, sum},
    status::status,
    support::prelude::*,
};

tests! {
    a_match_lasts_while_it_has_a_player_and_through_a_restart_of_its_sidecar [containers],
    probes_and_scrapes_do_not_join_a_match_but_short_requests_do [containers],
    a_shared_udp_server_is_ready_again_once_its_list_is_empty [containers],
    a_max_duration_outlasts_the_controller_that_gave_it [own_controller],
    a_limit_that_is_malformed_or_cannot_be_measured_is_refused [containers],
}

const CONNECTIONS: &str = "stadion.dev/connections";

async fn allocate(t: &World, label: &str, annotations: Value) -> Result<Value> {
    let spec = json!({"selectors": [{"matchLabels": {"game": label}}], "metadata": {"annotations": annotations}});
    let reply = t.create(&allocation(spec)).await?;
    ensure!(reply.state() == "Allocated", "{reply}");
    Ok(reply)
}

async fn wait_for_end(t: &World, server: &str, limit: &str) -> Result<()> {
    t.wait_until_gone("GameServer", server).await?;
    eventually("an Event that names the limit", async || {
        let events = t.events(server).await?;
        let found = events.iter().find(|event| event["reason"] == "LimitReached").context("there is none")?;
        assert!(found.text("/message").contains(limit), "{found}");
        Ok(())
    })
    .await
}

async fn restart_sidecar(t: &World, server: &str) -> Result<()> {
    Command::new("sh").args(["-c", r#"kill -9 "$0""#, &sidecar_of(&t.namespace, server)?.to_string()]).text()?;
    let is_back = |pod: &Value| {
        let sidecar = &pod["status"]["initContainerStatuses"][0];
        sidecar["restartCount"] == 1 && sidecar["state"]["running"].is_object()
    };
    t.wait_for("Pod", server, is_back).await.map(drop)
}

async fn a_match_lasts_while_it_has_a_player_and_through_a_restart_of_its_sidecar(t: &World) -> Result<()> {
    let server = Server::real().domain_route(&t.domain).annotation("stadion.dev/idle-timeout", "2s");
    t.apply(&server.label("game", "played").named("game")).await?;
    let ready = t.wait_for("GameServer", "game", Value::is_playable).await?;
    assert_eq!(ready.annotation(CONNECTIONS), None);
    let reply = allocate(t, "played", json!({"stadion.dev/join-timeout": "10m"})).await?;
    let mut player = t.join(reply["status"].url()).await?;
    let is_joined = |server: &Value| server.annotation("agones.dev/sdk-stadion-attendance") == Some("present");
    let count = t.wait_for("GameServer", "game", is_joined).await?.annotation(CONNECTIONS).unwrap_or("").to_owned();
    assert!(count.parse::<u32>()? >= 1);
    let listing = t.kubectl(&["get", "gs", "-o", "wide"]).await?;
    assert!(listing.contains("CONNECTIONS") && listing.contains(&format!(" {count} ")), "{listing}");
    assert!(status(t, &["game"]).await?.1.contains("connections: "));

    // The player says nothing for as long as a second match takes to start and to time out.
    restart_sidecar(t, "game").await?;
    t.apply(&Server::real().label("game", "empty").named("empty")).await?;
    t.wait_for_state("empty", "Ready").await?;
    allocate(t, "empty", json!({"stadion.dev/join-timeout": "12s"})).await?;
    restart_sidecar(t, "empty").await?;
    wait_for_end(t, "empty", "join-timeout").await?;
    player.play().await?;
    assert_eq!(t.get("GameServer", "game").await?.state(), "Allocated");

    // The proxy's idle connection from the probe counts until the proxy closes it, after 90 s.
    drop(player);
    wait_for_end(t, "game", "idle-timeout").await
}

async fn probes_and_scrapes_do_not_join_a_match_but_short_requests_do(t: &World) -> Result<()> {
    let probes = json!({
        "readinessProbe": {"tcpSocket": {"port": 7654}, "periodSeconds": 2},
        "livenessProbe": {"httpGet": {"port": 7654}, "periodSeconds": 3, "timeoutSeconds": 60},
    });
    t.apply(&Server::real().container(probes).label("game", "probed").named("probed")).await?;
    t.apply(&Server::real().label("game", "polled").named("polled")).await?;
    t.wait_for_servers(2, Value::is_ready).await?;
    let (probed, polled) = (t.puppet("probed").await?, t.puppet("polled").await?);
    let _scraper = tokio::net::TcpStream::connect(probed.sdk_http()).await?;
    let poll = async {
        loop {
            http(Method::GET, polled.game(), "/", "").await?;
            // This player's pace is the input.
            sleep(Duration::from_millis(700)).await;
        }
    };
    let outlast = async {
        allocate(t, "polled", json!({"stadion.dev/join-timeout": "6s", "stadion.dev/idle-timeout": "6s"})).await?;
        let began = Instant::now();
        allocate(t, "probed", json!({"stadion.dev/join-timeout": "12s"})).await?;
        wait_for_end(t, "probed", "join-timeout").await.map(|()| began.elapsed())
    };
    let lasted = tokio::select! {
        failed = poll => return failed,
        lasted = outlast => lasted?,
    };
    assert!(lasted >= Duration::from_secs(12));
    assert_eq!(t.get("GameServer", "polled").await?.state(), "Allocated");
    wait_for_end(t, "polled", "idle-timeout").await
}

async fn a_shared_udp_server_is_ready_again_once_its_list_is_empty(t: &World) -> Result<()> {
    let server = Server::real().spec(json!({"ports": [{"containerPort": 7654}], "lists": {"players": {}}}));
    let server = server.annotation("stadion.dev/players", "players").annotation("stadion.dev/ready-when-empty", "true");
    t.apply(&server.label("game", "shared").named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    let puppet = t.puppet("game").await?;
    allocate(t, "shared", json!({"stadion.dev/max-duration": "1h"})).await?;
    puppet.sdk(Method::POST, "/v1beta1/lists/players:addValue", json!({"value": "a"})).await?;
    t.wait_for("GameServer", "game", |server| server.annotation(CONNECTIONS) == Some("1")).await?;
    puppet.sdk(Method::POST, "/v1beta1/lists/players:removeValue", json!({"value": "a"})).await?;
    let ready = t.wait_for_state("game", "Ready").await?;
    assert_eq!([CONNECTIONS, "agones.dev/sdk-stadion-limits"].map(|key| ready.annotation(key)), [None, None]);

    allocate(t, "shared", json!({"stadion.dev/join-timeout": "2s"})).await?;
    wait_for_end(t, "game", "join-timeout").await
}

async fn a_max_duration_outlasts_the_controller_that_gave_it(t: &World) -> Result<()> {
    let mut replica = Replica::plain(t).await?;
    t.apply(&Server::simulated().fleet("arena", 2)).await?;
    t.wait_for_servers(2, Value::is_ready).await?;
    let (began, limit) = (Instant::now(), json!({"metadata": {"annotations": {"stadion.dev/max-duration": "12s"}}}));
    let unlimited = replica.allocate(json!({})).await?.context("none")?;
    let limited = replica.allocate(limit).await?.context("none")?;
    replica.process.stop().await?;
    replica.process.restart().await?;
    wait_for_end(t, &limited, "max-duration").await?;
    assert!(began.elapsed() >= Duration::from_secs(12));
    assert_eq!(t.get("GameServer", &unlimited).await?.state(), "Allocated");
    let labels = ["limit=\"max-duration\"", "fleet_name=\"arena\""];
    assert_eq!(sum(&scrape(&replica.process).await?, "stadion_limits_reached_total", &labels), Some(1.0));
    Ok(())
}

async fn a_limit_that_is_malformed_or_cannot_be_measured_is_refused(t: &World) -> Result<()> {
    let udp = Server::simulated().spec(json!({"ports": [{"containerPort": 7654}]})).label("game", "udp");
    t.apply(&udp.named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    for (key, value, why) in [
        ("stadion.dev/max-duration", "0s", "must be a duration"),
        ("stadion.dev/join-timeout", "-5s", "must be a duration"),
        ("stadion.dev/idle-timeout", "90s", "cannot be measured"),
    ] {
        let (fleet, says) =
            (udp.clone().annotation(key, value).fleet("arena", 0), format!("annotations[{key}]: {why}"));
        for refusal in [t.create(&fleet).await, allocate(t, "udp", json!({key: value})).await] {
            let refusal = format!("{:#}", refusal.err().context("it was accepted")?);
            assert!(refusal.contains(&says), "{refusal}");
        }
        let checked = t.stadion().args(["check", "-"]).input(&fleet.to_string())?.output()?;
        assert!(!checked.status.success() && String::from_utf8(checked.stdout)?.contains(&says));
    }
    assert_eq!(t.get("GameServer", "game").await?.state(), "Ready");
    Ok(())
}
