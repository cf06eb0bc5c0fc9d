//! Keeps a store's cache in step with the API server.
//!
//! kube-runtime's watcher hides the version of a list, without which a relist cannot tell an object that vanished
//! from one that we have just created, and one unreadable object would stop its list for ever.

use std::{collections::HashSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use anyhow::bail;
use futures::{AsyncBufReadExt, Stream, StreamExt, stream};
use k8s_openapi::{
    api::core::v1::ObjectReference, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api,
    api::{ListParams, WatchParams},
    core::{ObjectMeta, PartialObjectMeta, Request},
};
use kube_runtime::{
    WatchStreamExt,
    watcher::{self, watch_object},
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tracing::{debug, warn};

use super::{
    ApiError, Events, Key, Object, Sender, Store,
    cache::{Version, parse_version},
    client::within_deadline,
    reads::{Unreadable, collection, header},
    retry::Backoff,
};
use crate::api::Meta;

/// The API server sends a bookmark every minute, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);

/// Which objects of a kind to cache, and what we do with them.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// Only objects that this selects: `key`, `!key` or `key=value`.
    pub label: Option<String>,
    pub need: Need,
    /// Watch every namespace, even when the controller is confined to some.
    pub everywhere: bool,
    /// Watch this namespace alone, whichever the controller acts in.
    pub only_in: Option<String>,
    /// The verbs that we need beyond reading, checked at start.
    pub writes: &'static [&'static str],
    /// While `managedFields` names only us, our next patch clears it. The API server then stops keeping it, until
    /// someone uses server-side apply, which takes a third off the cost of every later write.
    pub clears_managed_fields: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Need {
    #[default]
    Required,
    /// The kind's CRD may be missing, or come later.
    Optional,
    /// The store stays empty, and no request is made.
    Unwanted,
}

impl Watch {
    pub(super) fn selects(&self, object: &impl Meta) -> bool {
        self.label.as_ref().is_none_or(|label| match label.split_once('=') {
            Some((key, value)) => object.label(key) == Some(value),
            None => object.label(label.trim_start_matches('!')).is_some() != label.starts_with('!'),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    NotListed,
    NotServed,
    /// When the last complete list began.
    ListedAt(Instant),
}

/// The state of one kind's watches: one for each scope, which is a namespace, or "" for all.
pub(super) struct Feed {
    pub watch: Watch,
    pub group: String,
    pub plural: String,
    pub scopes: Vec<String>,
    pub freshness: watch::Sender<Vec<Freshness>>,
    pub on_availability: Mutex<Vec<Box<dyn Fn() + Send>>>,
    /// The objects that exist, but are left out of the cache.
    pub unreadable: Mutex<HashSet<Key>>,
    /// When a watch last ended.
    pub last_break: Mutex<Option<Instant>>,
    wanted_since: watch::Sender<Option<Instant>>,
}

impl Feed {
    pub fn new<K: Meta>(watch: Watch, scopes: Vec<String>) -> Self {
        let (group, plural) = (K::group(&()).into(), K::plural(&()).into());
        let freshness = watch::Sender::new(vec![Freshness::NotListed; scopes.len()]);
        Self {
            watch,
            group,
            plural,
            scopes,
            freshness,
            on_availability: Mutex::default(),
            unreadable: Mutex::default(),
            last_break: Mutex::default(),
            wanted_since: watch::Sender::new(None),
        }
    }

    pub fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').into()
    }

    pub async fn catch_up(&self, moment: Instant) {
        self.wanted_since.send_replace(Some(moment));
        self.wait_for_all(|scope| match scope {
            Freshness::ListedAt(began) => began >= moment,
            Freshness::NotServed => self.watch.need != Need::Required,
            Freshness::NotListed => false,
        })
        .await;
    }

    pub async fn wait_for_all(&self, is_done: impl Fn(Freshness) -> bool) {
        // This fails only when the sender is dropped, and we hold it.
        let _ = self.freshness.subscribe().wait_for(|scopes| scopes.iter().copied().all(&is_done)).await;
    }
}

/// Each version of one object. After a break it reads the object afresh, as the cluster may have been restored since.
pub fn follow_object<K>(api: Api<K>, name: &str) -> impl Stream<Item = watcher::Result<Option<K>>> + Send + use<K>
where
    K: kube::Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let name = name.to_owned();
    let until_broken = move || {
        stream::unfold(Some(watch_object(api.clone(), &name).boxed()), async |versions| {
            let mut versions = versions?;
            let version = versions.next().await?;
            let rest = version.is_ok().then_some(versions);
            Some((version, rest))
        })
    };
    stream::repeat_with(until_broken).flatten()
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(super) struct Watcher<K> {
    pub store: Store<K>,
    pub sender: Sender,
    pub events: Events,
    pub scope_index: usize,
}

impl<K: Object> Watcher<K> {
    fn scope(&self) -> &str {
        &self.store.feed.scopes[self.scope_index]
    }

    fn set_freshness(&self, freshness: Freshness) {
        let (feed, was_served) = (&self.store.feed, self.store.is_served());
        feed.freshness.send_modify(|scopes| scopes[self.scope_index] = freshness);
        if self.store.is_served() != was_served {
            feed.on_availability.lock().iter().for_each(|listener| listener());
        }
    }

    /// Ends only if the first list fails in a way that the installer must fix.
    pub async fn run(self) -> anyhow::Result<()> {
        let (feed, resource) = (&self.store.feed, self.store.feed.resource());
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(3));
        if feed.watch.need == Need::Unwanted {
            self.set_freshness(Freshness::NotServed);
            return Ok(());
        }
        loop {
            let is_starting = feed.freshness.borrow()[self.scope_index] == Freshness::NotListed;
            let began = Instant::now();
            match self.list().await {
                Ok(version) => {
                    self.set_freshness(Freshness::ListedAt(began));
                    let mut wanted_since = feed.wanted_since.subscribe();
                    tokio::select! {
                        () = self.follow(version, &mut backoff) => {}
                        _ = wanted_since.wait_for(|moment| *moment > Some(began)) => continue,
                    }
                }
                Err(error) if error.is_not_found() && feed.watch.need == Need::Optional => {
                    self.store.cache.end_list(self.store.cache.begin_list(), self.scope(), Version::MAX);
                    self.set_freshness(Freshness::NotServed);
                    self.wait_for_definition(&resource).await;
                }
                Err(error) if is_starting && error.is_not_found() => {
                    let source = if feed.group.ends_with("k8s.io") {
                        "install it first"
                    } else {
                        "apply manifests/install.yaml"
                    };
                    bail!("the CRD {resource} is missing: {source}")
                }
                Err(error) if is_starting && matches!(error.code(), Some(401 | 403)) => {
                    bail!("not allowed to list {resource} ({error}): apply the RBAC in manifests/")
                }
                Err(error) => warn!(%error, "cannot list {resource}"),
            }
            backoff.wait().await;
        }
    }

    async fn wait_for_definition(&self, name: &str) {
        let definitions = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(self.sender.client().clone());
        let mut sightings = pin!(follow_object(definitions, name).default_backoff());
        while !matches!(sightings.next().await, Some(Ok(Some(_))) | None) {}
    }

    /// Returns the version of the list.
    async fn list(&self) -> Result<String, ApiError> {
        let (cache, scope) = (&self.store.cache, self.scope());
        let label_selector = self.store.feed.watch.label.clone();
        let (params, mut listing) = (ListParams { label_selector, ..Default::default() }, cache.begin_list());
        let mut unreadable = HashSet::new();
        let visit = |item: &RawValue| {
            match self.read(item)? {
                Ok(object) => cache.listed(&mut listing, object),
                Err(metadata) => drop(unreadable.insert(Key::of_metadata(&metadata))),
            }
            Ok(())
        };
        let version = self.sender.list_pages(collection::<K>(scope), params, visit).await?;
        let is_elsewhere = |key: &Key| !scope.is_empty() && key.namespace() != scope;
        self.store.feed.unreadable.lock().retain(|key| is_elsewhere(key) || unreadable.contains(key));
        cache.end_list(listing, scope, parse_version(Some(&version)));
        Ok(version)
    }

    /// Watches, and resumes, until only a new list will do. After a restore from a backup, a watch from our version
    /// would be accepted and stay silent. So it is never resumed across an outage, or once the cluster is behind it.
    async fn follow(&self, mut version: String, backoff: &mut Backoff) {
        loop {
            let (began, from) = (Instant::now(), version.clone());
            let outcome = self.watch_once(&mut version).await;
            *self.store.feed.last_break.lock() = Some(Instant::now());
            if began.elapsed() > Duration::from_secs(5) {
                backoff.reset();
            }
            if let Err(error) = outcome.or_else(|error| if error.code() == Some(429) { Ok(()) } else { Err(error) }) {
                return debug!(%error, "the watch on {} broke", self.store.feed.resource());
            }
            // A busy API server ends a watch that falls a few events behind, just when every moment counts.
            if version == from {
                backoff.wait().await;
            }
            let present = self.sender.version_of(collection::<K>(self.scope())).await;
            if !present.is_ok_and(|present| parse_version(Some(&present)) >= parse_version(Some(&version))) {
                return;
            }
        }
    }

    async fn watch_once(&self, version: &mut String) -> Result<(), ApiError> {
        let params = WatchParams { label_selector: self.store.feed.watch.label.clone(), ..Default::default() };
        let request = Request::new(collection::<K>(self.scope())).watch(&params, version);
        let stream = self.sender.client().request_stream(request.map_err(kube::Error::BuildRequest)?);
        let mut lines = pin!(within_deadline(stream).await?.lines());
        while let Ok(Some(line)) = timeout(LONGEST_SILENCE, lines.next()).await {
            let line = line.map_err(kube::Error::ReadEvents)?;
            let Line { kind, object } = serde_json::from_str(&line)?;
            *version = match kind {
                "ERROR" => return Err(kube::Error::Api(serde_json::from_str(object.get())?).into()),
                "BOOKMARK" => header(object)?.resource_version.unwrap_or_default(),
                "DELETED" => {
                    let metadata = header(object)?;
                    self.store.feed.unreadable.lock().remove(&Key::of_metadata(&metadata));
                    self.hide(metadata)
                }
                _ => self.read(object)?.map_or_else(|metadata| self.hide(metadata), |object| self.show(object)),
            };
            self.store.cache.advance(self.scope(), parse_version(Some(version)));
        }
        Ok(())
    }

    /// Of an object that we cannot read there is only its metadata, and a Warning.
    fn read(&self, text: &RawValue) -> Result<Result<Arc<K>, ObjectMeta>, ApiError> {
        let unreadable = match self.store.parse(text.get()) {
            Ok(object) => {
                self.store.feed.unreadable.lock().remove(&Key::of(&*object));
                return Ok(Ok(object));
            }
            Err(error) => Unreadable::new(text, &error)?,
        };
        self.store.feed.unreadable.lock().insert(Key::of_metadata(&unreadable.metadata));
        let (api_version, kind) = (Some(K::api_version(&()).into()), Some(K::kind(&()).into()));
        let ObjectMeta { name, namespace, uid, .. } = unreadable.metadata.clone();
        let about = ObjectReference { api_version, kind, name, namespace, uid, ..Default::default() };
        self.events.warn(about, "Unreadable", unreadable.to_string());
        Ok(Err(unreadable.metadata))
    }

    /// Returns its version, as does `hide`.
    fn show(&self, object: Arc<K>) -> String {
        let version = object.meta().resource_version.clone().unwrap_or_default();
        self.store.cache.watched(object);
        version
    }

    fn hide(&self, metadata: ObjectMeta) -> String {
        self.store
            .cache
            .watched_deletion(&Key::of_metadata(&metadata), parse_version(metadata.resource_version.as_deref()));
        metadata.resource_version.unwrap_or_default()
    }
}
