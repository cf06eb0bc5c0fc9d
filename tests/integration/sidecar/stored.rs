//! A sidecar process against the API server. The test plays the controller.

use std::{fs, time::Instant};

use super::process::{NAME, Sidecar, allocate};
use crate::support::prelude::*;

tests! {
    each_state_call_is_one_write_and_idling_costs_none [own_controller],
    ready_before_the_address_is_only_requested [own_controller],
    so_is_ready_before_the_pods_ip [own_controller],
    a_lost_reply_repeats_nothing [own_controller],
    calls_outlast_an_absent_api_server_and_sigterm [own_controller],
    a_burst_is_merged_and_loses_nothing_to_other_writers [own_controller],
    a_reservation_ends_across_a_restart [own_controller],
    a_game_that_stops_pinging_becomes_unhealthy [own_controller],
    a_deleted_server_is_still_answered_for [own_controller],
    the_heap_stays_small [own_controller],
}

fn writes(proxy: &ApiProxy) -> usize {
    proxy.requests().iter().filter(|request| request.is_write()).count()
}

fn rooms(server: &Value) -> &Value {
    &server["status"]["counters"]["rooms"]["count"]
}

async fn each_state_call_is_one_write_and_idling_costs_none(t: &World) -> Result<()> {
    let (sidecar, proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    for (call, state) in
        [("/ready", "Ready"), ("/reserve", "Reserved"), ("/allocate", "Allocated"), ("/ready", "Ready")]
    {
        sidecar.post(call).await?;
        sidecar.post("/health").await?;
        sidecar.wait_to_see("/status/state", state).await?;
        assert_eq!(t.get("GameServer", NAME).await?.state(), state);
    }
    sidecar.post("/ready").await?;
    allocate(t, json!({})).await?;
    sidecar.wait_to_see("/status/state", "Allocated").await?;
    sidecar.post("/shutdown").await?;
    sidecar.post("/ready").await?;
    t.wait_for_state(NAME, "Shutdown").await?;
    // Besides the writes, one list and one watch.
    assert_eq!((writes(&proxy), proxy.requests().len()), (5, 7), "{:#?}", proxy.requests());
    Ok(())
}

async fn ready_before_the_address_is_only_requested(t: &World) -> Result<()> {
    ready_is_only_requested_without(t, "address").await
}

async fn so_is_ready_before_the_pods_ip(t: &World) -> Result<()> {
    ready_is_only_requested_without(t, "addresses").await
}

async fn ready_is_only_requested_without(t: &World, field: &str) -> Result<()> {
    let (sidecar, _proxy) = Sidecar::for_server(t, json!({"status": {field: null}}), &[]).await?;
    sidecar.post("/ready").await?;
    t.wait_for_state(NAME, "RequestReady").await.map(drop)
}

async fn a_lost_reply_repeats_nothing(t: &World) -> Result<()> {
    let (sidecar, proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    proxy.hold_events(&["gameservers"]);
    proxy.intercept(|_| Some(Fault::LoseReply));
    sidecar.post("/ready").await?;
    t.wait_for_state(NAME, "Ready").await?;
    allocate(t, json!({})).await?;
    proxy.intercept(|_| None);
    sidecar.wait_to_see("/status/state", "Allocated").await?;

    proxy.intercept(|_| Some(Fault::LoseReply));
    sidecar.increment().await?;
    t.wait_for("GameServer", NAME, |server| rooms(server) == 1).await?;
    proxy.intercept(|_| None);
    sidecar.call(Method::PUT, "/metadata/label", json!({"key": "last", "value": "1"})).await?;
    let server = t.wait_for("GameServer", NAME, |server| server.label("agones.dev/sdk-last").is_some()).await?;
    assert_eq!((server.state(), rooms(&server)), ("Allocated", &json!(1)));
    Ok(())
}

async fn calls_outlast_an_absent_api_server_and_sigterm(t: &World) -> Result<()> {
    let (_, proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    proxy.intercept(|_| Some(Fault::Drop));
    let mut sidecar = Sidecar::attach(t, Some(&proxy), &[]).await?;
    assert_eq!(http(Method::GET, sidecar.health, "/healthz", "").await?.status, 200);
    let (ready, label, read) = tokio::join!(
        sidecar.post("/ready"),
        sidecar.call(Method::PUT, "/metadata/label", json!({"key": "map", "value": "dunes"})),
        http(Method::GET, sidecar.http, "/gameserver", ""),
    );
    ready.and(label)?;
    assert_eq!(read?.status, 503);

    sidecar.terminate()?;
    proxy.intercept(|_| None);
    assert!(sidecar.exited().await?.success(), "{}", sidecar.log());
    let server = t.get("GameServer", NAME).await?;
    assert_eq!((server.state(), server.label("agones.dev/sdk-map")), ("Ready", Some("dunes")));
    Ok(())
}

async fn a_burst_is_merged_and_loses_nothing_to_other_writers(t: &World) -> Result<()> {
    let (mut sidecar, proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    let start = Instant::now();
    let game = async {
        for index in 0..500 {
            sidecar.increment().await?;
            sidecar.call(Method::POST, "/v1beta1/lists/players:addValue", json!({"value": index.to_string()})).await?;
        }
        anyhow::Ok(())
    };
    let add_room = async || {
        let server = t.get("GameServer", NAME).await?;
        let counters = json!({"rooms": {"count": rooms(&server).as_i64().context("no count")? + 1}});
        let metadata = json!({"resourceVersion": server["metadata"]["resourceVersion"]});
        t.patch("GameServer", NAME, json!({"metadata": metadata, "status": {"counters": counters}})).await
    };
    let allocator = async {
        for _ in 0..20 {
            eventually("a write to win", add_room).await?;
        }
        Ok(())
    };
    tokio::try_join!(game, allocator)?;
    sidecar.terminate()?;
    assert!(sidecar.exited().await?.success(), "{}", sidecar.log());

    let server = t.get("GameServer", NAME).await?;
    assert_eq!(rooms(&server), 520);
    assert_eq!(server["status"]["lists"]["players"]["values"].as_array().map(Vec::len), Some(500));
    let stored = proxy.requests().iter().filter(|request| request.is_write() && request.status == Some(200)).count();
    assert!(stored as f64 <= 3.0 + 2.0 * start.elapsed().as_secs_f64(), "{stored} writes in {:?}", start.elapsed());
    Ok(())
}

async fn a_reservation_ends_across_a_restart(t: &World) -> Result<()> {
    let (first, _proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    first.call(Method::POST, "/reserve", json!({"seconds": 3600})).await?;
    assert_ne!(t.wait_for_state(NAME, "Reserved").await?.text("/status/reservedUntil"), "");
    drop(first);
    t.patch("GameServer", NAME, json!({"status": {"reservedUntil": "2020-01-01T00:00:00Z"}})).await?;
    let _second = Sidecar::attach(t, None, &[]).await?;
    assert_eq!(t.wait_for_state(NAME, "Ready").await?["status"]["reservedUntil"], Value::Null);
    Ok(())
}

async fn a_game_that_stops_pinging_becomes_unhealthy(t: &World) -> Result<()> {
    let health = json!({"disabled": false, "initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 1});
    let (sidecar, _proxy) = Sidecar::for_server(t, json!({"spec": {"health": health}}), &[]).await?;
    sidecar.post("/ready").await?;
    t.wait_for_state(NAME, "Unhealthy").await?;
    assert_eq!(http(Method::GET, sidecar.health, "/healthz", "").await?.status, 200);
    Ok(())
}

async fn a_deleted_server_is_still_answered_for(t: &World) -> Result<()> {
    let (mut sidecar, proxy) = Sidecar::for_server(t, json!({}), &[]).await?;
    t.delete("GameServer", NAME).await?;
    sidecar.wait_for_log("does not exist").await?;
    sidecar.post("/ready").await?;
    sidecar.increment().await?;
    let server = sidecar.wait_to_see("/status/state", "Scheduled").await?;
    assert_ne!(server["object_meta"]["deletion_timestamp"], "0");
    sidecar.terminate()?;
    assert!(sidecar.exited().await?.success());
    assert_eq!(writes(&proxy), 0);
    Ok(())
}

/// The rest of the sidecar's private memory is stack and relocated data, which only a release build shows truly.
async fn the_heap_stays_small(t: &World) -> Result<()> {
    Sidecar::for_server(t, json!({}), &[]).await?;
    let sidecar = Sidecar::attach(t, None, &[]).await?;
    for _ in 0..20 {
        sidecar.post("/allocate").await?;
        for _ in 0..25 {
            sidecar.increment().await?;
        }
    }
    let (mut is_heap, mut kib) = (false, 0);
    for line in fs::read_to_string(format!("/proc/{}/smaps", sidecar.pid()))?.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Anonymous:", size, _] if is_heap => kib += size.parse::<u32>()?,
            [range, _, _, _, _, ref name @ ..] if range.contains('-') => is_heap = matches!(name, [] | ["[heap]"]),
            _ => {}
        }
    }
    assert!((1..=1024).contains(&kib), "the heap holds {kib} KiB");
    Ok(())
}
