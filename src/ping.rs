//! `stadion ping`: something for a player to time, over HTTP or UDP, to find the nearest region.

use std::{
    hash::{BuildHasher, RandomState},
    net::SocketAddr,
    num::NonZero,
    time::Duration,
};

use anyhow::Context;
use axum::Router;
use tokio::net::UdpSocket;
use tracing::Level;

use crate::engine::{
    Budget,
    process::{self, LogFormat},
    server::{Address, Limits, Port},
};

const LONGEST_ECHO: usize = 1024;
/// Senders share these by hash, so that no number of them takes more memory.
const BUDGETS: usize = 1 << 16;
/// Any page may ask, and may read how long each step took. No cache may answer for us.
const HEADERS: [(&str, &str); 4] = [
    ("access-control-allow-origin", "*"),
    ("access-control-allow-headers", "*"),
    ("timing-allow-origin", "*"),
    ("cache-control", "no-store"),
];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Where HTTP and UDP are served
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    addrs: Address,
    /// The body of every HTTP reply
    #[arg(long, value_name = "TEXT", default_value = "ok")]
    http_response: String,
    /// Packets a second that are echoed to each address and port
    #[arg(long, value_name = "NUMBER", default_value = "20")]
    udp_rate_limit: NonZero<u32>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    process::start_logging(Level::INFO, LogFormat::Text);
    let (termination, listener) = (process::termination()?, options.addrs.listen("pings").await?);
    let socket = UdpSocket::bind(listener.local_addr()?).await.context("cannot serve UDP")?;
    let router = Router::new().fallback(async move || (HEADERS, options.http_response));
    let port = Port { listener, tls: None, router, limits: Limits { body_bytes: 0, ..Limits::API } };
    tokio::select! {
        () = port.serve(termination) => {}
        () = echo(socket, Senders::new(options.udp_rate_limit)) => {}
    }
    Ok(())
}

struct Senders {
    budgets: Vec<Budget>,
    hasher: RandomState,
}

impl Senders {
    fn new(rate: NonZero<u32>) -> Self {
        let budget = |_| Budget::new(rate.get(), Duration::from_secs(1) / rate.get());
        Self { budgets: (0..BUDGETS).map(budget).collect(), hasher: RandomState::new() }
    }

    fn allow(&mut self, sender: SocketAddr) -> bool {
        self.budgets[self.hasher.hash_one(sender) as usize % BUDGETS].take(1)
    }
}

async fn echo(socket: UdpSocket, mut senders: Senders) {
    let mut packet = [0; LONGEST_ECHO];
    loop {
        if let Ok((length, sender)) = socket.recv_from(&mut packet).await
            && senders.allow(sender)
        {
            // Agones' clients expect it without the zeros at its end.
            let end = packet[..length].iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
            _ = socket.send_to(&packet[..end], sender).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_from_one_sender_leaves_the_others_their_pings() {
        let (mut senders, from) =
            (Senders::new(NonZero::new(20).unwrap()), |port| SocketAddr::from(([192, 0, 2, 1], port)));
        assert_eq!((0..1000).filter(|_| senders.allow(from(1))).count(), 20);
        assert!((2..1002).filter(|port| senders.allow(from(*port))).count() > 990);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(senders.allow(from(1)));
    }
}
