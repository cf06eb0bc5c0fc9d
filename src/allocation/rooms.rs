//! Rooms: which requests make one, and the door through which the router asks for an open one.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, routing::post};
use tokio::time::sleep;
use tonic::Status;

use super::{
    Allocator, Refusal, demand,
    request::{Request, Spec},
    selector::Selector,
    sessions::Session,
};
use crate::{
    api::{Problem, ROOM_NAMES, Room, Rooms, keys},
    engine::{Key, gateway::Failure},
    routes::Lobby,
    tickets::Order,
};

const LOOK_FOR_FULL_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Booking {
    pub room: Room,
    /// `None` if the Fleet has given up its rooms since this one was made.
    pub lobby: Option<Lobby>,
    /// In a rollout, some servers may not be for such rooms.
    pub needs: Rooms,
}

impl Request {
    /// The Fleet that every selector names.
    fn sole_fleet(&self) -> Option<&str> {
        let mut named = self.selectors.iter().map(|selector| selector.match_labels.get(keys::FLEET));
        let first = named.next()??;
        named.all(|other| other == Some(first)).then_some(first)
    }

    fn book(&mut self, booking: Booking) {
        self.metadata.annotations.insert(keys::SESSION_ID.into(), booking.room.name.clone());
        (self.session, self.booking) = (Some(Session::of(&booking.room)), Some(booking));
    }
}

/// Nobody can guess it.
pub(super) fn random_name() -> Option<String> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?.expose();
    Some(format!("{:016x}", u64::from_ne_bytes(bytes)))
}

impl Allocator {
    fn lobby_of(&self, fleet: &Key) -> Option<Lobby> {
        Lobby::of(&*self.autoscalers.fleets.store.get(fleet)?)
    }

    /// Makes a request for a Fleet with rooms one for a room. A session stays what it was when it began.
    pub(super) fn book_room(&self, request: &mut Request) -> Result<(), Refusal> {
        let Some(fleet) = request.sole_fleet().filter(|_| request.booking.is_none()) else { return Ok(()) };
        let (namespace, id) = (&request.namespace, request.metadata.annotations.get(keys::SESSION_ID).cloned());
        let is_held = |session: &Session| {
            let holder = self.writer.sessions.cached_holder(session, namespace);
            holder.is_some_and(|server| server.fleet_name() == Some(fleet))
        };
        let lobby =
            self.lobby_of(&Key::new(namespace, fleet)).filter(|_| !request.session.as_ref().is_some_and(is_held));
        let room = id.or_else(|| lobby.as_ref().and_then(|_| random_name()));
        match room.and_then(|name| Room::new(namespace, fleet, &name)) {
            Some(room) if lobby.is_some() || is_held(&Session::of(&room)) => {
                request.book(Booking { room, lobby, needs: Rooms::Invited });
            }
            None if lobby.is_some() => {
                let field = format!("metadata.annotations[{}]", keys::SESSION_ID);
                let message = format!("names a room of the Fleet {fleet}, so it must be {ROOM_NAMES}");
                return Err(Refusal::Invalid(Problem { field, message }.into()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether every server that the Fleet may have is taken, so that waiting is of no use.
    fn is_full(&self, fleet: &Key) -> bool {
        let fleets = &self.autoscalers.fleets;
        fleets.store.get(fleet).is_none_or(|fleet| {
            let (most, summary) = (demand::most_servers(&self.autoscalers, &fleet), &fleet.status.summary);
            // The status is quicker to read, but can be behind the end of a match.
            let taken = || fleets.servers(&fleet).iter().filter(|one| one.is_live() && one.state().is_taken()).count();
            f64::from(summary.allocated_replicas + summary.reserved_replicas) >= most && taken() as f64 >= most
        })
    }

    async fn open(&self, room: &Room, wait: Option<Duration>) -> Result<(), Refusal> {
        let required =
            Selector { match_labels: [(keys::FLEET.into(), room.fleet.clone())].into(), ..Default::default() };
        let mut request =
            Spec { required, ..Default::default() }.into_request(&room.namespace).map_err(Refusal::Invalid)?;
        request.book(Booking { room: room.clone(), lobby: None, needs: Rooms::Open });
        self.allocate(Request { wait, ..request }).await.map(drop)
    }
}

pub fn router(allocator: Arc<Allocator>) -> Router {
    Router::new().route(Order::PATH, post(take_order)).with_state(allocator)
}

async fn take_order(State(allocator): State<Arc<Allocator>>, token: String) -> Result<(), Failure> {
    let order = allocator.keyring.verify::<Order>(&token).ok();
    let room = order.and_then(|Order { open, .. }| Room::new(&open.namespace, &open.fleet, &open.name));
    let room = room.ok_or_else(|| Status::permission_denied("only Stadion's router may call this port"))?;
    let fleet = Key::new(&room.namespace, &room.fleet);
    allocator.synced.clone().await;
    if allocator.lobby_of(&fleet).is_none_or(|lobby| lobby.rooms != Rooms::Open) {
        return Err(Status::not_found("there is no such Fleet with open rooms").into());
    }
    let until_full = async {
        while !allocator.is_full(&fleet) {
            sleep(LOOK_FOR_FULL_EVERY).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        // It may be this very room that took the last server.
        () = until_full => allocator.open(&room, None).await,
        outcome = allocator.open(&room, Some(Order::LONGEST_WAIT)) => outcome,
    };
    Ok(outcome.map_err(Status::from)?)
}
