//! Who may call: the API server on one port, and the holders of client certificates on the other.

mod verifier;

use std::{fmt::Debug, sync::Arc};

use anyhow::Context;
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, Resource};
use kube_runtime::WatchStreamExt;
use rustls::{ServerConfig, server::NoClientAuth};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tracing::{info, warn};

use self::verifier::Clients;
use crate::engine::{
    certificate::Identity,
    server::{self, ClientCertificate, Tls},
};

const AUTHENTICATION: &str = "extension-apiserver-authentication";
const SERVING_SECRET: &str = "allocator-tls";
const CLIENTS_SECRET: &str = "allocator-client-ca";

/// The newest copy of one object, or why there is none. The outer `None` is before the first look.
type Sighting<K> = Option<Result<K, String>>;

fn follow<K>(api: Api<K>, name: &'static str) -> watch::Receiver<Sighting<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (sightings, newest) = watch::channel(None);
    tokio::spawn(crate::engine::follow_object(api, name).default_backoff().for_each(move |change| {
        match change {
            Ok(object) => {
                _ = sightings.send_replace(Some(object.ok_or(format!("the {} {name} is missing", K::kind(&())))))
            }
            // A break in the watch changes nothing that we know.
            Err(_) if matches!(*sightings.borrow(), Some(Ok(_))) => {}
            Err(error) => _ = sightings.send_replace(Some(Err(format!("cannot watch {name}: {error}")))),
        }
        async {}
    }));
    newest
}

/// The values of two channels, at each change to either once both have one.
fn both<A: Clone, B: Clone>(
    channels: (watch::Receiver<Option<A>>, watch::Receiver<Option<B>>),
) -> impl Stream<Item = (A, B)> {
    stream::unfold(channels, async |(mut a, mut b)| {
        loop {
            tokio::select! {
                changed = a.changed() => changed.ok()?,
                changed = b.changed() => changed.ok()?,
            }
            let values = a.borrow_and_update().clone().zip(b.borrow_and_update().clone());
            if let Some(values) = values {
                return Some((values, (a, b)));
            }
        }
    })
}

/// While the settings cannot be made every client is refused, and the log says why, once.
fn publish(
    door: &'static str,
    settings: impl Stream<Item = anyhow::Result<Arc<ServerConfig>>> + Send + 'static,
) -> Tls {
    let ((current, tls), mut said) = (watch::channel(None), Some(String::new()));
    tokio::spawn(settings.for_each(move |settings| {
        let problem = settings.as_ref().err().map(|error| format!("{error:#}"));
        match &problem {
            _ if problem == said => {}
            None => info!("{door} has loaded its certificates"),
            Some(why) => warn!("{door} refuses every client: {why}"),
        }
        said = problem;
        current.send_replace(settings.ok());
        async {}
    }));
    tls
}

/// The API server, as it shows itself to aggregated APIs.
#[derive(Clone)]
pub struct FrontProxy(watch::Receiver<Sighting<ConfigMap>>);

fn entry<'a>(config: &'a ConfigMap, key: &str) -> Option<&'a str> {
    config.data.as_ref()?.get(key).map(String::as_str)
}

impl FrontProxy {
    pub fn follow(client: Client) -> Self {
        Self(follow(Api::namespaced(client, "kube-system"), AUTHENTICATION))
    }

    /// Settings that take a certificate only from the request-header authority. A client may show none, as the API server
    /// does to webhooks, which can share the port. Without an authority they still work, and [`Self::is`] refuses everyone.
    pub fn tls(&self, identity: watch::Receiver<Option<Identity>>) -> Tls {
        let mut said = None;
        let settings = both((self.0.clone(), identity)).map(move |(config, identity)| {
            let clients = config.map_err(anyhow::Error::msg).and_then(|config| {
                let authority = entry(&config, "requestheader-client-ca-file");
                Clients::trusting([authority
                    .context("the API server has no --requestheader-client-ca-file")?
                    .as_bytes()])
            });
            let problem = clients.as_ref().err().map(|error| format!("{error:#}"));
            if let Some(why) = problem.as_ref().filter(|_| problem != said) {
                warn!("GameServerAllocations are refused: {why}");
            }
            said = problem;
            let settings = match clients {
                Ok(mut clients) => {
                    clients.is_required = false;
                    identity.tls_settings(Arc::new(clients))
                }
                Err(_) => identity.tls_settings(Arc::new(NoClientAuth)),
            };
            settings.context("the serving key is unusable")
        });
        publish("the allocation API", settings)
    }

    /// Whether a certificate that [`Self::tls`] accepted has one of the allowed names. An empty list allows any.
    pub fn is(&self, ClientCertificate(certificate): &ClientCertificate) -> bool {
        let (Some(Ok(config)), Some(certificate)) = (&*self.0.borrow(), certificate) else { return false };
        let allowed = entry(config, "requestheader-allowed-names").filter(|names| !names.is_empty()).unwrap_or("[]");
        serde_json::from_str::<Vec<String>>(allowed).is_ok_and(|allowed| {
            allowed.is_empty() || verifier::common_name(certificate).is_some_and(|name| allowed.contains(&name))
        })
    }
}

/// Settings for the allocator service, from Agones' two Secrets in `namespace`.
pub fn service_tls(client: Client, namespace: &str, is_mutual: bool) -> Tls {
    let secrets = Api::<Secret>::namespaced(client, namespace);
    let changes = both((follow(secrets.clone(), SERVING_SECRET), follow(secrets, CLIENTS_SECRET)));
    let settings = changes.map(move |(serving, clients)| {
        let key = server::key_in(serving.map_err(anyhow::Error::msg)?).context(SERVING_SECRET)?;
        if !is_mutual {
            return server::tls_settings(key.into(), Arc::new(NoClientAuth));
        }
        let files = clients.map_err(anyhow::Error::msg)?.data.unwrap_or_default();
        let clients = Clients::trusting(files.values().map(|file| &file.0[..])).context(CLIENTS_SECRET)?;
        server::tls_settings(key.into(), Arc::new(clients))
    });
    publish("the allocator service", settings)
}
