//! One leader at a time, standbys that serve, and the probes.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{ByteString, jiff::Timestamp};
use parking_lot::Mutex;
use stadion_cluster::SYSTEM_NAMESPACE;

use crate::{allocation::matchmaker::Replica, support::prelude::*};

tests! {
    the_installed_standby_serves_admission [containers],
    a_standby_allocates_and_takes_over_from_a_stopped_leader [own_controller],
    a_standby_takes_over_from_a_killed_leader [own_controller],
    a_leader_cut_off_from_the_lease_stops_before_another_starts [own_controller],
    a_frozen_leader_writes_nothing_when_it_wakes [own_controller],
    readiness_waits_for_the_caches [own_controller],
    liveness_notices_a_pass_that_never_ends [own_controller],
    liveness_outlasts_an_absent_api_server [own_controller],
}

/// The leader and the standby, with the Ready server `game`.
async fn pair(t: &World) -> Result<(Replica, Replica)> {
    let (leader, standby) = (Replica::plain(t).await?, Replica::plain(t).await?);
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    Ok((leader, standby))
}

/// Asks for something that only a leader does, and waits for it.
async fn have_work_done(t: &World) -> Result<()> {
    t.set_state("game", "RequestReady").await?;
    t.wait_for_state("game", "Ready").await.map(drop)
}

/// When the controller first logged `text`.
async fn logged(controller: &Controller, text: &str) -> Result<Timestamp> {
    eventually(&format!("{text:?} in the log"), async || {
        let log = controller.log();
        let line = log.lines().find(|line| line.contains(text)).context("it is not there")?;
        Ok(line.split(' ').next().unwrap_or_default().parse()?)
    })
    .await
}

/// Prints the time, and does not judge it.
async fn takes_over(t: &World, standby: &Replica, cause: &str, since: Timestamp) -> Result<()> {
    let took = logged(&standby.process, "reconciling").await?.duration_since(since);
    ensure!(took.is_positive(), "the standby led too soon");
    println!("handover after {cause}: {:.2} s", took.as_secs_f64());
    have_work_done(t).await
}

async fn probe(controller: &Controller, path: &str) -> Result<u16> {
    Ok(http(Method::GET, controller.health, path, "").await?.status)
}

async fn the_installed_standby_serves_admission(t: &World) -> Result<()> {
    let system = t.in_namespace(SYSTEM_NAMESPACE);
    let (pods, lease) = (system.list("Pod").await?, system.get("Lease", "stadion").await?);
    assert_eq!(pods.len(), 2);
    let standby = pods.iter().find(|pod| pod.name() != lease.text("/spec/holderIdentity")).context("none stands by")?;
    let mut configuration = t.get("MutatingWebhookConfiguration", "stadion").await?;
    let ByteString(authority) =
        serde_json::from_value(configuration["webhooks"][0]["clientConfig"]["caBundle"].take())?;

    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "name": "game", "namespace": t.namespace, "operation": "CREATE", "userInfo": {},
        "kind": {"group": "agones.dev", "version": "v1", "kind": "GameServer"},
        "resource": {"group": "agones.dev", "version": "v1", "resource": "gameservers"},
        "object": Server::simulated().named("game"),
    }});
    let address = SocketAddr::new(standby.text("/status/podIP").parse()?, 10250);
    let url = format!("https://stadion.{SYSTEM_NAMESPACE}.svc/mutate");
    let reply = https(Method::POST, address, &url, &review.to_string(), &String::from_utf8(authority)?, None).await?;
    assert_eq!(reply.json()?["response"]["patchType"], "JSONPatch");
    Ok(())
}

async fn a_standby_allocates_and_takes_over_from_a_stopped_leader(t: &World) -> Result<()> {
    let (mut leader, standby) = pair(t).await?;
    assert_eq!(standby.allocate(json!({})).await?.as_deref(), Some("game"));
    let since = Timestamp::now();
    assert!(leader.process.stop().await?.success());
    takes_over(t, &standby, "SIGTERM", since).await?;
    let last = leader.proxy.all_requests().into_iter().rfind(|request| request.method == Method::PUT);
    let released = last.is_some_and(|put| put.status == Some(200) && put.body["spec"]["holderIdentity"].is_null());
    assert!(released, "the standby had to wait for the Lease to expire");
    Ok(())
}

async fn a_standby_takes_over_from_a_killed_leader(t: &World) -> Result<()> {
    let (mut leader, standby) = pair(t).await?;
    // Straight after a renewal, the wait is longest.
    let mut versions = t.watch("Lease").await?;
    for _ in 0..2 {
        futures::StreamExt::next(&mut versions).await;
    }
    let since = Timestamp::now();
    leader.process.kill()?;
    takes_over(t, &standby, "SIGKILL", since).await
}

/// The names of the replicas, in the order of their writes. Of those to the Lease only the standby's are kept.
type Writers = Arc<Mutex<Vec<&'static str>>>;

fn record_writers(old: &Replica, new: &Replica, lease_fault: Option<Fault>) -> Writers {
    let writers = Writers::default();
    for (name, replica) in [("old", old), ("new", new)] {
        let writers = writers.clone();
        replica.proxy.intercept(move |request| {
            if name == "old" && request.resource() == "leases" {
                return lease_fault;
            }
            writers.lock().extend((request.is_write() && request.resource() != "events").then_some(name));
            None
        });
    }
    writers
}

async fn a_leader_cut_off_from_the_lease_stops_before_another_starts(t: &World) -> Result<()> {
    let (old, new) = pair(t).await?;
    let writers = record_writers(&old, &new, Some(Fault::Drop));
    while writers.lock().iter().filter(|name| **name == "new").count() < 10 {
        have_work_done(t).await?;
    }
    writers.lock().dedup();
    assert_eq!(*writers.lock(), ["old", "new"]);
    Ok(())
}

async fn a_frozen_leader_writes_nothing_when_it_wakes(t: &World) -> Result<()> {
    let (mut old, new) = pair(t).await?;
    old.proxy.settled().await?;
    old.process.signal("STOP")?;
    let writers = record_writers(&old, &new, None);
    // It wakes to a set that it believes to be empty.
    old.proxy.hold_events(&["gameservers"]);
    t.apply(&Server::simulated().set("arena", 2)).await?;
    t.wait_for_servers(3, Object::is_ready).await?;
    old.process.signal("CONT")?;
    logged(&old.process, "no longer leading").await?;
    new.proxy.settled().await?;
    writers.lock().dedup();
    assert_eq!(*writers.lock(), ["new"]);
    Ok(())
}

async fn readiness_waits_for_the_caches(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    proxy.intercept(|request| (request.resource() == "pods").then_some(Fault::Fail(500)));
    let mut controller = t.spawn_controller(Some(&proxy), &[]).await?;
    eventually("several tries", async || {
        ensure!(proxy.requests().iter().filter(|request| request.resource() == "pods").count() >= 10, "too few");
        Ok(())
    })
    .await?;
    assert_eq!((probe(&controller, "/readyz").await?, probe(&controller, "/healthz").await?), (503, 200));
    proxy.intercept(|_| None);
    controller.ready().await
}

/// Has a set's pass read for ever, to learn whether it made a server.
async fn get_stuck(t: &World, stall_limit: Duration) -> Result<(Controller, ApiProxy)> {
    let (controller, proxy) = t.proxied_controller(&[&format!("--stall-limit={}s", stall_limit.as_secs())]).await?;
    assert_eq!(probe(&controller, "/healthz").await?, 200);
    proxy.intercept(|request| (request.resource() == "gameservers").then_some(Fault::Fail(500)));
    t.apply(&Server::simulated().set("arena", 1)).await?;
    eventually("a failed creation", async || {
        proxy.requests().into_iter().find(|request| request.is_write() && request.status == Some(500)).context("none")
    })
    .await?;
    Ok((controller, proxy))
}

async fn liveness_notices_a_pass_that_never_ends(t: &World) -> Result<()> {
    let (controller, proxy) = get_stuck(t, Duration::from_secs(2)).await?;
    for wanted in [503, 200] {
        eventually(&format!("the status {wanted}"), async || {
            ensure!(probe(&controller, "/healthz").await? == wanted, "it is another");
            Ok(())
        })
        .await?;
        proxy.intercept(|_| None);
    }
    Ok(())
}

async fn liveness_outlasts_an_absent_api_server(t: &World) -> Result<()> {
    let stall_limit = Duration::from_secs(10);
    let (controller, proxy) = get_stuck(t, stall_limit).await?;
    let stuck_at = Instant::now();
    proxy.intercept(|_| Some(Fault::Drop));
    proxy.cut_connections();
    logged(&controller, "no longer leading").await?;
    tokio::time::sleep_until((stuck_at + stall_limit).into()).await;
    assert_eq!((probe(&controller, "/healthz").await?, probe(&controller, "/readyz").await?), (200, 200));
    proxy.intercept(|_| None);
    t.wait_for_servers(1, Object::is_ready).await.map(drop)
}
