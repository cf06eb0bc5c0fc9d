//! One server for each session id.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::matchmaker::{Replica, game, ready_servers, rooms_taken, take_a_room};
use crate::support::prelude::*;

tests! {
    concurrent_retries_to_two_replicas_allocate_once [own_controller],
    a_claimant_that_dies_neither_wedges_nor_doubles_the_session [own_controller],
    a_session_ends_when_its_server_is_ready_again_or_gone [own_controller],
}

const COOKIE: &str = "stadion.dev/session-cookie";

fn session(id: &str) -> Value {
    let annotations = json!({"stadion.dev/session-id": id, COOKIE: format!("secret-of-{id}")});
    merged(take_a_room(), json!({"metadata": {"annotations": annotations}}))
}

async fn wait_for_claims(t: &World, count: usize) -> Result<()> {
    eventually(&format!("{count} claims"), async || {
        let found = t.list("Lease").await?.iter().filter(|lease| lease.name().starts_with("session-")).count();
        ensure!(found == count, "there are {found}");
        Ok(())
    })
    .await
}

async fn concurrent_retries_to_two_replicas_allocate_once(t: &World) -> Result<()> {
    let flags = ["--disable-tls", "--verbose"];
    let replicas = [Replica::start(t, &flags).await?, Replica::start(t, &flags).await?];
    ready_servers(t, &game(2), 3).await?;
    let retries = async |id: usize| {
        let replies = try_join_all((0..8).map(|retry| replicas[retry % 2].allocate(session(&id.to_string())))).await?;
        let names = BTreeSet::from_iter(replies);
        ensure!(names.len() == 1 && !names.contains(&None), "session {id} got {names:?}");
        Ok(names)
    };
    let first = try_join_all((0..6).map(retries)).await?;
    assert_eq!(try_join_all((0..6).map(retries)).await?, first);
    assert_eq!(rooms_taken(t).await?, [2, 2, 2]);
    assert_eq!(replicas[0].allocate(session("late")).await?, None);

    for id in 0..6 {
        let reply = replicas[0].ask(session(&id.to_string())).await?.json()?;
        assert_eq!(reply.annotation(COOKIE), Some(&*format!("secret-of-{id}")));
    }
    let events = json!(t.list("Event").await?).to_string();
    assert!(!(events + &replicas[0].process.log() + &replicas[1].process.log()).contains("secret-of"));
    Ok(())
}

async fn a_claimant_that_dies_neither_wedges_nor_doubles_the_session(t: &World) -> Result<()> {
    let (survivor, mut doomed) = (Replica::plain(t).await?, Replica::plain(t).await?);
    ready_servers(t, &game(1), 2).await?;
    doomed.spoil_writes(usize::MAX, Fault::Drop);
    tokio::select! {
        reply = doomed.ask(session("match")) => bail!("it was answered: {reply:?}"),
        sent = doomed.wait_for_writes(1) => sent?,
    }
    doomed.process.kill()?;
    wait_for_claims(t, 1).await?;
    survivor.allocate(session("match")).await?.context("none was left")?;

    // The dead replica's write arrives after all.
    let late = doomed.allocation_writes().remove(0);
    let refusal = t.text(Method::PATCH, &late.path, Some(&late.body)).await.err().context("it was stored")?;
    assert_eq!((refusal_code(&refusal), rooms_taken(t).await?), (Some(409), vec![1]));
    Ok(())
}

async fn a_session_ends_when_its_server_is_ready_again_or_gone(t: &World) -> Result<()> {
    let (mut leader, standby) = (Replica::plain(t).await?, Replica::plain(t).await?);
    t.apply(&game(1).named("only")).await?;
    t.wait_for_state("only", "Ready").await?;
    standby.allocate(session("first")).await?.context("none was left")?;
    t.set_state("only", "Ready").await?;
    wait_for_claims(t, 0).await?;
    t.wait_for("GameServer", "only", |server| server.annotation(COOKIE).is_none()).await?;

    // The same holds before the leader has cleared anything away.
    standby.allocate(session("second")).await?.context("none was left")?;
    leader.process.signal("STOP")?;
    t.set_state("only", "Ready").await?;
    standby.allocate(json!({})).await?.context("none was left")?;
    assert_eq!(t.get("GameServer", "only").await?.annotation(COOKIE), None);
    assert_eq!(standby.allocate(session("second")).await?, None);
    leader.process.signal("CONT")?;

    t.set_state("only", "Ready").await?;
    standby.allocate(session("third")).await?.context("none was left")?;
    t.delete("GameServer", "only").await?;
    wait_for_claims(t, 0).await
}
