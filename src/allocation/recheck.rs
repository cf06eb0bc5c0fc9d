//! Asks the API server before saying that nothing is left, as the cache may be a moment behind the caller.

use std::{sync::Arc, time::Duration};

use http::Method;
use kube::Resource;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::RwLock;

use super::{request::Request, selector::Selector};
use crate::{
    api::{GameServer, keys},
    engine::{ApiError, Budget, Key, Sender, Store},
};

/// A burst of lists, and then one for each interval, so that a fleet that stays empty costs little.
const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_LIST: usize = 20;

pub struct Recheck {
    servers: Store<GameServer>,
    sender: Sender,
    lists: Mutex<Budget>,
    /// Shared by the requests that are listing.
    listing: RwLock<()>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

impl Recheck {
    pub fn new(servers: Store<GameServer>, sender: Sender) -> Self {
        Self { servers, sender, lists: Mutex::new(Budget::new(BURST, INTERVAL)), listing: RwLock::default() }
    }

    /// Returns whether it found a server for the request, which is then in the cache.
    pub async fn finds_any(&self, request: &Request) -> bool {
        // All of a request's lists or none, or a burst would spend them all on its first selector.
        if !self.lists.lock().take(request.selectors.len() as u32) {
            // What the lists under way find will be in the cache for this request too.
            drop(self.listing.write().await);
            return false;
        }
        let _listing = self.listing.read().await;
        for selector in &request.selectors {
            // If the list fails, the cache's answer is the best there is.
            if self.find(request, selector).await.unwrap_or(false) {
                return true;
            }
        }
        false
    }

    async fn find(&self, request: &Request, selector: &Selector) -> Result<bool, ApiError> {
        let namespace = &request.namespace;
        let mut servers = self.list(namespace, selector).await?;
        if servers.len() == LONGEST_LIST && !servers.iter().any(|server| selector.matches(server)) {
            // In a scale-up, the page may be full of servers that still wait for their routes.
            let mut routable = selector.clone();
            routable.match_labels.insert(keys::ROUTABLE.into(), "true".into());
            servers = self.list(namespace, &routable).await?;
        }
        servers.retain(|server| selector.matches(server) && request.fits(server));
        let Some(server) = fastrand::choice(servers) else { return Ok(false) };
        self.servers.read_live(&Key::of(&*server)).await.map(|_| true)
    }

    async fn list(&self, namespace: &str, selector: &Selector) -> Result<Vec<Arc<GameServer>>, ApiError> {
        let path =
            format!("{}?limit={LONGEST_LIST}&{}", GameServer::url_path(&(), Some(namespace)), selector.to_query());
        let page = self.sender.send(Method::GET, &path, None).await?;
        // One that cannot be read does not hide the others.
        let mut servers = Vec::from_iter(
            serde_json::from_str::<Page>(&page)?.items.iter().flat_map(|item| serde_json::from_str(item.get())),
        );
        servers.iter_mut().for_each(|server| self.servers.complete(server));
        Ok(servers)
    }
}
