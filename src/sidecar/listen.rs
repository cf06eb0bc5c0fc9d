//! The sidecar's sockets.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use anyhow::Context;
use axum::Router;
use tokio::net::TcpListener;

use crate::engine::server::{Limits, Port};

#[derive(Clone, Copy, Debug)]
pub enum Interface {
    /// Both 127.0.0.1 and ::1, as clients differ in which they take `localhost` for.
    Loopback,
    All,
    One(IpAddr),
}

impl std::str::FromStr for Interface {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "localhost" => Ok(Self::Loopback),
            "" => Ok(Self::All),
            _ => {
                text.parse().map(Self::One).map_err(|_| "must be an IP address, localhost, or empty for all interfaces")
            }
        }
    }
}

pub struct Listener {
    pub port: u16,
    sockets: Vec<TcpListener>,
}

/// `None` on a host without IPv6.
async fn bind_v6(address: Ipv6Addr, port: u16) -> io::Result<Option<TcpListener>> {
    match TcpListener::bind((address, port)).await {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => Ok(None),
        result => result.map(Some),
    }
}

impl Listener {
    /// `flag` is the option that chose the port.
    pub async fn bind(interface: Interface, port: u16, flag: &str) -> anyhow::Result<Self> {
        Self::try_bind(interface, port).await.with_context(|| format!("cannot listen on port {port} ({flag})"))
    }

    async fn try_bind(interface: Interface, port: u16) -> io::Result<Self> {
        let first = match interface {
            Interface::Loopback => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?,
            Interface::One(address) => TcpListener::bind((address, port)).await?,
            Interface::All => match bind_v6(Ipv6Addr::UNSPECIFIED, port).await? {
                Some(both_families) => both_families,
                None => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?,
            },
        };
        let port = first.local_addr()?.port();
        let mut sockets = vec![first];
        if let Interface::Loopback = interface {
            sockets.extend(bind_v6(Ipv6Addr::LOCALHOST, port).await?);
        }
        Ok(Self { port, sockets })
    }

    /// Serves HTTP/1 and plain HTTP/2 until the process ends.
    pub fn serve(self, router: Router, limits: Limits) {
        for listener in self.sockets {
            tokio::spawn(Port { listener, tls: None, router: router.clone(), limits }.serve(std::future::pending()));
        }
    }
}
