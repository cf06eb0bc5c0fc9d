//! Accepts connections, and hands each to one of the workers, where it stays.

use std::{convert::Infallible, future::pending, io, sync::Arc, thread, time::Duration};

use futures::{StreamExt, stream};
use hyper::service::service_fn;
use hyper_util::{
    rt::TokioIo,
    server::graceful::{GracefulShutdown, Watcher},
};
use rustls::ServerConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Handle},
};

use super::{
    Shared,
    forward::{Forwarder, Peer},
    tunnel::End,
};
use crate::engine::server::{self, Activity, Crowd};

/// Longer than proxies keep an idle connection, so that they never reuse one as we close it.
const IDLE: Duration = Duration::from_secs(100);
/// Quiet sockets stay. These find out those whose peer is gone, or never reads.
pub const KEEPALIVE: Duration = Duration::from_secs(60);
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
pub const UNRESPONSIVE: Duration = Duration::from_secs(120);

type Door = (TcpListener, Option<Arc<ServerConfig>>);

/// A listener's connections inherit this.
pub fn tune(socket: SockRef) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE_INTERVAL))?;
    #[cfg(target_os = "linux")]
    {
        socket.set_tcp_user_timeout(Some(UNRESPONSIVE))?;
        // Otherwise the kernel would hold megabytes for each peer that does not read.
        socket.set_tcp_notsent_lowat(128 << 10)?;
    }
    Ok(())
}

/// Threads that share no tasks never have to wake each other, which is most of what a small message would cost.
fn start_worker(shared: &Arc<Shared>) -> io::Result<(Handle, Arc<Forwarder>)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name("router".into()).spawn(move || runtime.block_on(pending::<()>()))?;
    Ok((handle, Forwarder::new(shared.clone()).into()))
}

/// Serves from `start` until `stop`, and then until the requests under way are answered. Tunnels go on.
pub async fn serve(
    doors: Vec<Door>,
    most: usize,
    shared: &Arc<Shared>,
    start: impl Future<Output = ()>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    for (listener, _) in &doors {
        tune(listener.into())?;
        SockRef::from(listener).listen(4096)?;
    }
    let workers =
        (0..thread::available_parallelism()?.get()).map(|_| start_worker(shared)).collect::<io::Result<Vec<_>>>()?;
    let (connections, mut crowd) = (GracefulShutdown::new(), Crowd::new(most));
    let arrivals_at = |door: Door| {
        Box::pin(stream::unfold(door, async |door| Some(((server::accept(&door.0).await, door.1.clone()), door))))
    };
    let mut arrivals = stream::select_all(doors.into_iter().map(arrivals_at)).zip(stream::iter(workers.iter().cycle()));
    let admit = async {
        start.await;
        while let Some(((stream, tls), (worker, forwarder))) = arrivals.next().await {
            let (_on_worker, forwarder, watcher) = (worker.enter(), forwarder.clone(), connections.watcher());
            let stream = stream.into_std();
            crowd.admit(async move |activity| {
                let greeting = async { greet(TcpStream::from_std(stream?)?, tls, forwarder, &activity, watcher).await };
                tokio::select! {
                    _ = greeting => {}
                    () = activity.until_idle_for(IDLE) => {}
                }
            });
        }
    };
    tokio::select! {
        () = admit => {}
        () = stop => {}
    }
    drop(arrivals);
    connections.shutdown().await;
    Ok(())
}

async fn greet(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    forwarder: Arc<Forwarder>,
    activity: &Activity,
    watcher: Watcher,
) -> anyhow::Result<()> {
    let peer = forwarder.peer(stream.peer_addr()?.ip().to_canonical(), tls.is_some());
    match tls {
        None => converse(stream, peer, forwarder, activity, watcher).await,
        Some(tls) => {
            Box::pin(converse(server::handshake(stream, tls).await?, peer, forwarder, activity, watcher)).await
        }
    }
}

async fn converse<Stream: End>(
    stream: Stream,
    peer: Peer,
    forwarder: Arc<Forwarder>,
    activity: &Activity,
    watcher: Watcher,
) -> anyhow::Result<()> {
    let (peer, activity) = (Arc::new(peer), activity.clone());
    let service = service_fn(move |request| {
        let (forwarder, peer, busy) = (forwarder.clone(), peer.clone(), activity.begin());
        async move { Ok::<_, Infallible>(forwarder.answer::<Stream>(request, &peer, busy).await) }
    });
    let protocols = server::protocols();
    watcher
        .watch(protocols.serve_connection_with_upgrades(TokioIo::new(stream), service))
        .await
        .map_err(|error| anyhow::anyhow!(error))
}
