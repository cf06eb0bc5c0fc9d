//! The controller's replicas, any of which can open a room.

use std::{net::SocketAddr, time::Duration};

use http::{Request, StatusCode};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use tokio::time::{Instant, timeout};

use crate::{
    api::{Room, Timestamp},
    engine::{Cluster, Store, Watch, retry::Backoff},
    router::outcome::Outcome,
    routes::SERVICE_NAME,
    tickets::{Keyring, Order},
};

/// The controller's Service, and the name of its port for the router.
const SERVICE: (&str, &str) = ("stadion", "rooms");
/// After this, a replica is taken for gone and the next is asked.
const SILENCE: Duration = Duration::from_secs(2);
/// How long every replica may fail before the player is told.
const PATIENCE: Duration = Duration::from_secs(5);
/// It allows for clocks that disagree.
const ORDER_LIFETIME: Duration = Duration::from_secs(300);

pub struct Allocators {
    slices: Store<EndpointSlice>,
    named: Vec<SocketAddr>,
    client: Client<HttpConnector, String>,
    keyring: Keyring,
}

fn ready_in(slice: &EndpointSlice) -> impl Iterator<Item = SocketAddr> {
    let port = slice.ports.iter().flatten().find(|port| port.name.as_deref() == Some(SERVICE.1));
    let port = port.and_then(|port| u16::try_from(port.port?).ok());
    let ready = slice.endpoints.iter().filter(|one| one.conditions.as_ref().and_then(|it| it.ready) != Some(false));
    ready.filter_map(move |one| Some(SocketAddr::new(one.addresses.first()?.parse().ok()?, port?)))
}

impl Allocators {
    pub fn follow(cluster: &mut Cluster, home: &str, named: Vec<SocketAddr>, keyring: Keyring) -> Self {
        let label = Some(format!("{SERVICE_NAME}={}", SERVICE.0));
        let slices = cluster.store(Watch { label, only_in: Some(home.into()), ..Default::default() });
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(SILENCE));
        connector.set_keepalive(Some(SILENCE));
        connector.set_keepalive_interval(Some(SILENCE));
        #[cfg(target_os = "linux")]
        connector.set_tcp_user_timeout(Some(2 * SILENCE));
        let mut builder = Client::builder(TokioExecutor::new());
        let client = builder.pool_timer(TokioTimer::new()).pool_max_idle_per_host(32).build(connector);
        Self { slices, named, client, keyring }
    }

    /// Every router begins with the same one for a room, so that replicas seldom race for it.
    fn in_turn_for(&self, room: &Room) -> Vec<SocketAddr> {
        let mut all = Vec::from_iter(self.slices.all().iter().flat_map(|slice| ready_in(slice)));
        all.extend(&self.named);
        all.sort();
        let first = room.digest().bytes().map(usize::from).sum::<usize>().checked_rem(all.len());
        all.rotate_left(first.unwrap_or_default());
        all
    }

    /// A room is a session, so asking again never takes a second server.
    pub async fn order(&self, room: &Room) -> Result<(), Outcome> {
        let ask_each = async {
            let (mut backoff, mut failing_since) = (Backoff::new(Duration::from_millis(50), SILENCE / 2), None);
            loop {
                for replica in self.in_turn_for(room) {
                    match self.ask(replica, room).await {
                        Some(StatusCode::OK) => return Ok(()),
                        Some(StatusCode::TOO_MANY_REQUESTS) => return Err(Outcome::FleetFull),
                        _ => {}
                    }
                }
                if failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    return Err(Outcome::NoAllocator);
                }
                backoff.wait().await;
            }
        };
        timeout(Order::LONGEST_WAIT + SILENCE, ask_each).await.unwrap_or(Err(Outcome::NoAllocator))
    }

    async fn ask(&self, replica: SocketAddr, room: &Room) -> Option<StatusCode> {
        let order = Order { open: room.clone(), expires: (Timestamp::now() + ORDER_LIFETIME).as_second() };
        let request =
            Request::post(format!("http://{replica}{}", Order::PATH)).body(self.keyring.sign(&order)?).ok()?;
        Some(self.client.request(request).await.ok()?.status())
    }
}
