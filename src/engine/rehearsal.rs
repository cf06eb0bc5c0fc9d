//! A cluster in memory, so that reconcilers can be tested quickly and on tokio's paused clock.
//!
//! It stores, versions, lists and watches. It has no schema, admission, garbage collector or subresources.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    future::pending,
    sync::Arc,
};

use axum::{body::Body, extract::Query};
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Sender;
use crate::api::{names, now};

/// Sees the plural and the body of each creation. It may edit that, or return false to leave the request hanging.
type Policy = Box<dyn FnMut(&str, &mut Value) -> bool + Send>;

/// Objects are named by their plural, namespace and name.
#[derive(Clone, Default)]
pub struct Rehearsal {
    objects: Arc<Mutex<BTreeMap<[String; 3], Value>>>,
    /// Each change, with its plural. A version is a place in this.
    history: watch::Sender<Vec<(String, Value)>>,
    policy: Arc<Mutex<Option<Policy>>>,
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn selects(selector: &str, object: &Value) -> bool {
    let label = |key: &str| &object["metadata"]["labels"][key];
    selector.split_terminator(',').all(|term| match term.split_once('=') {
        Some((key, value)) => label(key) == value,
        None => label(term.trim_start_matches('!')).is_null() == term.starts_with('!'),
    })
}

impl Rehearsal {
    pub fn sender(&self) -> Sender {
        let cluster = self.clone();
        let service = tower::service_fn(move |request| cluster.clone().answer(request));
        Sender::new(kube::Client::new(service, "default"), false)
    }

    pub fn set_policy(&self, policy: impl FnMut(&str, &mut Value) -> bool + Send + 'static) {
        *self.policy.lock() = Some(Box::new(policy));
    }

    pub fn all(&self, plural: &str) -> Vec<Value> {
        self.objects.lock().iter().filter(|(key, _)| key[0] == plural).map(|(_, object)| object.clone()).collect()
    }

    /// How many of that kind there have ever been.
    pub fn created(&self, plural: &str) -> usize {
        self.history.borrow().iter().filter(|(kind, change)| kind == plural && change["type"] == "ADDED").count()
    }

    /// Creates the object, or merges it into the one of its name.
    pub fn put(&self, plural: &str, changes: Value) -> Value {
        let key = [plural, text(&changes, "namespace"), text(&changes, "name")].map(String::from);
        let (mut objects, version) = (self.objects.lock(), self.history.borrow().len() + 1);
        let old = objects.remove(&key);
        let birth = json!({"uid": names::uuid_of(&version.to_string()), "creationTimestamp": format!("{:.0}", now())});
        let mut object = old.clone().unwrap_or(json!({"metadata": birth}));
        json_patch::merge(&mut object, &changes);
        let is_respecified = old.as_ref().is_none_or(|old| old["spec"] != object["spec"]);
        let metadata = &mut object["metadata"];
        metadata["generation"] = json!(metadata["generation"].as_u64().unwrap_or_default() + u64::from(is_respecified));
        metadata["resourceVersion"] = json!(version.to_string());
        let is_gone = metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null();
        objects.extend((!is_gone).then(|| (key, object.clone())));
        let kind = if is_gone { "DELETED" } else { old.map_or("ADDED", |_| "MODIFIED") };
        self.history.send_modify(|history| history.push((plural.into(), json!({"type": kind, "object": object}))));
        object
    }

    /// Merges `changes` into `object`, whatever its version.
    pub fn edit(&self, plural: &str, object: &Value, mut changes: Value) -> Value {
        ["namespace", "name"]
            .into_iter()
            .for_each(|field| changes["metadata"][field] = object["metadata"][field].clone());
        self.put(plural, changes)
    }

    async fn answer(self, request: Request<kube::client::Body>) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let mut body: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(&head.uri).unwrap();
        let path =
            Vec::from_iter(head.uri.path().split('/').skip(if head.uri.path().starts_with("/apis") { 4 } else { 3 }));
        let (namespace, plural, name) = match path[..] {
            ["namespaces", namespace, plural, ref rest @ ..] => (namespace, plural, rest.first().copied()),
            _ => ("", path[0], path.get(1).copied()),
        };
        if head.method == Method::GET && name.is_none() {
            return Ok(Response::new(self.read(plural, query)));
        }
        if head.method == Method::POST && self.policy.lock().as_mut().is_some_and(|policy| !policy(plural, &mut body)) {
            pending::<()>().await;
        }
        let key = [plural, namespace, name.unwrap_or(text(&body, "name"))].map(String::from);
        let stored = self.objects.lock().get(&key).cloned();
        let expected = body["metadata"].get("resourceVersion").or(body["preconditions"].get("resourceVersion"));
        let refusal = |code: u16, reason| (code, json!({"code": code, "reason": reason, "details": {"name": key[2]}}));
        let (code, reply) = match (head.method, stored) {
            (Method::POST, None) => {
                body["metadata"]["namespace"] = json!(namespace);
                (201, self.put(plural, body))
            }
            (Method::POST, Some(_)) => refusal(409, "AlreadyExists"),
            (_, None) => refusal(404, "NotFound"),
            (_, Some(stored)) if expected.is_some_and(|version| version != text(&stored, "resourceVersion")) => {
                refusal(409, "Conflict")
            }
            (Method::PATCH, Some(stored)) => (200, self.edit(plural, &stored, body)),
            (Method::DELETE, Some(stored)) => {
                (200, self.edit(plural, &stored, json!({"metadata": {"deletionTimestamp": format!("{:.0}", now())}})))
            }
            (_, Some(stored)) => (200, stored),
        };
        Ok(Response::builder().status(code).body(reply.to_string().into()).unwrap())
    }

    /// A page of a list, or a watch, of all namespaces.
    fn read(&self, plural: &str, query: HashMap<String, String>) -> Body {
        let number = |name: &str| query.get(name).and_then(|text| text.parse::<usize>().ok());
        let selector = query.get("labelSelector").cloned().unwrap_or_default();
        if !query.contains_key("watch") {
            let all = Vec::from_iter(self.all(plural).into_iter().filter(|object| selects(&selector, object)));
            let start = number("continue").unwrap_or_default();
            let end = all.len().min(start + number("limit").unwrap_or(all.len()));
            let (version, rest) = (self.history.borrow().len().to_string(), (end < all.len()).then(|| end.to_string()));
            return json!({"metadata": {"resourceVersion": version, "continue": rest}, "items": all[start..end]})
                .to_string()
                .into();
        }
        let (history, plural) = (self.history.subscribe(), plural.to_owned());
        let changes = stream::iter(number("resourceVersion").unwrap_or_default()..).then(move |index| {
            let mut history = history.clone();
            async move { history.wait_for(|history| history.len() > index).await.unwrap()[index].clone() }
        });
        let wanted = changes
            .filter(move |(kind, change)| std::future::ready(*kind == plural && selects(&selector, &change["object"])));
        Body::from_stream(wanted.map(|(_, change)| Ok::<_, Infallible>(format!("{change}\n"))))
    }
}
