//! Rooms: a link that makes a server, and leads everyone to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::{join_all, try_join_all};
use jsonwebtoken::{EncodingKey, Header};
use k8s_openapi::api::core::v1::Secret;

use super::venue::{Venue, Visit, start_allocator, visit};
use crate::{allocation::matchmaker::is_allocation, support::prelude::*};

tests! {
    two_hundred_clients_in_twenty_rooms_take_twenty_servers_even_as_replicas_die [own_controller, containers],
    a_room_starts_from_zero_and_its_name_is_free_after_the_match [own_controller, containers],
    new_rooms_are_limited_and_old_ones_need_no_control_plane [own_controller, containers],
    only_an_allocation_makes_an_invited_room [own_controller, containers],
    the_place_of_a_fleets_rooms_has_one_holder [containers],
}

const ROOMS: usize = 20;

/// Each room must have had one pod, and no other room that one.
fn assert_one_pod_each(visits: &[Visit], servers: &[Value], fleet: &str) {
    let mut pods = BTreeMap::<_, BTreeSet<_>>::new();
    for visit in visits {
        assert_eq!(visit.status, 200, "{visit:?}");
        pods.entry(visit.seen.text("/headers/x-stadion-room")).or_default().insert(visit.seen.text("/pod"));
    }
    let own = Vec::from_iter(servers.iter().filter(|server| server.label("agones.dev/fleet") == Some(fleet)));
    assert_eq!((pods.len(), own.len()), (ROOMS, ROOMS));
    for server in own {
        let pods = &pods[server.annotation("stadion.dev/session-id").unwrap_or_default()];
        let mut addresses = server["status"]["addresses"].as_array().into_iter().flatten();
        assert!(pods.len() == 1 && addresses.any(|one| pods.contains(one.text("/address"))), "{pods:?}: {server}");
    }
}

async fn two_hundred_clients_in_twenty_rooms_take_twenty_servers_even_as_replicas_die(t: &World) -> Result<()> {
    let venue = Venue::open(t, &[]).await?;
    let ((mut doomed, _), mut second) = (start_allocator(t).await?, t.router(None, &[]).await?);
    for fleet in ["red", "blue"] {
        t.apply(&venue.with_rooms("open").fleet(fleet, ROOMS + 3)).await?;
    }
    t.wait_for_servers(2 * (ROOMS + 3), Value::is_playable).await?;
    let routers = [venue.router.http, second.http];
    let come = async |fleet: &str, client: usize| {
        let url = venue.url(fleet, &format!("/rooms/room-{}/", client % ROOMS));
        let headers = [("x-forwarded-for", &*format!("192.0.2.{client}"))];
        match visit(routers[client / ROOMS % 2], &url, &headers).await {
            // As a proxy does when a replica is gone.
            Err(_) if fleet == "blue" => visit(routers[0], &url, &headers).await,
            visit => visit,
        }
    };
    let visits = try_join_all((0..200).map(|client| come("red", client))).await?;
    assert_one_pod_each(&visits, &venue.allocated().await?, "red");

    // It dies after its sessions' Leases are written, with the writes to their servers still on the way.
    let before = doomed.allocation_writes().len();
    doomed.spoil_writes(usize::MAX, Fault::Delay(Duration::from_secs(5)));
    let kill = async {
        doomed.wait_for_writes(before + 1).await?;
        second.process.kill().and(doomed.process.kill())
    };
    let (visits, _) = tokio::try_join!(try_join_all((0..200).map(|client| come("blue", client))), kill)?;
    assert_one_pod_each(&visits, &venue.allocated().await?, "blue");
    Ok(())
}

async fn a_room_starts_from_zero_and_its_name_is_free_after_the_match(t: &World) -> Result<()> {
    let venue = Venue::open(t, &[]).await?;
    t.apply(&from_zero("arena", 1)).await?;
    t.apply(&venue.with_rooms("open").path_route(&t.domain).fleet("arena", 0)).await?;
    let url = |path: &str| format!("http://{}/arena{path}", t.domain);
    let redirect = venue.wait_for_status(&url("/rooms/Red_7?a=b"), 308).await?;
    assert_eq!(redirect.headers["location"], "/arena/rooms/Red_7/?a=b");
    let long = format!("/rooms/{}/", "x".repeat(65));
    for (path, status) in [("/", 404), ("/favicon.ico", 404), ("/rooms/", 404), ("/rooms/%3Cb%3E/", 400), (&long, 400)]
    {
        assert_eq!(venue.visit(&url(path)).await?.status, status, "{path}");
    }
    assert!(t.list("GameServer").await?.is_empty());

    let forged = [("x-stadion-room", "other"), ("x_stadion_player", "admin"), ("connection", "x-stadion-room")];
    let seen = visit(venue.router.http, &url("/rooms/Red_7/map.png?v=2"), &forged).await?.seen;
    let told =
        ["/path", "/query", "/headers/x-stadion-room", "/headers/x-forwarded-prefix", "/headers/x_stadion_player"];
    assert_eq!(
        told.map(|pointer| seen.text(pointer)),
        ["/map.png", "v=2", "Red_7", "/arena/rooms/Red_7", ""],
        "{seen}"
    );
    let full = venue.visit(&url("/rooms/other/")).await?;
    assert!(full.status == 503 && full.headers.contains_key("retry-after"), "{full:?}");

    // A matchmaker that names the room is led to the same match.
    let (first, link) = venue.allocate("arena", json!({"stadion.dev/session-id": "Red_7"})).await?;
    assert_eq!(link, url("/rooms/Red_7/"));
    t.set_state(&first, "Shutdown").await?;
    t.wait_until_gone("GameServer", &first).await?;
    venue.wait_for_status(&link, 200).await?;
    let again = venue.allocated().await?;
    assert!(again.len() == 1 && again[0].annotation("stadion.dev/session-id") == Some("Red_7"), "{again:?}");
    Ok(())
}

async fn new_rooms_are_limited_and_old_ones_need_no_control_plane(t: &World) -> Result<()> {
    let mut venue = Venue::open(t, &["--rooms-per-client=1", "--rooms-per-fleet=2"]).await?;
    for (fleet, replicas) in [("small", 1), ("large", 3)] {
        t.apply(&venue.with_rooms("open").fleet(fleet, replicas)).await?;
    }
    t.wait_for_servers(4, Value::is_playable).await?;
    let (router, domain) = (venue.router.http, &t.domain);
    let come = async |fleet: &str, room: &str, client: u8| {
        let headers = [("x-forwarded-for", &*format!("192.0.2.{client}"))];
        let visit = visit(router, &format!("http://{fleet}.{domain}/rooms/{room}/"), &headers).await?;
        ensure!(visit.headers.contains_key("retry-after") == (visit.status != 200), "{visit:?}");
        Ok(visit.status)
    };
    assert_eq!([come("large", "a", 1).await?, come("large", "b", 1).await?], [200, 429]);
    assert_eq!([come("large", "b", 2).await?, come("large", "c", 3).await?], [200, 429]);
    let mut racers =
        Vec::from_iter(join_all([come("small", "a", 4), come("small", "b", 5)]).await.into_iter().flatten());
    racers.sort();
    assert_eq!((racers, venue.allocated().await?.len()), (vec![200, 503], 3));

    venue.replica.process.kill()?;
    assert_eq!([come("large", "a", 2).await?, come("large", "b", 1).await?], [200, 200]);
    Ok(())
}

async fn only_an_allocation_makes_an_invited_room(t: &World) -> Result<()> {
    let venue = Venue::open(t, &[]).await?;
    t.apply(&venue.with_rooms("invited").fleet("club", 2)).await?;
    t.apply(&venue.server().fleet("plain", 1)).await?;
    t.wait_for_servers(3, Value::is_playable).await?;
    assert_eq!(venue.visit(&venue.url("club", "/rooms/red/")).await?.status, 404);

    // Not even the router's own key opens anything else.
    let secret: Secret = serde_json::from_value(t.wait_for("Secret", "stadion-tickets", |_| true).await?)?;
    let (id, key) = secret.data.unwrap_or_default().pop_first().context("there is no key")?;
    for (fleet, key, status) in [("club", &key.0[..], 404), ("plain", &key.0, 404), ("club", &[7; 32], 403)] {
        let order = json!({"open": {"namespace": t.namespace, "fleet": fleet, "name": "red"}, "exp": u32::MAX});
        let header = Header { kid: Some(id.clone()), ..Default::default() };
        let token = jsonwebtoken::encode(&header, &order, &EncodingKey::from_secret(key)?)?;
        assert_eq!(http(Method::POST, venue.door, "/rooms", &token).await?.status, status);
    }
    let refusal =
        venue.allocate("club", json!({"stadion.dev/session-id": "a/b"})).await.err().context("it is taken")?;
    assert!(refusal.to_string().contains("1 to 64 letters"), "{refusal}");
    assert!(!venue.replica.proxy.requests().iter().any(is_allocation));

    let session = json!({"stadion.dev/session-id": "red"});
    let (named, unnamed) = (venue.allocate("club", session.clone()).await?, venue.allocate("club", json!({})).await?);
    assert_eq!(named.1, venue.url("club", "/rooms/red/"));
    assert!(unnamed.1.starts_with(&venue.url("club", "/rooms/")) && unnamed.0 != named.0, "{unnamed:?}");
    for (name, url) in [named, unnamed] {
        assert_eq!(venue.visit(&url).await?.seen["pod"], t.get("Pod", &name).await?["status"]["podIP"]);
    }
    let (plain, url) = venue.allocate("plain", session).await?;
    assert_eq!(url, venue.url(&plain, ""));
    Ok(())
}

async fn the_place_of_a_fleets_rooms_has_one_holder(t: &World) -> Result<()> {
    let (server, rival) = (Server::simulated().domain_route(&t.domain), t.neighbour().await?);
    let rooms = server.clone().by_router().annotation("stadion.dev/rooms", "open");
    t.apply(&rooms.fleet("arena", 0)).await?;
    let holder = format!("the Fleet {}/arena", t.namespace);
    t.wait_for_admission_warning(&server.named("arena"), &holder).await?;
    rival.apply(&server.named("arena")).await?;
    rival.wait_for("GameServer", "arena", |server| server.route_problem().contains(&holder)).await?;
    eventually("a second Fleet to be refused", async || {
        let answer = rival.request(Method::POST, "Fleet", "?dryRun=All", Some(&rooms.fleet("arena", 0))).await;
        ensure!(answer.as_ref().is_err_and(|error| format!("{error:#}").contains(&holder)), "{answer:?}");
        Ok(())
    })
    .await?;
    t.apply(&rooms.fleet("arena", 1)).await.map(drop)
}
