//! The stable SDK service. gRPC calls it directly, and REST through [`super::rest`].

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use tokio::time::Instant;
use tonic::{Request, Response, Status, Streaming};

use super::{
    change::{Change, Transition},
    conformance::Calls,
    health::Pings,
    proto::stable::{self, Duration, Empty, KeyValue, sdk_server},
    store::{PATIENCE, Store},
};
use crate::api::{GameServer, Match, Meta, Size, Timestamp, keys, names};

pub type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Sdk {
    pub store: Arc<Store>,
    pub pings: Arc<Pings>,
    pub calls: Arc<Calls>,
}

pub fn player_tracking() -> Status {
    Status::unimplemented("player tracking is not supported: keep players in a list, with AddListValue")
}

impl Sdk {
    pub fn ping(&self) {
        self.calls.record("health");
        self.pings.record();
    }

    /// `transition` is given the match that the game could know of.
    async fn change_state(&self, call: &'static str, to: impl FnOnce(Option<Match>) -> Transition) -> Reply<Empty> {
        self.calls.record(call);
        let deadline = Instant::now() + PATIENCE;
        // Even with no server to look at, the call is kept for later.
        _ = self.store.load().await;
        let known = self.store.read(|ledger| ledger.expected().and_then(GameServer::current_match));
        self.store.transition(to(known), deadline).await?;
        Ok(Response::new(Empty {}))
    }

    /// Returns the key as it is stored.
    async fn check_entry(&self, KeyValue { key, value }: &KeyValue) -> Result<String, Status> {
        let full_key = format!("{}{key}", keys::SDK_PREFIX);
        if names::check_key(key).and(names::check_key(&full_key)).is_err() {
            let rule = "must be 1 to 59 letters, digits, '-', '_' or '.', and begin and end with a letter or digit";
            return Err(Status::invalid_argument(format!("key: {rule}")));
        }
        if keys::SIDECARS_OWN.contains(&&*full_key) {
            return Err(Status::invalid_argument(format!("key: {key} is reserved for the sidecar")));
        }
        _ = self.store.load().await;
        let used =
            self.store.read(|ledger| ledger.expected().map(|server| server.size_of_metadata(|key| key == full_key)));
        let room = used.unwrap_or_default().check_room_for(Size::of_entries([(&full_key, value)]));
        room.map_err(|limit| Status::invalid_argument(format!("value: {limit}")))?;
        Ok(full_key)
    }

    fn stored_matches(&self, test: impl FnOnce(&GameServer) -> bool) -> bool {
        self.store.read(|ledger| ledger.stored().is_some_and(|server| test(server)))
    }
}

/// Rounded up, as Kubernetes keeps whole seconds. `None` is for ever.
fn reserve_until(now: Timestamp, seconds: i64) -> Result<Option<Timestamp>, Status> {
    let end = now.as_second().saturating_add(seconds).saturating_add((now.subsec_nanosecond() > 0).into());
    let until = (seconds > 0).then(|| Timestamp::from_second(end)).transpose();
    until.map_err(|_| Status::invalid_argument("seconds: too far ahead; 0 reserves with no end"))
}

#[tonic::async_trait]
impl sdk_server::Sdk for Sdk {
    type WatchGameServerStream = BoxStream<'static, Result<stable::GameServer, Status>>;

    async fn ready(&self, _: Request<Empty>) -> Reply<Empty> {
        self.change_state("ready", |ends| Transition::Ready { ends }).await
    }

    async fn allocate(&self, _: Request<Empty>) -> Reply<Empty> {
        self.change_state("allocate", |_| Transition::Allocate { at: Timestamp::now() }).await
    }

    async fn shutdown(&self, _: Request<Empty>) -> Reply<Empty> {
        self.change_state("shutdown", |ends| Transition::Shutdown { ends }).await
    }

    async fn reserve(&self, request: Request<Duration>) -> Reply<Empty> {
        let until = reserve_until(Timestamp::now(), request.get_ref().seconds)?;
        self.change_state("reserve", |ends| Transition::Reserve { ends, until }).await
    }

    async fn health(&self, mut request: Request<Streaming<Empty>>) -> Reply<Empty> {
        while request.get_mut().message().await?.is_some() {
            self.ping();
        }
        Ok(Response::new(Empty {}))
    }

    async fn get_game_server(&self, _: Request<Empty>) -> Reply<stable::GameServer> {
        self.calls.record("gameserver");
        Ok(Response::new(self.store.load().await?.as_ref().into()))
    }

    async fn watch_game_server(&self, _: Request<Empty>) -> Reply<Self::WatchGameServerStream> {
        self.calls.record("watch");
        // With no server yet the stream just starts late: few SDKs would open it again after an error.
        _ = self.store.load().await;
        Ok(Response::new(self.store.versions().map(|server| Ok(server.as_ref().into())).boxed()))
    }

    async fn set_label(&self, request: Request<KeyValue>) -> Reply<Empty> {
        let entry = request.into_inner();
        names::check_label_value(&entry.value).map_err(|rule| Status::invalid_argument(format!("value: {rule}")))?;
        let key = self.check_entry(&entry).await?;
        if self.stored_matches(|server| server.created_at().as_second().to_string() == entry.value) {
            self.calls.record("setlabel");
        }
        self.store.accept(Change::Label { key, value: entry.value })?;
        Ok(Response::new(Empty {}))
    }

    async fn set_annotation(&self, request: Request<KeyValue>) -> Reply<Empty> {
        let entry = request.into_inner();
        let key = self.check_entry(&entry).await?;
        if self.stored_matches(|server| server.uid() == entry.value) {
            self.calls.record("setannotation");
        }
        self.store.accept(Change::Annotation { key, value: entry.value })?;
        Ok(Response::new(Empty {}))
    }
}
