//! `stadion release`: takes the finalizer off every server, since nothing else would once Stadion is uninstalled.

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
    core::ObjectMeta,
};
use serde_json::json;

use crate::{
    api::{GameServer, keys},
    engine::client,
};

const WRITES_AT_ONCE: usize = 16;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Act only in these namespaces [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let client = client::connect(None).await?;
    let mut scopes = Vec::from_iter(options.namespaces.iter().map(|name| Api::namespaced(client.clone(), name)));
    if scopes.is_empty() {
        scopes.push(Api::<GameServer>::all(client.clone()));
    }
    for scope in scopes {
        let servers = scope.list_metadata(&ListParams::default()).await.context("cannot list the GameServers")?;
        let releases = stream::iter(servers).map(|server| release(&client, server.metadata));
        releases.buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(())
}

async fn release(client: &Client, mut server: ObjectMeta) -> anyhow::Result<()> {
    let (namespace, name) = (server.namespace.take().unwrap_or_default(), server.name.take().unwrap_or_default());
    let servers = Api::<GameServer>::namespaced(client.clone(), &namespace);
    loop {
        let is_ours = |finalizer: &String| finalizer == keys::FINALIZER || finalizer == keys::OLD_FINALIZER;
        let (ours, others): (Vec<_>, Vec<_>) = server.finalizers.into_iter().flatten().partition(is_ours);
        if ours.is_empty() {
            return Ok(());
        }
        let patch = json!({"metadata": {"finalizers": others, "resourceVersion": server.resource_version}});
        let outcome = match servers.patch_metadata(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 409 => servers.get_metadata(&name).await,
            Ok(_) => return Ok(()),
            failure => failure,
        };
        server = match outcome {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(()),
            outcome => outcome.with_context(|| format!("cannot release {namespace}/{name}"))?.metadata,
        };
    }
}
