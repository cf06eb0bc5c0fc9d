//! Whether the game listens on its routed port, by the socket table of the pod. No connection is opened.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use tokio::time::timeout;

use super::{change::Change, socket_table as table, store::Store};
use crate::{
    api::{GameServer, Meta, NotListening, POD_IP, State, keys},
    engine::retry::Backoff,
};

/// How often a game that listens is looked at again. One that does not is looked at sooner, at first.
const INTERVAL: Duration = Duration::from_secs(5);
const NAMED_PORTS: usize = 4;

pub struct SocketTable {
    /// The sidecar's one port that is open to the network.
    own_port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listeners(pub Vec<SocketAddr>);

impl SocketTable {
    pub fn but_for(own_port: u16) -> Self {
        Self { own_port }
    }

    /// `None` if the table does not show even our own socket, as in some sandboxes.
    pub fn read(&self) -> Option<Listeners> {
        let all = table::listeners().ok()?;
        let others = Vec::from_iter(all.iter().copied().filter(|socket| socket.port() != self.own_port));
        (others.len() < all.len()).then_some(Listeners(others))
    }
}

impl Listeners {
    /// What to store on the server. A report that still holds is kept as it is, so other ports cost no writes.
    pub fn report(&self, server: &GameServer) -> Option<NotListening> {
        let port = server.port_to_listen_on()?;
        let pod_ips = server.status.addresses.iter().filter(|address| address.kind == POD_IP);
        let pod_ips = Vec::from_iter(pod_ips.filter_map(|address| address.address.parse::<IpAddr>().ok()));
        let is_reachable = |socket: &SocketAddr| match socket.ip() {
            address if pod_ips.contains(&address) => true,
            address if address.is_loopback() => false,
            _ if pod_ips.is_empty() => true,
            address if address.is_unspecified() => address.is_ipv6() || pod_ips.iter().any(IpAddr::is_ipv4),
            _ => false,
        };
        let (reachable, hidden): (Vec<_>, Vec<_>) = self.0.iter().copied().partition(is_reachable);
        let mut open = Vec::from_iter(reachable.iter().map(SocketAddr::port));
        if open.contains(&port) {
            return None;
        }
        open.sort_unstable();
        open.dedup();
        open.truncate(NAMED_PORTS);
        let only_at = hidden.iter().find(|socket| socket.port() == port).map(SocketAddr::ip);
        let standing = server.not_listening().filter(|standing| standing.only_at == only_at);
        standing.or(Some(NotListening { port, only_at, open }))
    }
}

/// Keeps the report true from Ready on. The first is made with the change of state itself.
pub async fn keep_reporting(store: &Store) {
    let subject = |server: &GameServer| {
        let is_open = server.is_live() && server.state() >= State::RequestReady;
        (server.port_to_listen_on().filter(|_| is_open), server.annotation(keys::NOT_LISTENING).is_some())
    };
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
    loop {
        let (port, is_deaf) =
            store.until(|ledger| ledger.expected().map(subject).filter(|(port, _)| port.is_some())).await;
        if let Some(listeners) = store.listeners()
            && store.read(|ledger| ledger.expected().is_some_and(|now| listeners.report(now) != now.not_listening()))
        {
            // With a full queue, the next look tries again.
            _ = store.submit(Change::Sockets(listeners));
        }
        if !is_deaf {
            backoff.reset();
        }
        let changed = store.until(|ledger| (ledger.expected().map(subject) != Some((port, is_deaf))).then_some(()));
        _ = timeout(if is_deaf { backoff.next_delay() } else { INTERVAL }, changed).await;
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use serde_json::json;

    use super::*;
    use crate::{api::fixtures::server_with, sidecar::change::Transition};

    fn routed(changes: serde_json::Value) -> GameServer {
        let addresses = json!([{"type": POD_IP, "address": "10.0.0.7"}]);
        let mut server = json!({
            "metadata": {"annotations": {keys::INGRESS_MODE: "domain"}},
            "status": {"state": "Scheduled", "address": "192.0.2.1", "addresses": addresses},
        });
        json_patch::merge(&mut server, &changes);
        server_with("a", server)
    }

    fn at(sockets: &[&str]) -> Listeners {
        Listeners(sockets.iter().map(|socket| socket.parse().unwrap()).collect())
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_table_shows_listening_sockets_and_is_distrusted_if_it_lacks_our_own() {
        let [own, game] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let client = std::net::TcpStream::connect(game.local_addr().unwrap()).unwrap();
        let Listeners(found) = SocketTable::but_for(own.local_addr().unwrap().port()).read().unwrap();
        let shown = [game.local_addr(), own.local_addr(), client.local_addr()].map(|one| found.contains(&one.unwrap()));
        assert_eq!((shown, SocketTable::but_for(0).read()), ([true, false, false], None));
    }

    #[test]
    fn only_the_routed_port_at_an_address_that_a_proxy_dials_will_do() {
        let said = |sockets, server: &GameServer| at(sockets).report(server).map(|report| report.to_string());
        let server = routed(json!({}));
        for sockets in [&["0.0.0.0:7654"], &["[::]:7654"], &["10.0.0.7:7654"]] {
            assert_eq!(said(sockets, &server), None);
        }
        assert!(said(&["0.0.0.0:7655", "127.0.0.1:9357"], &server).unwrap().ends_with("port 7654, but on 7655"));
        assert!(said(&["127.0.0.1:7654"], &server).unwrap().contains("only at 127.0.0.1"));
        let on_ipv6 = routed(json!({"status": {"addresses": [{"type": POD_IP, "address": "fd00::7"}]}}));
        assert!(said(&["0.0.0.0:7654"], &on_ipv6).unwrap().contains("only at 0.0.0.0"));
        for annotations in [json!({keys::LISTENS: "After-Allocation"}), json!({keys::INGRESS_MODE: null})] {
            assert_eq!(said(&[], &routed(json!({"metadata": {"annotations": annotations}}))), None);
        }
    }

    #[test]
    fn a_marked_server_never_becomes_ready_while_its_game_is_deaf() {
        let marked = json!({"labels": {keys::ROUTABLE: "true"}, "annotations": {keys::INGRESS_READY: "true"}});
        for (sockets, state, is_allocatable) in
            [("[::]:7654", State::Ready, true), ("[::]:1", State::RequestReady, false)]
        {
            let mut server = routed(json!({"metadata": marked}));
            Change::Sockets(at(&[sockets])).apply(&mut server);
            Change::State(Transition::Ready { ends: None }).apply(&mut server);
            assert_eq!(server.state(), state);
            server.status.state = State::Ready;
            assert_eq!(server.is_free(), is_allocatable);
        }
    }
}
