//! Allocations that wait, and Fleets that start from zero for them.

use std::collections::BTreeSet;

use futures::{FutureExt, future::try_join_all};

use super::{
    aggregated::allocation,
    matchmaker::{Replica, game, rooms_taken, take_a_room},
    service::over_grpc,
};
use crate::{
    metrics::{scrape, sum},
    support::prelude::*,
};

tests! {
    a_player_gets_into_a_fleet_that_had_no_server [containers],
    five_waiters_start_five_servers_and_a_quiet_fleet_goes_back_to_none [own_controller],
    waiters_are_served_in_order_and_one_that_left_takes_nothing [own_controller],
    waiters_that_share_a_server_or_a_session_start_no_more_than_they_need [own_controller],
    waiters_are_bounded_and_leave_room_for_others [own_controller, alone],
    demand_goes_with_a_replica_that_is_killed_or_stopped [own_controller],
}

fn waiting(time: &str) -> Value {
    json!({"metadata": {"annotations": {"stadion.dev/wait": time}}})
}

/// Runs `requests` until the leader knows of `count` that wait.
async fn until_waiting<T>(leader: &Replica, count: usize, requests: impl Future<Output = T>) -> Result<()> {
    let counted = eventually("the requests to wait", async || {
        let found = sum(&scrape(&leader.process).await?, "stadion_waiting_allocations", &[]);
        ensure!(found == Some(count as f64), "{found:?} wait");
        Ok(())
    });
    tokio::select! {
        counted = counted => counted,
        _ = requests => bail!("a request was answered"),
    }
}

/// A Fleet whose servers stay Scheduled until the test makes them Ready.
async fn slow_fleet(t: &World, most: usize) -> Result<()> {
    t.apply(&game(1).behaving(&["--never-ready"]).fleet("arena", 0)).await?;
    t.apply(&from_zero("arena", most)).await.map(drop)
}

async fn demand_leases(t: &World) -> Result<usize> {
    Ok(t.list("Lease").await?.iter().filter(|lease| lease.name().starts_with("demand-")).count())
}

async fn a_player_gets_into_a_fleet_that_had_no_server(t: &World) -> Result<()> {
    t.apply(&Server::real().domain_route(&t.domain).fleet("arena", 0)).await?;
    t.apply(&from_zero("arena", 5)).await?;
    let refusal = t.create(&allocation(waiting("56s"))).await.err().context("it was accepted")?;
    assert!(format!("{refusal:#}").contains("stadion.dev/wait]: must be at most 55s"), "{refusal:#}");
    let reply = eventually("a server", async || {
        Some(t.create(&allocation(waiting("55s"))).await?).filter(|reply| reply.state() == "Allocated").context("none")
    })
    .await?;
    assert_eq!(t.join(reply["status"].url()).await?.play().await?, 1);
    assert_eq!(t.wait_for_servers(1, |_| true).await?[0].annotation("stadion.dev/wait"), None);
    Ok(())
}

async fn five_waiters_start_five_servers_and_a_quiet_fleet_goes_back_to_none(t: &World) -> Result<()> {
    const BUILD: &str = "85ffe8da-c82f-4035-86c5-9d2b5f42d6f5";
    let (leader, standby) = (Replica::plain(t).await?, Replica::plain(t).await?);
    let quick = json!({"metadata": {"annotations": {"stadion.dev/scale-down-delay": "2s"}}, "spec": {"sync": {"fixedInterval": {"seconds": 1}}}});
    for (name, build) in [("docks", ""), ("dunes", BUILD)] {
        t.apply(&game(1).label("map", name).label("stadion.dev/build-id", build).fleet(name, 0)).await?;
        t.apply(&merged(from_zero(name, 9), quick.clone())).await?;
        t.wait_for("Fleet", name, |fleet| fleet["status"]["observedGeneration"] == 1).await?;
    }
    let request = merged(waiting("2m"), json!({"gameServerSelectors": [{"matchLabels": {"map": "dunes"}}]}));
    let by_build = json!({"buildID": BUILD, "sessionID": BUILD, "wait": "2m"}).to_string();
    let (over_rest, grpc, thundernetes) = tokio::try_join!(
        try_join_all([&leader, &standby, &standby].map(|replica| replica.allocate(request.clone()))),
        over_grpc(&standby, t, request.clone()),
        http(Method::POST, leader.address, "/api/v1/allocate", &by_build),
    )?;
    thundernetes.json()?;
    let names = BTreeSet::from_iter(over_rest.into_iter().flatten().chain([grpc?.text("/gameServerName").into()]));
    assert!(names.len() == 4 && names.iter().all(|name| name.starts_with("dunes-")), "{names:?}");

    for server in t.wait_for_servers(5, |server| server.state() == "Allocated").await? {
        t.set_state(server.name(), "Shutdown").await?;
    }
    t.wait_for("Fleet", "dunes", |fleet| fleet["spec"]["replicas"] == 0).await?;
    t.wait_for_servers(0, |_| true).await?;
    let is_creation = |request: &ApiRequest| request.method == Method::POST && request.resource() == "gameservers";
    assert_eq!(leader.proxy.requests().into_iter().filter(is_creation).count(), 5);
    assert_eq!(demand_leases(t).await?, 0);

    t.scale("Fleet", "docks", 2).await?;
    t.wait_for("Fleet", "docks", |fleet| fleet["spec"]["replicas"] == 0).await.map(drop)
}

async fn waiters_are_served_in_order_and_one_that_left_takes_nothing(t: &World) -> Result<()> {
    let (leader, standby) = (Replica::plain(t).await?, Replica::plain(t).await?);
    slow_fleet(t, 9).await?;
    let mut waiters = Vec::new();
    for replica in [&standby, &standby, &standby, &leader] {
        waiters.push(replica.allocate(waiting("3m")).boxed_local());
        until_waiting(&leader, waiters.len(), try_join_all(&mut waiters)).await?;
    }
    let servers = t.wait_for_servers(4, |server| server.state() == "Scheduled").await?;
    drop(waiters.remove(0));
    until_waiting(&leader, 3, try_join_all(&mut waiters)).await?;

    // Between replicas the order rests on a head start, which a slow machine could use up.
    let last = waiters.pop().context("none")?;
    leader.proxy.hold_events(&["gameservers"]);
    for (waiter, server) in waiters.into_iter().zip(&servers) {
        t.set_state(server.name(), "Ready").await?;
        assert_eq!(waiter.await?.as_deref(), Some(server.name()));
    }
    leader.proxy.release_events();
    t.set_state(servers[2].name(), "Ready").await?;
    assert_eq!(last.await?.as_deref(), Some(servers[2].name()));

    assert_eq!(leader.allocate(waiting("300ms")).await?, None);
    t.set_state(servers[3].name(), "Ready").await?;
    assert_eq!(standby.allocate(json!({})).await?.as_deref(), Some(servers[3].name()));
    Ok(())
}

async fn waiters_that_share_a_server_or_a_session_start_no_more_than_they_need(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    t.apply(&game(4).fleet("arena", 0)).await?;
    let policy =
        json!({"type": "Counter", "buffer": null, "counter": {"key": "rooms", "bufferSize": 0, "maxCapacity": 99}});
    t.apply(&merged(from_zero("arena", 0), json!({"spec": {"policy": policy}}))).await?;
    try_join_all((0..7).map(|_| replica.allocate(merged(take_a_room(), waiting("2m"))))).await?;
    assert_eq!((rooms_taken(t).await?, t.list("GameServer").await?.len()), (vec![3, 4], 2));

    let session = merged(waiting("2m"), json!({"metadata": {"annotations": {"stadion.dev/session-id": "one"}}}));
    let names = BTreeSet::from_iter(try_join_all((0..5).map(|_| replica.allocate(session.clone()))).await?);
    assert!(names.len() == 1 && !names.contains(&None), "{names:?}");
    assert_eq!(t.list("GameServer").await?.len(), 3);
    Ok(())
}

async fn waiters_are_bounded_and_leave_room_for_others(t: &World) -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let replica = Replica::plain(t).await?;
    slow_fleet(t, 1).await?;
    t.apply(&game(1).label("map", "spare").named("spare")).await?;
    t.wait_for_state("spare", "Ready").await?;
    let request =
        merged(waiting("3m"), json!({"gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": "arena"}}]}));
    let mut waiters = Vec::new();
    // In helpings that the listener's backlog has room for.
    while waiters.len() < 1024 {
        waiters.extend((0..128).map(|_| replica.allocate(request.clone()).boxed_local()));
        until_waiting(&replica, waiters.len(), try_join_all(&mut waiters)).await?;
    }
    let refusal = replica.ask(request).await?;
    assert!(refusal.status == 429 && refusal.body.contains("1024 allocations are already waiting"), "{refusal:?}");
    assert_eq!(replica.allocate(waiting("3m")).await?.as_deref(), Some("spare"));
    Ok(())
}

async fn demand_goes_with_a_replica_that_is_killed_or_stopped(t: &World) -> Result<()> {
    let (leader, mut killed, stopped) = (Replica::plain(t).await?, Replica::plain(t).await?, Replica::plain(t).await?);
    slow_fleet(t, 9).await?;
    let Replica { mut process, address, proxy: _proxy, .. } = stopped;
    let body = merged(waiting("3m"), json!({"namespace": t.namespace})).to_string();
    let mut waiters =
        [killed.address, address].map(|to| http(Method::POST, to, "/gameserverallocation", &body).boxed_local());
    until_waiting(&leader, 2, try_join_all(&mut waiters)).await?;
    killed.process.kill()?;
    let [_, told] = waiters;
    let (told, _) = tokio::try_join!(told, process.stop())?;
    assert!(told.status == 503 && told.body.contains("stopping"), "{told:?}");
    until_waiting(&leader, 0, std::future::pending::<()>()).await?;
    eventually("the Leases to go", async || (demand_leases(t).await? == 0).then_some(()).context("some are left")).await
}
