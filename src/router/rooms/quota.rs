//! How many rooms each client, and each Fleet, may open.

use std::{collections::HashMap, net::IpAddr, num::NonZero, time::Duration};

use http::HeaderMap;
use ipnet::IpNet;

use crate::{
    engine::{Budget, Key},
    router::{forward::Peer, headers},
};

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "quota")]
pub struct Rates {
    /// New rooms a minute for one client, on this replica
    #[arg(long, value_name = "NUMBER", default_value = "30")]
    rooms_per_client: NonZero<u32>,
    /// Likewise for one Fleet
    #[arg(long, value_name = "NUMBER", default_value = "600")]
    rooms_per_fleet: NonZero<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Account {
    Client(IpAddr),
    Fleet(Key),
}

pub struct Quota {
    rates: Rates,
    /// A client is only entered if a Fleet had room for it, so the Fleets' limits bound this too.
    budgets: HashMap<Account, Budget>,
    sweep_above: usize,
}

impl Quota {
    pub fn new(rates: Rates) -> Self {
        Self { rates, budgets: HashMap::new(), sweep_above: 0 }
    }

    /// Or says how long to wait. A refusal costs neither of them anything.
    pub fn take(&mut self, fleet: Key, client: IpAddr) -> Result<(), Duration> {
        let Rates { rooms_per_client, rooms_per_fleet } = self.rates;
        let accounts = [(Account::Client(client), rooms_per_client), (Account::Fleet(fleet), rooms_per_fleet)];
        let waits = accounts.iter().filter_map(|(account, _)| self.budgets.get(account)).map(Budget::wait);
        if let Some(wait) = waits.max().filter(|wait| !wait.is_zero()) {
            return Err(wait);
        }
        if self.budgets.len() > self.sweep_above {
            self.budgets.retain(|_, budget| !budget.is_full());
            self.sweep_above = 64 + 2 * self.budgets.len();
        }
        for (account, rate) in accounts {
            let fresh = || Budget::new(rate.get(), Duration::from_secs(60) / rate.get());
            self.budgets.entry(account).or_insert_with(fresh).take(1);
        }
        Ok(())
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        // Some clusters give their pods the range 100.64.0.0/10.
        IpAddr::V4(it) => it.is_private() || it.is_loopback() || it.to_bits() >> 22 == 0x191,
        IpAddr::V6(it) => it.is_unique_local() || it.is_loopback(),
    }
}

/// Who is charged for a request: the nearest address that is no trusted proxy's, or of IPv6 its /64.
///
/// If no proxy is named, a private peer is taken for one, as every player behind it would otherwise share one limit.
pub fn client_of(peer: &Peer, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let (mut client, mut is_proxy) =
        (peer.address, peer.is_trusted || (trusted.is_empty() && is_private(peer.address)));
    let mut earlier = headers::forwarded_for(headers);
    while is_proxy && let Some(Some(address)) = earlier.next() {
        client = address.to_canonical();
        is_proxy = trusted.iter().any(|range| range.contains(&client));
    }
    if client.is_ipv6() { IpNet::new_assert(client, 64).network() } else { client }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_greedy_client_uses_up_only_its_own_share_and_idle_ones_are_forgotten() {
        let [rooms_per_client, rooms_per_fleet] = [2, 3].map(|rate| NonZero::new(rate).unwrap());
        let mut quota = Quota::new(Rates { rooms_per_client, rooms_per_fleet });
        let mut wait = |fleet, client: u32| {
            quota.take(Key::new("games", fleet), IpAddr::V4(client.into())).err().map(|wait| wait.as_secs())
        };
        assert_eq!(
            [1, 1, 1, 1, 2, 3].map(|client| wait("a", client)),
            [None, None, Some(30), Some(30), None, Some(20)]
        );
        assert_eq!(wait("b", 3), None);
        for client in 10..10_000 {
            tokio::time::advance(Duration::from_secs(1)).await;
            wait("a", client);
        }
        assert!(quota.budgets.len() < 100);
    }

    #[test]
    fn a_client_cannot_choose_whom_it_counts_as() {
        let client = |peer: &str, trusted: &[&str], chain: &str| {
            let (address, trusted) = (peer.parse().unwrap(), Vec::from_iter(trusted.iter().flat_map(|it| it.parse())));
            let peer =
                Peer { address, is_tls: false, is_trusted: trusted.iter().any(|it: &IpNet| it.contains(&address)) };
            let headers = HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), chain.parse().unwrap())]);
            client_of(&peer, &headers, &trusted).to_string()
        };
        assert_eq!(client("192.0.2.1", &[], "192.0.2.9"), "192.0.2.1");
        assert_eq!(client("100.64.0.1", &[], "192.0.2.9, 192.0.2.1:4000"), "192.0.2.1");
        assert_eq!(client("10.0.0.1", &["10.1.0.0/16"], "192.0.2.9"), "10.0.0.1");
        assert_eq!(client("10.1.0.1", &["10.1.0.0/16"], "192.0.2.9, 2001:db8::7, 10.1.0.2"), "2001:db8::");
    }
}
