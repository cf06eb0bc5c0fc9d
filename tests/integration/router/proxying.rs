//! The router as a proxy, with clients that come straight to it.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, channel::mpsc};
use http::Request;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use stadion_cluster::{
    Identity, ROUTER, Router,
    echo::{self, Echo, FAREWELL, round_trip},
    tls::handshake,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{metrics::sum, support::prelude::*};

tests! {
    it_carries_both_versions_of_http_and_streams_both_ways [own_controller, containers],
    a_socket_has_back_pressure_and_half_closes [own_controller, containers],
    bad_requests_and_a_flood_are_refused_and_other_matches_go_on [own_controller, containers],
    it_leads_only_to_a_live_servers_own_pod [own_controller, containers],
    a_first_player_is_held_while_the_watch_is_seconds_behind [own_controller, containers],
    it_ends_tls_with_the_secrets_as_they_are_now [own_controller, containers],
    it_routes_without_the_control_plane_and_stops_after_the_last_player [own_controller, containers],
}

/// A router with the servers `a` and `b`.
struct Arena<'a> {
    t: &'a World,
    controller: Controller,
    router: Router,
    game: Echo,
}

impl<'a> Arena<'a> {
    async fn open(t: &'a World, proxy: Option<&ApiProxy>, flags: &[&str]) -> Result<Self> {
        let (controller, router) = (t.controller(&[]).await?, t.router(proxy, flags).await?);
        router.publish(t).await?;
        t.patch("Service", ROUTER, json!({"spec": {"type": "NodePort"}})).await?;
        let arena = Self { t, controller, router, game: Echo::start().await? };
        for name in ["a", "b"] {
            t.apply(&arena.server().named(name)).await?;
        }
        t.wait_for_servers(2, |server| server.is_playable() && server.is_ready()).await.map(|_| arena)
    }

    fn server(&self) -> Server {
        Server::simulated().by_router().domain_route(&self.t.domain).spec(self.game.spec())
    }

    fn host(&self, server: &str) -> String {
        format!("{server}.{}", self.t.domain)
    }

    async fn join(&self, server: &str) -> Result<TcpStream> {
        echo::join(TcpStream::connect(self.router.http).await?, &self.host(server)).await
    }

    /// `rest` follows the Host header.
    async fn send(&self, server: &str, line: &str, rest: &str) -> Result<Reply> {
        let (mut connection, mut reply) = (TcpStream::connect(self.router.http).await?, Vec::new());
        let request = format!("{line} HTTP/1.1\r\nConnection: close\r\nHost: {}\r\n{rest}", self.host(server));
        // A refusal may come, with a reset, before all has been sent.
        _ = connection.write_all(request.as_bytes()).await;
        _ = connection.read_to_end(&mut reply).await;
        let reply = String::from_utf8(reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").context("there is no reply")?;
        Ok(Reply { status: head[9..12].parse()?, body: body.into() })
    }

    async fn get(&self, server: &str) -> Result<Reply> {
        self.send(server, "GET /", "\r\n").await
    }

    async fn wait_for_reply(&self, server: &str, status: u16, sentence: &str) -> Result<()> {
        eventually(&format!("{status} from {server}"), async || {
            let reply = self.get(server).await?;
            ensure!(reply.status == status && reply.body.contains(sentence), "the reply is {reply:?}");
            Ok(())
        })
        .await
    }

    async fn wait_for_metric(&self, name: &str, labels: &[&str], wanted: f64) -> Result<()> {
        eventually(&format!("{name} to be {wanted}"), async || {
            let page = http(Method::GET, self.router.process.health, "/metrics", "").await?.body;
            ensure!(sum(&page, name, labels) == Some(wanted) && !page.contains(&self.t.domain), "{page}");
            Ok(())
        })
        .await
    }
}

async fn it_carries_both_versions_of_http_and_streams_both_ways(t: &World) -> Result<()> {
    let arena = Arena::open(t, None, &[]).await?;
    let seen = arena
        .send("a", "GET /lobby", "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n\r\n")
        .await?
        .json()?;
    assert_eq!((&seen["pod"], seen.text("/path")), (&t.get("Pod", "a").await?["status"]["podIP"], "/lobby"));
    assert_eq!(
        ["host", "x-forwarded-host", "x-forwarded-for", "x-forwarded-proto"].map(|name| &seen["headers"][name]),
        [&*arena.host("a"), &arena.host("a"), &arena.router.http.ip().to_string(), "http"]
    );

    for (is_http2, kind) in [(false, "text/event-stream"), (true, "text/event-stream"), (true, "application/grpc")] {
        let (address, (sender, chunks)) = (arena.router.http, mpsc::unbounded::<Bytes>());
        let dial = tower::service_fn(move |_| {
            Box::pin(async move { TcpStream::connect(address).await.map(hyper_util::rt::TokioIo::new) })
        });
        let client = Client::builder(TokioExecutor::new()).http2_only(is_http2).build(dial);
        let body = StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk))));
        let request = Request::post(format!("http://{}/stream", arena.host("b"))).header("content-type", kind);
        let mut reply = client.request(request.body(body)?).await?.into_body();
        // Each comes back before the next is sent, so nothing on the way waits for the end.
        for word in ["one", "two"] {
            sender.unbounded_send(word.into())?;
            assert_eq!(reply.frame().await.context("the reply ended")??.into_data().ok(), Some(word.into()));
        }
        drop(sender);
        assert_eq!(reply.collect().await?.to_bytes(), "");
    }
    arena.wait_for_metric("stadion_router_bytes_total", &["to=\"game\""], 18.0).await?;
    arena.wait_for_metric("stadion_router_delay_seconds_count", &[], 4.0).await
}

async fn a_socket_has_back_pressure_and_half_closes(t: &World) -> Result<()> {
    const MORE_THAN_ANY_BUFFERS: usize = 128 << 20;
    let arena = Arena::open(t, None, &[]).await?;
    let (mut greedy, mut sent) = (arena.join("a").await?, 0);
    let pattern = Vec::from_iter((0..251).cycle().take(251 << 10));
    while let Ok(written) = timeout(Duration::from_millis(500), greedy.write(&pattern[sent % 251..])).await {
        sent += written?;
        ensure!(sent < MORE_THAN_ANY_BUFFERS, "the router takes all that a player who never reads can send");
    }
    round_trip(&mut arena.join("a").await?, b"another player").await?;

    let mut back = Vec::new();
    greedy.shutdown().await?;
    greedy.read_to_end(&mut back).await?;
    assert!(back.into_iter().eq((0..251).cycle().take(sent).chain(FAREWELL.iter().copied())));
    arena.wait_for_metric("stadion_router_connections", &[], 0.0).await
}

async fn bad_requests_and_a_flood_are_refused_and_other_matches_go_on(t: &World) -> Result<()> {
    let arena = Arena::open(t, None, &["--max-connections-per-server=3"]).await?;
    let mut bystander = arena.join("b").await?;
    for (line, rest, status) in [
        ("GET /", &*format!("Cookie: {}\r\n\r\n", "a".repeat(100_000)), 431),
        ("GET /", "Host: other.test\r\n\r\n", 400),
        ("GET http://other.test/", "\r\n", 400),
        ("CONNECT other.test:80", "\r\n", 400),
        ("POST /", "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        ("POST /", "Content-Length: +1\r\n\r\na", 400),
        ("POST /", "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
        ("POST /", "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n", 400),
    ] {
        assert_eq!(arena.send("a", line, rest).await?.status, status, "{line} {rest:.60}");
    }

    // RFC 9112 lets the chunks decide, if the length is not passed on and nothing after them is taken for a request.
    for framing in
        ["Content-Length: 99\r\nTransfer-Encoding: chunked", "Transfer-Encoding: chunked\r\nContent-Length: 99"]
    {
        let (mut connection, mut replies, host) =
            (TcpStream::connect(arena.router.http).await?, String::new(), arena.host("a"));
        let hidden = format!("GET /hidden HTTP/1.1\r\nHost: {host}\r\n\r\n");
        connection
            .write_all(format!("POST /outer HTTP/1.1\r\nHost: {host}\r\n{framing}\r\n\r\n0\r\n\r\n{hidden}").as_bytes())
            .await?;
        connection.read_to_string(&mut replies).await?;
        assert!(replies.contains("/outer") && !replies.contains("/hidden") && !replies.contains("\"99\""), "{replies}");
    }

    let mut seated = vec![arena.join("a").await?, arena.join("a").await?, TcpStream::connect(arena.router.http).await?];
    seated[2].write_all(format!("GET /never HTTP/1.1\r\nHost: {}\r\n\r\n", arena.host("a")).as_bytes()).await?;
    arena.wait_for_metric("stadion_router_connections", &[], 4.0).await?;
    assert_eq!((arena.get("a").await?.status, arena.get("b").await?.status), (503, 200));
    round_trip(&mut bystander, b"still here").await?;
    // The request that its player gave up holds no seat either.
    seated.pop();
    arena.wait_for_reply("a", 200, "").await
}

async fn it_leads_only_to_a_live_servers_own_pod(t: &World) -> Result<()> {
    let mut arena = Arena::open(t, None, &[]).await?;
    arena.wait_for_reply("nobody", 404, "no game at this address").await?;

    let mut player = arena.join("a").await?;
    t.relabel("a", json!({"stadion.dev/network-disabled": "true"})).await?;
    arena.wait_for_reply("a", 503, "off the network").await?;
    assert!(round_trip(&mut player, b"cut").await.is_err());
    t.relabel("a", json!({"stadion.dev/network-disabled": null})).await?;
    arena.wait_for_reply("a", 200, "").await?;

    // From here on nothing corrects what a server's author writes.
    arena.controller.kill()?;
    let (pod, note) = (t.get("Pod", "a").await?, "stadion.dev/verified-route");
    let stolen = t.get("GameServer", "b").await?.annotation(note).context("it has no route")?.to_owned();
    t.annotate("a", json!({note: stolen})).await?;
    arena.wait_for_reply("a", 404, "").await?;
    assert_eq!(arena.get("b").await?.json()?["pod"], t.get("Pod", "b").await?["status"]["podIP"]);

    // A pod with the name and labels of the server's, but another owner.
    t.delete("Pod", "b").await?;
    t.wait_until_gone("Pod", "b").await?;
    let labels = merged(pod["metadata"]["labels"].clone(), json!({"agones.dev/gameserver": "b"}));
    let metadata = json!({"name": "b", "labels": labels, "ownerReferences": pod["metadata"]["ownerReferences"]});
    t.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]})).await?;
    t.wait_for("Pod", "b", |pod| pod["status"]["podIP"].is_string()).await?;
    assert_eq!(arena.get("b").await?.status, 404);

    arena.controller.restart().await?;
    arena.wait_for_reply("a", 200, "").await?;
    arena.game = Echo::start().await?;
    arena.wait_for_reply("a", 502, "The game does not answer.").await?;
    t.set_state("a", "Shutdown").await?;
    arena.wait_for_reply("a", 404, "it has ended").await
}

async fn it_ends_tls_with_the_secrets_as_they_are_now(t: &World) -> Result<()> {
    let (old, new, wildcard) = (Identity::authority("old")?, Identity::authority("new")?, format!("*.{}", t.domain));
    t.apply(&old.issue(&["other.test"])?.secret("other")).await?;
    t.apply(&old.issue(&[&wildcard])?.secret("cert")).await?;
    // The proxy lends the router the right to read Secrets here, which the chart would grant.
    let proxy = t.administrators_proxy().await?;
    let arena = Arena::open(t, Some(&proxy), &["--tls-secrets=other,cert"]).await?;
    let (host, address) = (arena.host("a"), arena.router.https);
    let mut player =
        echo::join(handshake(TcpStream::connect(address).await?, &host, &old.certificate, None).await?, &host).await?;

    t.apply(&new.issue(&[&wildcard])?.secret("cert")).await?;
    let fetch =
        async || https(Method::GET, address, &format!("https://{host}/"), "", &new.certificate, None).await?.json();
    assert_eq!(eventually("the new certificate", fetch).await?["headers"]["x-forwarded-proto"], "https");
    round_trip(&mut player, &[7; 50_000]).await?;

    t.patch("Secret", "cert", json!({"stringData": {"tls.key": "spoilt"}})).await?;
    let has_warned =
        async || arena.router.process.log().contains("no new certificate").then_some(()).context("none yet");
    eventually("a warning", has_warned).await?;
    fetch().await?;

    t.apply(&new.issue(&[&wildcard])?.secret("cert")).await?;
    t.apply(&arena.server().annotation("octops.io/terminate-tls", "true").named("c")).await?;
    assert_eq!(t.wait_for("GameServer", "c", Value::is_playable).await?.url(), format!("https://{}", arena.host("c")));
    Ok(())
}

async fn it_routes_without_the_control_plane_and_stops_after_the_last_player(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    let mut arena = Arena::open(t, Some(&proxy), &[]).await?;
    let mut player = arena.join("a").await?;
    arena.wait_for_reply("b", 200, "").await?;
    assert!(proxy.all_requests().iter().all(|request| !request.is_write() || request.resource().ends_with("reviews")));

    arena.controller.kill()?;
    proxy.intercept(|_| Some(Fault::Fail(503)));
    proxy.cut_connections();
    let is_refused =
        async || proxy.all_requests().into_iter().find(|request| request.status == Some(503)).context("not yet");
    eventually("the router to miss the API server", is_refused).await?;
    round_trip(&mut arena.join("b").await?, b"a new player").await?;

    arena.router.process.signal("TERM")?;
    eventually("the door to close", async || TcpStream::connect(arena.router.http).await.err().context("it is open"))
        .await?;
    round_trip(&mut player, b"an old player").await?;
    drop(player);
    assert!(arena.router.process.exited().await?.success());
    Ok(())
}

async fn a_first_player_is_held_while_the_watch_is_seconds_behind(t: &World) -> Result<()> {
    let proxy = t.api_proxy().await?;
    let arena = Arena::open(t, Some(&proxy), &[]).await?;
    proxy.hold_events(&["pods"]);
    t.apply(&arena.server().named("late")).await?;
    t.wait_for("GameServer", "late", Value::is_playable).await?;
    let catch_up = async {
        // Each of these takes as long as the router waits with no sign of delay.
        for _ in 0..2 {
            assert_eq!(arena.get("unknown").await?.status, 404);
        }
        proxy.release_events();
        Ok(())
    };
    let (mut player, ()) = tokio::try_join!(arena.join("late"), catch_up)?;
    round_trip(&mut player, b"in").await
}
