//! What the router costs players, with no proxy before it. Sockets straight to the game are the floor.

use std::{
    cell::RefCell,
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use http::{Request, header::HOST};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::json;
use stadion_cluster::{
    Cluster, GATEWAY_DOMAIN, ROUTER, SYSTEM_NAMESPACE,
    echo::{Echo, join, round_trip},
    game::Connection,
    tls::handshake,
};
use tokio::{
    net::TcpSocket,
    time::{MissedTickBehavior, interval, sleep},
};

use crate::{
    fleets::{Load, fleet, start_controller},
    measure::{Observer, closed_loop, cpu_time, private_memory, report, report_time, spread},
    router::{echoing_template, start_router},
};

/// How many servers start under play.
const BURST: usize = 1000;
const ROUND: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub struct Plan {
    #[arg(long, default_value_t = 1000)]
    servers: usize,
    /// Fewer are opened if the limit on open files has no room for so many.
    #[arg(long, default_value_t = 50_000)]
    sockets: usize,
}

impl Plan {
    pub fn nodes(&self) -> Result<u8> {
        Load { servers: self.servers + BURST }.nodes()
    }
}

/// Where players connect, and the certificate that they trust there if it speaks TLS.
#[derive(Clone, Copy)]
struct Door<'a> {
    name: &'a str,
    address: SocketAddr,
    certificate: Option<&'a str>,
}

/// Open sockets. One that is in use is out of the line.
struct Crowd(RefCell<VecDeque<Box<dyn Connection>>>);

impl Crowd {
    async fn gather(door: Door<'_>, hosts: &[String], sockets: usize) -> Result<Self> {
        let crowd = Self(RefCell::default());
        closed_loop(&format!("{}: {sockets} joins", door.name), sockets, 32, async |number| {
            // One address has too few ports.
            let (socket, host) = (TcpSocket::new_v4()?, &hosts[number % hosts.len()]);
            socket.bind((Ipv4Addr::new(127, 0, 1, 1 + (number % 64) as u8), 0).into())?;
            socket.set_nodelay(true)?;
            let connection = socket.connect(door.address).await?;
            let connection: Box<dyn Connection> = match door.certificate {
                Some(trusted) => handshake(connection, host, trusted, None).await?,
                None => Box::new(connection),
            };
            let joined = join(connection, host).await?;
            crowd.0.borrow_mut().push_back(joined);
            Ok(())
        })
        .await?;
        Ok(crowd)
    }

    async fn exchange(&self, message: &[u8]) -> Result<Duration> {
        let (mut socket, sent) = (self.0.borrow_mut().pop_front().context("every socket waits")?, Instant::now());
        round_trip(&mut socket, message).await?;
        self.0.borrow_mut().push_back(socket);
        Ok(sent.elapsed())
    }

    /// Sends so many small messages at each tick, whatever has become of the earlier ones.
    async fn play(&self, each_tick: usize, until: impl Future) -> Result<Vec<Duration>> {
        let mut clock = interval(TICK);
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let ticks = stream::poll_fn(|context| clock.poll_tick(context).map(Some)).take_until(until);
        let messages = ticks.flat_map(|_| stream::iter(0..each_tick)).map(|_| self.exchange(&[7; 64]));
        let most = self.0.borrow().len();
        messages.buffer_unordered(most).try_collect().await
    }
}

/// Does the work, and says what CPU each of the things that it counts cost the process.
async fn cpu_for_each(what: &str, pid: u32, work: impl Future<Output = Result<usize>>) -> Result<()> {
    let (before, count) = (cpu_time(pid)?, work.await?);
    report_time(&format!("  the router's CPU for each {what}"), (cpu_time(pid)? - before) / u32::try_from(count)?);
    Ok(())
}

async fn measure(door: Door<'_>, hosts: &[String], sockets: usize, pid: u32) -> Result<()> {
    let (empty, name, crowd) = (private_memory(pid)?, door.name, Crowd::gather(door, hosts, sockets).await?);
    cpu_for_each("round trip", pid, async {
        let delays = crowd.play(10, sleep(ROUND)).await?;
        let count = delays.len();
        report(&format!("{name}: {count} round trips of 64 bytes in {ROUND:?}"), spread(delays));
        Ok(count)
    })
    .await?;
    let growth = (private_memory(pid)? - empty) * 1024.0 / sockets as f64;
    report("  the router's memory for each socket", format_args!("{growth:.2} KiB"));

    let (large, count) = (vec![7; 64 << 10], 10_000);
    let exchange = async |_| crowd.exchange(&large).await.map(drop);
    let what = format!("{name}: round trips of 64 KiB");
    cpu_for_each("of those", pid, async { closed_loop(&what, count, 16, exchange).await.map(|()| count) }).await
}

async fn request(door: Door<'_>, hosts: &[String], pid: u32) -> Result<()> {
    let (client, count) = (Client::builder(TokioExecutor::new()).build_http(), 50_000);
    let get = async |number: usize| {
        let request = Request::get(format!("http://{}/", door.address)).header(HOST, &hosts[number % hosts.len()]);
        let reply = client.request(request.body(Empty::<Bytes>::new())?).await?;
        anyhow::ensure!(reply.status().is_success(), "the reply is {}", reply.status());
        Ok(reply.into_body().collect().await.map(drop)?)
    };
    let what = format!("{}: plain requests", door.name);
    cpu_for_each("request", pid, async { closed_loop(&what, count, 32, get).await.map(|()| count) }).await
}

pub async fn run(cluster: &Cluster, plan: &Plan) -> Result<()> {
    // Each socket is two files here, and two in the router, which keeps some for other work.
    let sockets = plan.sockets.min((rlimit::increase_nofile_limit(u64::MAX)? * 2 / 5).try_into()?);
    let (kube, home) = (&cluster.kube, cluster.kube.in_namespace(SYSTEM_NAMESPACE));
    let (_controller, game) = (start_controller(cluster, &[]).await?, Echo::start().await?);
    let authority = cluster.layout.authority()?;
    let identity = authority.issue(&[&format!("*.{GATEWAY_DOMAIN}")])?;
    home.apply(&identity.secret("games")).await?;
    let mut router = start_router(cluster, &["--tls-secrets=games"]).await?;
    home.patch("Service", ROUTER, json!({"metadata": {"annotations": {"stadion.dev/probe": "none"}}})).await?;

    let (observer, template) = (Observer::start(kube).await?, echoing_template(&game, true));
    let scale_up = async |name, servers, total| {
        let began = Instant::now();
        kube.create(&fleet("default", name, servers, &template)).await?;
        observer.until(|census| census.marked.len() >= total).await?;
        report_time(&format!("{servers} more servers"), began.elapsed());
        anyhow::Ok(())
    };
    scale_up("arena", plan.servers, plan.servers).await?;
    report("the router's memory", format_args!("{:.1} MiB", private_memory(router.process.pid())?));
    let host = |server: String| format!("{}.{GATEWAY_DOMAIN}", server.trim_start_matches("default/"));
    let hosts = Vec::from_iter(observer.servers().into_iter().map(host));

    let floor = Door { name: "floor", address: (Ipv4Addr::LOCALHOST, game.port).into(), certificate: None };
    let plain = Door { name: "router", address: router.http, certificate: None };
    let tls = Door { name: "router, TLS", address: router.https, certificate: Some(&authority.certificate) };
    for door in [floor, plain, tls] {
        // A process that has held sockets would reuse their memory.
        router.process.restart().await?;
        measure(door, &hosts, sockets, router.process.pid()).await?;
        if door.certificate.is_none() {
            request(door, &hosts[..hosts.len().min(100)], router.process.pid()).await?;
        }
    }

    // The control plane shares these cores, so the floor is played at the same time.
    let crowds = (Crowd::gather(floor, &hosts, sockets / 4).await?, Crowd::gather(plain, &hosts, sockets / 4).await?);
    play_both(&crowds, "at rest", sleep(ROUND).map(Ok)).await?;
    play_both(&crowds, "during the scale-up", scale_up("burst", BURST, plan.servers + BURST)).await
}

async fn play_both(crowds: &(Crowd, Crowd), when: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let work = work.map_err(|error| format!("{error:#}")).shared();
    let (floor, routed) = tokio::try_join!(crowds.0.play(2, work.clone()), crowds.1.play(2, work.clone()))?;
    report(&format!("floor, {when}"), spread(floor));
    report(&format!("router, {when}"), spread(routed));
    work.await.map_err(anyhow::Error::msg)
}
