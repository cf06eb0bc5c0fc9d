//! Finds the room in a request, and has the allocator open one that nobody holds.

mod allocators;
mod lobbies;
mod quota;

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use http::{
    Uri,
    header::{LOCATION, RETRY_AFTER},
};
use parking_lot::Mutex;
use tokio::time::timeout;

pub use self::quota::client_of;
use self::{
    allocators::Allocators,
    lobbies::Lobbies,
    quota::{Quota, Rates},
};
use super::{
    find::LONGEST_WAIT,
    outcome::{Outcome, OwnReply},
    table::Table,
};
use crate::{
    api::{self, Room},
    engine::{Cluster, Key, Limiter},
    tickets::Keyring,
};

/// Requests that are held while their rooms open, for one Fleet. All together may have twice as many.
const HELD: usize = 2048;

#[derive(Debug, clap::Args)]
#[group(id = "rooms")]
pub struct Options {
    #[command(flatten)]
    rates: Rates,
    /// Where controllers open rooms, if they run outside the cluster [default: behind the Service stadion]
    #[arg(long, value_name = "ADDRESSES", value_delimiter = ',')]
    allocators: Vec<SocketAddr>,
}

pub struct Wanted {
    pub room: Room,
    /// The part of the request's path that names the room.
    pub path: String,
    pub is_open: bool,
}

type Opening = BoxFuture<'static, Result<(), Outcome>>;

pub struct Rooms {
    lobbies: Arc<Lobbies>,
    allocators: Allocators,
    table: Arc<Table>,
    quota: Mutex<Quota>,
    held: Limiter,
    /// By digest. All who come for a room share one order, which is withdrawn when the last of them leaves.
    openings: Mutex<HashMap<String, WeakShared<Opening>>>,
}

/// Takes an opening off the list when it ends, in whatever way.
struct Listing(Arc<Rooms>, String);

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.openings.lock().remove(&self.1);
    }
}

impl Rooms {
    pub fn follow(
        cluster: &mut Cluster,
        home: &str,
        table: Arc<Table>,
        keyring: Keyring,
        options: Options,
    ) -> Arc<Self> {
        Arc::new(Self {
            lobbies: Lobbies::follow(cluster),
            allocators: Allocators::follow(cluster, home, options.allocators, keyring),
            table,
            quota: Quota::new(options.rates).into(),
            held: Limiter::new(HELD, 2 * HELD),
            openings: Mutex::default(),
        })
    }

    /// `None` if no Fleet has its rooms there.
    pub fn wanted(&self, host: &str, url: &Uri) -> Option<Result<Wanted, OwnReply>> {
        let found = self.lobbies.find(host, url.path())?;
        let Some((name, has_slash)) = found.lobby.room_in(url.path()) else {
            return Some(Err(Outcome::Unknown.into()));
        };
        let path = found.lobby.path_of(name);
        Some(match Room::new(found.fleet.namespace(), found.fleet.name(), name) {
            None => Err(Outcome::BadRoom.into()),
            Some(room) if has_slash => Ok(Wanted { room, path, is_open: found.lobby.rooms == api::Rooms::Open }),
            Some(_) => {
                let whole = url.query().map_or_else(|| format!("{path}/"), |query| format!("{path}/?{query}"));
                Err(whole
                    .try_into()
                    .map_or(Outcome::Malformed.into(), |whole| Outcome::Redirected.with(LOCATION, whole)))
            }
        })
    }

    /// Ends once the table has the room.
    pub async fn open(self: &Arc<Self>, room: Room, client: IpAddr) -> Result<(), OwnReply> {
        let fleet = Key::new(&room.namespace, &room.fleet);
        let _place = self.held.of(fleet.as_str()).try_enter().ok_or(Outcome::Full)?;
        Ok(self.join_or_begin(fleet, room, client)?.await?)
    }

    fn join_or_begin(self: &Arc<Self>, fleet: Key, room: Room, client: IpAddr) -> Result<Shared<Opening>, OwnReply> {
        let (mut openings, digest) = (self.openings.lock(), room.digest());
        if let Some(opening) = openings.get(&digest).and_then(WeakShared::upgrade) {
            return Ok(opening);
        }
        let too_many = |wait: std::time::Duration| Outcome::TooManyRooms.with(RETRY_AFTER, (wait.as_secs() + 1).into());
        self.quota.lock().take(fleet, client).map_err(too_many)?;
        let listing = Listing(self.clone(), digest.clone());
        let opening = async move {
            let listing = listing;
            listing.0.allocators.order(&room).await?;
            timeout(LONGEST_WAIT, listing.0.table.until_held(&room)).await.map_err(|_| Outcome::NoAllocator)
        };
        let opening = opening.boxed().shared();
        openings.extend(opening.downgrade().map(|weak| (digest, weak)));
        Ok(opening)
    }
}
