//! A controller that serves allocation, and a client of it.

use std::net::{Ipv4Addr, SocketAddr};

use stadion_cluster::free_port;

use crate::support::prelude::*;

pub struct Replica {
    pub process: Controller,
    pub proxy: ApiProxy,
    pub address: SocketAddr,
    namespace: String,
}

impl Replica {
    pub async fn plain(t: &World) -> Result<Self> {
        Self::start(t, &["--disable-tls"]).await
    }

    pub async fn start(t: &World, flags: &[&str]) -> Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()?));
        let (process, proxy) =
            t.proxied_controller(&[&[&*format!("--allocator-addrs={address}")], flags].concat()).await?;
        Ok(Self { process, proxy, address, namespace: t.namespace.clone() })
    }

    pub async fn ask(&self, request: Value) -> Result<Reply> {
        let request = merged(json!({"namespace": self.namespace}), request);
        http(Method::POST, self.address, "/gameserverallocation", &request.to_string()).await
    }

    /// The server's name, or `None` if none is left.
    pub async fn allocate(&self, request: Value) -> Result<Option<String>> {
        let reply = self.ask(request).await?;
        if reply.status == 429 && reply.body.contains("no available GameServer") {
            return Ok(None);
        }
        Ok(Some(reply.json()?.text("/gameServerName").into()))
    }

    pub fn allocation_writes(&self) -> Vec<ApiRequest> {
        self.proxy.requests().into_iter().filter(is_allocation).collect()
    }

    /// Gives `fault` to the next `count` writes of an allocation.
    pub fn spoil_writes(&self, count: usize, fault: Fault) {
        let mut faults = std::iter::repeat_n(fault, count);
        self.proxy.intercept(move |request| is_allocation(request).then(|| faults.next()).flatten());
    }

    pub async fn wait_for_writes(&self, count: usize) -> Result<()> {
        eventually("allocations to be sent", async || {
            ensure!(self.allocation_writes().len() >= count, "there are fewer than {count}");
            Ok(())
        })
        .await
    }
}

pub fn is_allocation(request: &ApiRequest) -> bool {
    request.body.annotation("agones.dev/last-allocated").is_some()
}

/// A server with the counter `rooms` and the list `players`.
pub fn game(rooms: usize) -> Server {
    Server::simulated().spec(json!({"counters": {"rooms": {"capacity": rooms}}, "lists": {"players": {"capacity": 4}}}))
}

pub async fn ready_servers(t: &World, server: &Server, count: usize) -> Result<Vec<Value>> {
    t.apply(&server.set("arena", count)).await?;
    t.wait_for_servers(count, |server| server.is_ready()).await
}

/// Takes a room on a server that has one left, or else on a fresh server.
pub fn take_a_room() -> Value {
    json!({
        "gameServerSelectors": [{"gameServerState": "ALLOCATED", "counters": {"rooms": {"minAvailable": 1}}}, {}],
        "counters": {"rooms": {"action": "Increment", "amount": 1}},
    })
}

/// The rooms in use on each Allocated server, fewest first.
pub async fn rooms_taken(t: &World) -> Result<Vec<u64>> {
    let allocated = t.list("GameServer").await?.into_iter().filter(|server| server.state() == "Allocated");
    let mut rooms =
        Vec::from_iter(allocated.filter_map(|server| server["status"]["counters"]["rooms"]["count"].as_u64()));
    rooms.sort();
    Ok(rooms)
}
