//! Allocation through the service, beside a bare write.

use anyhow::{Context, Result};
use http::{Request, header::CONTENT_TYPE};
use kube::{Client, Config};
use serde_json::{Value, json};
use stadion_cluster::Kube;

use crate::measure::{closed_loop, text};

/// A client for plain HTTP that keeps its connections.
pub fn plain_client(address: &str) -> Result<Client> {
    let mut config = Config::new(format!("http://{address}").parse()?);
    config.default_retry = false;
    Ok(config.try_into()?)
}

pub struct Allocator {
    client: Client,
    /// A request for each fleet.
    requests: Vec<Value>,
}

impl Allocator {
    pub fn new(port: u16, fleets: &[Value]) -> Result<Self> {
        let request = |fleet: &Value| {
            let selector = json!({"matchLabels": {"agones.dev/fleet": text(fleet, "/metadata/name")}});
            json!({"namespace": text(fleet, "/metadata/namespace"), "gameServerSelectors": [selector]})
        };
        Ok(Self { client: plain_client(&format!("127.0.0.1:{port}"))?, requests: fleets.iter().map(request).collect() })
    }

    async fn allocate(&self, number: usize, edit: fn(&mut Value, usize)) -> Result<()> {
        let mut body = self.requests[number % self.requests.len()].clone();
        edit(&mut body, number);
        let request = Request::post("/gameserverallocation").header(CONTENT_TYPE, "application/json");
        Ok(self.client.request_text(request.body(body.to_string().into())?).await.map(drop)?)
    }

    pub async fn time_one_client(&self, what: &str, requests: usize) -> Result<()> {
        closed_loop(what, requests, 1, async |number| self.allocate(number, |_, _| {}).await).await
    }

    /// Takes about half of the servers.
    pub async fn time_all(&self, kube: &Kube, servers: &[String]) -> Result<()> {
        let (few, many) = ((servers.len() / 25).clamp(1, 40), (servers.len() * 2 / 5).clamp(1, 400));
        for (requests, clients) in [(few, 1), (many, 32)] {
            let bare_write = async |number: usize| {
                let (namespace, name) = servers[number].split_once('/').context("no namespace")?;
                let patch = json!({"metadata": {"annotations": {"bench": clients.to_string()}}});
                kube.in_namespace(namespace).patch("GameServer", name, patch).await.map(drop)
            };
            closed_loop("a bare write", requests, clients, bare_write).await?;
            closed_loop("allocation", requests, clients, async |number| self.allocate(number, |_, _| {}).await).await?;
        }
        let with_session: fn(&mut Value, usize) = |body, number| {
            body["metadata"] = json!({"annotations": {"stadion.dev/session-id": format!("session-{number}")}});
        };
        closed_loop("allocation with a session", few, 1, async |number| self.allocate(number, with_session).await)
            .await?;
        let by_counter: fn(&mut Value, usize) = |body, _| {
            let ready = body["gameServerSelectors"][0].take();
            let mut shared = ready.clone();
            json_patch::merge(
                &mut shared,
                &json!({"gameServerState": "ALLOCATED", "counters": {"rooms": {"minAvailable": 1}}}),
            );
            body["gameServerSelectors"] = json!([shared, ready]);
            body["counters"] = json!({"rooms": {"action": "Increment", "amount": 1}});
        };
        for (requests, clients) in [(few, 1), (many, 32)] {
            closed_loop("allocation by counter", requests, clients, async |number| {
                self.allocate(number, by_counter).await
            })
            .await?;
        }
        Ok(())
    }
}
