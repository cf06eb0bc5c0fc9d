//! A fresh process for each match, in real pods.

use std::{net::SocketAddr, process::Command, time::Duration};

use fastrand::Rng;
use stadion_cluster::sidecars::sidecar_of;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    allocation::{aggregated::allocation, matchmaker::Replica},
    faults::{storm::TURN, weather::Weather},
    status::status,
    support::prelude::*,
};

tests! {
    each_clean_ending_gives_a_fresh_process_until_the_last_turn [containers],
    a_crash_or_silence_on_a_later_turn_ends_the_pod [containers],
    in_a_storm_every_match_is_fresh_and_no_server_is_stuck [own_controller, containers],
}

pub fn reusable(server: Server, turns: u32) -> Server {
    let ports = json!([{"name": "web", "portPolicy": "None", "containerPort": 7654, "protocol": "TCP"}]);
    let server = server.spec(json!({"ports": ports, "counters": {"kills": {"count": 1}}}));
    server.annotation("stadion.dev/reuse", &turns.to_string()).container(json!({"command": ["/puppet"]}))
}

async fn wait_for_turn(t: &World, name: &str, turn: u32) -> Result<Value> {
    t.wait_for("GameServer", name, |server| server.is_ready() && server.annotation(TURN) == Some(&turn.to_string()))
        .await
}

async fn each_clean_ending_gives_a_fresh_process_until_the_last_turn(t: &World) -> Result<()> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    t.patch("Namespace", &t.namespace, json!({"metadata": {"labels": labels}})).await?;
    let context = json!({
        "runAsNonRoot": true, "runAsUser": 2000, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let server = reusable(Server::real(), 4).domain_route(&t.domain).container(json!({"securityContext": context}));
    let refusal = t.create(&server.clone().container(json!({"command": null})).set("arena", 1)).await.err();
    assert!(format!("{refusal:?}").contains("ENTRYPOINT"), "{refusal:?}");
    t.apply(&server.label("map", "dunes").set("arena", 1)).await?;
    let name = t.wait_for_servers(1, Value::is_playable).await?[0].name().to_owned();
    t.relabel(&name, json!({"owner": "ops"})).await?;
    let (pod, route, puppet) = (t.get("Pod", &name).await?, t.list("Ingress").await?, t.puppet(&name).await?);
    let child = SocketAddr::new(puppet.game().ip(), puppet.game().port() + 4);

    for (turn, ending) in (1..).zip(["shutdown", "exit", "limit", "shutdown"]) {
        let ready = wait_for_turn(t, &name, turn).await?;
        let labels = ["map", "owner", "agones.dev/sdk-own"].map(|key| ready.label(key));
        assert_eq!((labels, ready.annotation("stadion.dev/session-id")), ([Some("dunes"), Some("ops"), None], None));
        assert!(ready["status"]["counters"]["kills"]["count"] == 1 && TcpStream::connect(child).await.is_err());

        let mut request = allocation(json!({
            "metadata": {"labels": {"map": "docks"}, "annotations": {"stadion.dev/session-id": "same", "stadion.dev/wait": "30s"}},
            "counters": {"kills": {"action": "Increment", "amount": 5}},
        }));
        let reply = t.create(&request).await?;
        let mut player = t.join(reply["status"].url()).await?;
        assert_eq!((player.play().await?, puppet.ask("/litter").await?), (1, json!(0)));
        eventually("the game's child", async || Ok(TcpStream::connect(child).await?)).await?;
        puppet.sdk(Method::PUT, "/metadata/label", json!({"key": "own", "value": "x"})).await?;
        assert!(status(t, &[&name]).await?.1.contains(&format!("on match {turn} of at most 4")));
        match ending {
            // The game may be stopped before it has passed the reply on.
            "shutdown" => _ = puppet.sdk(Method::POST, "/shutdown", json!({})).await,
            "exit" => puppet.exit(0).await?,
            _ => {
                request["spec"] = json!({
                    "selectors": [{"gameServerState": "Allocated"}],
                    "metadata": {"annotations": {"stadion.dev/max-duration": "1s"}},
                });
                t.create(&request).await?;
            }
        }
        if turn < 4 {
            wait_for_turn(t, &name, turn + 1).await?;
            assert!(player.play().await.is_err());
            assert_eq!(
                [t.get("Pod", &name).await?.uid(), t.list("Ingress").await?[0].uid()],
                [pod.uid(), route[0].uid()]
            );
        }
    }
    t.wait_until_gone("GameServer", &name).await?;
    assert!(t.events(&name).await?.iter().any(|event| event["reason"] == "LimitReached"));
    Ok(())
}

async fn a_crash_or_silence_on_a_later_turn_ends_the_pod(t: &World) -> Result<()> {
    let health = json!({"health": {"initialDelaySeconds": 10, "periodSeconds": 3, "failureThreshold": 3}});
    t.apply(&reusable(Server::real(), 9).spec(health).fleet("arena", 2)).await?;
    let servers = t.wait_for_servers(2, Value::is_ready).await?;
    for (server, crashes) in servers.iter().zip([false, true]) {
        let puppet = t.puppet(server.name()).await?;
        t.set_state(server.name(), "Allocated").await?;
        eventually("the game to hear of its match", async || {
            ensure!(puppet.sdk(Method::GET, "/gameserver", Value::Null).await?.state() == "Allocated", "it has not");
            Ok(())
        })
        .await?;
        puppet.exit(0).await?;
        wait_for_turn(t, server.name(), 2).await?;
        t.set_state(server.name(), "Allocated").await?;
        if crashes { puppet.exit(3).await? } else { puppet.stop_pinging().await? }
    }
    for (server, says) in servers.iter().zip(["health pings", "exited with code 3"]) {
        t.wait_for_warning(server.name(), says).await?;
        t.wait_until_gone("GameServer", server.name()).await?;
    }
    Ok(())
}

async fn in_a_storm_every_match_is_fresh_and_no_server_is_stuck(t: &World) -> Result<()> {
    let (mut replica, mut rng) = (Replica::plain(t).await?, Rng::with_seed(18));
    t.apply(&reusable(Server::real(), 100).set("arena", 3)).await?;
    let first = t.wait_for_servers(3, Value::is_ready).await?;
    let weather = Weather::over(&replica.proxy, rng.fork());
    // The kubelet restarts each at once only the first time.
    let mut unharmed = Vec::from_iter(first.iter().map(|server| server.name().to_owned()));
    for round in 0..24 {
        weather.lock().odds = 0.15;
        let request = json!({"metadata": {"annotations": {"stadion.dev/session-id": format!("match-{round}")}}});
        let name =
            eventually("a server", async || replica.allocate(request.clone()).await?.context("none is left")).await?;
        let puppet = t.puppet(&name).await?;
        assert_eq!(t.join(&format!("ws://{}", puppet.game())).await?.play().await?, 1, "round {round} on {name}");
        eventually("the game to hear of its match", async || {
            let server = puppet.sdk(Method::GET, "/gameserver", Value::Null).await?;
            assert!(!server.to_string().contains("sdk-late"), "{server}");
            ensure!(server.state() == "Allocated", "it has not");
            Ok(())
        })
        .await?;
        // As from a game that never got the reply to its first. A sidecar that has just restarted asks for patience.
        eventually("Ready to be taken", async || puppet.sdk(Method::POST, "/ready", json!({})).await).await?;
        assert_eq!(t.get("GameServer", &name).await?.state(), "Allocated", "round {round} on {name}");
        // Calls go on for as long as this very process answers.
        let chatter = async {
            let mut connection = TcpStream::connect(puppet.sdk_http()).await?;
            let body = json!({"key": "late", "value": "x"}).to_string();
            let call =
                format!("PUT /metadata/label HTTP/1.1\r\nHost: sdk\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            anyhow::Ok(tokio::spawn(async move {
                use tokio::io::{AsyncReadExt, AsyncWriteExt};
                while connection.write_all(call.as_bytes()).await.is_ok()
                    && connection.read(&mut [0; 1024]).await.is_ok_and(|length| length > 0)
                {}
            }))
        };
        let chatter = chatter.await?;
        if rng.bool() {
            puppet.exit(0).await?;
        } else {
            _ = timeout(Duration::from_secs(5), puppet.sdk(Method::POST, "/shutdown", json!({}))).await;
        }
        // The pause is part of the input: it decides at which step the blow falls.
        tokio::time::sleep(Duration::from_millis(rng.u64(..70))).await;
        if round % 5 == 4 && unharmed.contains(&name) {
            unharmed.retain(|other| *other != name);
            Command::new("sh").args(["-c", r#"kill -9 "$0""#, &sidecar_of(&t.namespace, &name)?.to_string()]).text()?;
        } else if round % 8 == 7 {
            weather.lock().odds = 0.0;
            replica.process.stop().await?;
            replica.process.restart().await?;
        }
        chatter.await?;
    }
    weather.lock().odds = 0.0;
    let last = t.wait_for_servers(3, Value::is_ready).await?;
    let turns: u32 = last.iter().filter_map(|server| server.annotation(TURN)?.parse::<u32>().ok()).sum();
    assert!(last.iter().map(Object::uid).eq(first.iter().map(Object::uid)) && turns == 3 + 24, "{turns}");
    Ok(())
}
