//! A Kubernetes client that takes kinds by name and objects as JSON.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    stream::BoxStream,
};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Api, Client, Config, Discovery, Resource,
    api::{ApiResource, DynamicObject},
    config::{KubeConfigOptions, Kubeconfig},
    discovery::Scope,
    runtime::watcher::{self, Event},
};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::eventually;

/// The HTTP status with which the API server refused a request, if that is what `error` is.
pub fn refusal_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Wherever a method takes a `name`, `name/status` or `name/scale` means that subresource.
#[derive(Clone)]
pub struct Kube {
    pub client: Client,
    namespace: Option<String>,
    kinds: Arc<Mutex<HashMap<String, (ApiResource, Scope)>>>,
}

impl Kube {
    pub async fn configuration(kubeconfig: &Path) -> Result<Config> {
        Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?)
    }

    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let client = Client::try_from(Self::configuration(kubeconfig).await?)?;
        Ok(Self { client, namespace: Some("default".into()), kinds: Arc::default() })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self.clone() }
    }

    pub fn in_all_namespaces(&self) -> Self {
        Self { namespace: None, ..self.clone() }
    }

    /// Sends any request. A PATCH is a JSON patch if its body is an array, and otherwise a merge patch.
    pub async fn text(&self, method: Method, path: &str, body: Option<&Value>) -> Result<String> {
        let content_type = match body {
            _ if method != Method::PATCH => "application/json",
            _ if path.contains("fieldManager=") => "application/apply-patch+yaml",
            Some(Value::Array(_)) => "application/json-patch+json",
            _ => "application/merge-patch+json",
        };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).body(body)?;
        self.client.request_text(request).await.with_context(|| format!("{method} {path}"))
    }

    /// Sends a request for `kind`'s collection, with `rest` added to its path.
    pub async fn request(&self, method: Method, kind: &str, rest: &str, body: Option<&Value>) -> Result<Value> {
        let (resource, scope) = self.resolve(kind).await?;
        let namespace = self.namespace.as_deref().filter(|_| scope == Scope::Namespaced);
        let path = DynamicObject::url_path(&resource, namespace) + rest;
        Ok(serde_json::from_str(&self.text(method, &path, body).await?)?)
    }

    pub async fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.request(Method::GET, kind, &format!("/{name}"), None).await
    }

    /// Like [`get`](Self::get), but a missing object is no error.
    pub async fn find(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        match self.get(kind, name).await {
            Err(error) if refusal_code(&error) == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        self.select(kind, "").await
    }

    /// Lists by a label selector, such as `a=b,c!=d`.
    pub async fn select(&self, kind: &str, labels: &str) -> Result<Vec<Value>> {
        let query = format!("?labelSelector={}", labels.replace(' ', "+"));
        Ok(serde_json::from_value(self.request(Method::GET, kind, &query, None).await?["items"].take())?)
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        let (kube, kind) = self.home_of(object)?;
        kube.request(Method::POST, kind, "", Some(object)).await
    }

    /// Creates or updates, by server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let (kube, kind) = self.home_of(object)?;
        let name = object["metadata"]["name"].as_str().context("the object has no name")?;
        kube.request(Method::PATCH, kind, &format!("/{name}?fieldManager=test&force=true"), Some(object)).await
    }

    pub async fn apply_yaml(&self, documents: &str) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(documents)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    /// An object is a merge patch, and an array a JSON patch.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        self.request(Method::PATCH, kind, &format!("/{name}"), Some(&patch)).await
    }

    pub async fn scale(&self, kind: &str, name: &str, replicas: usize) -> Result<Value> {
        self.patch(kind, &format!("{name}/scale"), json!({"spec": {"replicas": replicas}})).await
    }

    pub async fn delete(&self, kind: &str, name: &str) -> Result<Value> {
        self.request(Method::DELETE, kind, &format!("/{name}"), None).await
    }

    /// Waits until the object exists and meets `condition`, and returns it.
    pub async fn wait_for(&self, kind: &str, name: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(&format!("{kind} {name}"), async || {
            let mut object = self.get(kind, name).await?;
            if condition(&object) {
                return Ok(object);
            }
            object["metadata"]["managedFields"].take();
            anyhow::bail!("it is {object}")
        })
        .await
    }

    pub async fn wait_until_gone(&self, kind: &str, name: &str) -> Result<()> {
        eventually(&format!("{kind} {name} to go"), async || {
            ensure!(self.find(kind, name).await?.is_none(), "it still exists");
            Ok(())
        })
        .await
    }

    /// Every version of every object of `kind`, starting with the present ones, each with whether it is gone.
    pub async fn watch(&self, kind: &str) -> Result<BoxStream<'static, (Value, bool)>> {
        let (resource, scope) = self.resolve(kind).await?;
        let api: Api<DynamicObject> = match self.namespace.as_deref().filter(|_| scope == Scope::Namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let ((sender, changes), (listed, has_listed)) = (mpsc::unbounded(), oneshot::channel());
        // A stream would begin only when it is first read, and miss what came before.
        tokio::spawn(async move {
            let afresh =
                || watcher::watcher(api.clone(), watcher::Config::default().labels(crate::nuisance::READABLE)).boxed();
            let (mut events, mut listed) = (afresh(), Some(listed));
            while let Some(event) = events.next().await.filter(|_| !sender.is_closed()) {
                match event {
                    Ok(Event::Apply(object) | Event::InitApply(object)) => {
                        _ = sender.unbounded_send((json!(object), false))
                    }
                    Ok(Event::Delete(object)) => _ = sender.unbounded_send((json!(object), true)),
                    Ok(Event::InitDone) => _ = listed.take().map(|listed| listed.send(())),
                    Ok(Event::Init) => {}
                    // The cluster may come back from a backup.
                    Err(_) => events = tokio::time::sleep(Duration::from_millis(200)).map(|()| afresh()).await,
                }
            }
        });
        has_listed.await?;
        Ok(changes.boxed())
    }

    fn home_of<'a>(&self, object: &'a Value) -> Result<(Self, &'a str)> {
        let kube = object["metadata"]["namespace"].as_str().map_or_else(|| self.clone(), |own| self.in_namespace(own));
        Ok((kube, object["kind"].as_str().context("the object has no kind")?))
    }

    async fn resolve(&self, kind: &str) -> Result<(ApiResource, Scope)> {
        let mut kinds = self.kinds.lock().await;
        if !kinds.contains_key(kind) {
            let discovery = Discovery::new(self.client.clone()).run_aggregated().await?;
            // The core group sorts first, so `Event` is the core one.
            for group in discovery.groups_alphabetical() {
                for (resource, capabilities) in group.resources_by_stability() {
                    kinds.entry(resource.kind.clone()).or_insert((resource, capabilities.scope));
                }
            }
        }
        kinds.get(kind).cloned().with_context(|| format!("the cluster serves no kind {kind}"))
    }
}
