//! Many callers, two replicas, and an API server that fails.

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};

use super::matchmaker::{Replica, game, ready_servers, rooms_taken, take_a_room};
use crate::support::prelude::*;

tests! {
    sixty_four_callers_share_fifty_servers_during_a_scale_down [own_controller],
    two_replicas_hand_out_every_server_once [own_controller],
    sharers_are_merged_and_never_pass_the_capacity [own_controller],
    a_lost_reply_is_recognised_after_another_write [own_controller],
    a_server_whose_write_fails_goes_to_the_next_caller [own_controller],
    a_stale_cache_hides_no_server_and_an_empty_fleet_costs_little [own_controller],
    a_burst_on_a_stale_cache_is_given_every_room [own_controller],
    a_request_that_is_always_overtaken_gives_up_and_changes_nothing [own_controller],
    overload_is_refused_and_shutdown_finishes_the_rest [own_controller],
}

const PAUSE: Fault = Fault::Delay(Duration::from_secs(1));

async fn ask_both(replicas: &[Replica; 2], callers: usize, request: Value) -> Result<Vec<String>> {
    let replies = try_join_all((0..callers).map(|caller| replicas[caller % 2].allocate(request.clone()))).await?;
    Ok(replies.into_iter().flatten().collect())
}

async fn sixty_four_callers_share_fifty_servers_during_a_scale_down(t: &World) -> Result<()> {
    let replicas = [Replica::plain(t).await?, Replica::plain(t).await?];
    ready_servers(t, &game(1), 50).await?;
    let (granted, _) = tokio::try_join!(ask_both(&replicas, 64, json!({})), t.scale("GameServerSet", "arena", 10))?;

    let names = BTreeSet::from_iter(granted.iter().map(String::as_str));
    assert!(names.len() == granted.len() && names.len() >= 10, "{granted:?}");
    let left = t.wait_for_servers(names.len(), |server| server.state() == "Allocated" && !server.is_deleting()).await?;
    assert_eq!(BTreeSet::from_iter(left.iter().map(Object::name)), names);
    Ok(())
}

async fn two_replicas_hand_out_every_server_once(t: &World) -> Result<()> {
    let replicas = [Replica::plain(t).await?, Replica::plain(t).await?];
    ready_servers(t, &game(1), 16).await?;
    let granted = ask_both(&replicas, 16, json!({})).await?;
    assert_eq!(BTreeSet::from_iter(&granted).len(), 16, "{granted:?}");
    assert!(ask_both(&replicas, 2, json!({})).await?.is_empty());
    Ok(())
}

async fn sharers_are_merged_and_never_pass_the_capacity(t: &World) -> Result<()> {
    let replicas = [Replica::plain(t).await?, Replica::plain(t).await?];
    ready_servers(t, &game(30), 2).await?;
    replicas.iter().for_each(|replica| replica.spoil_writes(1, PAUSE));
    assert_eq!(ask_both(&replicas, 70, take_a_room()).await?.len(), 60);
    assert_eq!(rooms_taken(t).await?, [30, 30]);
    let stored = replicas.iter().flat_map(Replica::allocation_writes).filter(|write| write.status == Some(200)).count();
    assert!(stored <= 20, "{stored} writes");
    Ok(())
}

async fn a_burst_on_a_stale_cache_is_given_every_room(t: &World) -> Result<()> {
    let (_leader, behind) = (Replica::plain(t).await?, Replica::plain(t).await?);
    behind.proxy.hold_events(&["gameservers"]);
    ready_servers(t, &game(40), 1).await?;
    try_join_all((0..40).map(|_| behind.allocate(take_a_room()))).await?;
    assert_eq!(rooms_taken(t).await?, [40]);
    Ok(())
}

async fn a_lost_reply_is_recognised_after_another_write(t: &World) -> Result<()> {
    let (unlucky, other) = (Replica::plain(t).await?, Replica::plain(t).await?);
    let server = ready_servers(t, &game(9), 1).await?.remove(0);
    unlucky.allocate(take_a_room()).await?.context("none was left")?;
    unlucky.proxy.hold_events(&["gameservers"]);
    unlucky.proxy.intercept(|request| match request.method {
        _ if request.resource() != "gameservers" => None,
        Method::PATCH => Some(Fault::LoseReply),
        _ => request.path.contains("arena").then_some(Fault::Drop),
    });
    let meanwhile = async {
        t.wait_for("GameServer", server.name(), |now| now["status"]["counters"]["rooms"]["count"] == 2).await?;
        other.allocate(take_a_room()).await?.context("none was left")?;
        unlucky.proxy.intercept(|_| None);
        Ok(())
    };
    let (granted, ()) = tokio::try_join!(unlucky.allocate(take_a_room()), meanwhile)?;
    assert_eq!((granted.as_deref(), rooms_taken(t).await?), (Some(server.name()), vec![3]));

    // A write that never arrived is sent again.
    unlucky.spoil_writes(2, Fault::Drop);
    unlucky.allocate(take_a_room()).await?.context("none was left")?;
    assert_eq!(rooms_taken(t).await?, [4]);
    Ok(())
}

async fn a_server_whose_write_fails_goes_to_the_next_caller(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    t.apply(&game(1).named("only")).await?;
    t.wait_for_state("only", "Ready").await?;
    replica.spoil_writes(1, Fault::FailAfter(Duration::from_secs(1), 422));
    let invalid = replica.ask(json!({}));
    let next = async {
        replica.wait_for_writes(1).await?;
        replica.allocate(json!({})).await
    };
    let (refused, granted) = tokio::try_join!(invalid, next)?;
    assert_eq!((refused.status, granted.as_deref()), (400, Some("only")), "{refused:?}");
    Ok(())
}

async fn a_stale_cache_hides_no_server_and_an_empty_fleet_costs_little(t: &World) -> Result<()> {
    let (_leader, stale) = (Replica::plain(t).await?, Replica::plain(t).await?);
    stale.proxy.hold_events(&["gameservers"]);
    let routed = game(1).label("map", "dunes").domain_route(&t.domain);
    // A page of servers that sort first and are not routable.
    ready_servers(t, &routed.clone().label("stadion.dev/network-disabled", "true"), 20).await?;
    t.apply(&routed.named("routed")).await?;
    let server = t.wait_for("GameServer", "routed", |server| server.is_ready() && server.is_routed()).await?;
    let expressions = json!([{"key": "map", "values": ["docks", "dunes"]}, {"key": "a", "operator": "DoesNotExist"}]);
    let request = json!({"gameServerSelectors": [{"matchLabels": {"map": "dunes"}, "matchExpressions": expressions}]});
    assert_eq!(stale.allocate(request).await?.as_deref(), Some(server.name()));

    let (earlier, began) = (stale.proxy.requests().len(), std::time::Instant::now());
    for _ in 0..200 {
        assert_eq!(stale.allocate(json!({})).await?, None);
    }
    let sent = stale.proxy.requests().len() - earlier;
    assert!(sent as u64 <= 44 + 4 * began.elapsed().as_secs(), "{sent} requests");
    Ok(())
}

async fn a_request_that_is_always_overtaken_gives_up_and_changes_nothing(t: &World) -> Result<()> {
    let replica = Replica::plain(t).await?;
    let server = ready_servers(t, &game(1), 1).await?.remove(0);
    replica.spoil_writes(usize::MAX, Fault::Delay(Duration::from_secs(3)));
    let overtake = async {
        for write in 1.. {
            replica.wait_for_writes(write).await?;
            t.relabel(server.name(), json!({"write": write.to_string()})).await?;
        }
        bail!("the writes never ended")
    };
    let reply = tokio::select! { reply = replica.ask(json!({})) => reply, failure = overtake => failure }?;
    assert!(reply.status == 409 && reply.body.contains("kept changing"), "{reply:?}");
    assert!(t.get("GameServer", server.name()).await?.is_ready());
    Ok(())
}

async fn overload_is_refused_and_shutdown_finishes_the_rest(t: &World) -> Result<()> {
    let mut replica = Replica::plain(t).await?;
    ready_servers(t, &game(1000), 1).await?;
    replica.spoil_writes(usize::MAX, Fault::Fail(429));
    let (address, body) = (replica.address, merged(take_a_room(), json!({"namespace": t.namespace})).to_string());
    let mut calls =
        FuturesUnordered::from_iter((0..520).map(|_| http(Method::POST, address, "/gameserverallocation", &body)));
    for _ in 0..8 {
        let reply = calls.next().await.context("there are no more calls")??;
        assert!(reply.status == 429 && reply.body.contains("under way"), "{reply:?}");
    }
    replica.process.signal("TERM")?;
    replica.proxy.intercept(|_| None);
    while let Some(reply) = calls.next().await {
        reply?.json()?;
    }
    assert_eq!(rooms_taken(t).await?, [512]);
    assert!(replica.process.exited().await?.success());
    Ok(())
}
