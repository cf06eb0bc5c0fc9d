//! One process's view of the cluster: it hands out stores, then runs their watches.

use std::{any::TypeId, sync::Arc};

use anyhow::{anyhow, bail};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, try_join_all},
    stream,
};
use http::Method;
use k8s_openapi::ClusterResourceScope;
use serde_json::{Value, json};

use super::{
    Events, Need, Object, Sender, Store, Watch,
    watch::{Feed, Freshness, Watcher},
};

pub struct Cluster {
    pub sender: Sender,
    pub events: Events,
    /// Empty for all.
    pub namespaces: Vec<String>,
    feeds: Vec<Arc<Feed>>,
    tasks: Vec<BoxFuture<'static, anyhow::Result<()>>>,
}

impl Cluster {
    pub fn new(sender: Sender, namespaces: Vec<String>) -> Self {
        let (events, publisher) = Events::new(sender.clone());
        Self { sender, events, namespaces, feeds: Vec::new(), tasks: vec![publisher.map(Ok).boxed()] }
    }

    pub fn store<K: Object<Scope: 'static>>(&mut self, watch: Watch) -> Store<K> {
        self.trimmed_store(watch, |_| {})
    }

    /// `trim` drops what nobody reads, before an object is cached.
    pub fn trimmed_store<K: Object<Scope: 'static>>(&mut self, watch: Watch, trim: fn(&mut K)) -> Store<K> {
        let is_cluster_wide = self.namespaces.is_empty()
            || watch.everywhere
            || TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>();
        let scopes = match &watch.only_in {
            Some(namespace) => vec![namespace.clone()],
            None if is_cluster_wide => vec![String::new()],
            None => self.namespaces.clone(),
        };
        let store = Store::new(self.sender.clone(), watch, scopes, trim);
        for scope_index in 0..store.feed.scopes.len() {
            let (sender, events) = (self.sender.clone(), self.events.clone());
            self.tasks.push(Watcher { store: store.clone(), sender, events, scope_index }.run().boxed());
        }
        self.feeds.push(store.feed.clone());
        store
    }

    /// Fails, saying what to do, if the API server is out of reach or would refuse one of our writes.
    pub async fn check_access(&self) -> anyhow::Result<()> {
        let version = self.sender.send(Method::GET, "/version", None).await;
        version.map_err(|error| anyhow!("{error}; check the address and credentials in the kubeconfig"))?;
        let mut checks = Vec::new();
        for feed in self.feeds.iter().filter(|feed| !self.sender.is_dry_run() && feed.watch.need != Need::Unwanted) {
            // What is watched everywhere is still written only where we act.
            let is_wider = feed.watch.everywhere && !self.namespaces.is_empty();
            for scope in if is_wider { &self.namespaces } else { &feed.scopes } {
                checks.extend(feed.watch.writes.iter().map(|verb| self.check_right(feed, scope, verb)));
            }
        }
        stream::iter(checks).buffered(4).try_collect().await
    }

    async fn check_right(&self, feed: &Feed, namespace: &str, verb: &str) -> anyhow::Result<()> {
        let action = json!({"group": feed.group, "resource": feed.plural, "namespace": namespace, "verb": verb});
        let review = json!({"spec": {"resourceAttributes": action}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let reply: Value = serde_json::from_str(&self.sender.send(Method::POST, path, Some(&review)).await?)?;
        if reply["status"]["allowed"] != true {
            bail!("not allowed to {verb} {}: apply the RBAC in manifests/", feed.resource());
        }
        Ok(())
    }

    /// Ends once every store has been filled.
    pub fn synced(&self) -> impl Future<Output = ()> + Send + use<> {
        let feeds = self.feeds.clone();
        async move {
            for feed in feeds {
                feed.wait_for_all(|scope| scope != Freshness::NotListed).await;
            }
        }
    }

    /// Runs the watches and publishes Events. Ends only with an error that the installer must fix.
    pub async fn run(self) -> anyhow::Result<()> {
        try_join_all(self.tasks.into_iter().map(|task| async { tokio::spawn(task).await? })).await.map(drop)
    }
}
