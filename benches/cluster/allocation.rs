//! Allocation through each door, beside a bare write.

use anyhow::{Context, Result, ensure};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{Client, Config};
use serde_json::{Value, json};
use stadion::allocation::proto::{AllocationRequest, allocation_service_client::AllocationServiceClient};
use stadion_cluster::{Cluster, Kube, SYSTEM_NAMESPACE, simulated};
use tonic::transport::Channel;

use crate::{
    fleets::{fleet, template},
    measure::{Observer, closed_loop, text},
};

const BUILD: &str = "85ffe8da-c82f-4035-86c5-9d2b5f42d6f5";
/// Enough for every request of [`run`].
pub const SERVERS: usize = 1200;

/// A client for plain HTTP that keeps its connections.
pub fn plain_client(address: &str) -> Result<Client> {
    let mut config = Config::new(format!("http://{address}").parse()?);
    config.default_retry = false;
    Ok(config.try_into()?)
}

pub enum Door {
    Rest(Client),
    Grpc(AllocationServiceClient<Channel>),
    Kubernetes(Kube),
    Thundernetes(Client),
}

#[derive(Clone, Copy)]
pub enum Ask {
    Server,
    Session,
    /// One of the ten rooms of a shared server.
    Room,
}

impl Door {
    fn name(&self) -> &str {
        match self {
            Self::Rest(_) => "REST",
            Self::Grpc(_) => "gRPC",
            Self::Kubernetes(_) => "GameServerAllocation",
            Self::Thundernetes(_) => "Thundernetes' API",
        }
    }

    async fn allocate(&self, fleet: &Value, ask: Ask) -> Result<()> {
        let session = format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48));
        let (namespace, mut body) = (text(fleet, "/metadata/namespace"), json!({}));
        let mut selectors = vec![json!({"matchLabels": {"agones.dev/fleet": text(fleet, "/metadata/name")}})];
        match ask {
            Ask::Server => {}
            Ask::Session => body["metadata"] = json!({"annotations": {"stadion.dev/session-id": session}}),
            Ask::Room => {
                selectors.insert(0, selectors[0].clone());
                let state = if matches!(self, Self::Kubernetes(_)) { "Allocated" } else { "ALLOCATED" };
                selectors[0]["gameServerState"] = json!(state);
                selectors[0]["counters"] = json!({"rooms": {"minAvailable": 1}});
                body["counters"] = json!({"rooms": {"action": "Increment", "amount": 1}});
            }
        }
        let for_service = |mut body: Value| {
            json_patch::merge(&mut body, &json!({"namespace": namespace, "gameServerSelectors": selectors}));
            body
        };
        match self {
            Self::Rest(client) => post(client, "/gameserverallocation", for_service(body)).await,
            Self::Grpc(client) => {
                let request: AllocationRequest = serde_json::from_value(for_service(body))?;
                Ok(client.clone().allocate(request).await.map(drop)?)
            }
            Self::Kubernetes(kube) => {
                body["selectors"] = json!(selectors);
                let path = format!("/apis/allocation.agones.dev/v1/namespaces/{namespace}/gameserverallocations");
                let reply: Value =
                    serde_json::from_str(&kube.text(Method::POST, &path, Some(&json!({"spec": body}))).await?)?;
                ensure!(reply["status"]["state"] == "Allocated", "the reply is {reply}");
                Ok(())
            }
            Self::Thundernetes(client) => {
                post(client, "/api/v1/allocate", json!({"buildID": BUILD, "sessionID": session})).await
            }
        }
    }

    /// Asks the fleets in turn.
    pub async fn time(&self, fleets: &[Value], ask: Ask, requests: usize, clients: usize) -> Result<()> {
        let what = match ask {
            Ask::Server => "a server",
            Ask::Session => "a session",
            Ask::Room => "a room",
        };
        let call = async |number: usize| self.allocate(&fleets[number % fleets.len()], ask).await;
        closed_loop(&format!("{what} through {}", self.name()), requests, clients, call).await
    }
}

pub async fn post(client: &Client, path: &str, body: Value) -> Result<()> {
    let request = Request::post(path).header(CONTENT_TYPE, "application/json").body(body.to_string().into())?;
    Ok(client.request_text(request).await.map(drop)?)
}

/// The floor of an allocation: one patch of a server.
pub async fn time_bare_writes(kube: &Kube, servers: &[String], requests: usize, clients: usize) -> Result<()> {
    let write = async |number: usize| {
        let (namespace, name) = servers[number].split_once('/').context("no namespace")?;
        let patch = json!({"metadata": {"annotations": {"bench": clients.to_string()}}});
        kube.in_namespace(namespace).patch("GameServer", name, patch).await.map(drop)
    };
    closed_loop("a bare write", requests, clients, write).await
}

/// Stadion runs as installed, since the API server can pass a request on only to a pod.
pub async fn run(cluster: &Cluster) -> Result<()> {
    ensure!(cluster.layout.containers, "real pods need root on Linux");
    let (kube, _stadion) = (&cluster.kube, cluster.install(&["--disable-tls"]).await?);
    let mut template = template(simulated::placement(), "game:1");
    template["metadata"]["labels"] = json!({"stadion.dev/build-id": BUILD});
    let (fleets, observer) = ([fleet("default", "arena", SERVERS, &template)], Observer::start(kube).await?);
    kube.create(&fleets[0]).await?;
    observer.until(|census| census.are_routable(SERVERS)).await?;

    let replica = kube.in_namespace(SYSTEM_NAMESPACE).list("Pod").await?.pop().context("Stadion has no pod")?;
    let address = format!("{}:8443", text(&replica, "/status/podIP"));
    let grpc = AllocationServiceClient::connect(format!("http://{address}")).await?;
    let doors = [Door::Rest(plain_client(&address)?), Door::Grpc(grpc), Door::Kubernetes(kube.clone())];
    for (requests, clients) in [(40, 1), (160, 32)] {
        time_bare_writes(kube, &observer.servers(), requests, clients).await?;
        for door in &doors {
            door.time(&fleets, Ask::Server, requests, clients).await?;
        }
        doors[0].time(&fleets, Ask::Session, requests, clients).await?;
        Door::Thundernetes(plain_client(&address)?).time(&fleets, Ask::Session, requests, clients).await?;
        for door in &doors {
            door.time(&fleets, Ask::Room, requests, clients).await?;
        }
    }
    Ok(())
}
