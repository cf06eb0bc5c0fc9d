//! Tickets: only those whom an allocation invited get in.

use stadion_cluster::echo::{self, round_trip};
use tokio::net::TcpStream;

use super::{
    marks::chart,
    venue::{Venue, visit},
};
use crate::support::prelude::*;

tests! {
    each_wrong_ticket_is_refused_and_no_ticket_is_kept_or_passed_on [own_controller, containers],
    a_socket_and_a_browser_outlast_their_ticket_and_a_change_of_keys [own_controller, containers],
    tickets_are_refused_where_there_is_a_way_around_the_router [containers],
}

const TICKETS: &str = "stadion.dev/tickets";

fn token_in(url: &str) -> Result<&str> {
    Ok(url.split_once("?ticket=").context("the URL has no ticket")?.1)
}

async fn each_wrong_ticket_is_refused_and_no_ticket_is_kept_or_passed_on(t: &World) -> Result<()> {
    let venue = Venue::open(t, &[]).await?;
    t.apply(&venue.server().annotation(TICKETS, "true").fleet("arena", 2)).await?;
    let ready = t.wait_for_servers(2, Value::is_playable).await?;
    assert_eq!(venue.visit(&format!("{}/", ready[0].url())).await?.status, 403);
    assert_eq!(t.get("Pod", ready[0].name()).await?.label(TICKETS), Some("true"));

    let as_player = |id: &str| json!({"stadion.dev/session-id": "final", "stadion.dev/player-id": id});
    let ((name, ann), (same, bob)) =
        (venue.allocate("arena", as_player("ann")).await?, venue.allocate("arena", as_player("bob")).await?);
    let (_, elsewhere) = venue.allocate("arena", json!({})).await?;
    assert_eq!(name, same);
    for (url, player) in [(&ann, "ann"), (&bob, "bob"), (&elsewhere, "")] {
        let headers = [("x-stadion-player", "admin"), ("referer", &**url)];
        let seen = visit(venue.router.http, &format!("{url}&map=dunes"), &headers).await?.seen;
        assert_eq!([seen.text("/headers/x-stadion-player"), seen.text("/query")], [player, "map=dunes"], "{seen}");
        assert!(!seen.to_string().contains(token_in(url)?), "{seen}");
    }

    let [head, anns_claims, signature] = Vec::from_iter(token_in(&ann)?.split('.'))[..] else {
        anyhow::bail!("no JWT")
    };
    let bobs_claims = token_in(&bob)?.split('.').nth(1).context("no JWT")?;
    for wrong in [
        "",
        "%00",
        token_in(&elsewhere)?,
        &format!("{head}.{bobs_claims}.{signature}"),
        &format!("{head}.{anns_claims}."),
        &format!("eyJhbGciOiJub25lIn0.{anns_claims}."),
        &"A".repeat(20_000),
    ] {
        assert_eq!(venue.visit(&venue.url(&name, &format!("/?ticket={wrong}"))).await?.status, 403, "{wrong:.200}");
    }
    let stored = t.kubectl(&["get", "gs,pods,events,leases,fleets", "--output=json"]).await?;
    let logs = venue.replica.process.log() + &venue.router.process.log();
    assert!(!(stored + &logs).contains(anns_claims));

    t.set_state(&name, "Ready").await?;
    let next = eventually("the next match", async || venue.allocate("arena", as_player("ann")).await).await?;
    assert_eq!((&next.0, venue.visit(&next.1).await?.status, venue.visit(&ann).await?.status), (&name, 200, 403));
    Ok(())
}

async fn a_socket_and_a_browser_outlast_their_ticket_and_a_change_of_keys(t: &World) -> Result<()> {
    let venue = Venue::open(t, &[]).await?;
    t.apply(&venue.with_rooms("invited").annotation(TICKETS, "true").fleet("club", 2)).await?;
    t.wait_for_servers(2, Value::is_playable).await?;
    let in_room = |room: &str| json!({"stadion.dev/session-id": room, "stadion.dev/player-id": "ann"});
    let ((_, lasting), _) =
        (venue.allocate("club", in_room("red")).await?, venue.allocate("club", in_room("blue")).await?);
    assert_eq!(venue.visit(&lasting.replace("/red/", "/blue/")).await?.status, 403);

    let (brief, page, mut socket) = eventually("a brief ticket to be used in time", async || {
        let (_, url) =
            venue.allocate("club", merged(in_room("red"), json!({"stadion.dev/ticket-lifetime": "2s"}))).await?;
        let page = venue.visit(&url).await?;
        let socket =
            echo::join(TcpStream::connect(venue.router.http).await?, url.trim_start_matches("http://")).await?;
        Ok((url, page, socket))
    })
    .await?;
    let (cookie, attributes) = page.headers["set-cookie"].to_str()?.split_once("; ").context("no attributes")?;
    assert!(attributes.starts_with("Path=/rooms/red;") && attributes.contains("HttpOnly"), "{attributes}");
    venue.wait_for_status(&brief, 403).await?;

    // A key that seems to have had time to spread takes over.
    let keys = t.get("Secret", "stadion-tickets").await?["data"].take();
    let made: i64 = keys.as_object().and_then(|keys| keys.keys().next()).context("there is no key")?.parse()?;
    t.patch("Secret", "stadion-tickets", json!({"stringData": {(made - 700).to_string(): "k".repeat(32)}})).await?;
    let newer = eventually("another key to sign", async || {
        let (_, url) = venue.allocate("club", in_room("red")).await?;
        ensure!(token_in(&url)?.split('.').next() != token_in(&lasting)?.split('.').next(), "it is the same");
        Ok(url)
    })
    .await?;
    round_trip(&mut socket, b"still here").await?;
    assert_eq!([venue.visit(&lasting).await?.status, venue.visit(&newer).await?.status], [200, 200]);

    let (file, cookies) = (venue.url("club", "/rooms/red/map.png"), format!("theme=dark; {cookie}"));
    for url in [&file, &brief] {
        let seen =
            visit(venue.router.http, url, &[("cookie", &cookies), ("origin", &venue.url("club", ""))]).await?.seen;
        assert_eq!(
            [seen.text("/headers/cookie"), seen.text("/headers/x-stadion-player")],
            ["theme=dark", "ann"],
            "{seen}"
        );
    }
    let from_another_site = [("cookie", cookie), ("origin", "http://other.test")];
    assert_eq!(visit(venue.router.http, &file, &from_another_site).await?.status, 403);

    t.delete("Secret", "stadion-tickets").await?;
    t.wait_for("Secret", "stadion-tickets", |secret| secret["data"] != keys).await?;
    venue.wait_for_status(&lasting, 403).await?;
    let fresh = async || {
        ensure!(venue.visit(&venue.allocate("club", in_room("red")).await?.1).await?.status == 200, "it is refused");
        Ok(())
    };
    eventually("a ticket under the new key", fresh).await?;
    round_trip(&mut socket, b"and here").await
}

async fn tickets_are_refused_where_there_is_a_way_around_the_router(t: &World) -> Result<()> {
    let server = Server::simulated().domain_route(&t.domain).annotation(TICKETS, "true");
    let closed = server.clone().spec(json!({"ports": [{"containerPort": 7654, "portPolicy": "None"}]}));
    let misplaced = json!({"metadata": {"annotations": {TICKETS: "true"}}});
    for (object, says) in [
        (server.by_router().named("game"), "portPolicy None"),
        (closed.fleet("arena", 0), "only the router checks"),
        (closed.clone().by_router().pod(json!({"hostNetwork": true})).set("arena", 0), "hostNetwork"),
        (merged(Server::simulated().fleet("arena", 0), misplaced.clone()), "belongs in spec.template"),
        (Server::simulated().spec(json!({"template": misplaced})).named("game"), "keeps nobody out"),
    ] {
        let refusal = t.create(&object).await.err().with_context(|| format!("{object} is accepted"))?;
        assert!(format!("{refusal:#}").contains(says), "{refusal:#}");
    }
    t.apply(&closed.by_router().named("game")).await?;
    t.wait_for("Pod", "game", |_| true).await?;
    t.apply_yaml(&chart(t, "router-network-policy", json!({"networkPolicy": {"namespaces": [t.namespace]}}))?).await?;
    let selector = ["get", "networkpolicy", "stadion-tickets", "--output=jsonpath={.spec.podSelector.matchLabels}"];
    let labels: std::collections::BTreeMap<String, String> = serde_json::from_str(&t.kubectl(&selector).await?)?;
    let selector = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
    assert_eq!((labels.len(), t.select("Pod", &selector).await?.len()), (1, 1));
    Ok(())
}
