//! Reads of one kind from the cache, and writes that show in the cache as soon as they are answered.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::info;

use super::{
    ApiError, Key, Sender, Watch,
    cache::{Cache, parse_version},
    client::FIELD_MANAGER,
    reads::{collection, path_of},
    retry::Backoff,
    watch::{Feed, Freshness},
};
use crate::api::{Meta, remove_nulls};

pub trait Object: Meta + DeserializeOwned + Clone + Send + Sync + 'static {}
impl<K: Meta + DeserializeOwned + Clone + Send + Sync + 'static> Object for K {}

type Complete<K> = Box<dyn Fn(&mut Arc<K>) + Send + Sync>;

pub struct Store<K> {
    pub(super) cache: Arc<Cache<K>>,
    pub(super) feed: Arc<Feed>,
    trim: fn(&mut K),
    complete: Arc<OnceLock<Complete<K>>>,
    sender: Sender,
}

impl<K> Clone for Store<K> {
    fn clone(&self) -> Self {
        let (cache, feed, complete) = (self.cache.clone(), self.feed.clone(), self.complete.clone());
        Self { cache, feed, trim: self.trim, complete, sender: self.sender.clone() }
    }
}

impl<K: Object> Store<K> {
    pub(super) fn new(sender: Sender, watch: Watch, scopes: Vec<String>, trim: fn(&mut K)) -> Self {
        let (cache, feed) = (Arc::new(Cache::new()), Arc::new(Feed::new::<K>(watch, scopes)));
        Self { cache, feed, trim, complete: Arc::default(), sender }
    }

    /// From now on, `complete` adds to each copy what other stores know of it. Call [`Self::refresh`] when that changes.
    pub fn complete_with(&self, complete: impl Fn(&mut Arc<K>) + Send + Sync + 'static) {
        assert!(self.complete.set(Box::new(complete)).is_ok(), "a store is completed in one way");
    }

    pub fn complete(&self, object: &mut Arc<K>) {
        self.complete.get().inspect(|complete| complete(object));
    }

    /// Listeners hear of it as of any other change.
    pub fn refresh(&self, key: &Key) {
        self.cache.revise(key, |object| self.complete(object));
    }

    /// Whether the object exists, but is left out of the cache.
    pub fn is_unreadable(&self, key: &Key) -> bool {
        self.feed.unreadable.lock().contains(key)
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.cache.get(key)
    }

    /// A scan: use an [`super::Index`] on any path that runs often.
    pub fn all(&self) -> Vec<Arc<K>> {
        self.cache.all()
    }

    /// Calls `listener` with the old and new copy at each change, starting with the present objects as additions.
    /// It may read any store, and must be quick.
    pub fn subscribe(&self, listener: impl Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync + 'static) {
        self.cache.subscribe(Box::new(listener));
    }

    /// False while the CRD of an optional kind is not installed.
    pub fn is_served(&self) -> bool {
        self.feed.freshness.borrow().iter().all(|scope| matches!(scope, Freshness::ListedAt(_)))
    }

    /// If so, the cache may be further behind than usual.
    pub fn was_interrupted_within(&self, time: Duration) -> bool {
        self.feed.last_break.lock().is_some_and(|moment| moment.elapsed() < time)
    }

    /// Whether the cache would hold an object in this namespace.
    pub fn covers(&self, namespace: &str) -> bool {
        self.feed.scopes.iter().any(|scope| scope.is_empty() || scope == namespace)
    }

    /// Waits until the cache holds everything that anyone wrote before `moment`.
    pub async fn catch_up(&self, moment: tokio::time::Instant) {
        self.feed.catch_up(moment).await;
    }

    pub fn is_dry_run(&self) -> bool {
        self.sender.is_dry_run()
    }

    pub(super) fn parse(&self, text: &str) -> serde_json::Result<Arc<K>> {
        let mut object: K = serde_json::from_str(text)?;
        let managers = object.meta_mut().managed_fields.take().unwrap_or_default();
        let is_ours = |entry: &ManagedFieldsEntry| entry.manager.as_deref() == Some(FIELD_MANAGER);
        if self.feed.watch.clears_managed_fields && !managers.is_empty() && managers.iter().all(is_ours) {
            // An empty list stands for "to be cleared".
            object.meta_mut().managed_fields = Some(Vec::new());
        }
        if object.annotation(LAST_APPLIED).is_some() {
            object.set_annotation(LAST_APPLIED, None);
        }
        (self.trim)(&mut object);
        // A copy has none of the spare capacity that parsing leaves in each list.
        let mut object = Arc::new(object.clone());
        self.complete(&mut object);
        Ok(object)
    }

    fn record(&self, reply: &str) -> Result<Arc<K>, ApiError> {
        let object = self.parse(reply)?;
        if object.is_terminating() && !lingers(&*object) {
            self.cache.replied_gone(&object);
        } else if self.feed.watch.selects(&*object) {
            self.cache.replied(object.clone());
        }
        Ok(object)
    }

    /// Reads the object from the API server, whether or not the watch covers it, and corrects the cache.
    pub async fn read_live(&self, key: &Key) -> Result<Option<Arc<K>>, ApiError> {
        let cached = self.get(key);
        match self.sender.send(Method::GET, &path_of::<K>(key), None).await.map_err(ApiError::unless_stray) {
            Err(error) if error.is_not_found() => {
                cached.inspect(|cached| self.cache.replied_gone(cached));
                Ok(None)
            }
            reply => self.record(&reply?).map(Some),
        }
    }

    /// Creates an object, which must have a name and namespace. If the reply is lost it reads until it knows what
    /// happened, so an error means that we did not create it. What it then returns may be an older object of that name.
    pub async fn create(&self, mut object: Value) -> Result<Arc<K>, ApiError> {
        remove_nulls(&mut object);
        json_patch::merge(&mut object, &json!({"apiVersion": K::api_version(&()), "kind": K::kind(&())}));
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
        let key = Key::new(field("namespace"), field("name"));
        if self.skips("create", &key, &object) {
            return Ok(self.parse(&object.to_string())?);
        }
        match self.sender.send(Method::POST, &collection::<K>(key.namespace()), Some(&object)).await {
            Ok(reply) => self.record(&reply),
            Err(error @ ApiError::Unknown(_)) => self.read_until_known(&key).await?.ok_or(error),
            Err(error) => Err(error),
        }
    }

    async fn read_until_known(&self, key: &Key) -> Result<Option<Arc<K>>, ApiError> {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
        loop {
            backoff.wait().await;
            match self.read_live(key).await {
                // With its CRD gone, a kind's every 404 is a stray one.
                Err(_) if !self.is_served() => return Ok(None),
                Err(error) if matches!(error, ApiError::Unknown(_)) || error.code() == Some(429) => {}
                known => return known,
            }
        }
    }

    /// Applies a merge patch, unless the object has changed since `seen`.
    pub async fn patch(&self, seen: &Arc<K>, changes: Value) -> Result<Arc<K>, ApiError> {
        self.patch_at(seen, "", changes).await
    }

    /// Applies a merge patch that is right however the object has changed, though never to a later one of its name.
    pub async fn patch_any_version(&self, object: &K, mut changes: Value) -> Result<Arc<K>, ApiError> {
        changes["metadata"]["uid"] = json!(object.uid());
        self.record(&self.sender.send(Method::PATCH, &path_of::<K>(&Key::of(object)), Some(&changes)).await?)
    }

    /// As [`Self::patch`], through the status subresource.
    pub async fn patch_status(&self, seen: &Arc<K>, status: Value) -> Result<Arc<K>, ApiError> {
        self.patch_at(seen, "/status", json!({"status": status})).await
    }

    async fn patch_at(&self, seen: &Arc<K>, subresource: &str, mut changes: Value) -> Result<Arc<K>, ApiError> {
        let key = Key::of(&**seen);
        if self.skips("change", &key, &changes) {
            return Ok(seen.clone());
        }
        let version = |object: &K| parse_version(object.meta().resource_version.as_deref());
        if self.get(&key).is_some_and(|cached| version(&cached) > version(seen)) {
            // The API server would only say the same.
            return Err(ApiError::refusal(409, "Conflict", "the object has changed"));
        }
        changes["metadata"]["resourceVersion"] = json!(seen.meta().resource_version);
        if seen.meta().managed_fields.is_some() {
            changes["metadata"]["managedFields"] = json!([{}]);
        }
        let reply = self.sender.send(Method::PATCH, &(path_of::<K>(&key) + subresource), Some(&changes)).await;
        let reply = reply.map_err(ApiError::unless_stray);
        if reply.as_ref().is_err_and(ApiError::is_not_found) && subresource.is_empty() {
            self.cache.replied_gone(seen);
        }
        self.record(&reply?)
    }

    /// Deletes this object, never a later one of the same name. Its dependents go in the background.
    pub async fn delete(&self, object: &K) -> Result<(), ApiError> {
        self.delete_with(object, json!({"uid": object.uid()})).await
    }

    /// As [`Self::delete`], unless the object has changed since `seen`.
    pub async fn delete_unchanged(&self, seen: &K) -> Result<(), ApiError> {
        self.delete_with(seen, json!({"uid": seen.uid(), "resourceVersion": seen.meta().resource_version})).await
    }

    async fn delete_with(&self, object: &K, preconditions: Value) -> Result<(), ApiError> {
        let (key, options) =
            (Key::of(object), json!({"preconditions": preconditions, "propagationPolicy": "Background"}));
        if self.skips("delete", &key, &json!({})) {
            return Ok(());
        }
        match self
            .sender
            .send(Method::DELETE, &path_of::<K>(&key), Some(&options))
            .await
            .map_err(ApiError::unless_stray)
        {
            // The reply is a Status, or the object's last form, unless something holds the object.
            Ok(reply) if self.parse(&reply).is_ok_and(|left| lingers(&*left)) => drop(self.record(&reply)?),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.cache.replied_gone(object),
        }
        Ok(())
    }

    fn skips(&self, verb: &str, key: &Key, body: &Value) -> bool {
        if self.sender.is_dry_run() {
            info!(%body, "dry run: would {verb} {} {key}", K::kind(&()));
        }
        self.sender.is_dry_run()
    }
}

/// A second copy of the whole object, which kubectl keeps for itself.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether a deleted object is still there, for its finalizers or its grace period.
fn lingers(object: &impl Meta) -> bool {
    let meta = object.meta();
    let is_held = meta.finalizers.iter().flatten().next().is_some() || meta.deletion_grace_period_seconds > Some(0);
    object.is_terminating() && is_held
}
