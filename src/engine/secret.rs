//! A Secret that every replica follows, and that any renews. Each write is conditional, so no leader is needed.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::{Context, bail};
use futures::StreamExt;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, core::ObjectMeta};
use kube_runtime::WatchStreamExt;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{ApiError, client::within_deadline, follow_object};

const RETRY_AFTER: Duration = Duration::from_secs(2);
pub(super) const CHECK_EVERY: Duration = Duration::from_secs(60);

pub type Files = BTreeMap<String, ByteString>;

/// `use_or_renew` sees each version, and may return the next. That is used only once it comes back through the watch.
/// Ends only with an error that the installer must fix.
pub async fn keep(
    client: Client,
    namespace: &str,
    name: &str,
    use_or_renew: impl Fn(Files) -> anyhow::Result<Option<Files>>,
) -> anyhow::Result<()> {
    let secrets = Api::<Secret>::namespaced(client, namespace);
    let look_at = async |secret: Option<Secret>| {
        let (is_new, options) = (secret.is_none(), Default::default());
        let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
        let mut secret = secret.unwrap_or(Secret { metadata, ..Default::default() });
        secret.data = use_or_renew(secret.data.take().unwrap_or_default())?;
        match is_new {
            _ if secret.data.is_none() => return Ok(()),
            true => within_deadline(secrets.create(&options, &secret)).await?,
            false => within_deadline(secrets.replace(name, &options, &secret)).await?,
        };
        info!("wrote the Secret {name}");
        Ok(())
    };
    let mut changes = pin!(follow_object(secrets.clone(), name).default_backoff());
    let mut secret = first(&mut changes, name).await?;
    loop {
        let outcome = look_at(secret.clone()).await;
        let pause = outcome.map_or_else(|error| report(&error, &format!("renew the Secret {name}")), |()| CHECK_EVERY);
        tokio::select! {
            Some(Ok(changed)) = changes.next() => secret = changed,
            () = sleep(pause) => {}
        }
    }
}

/// Shows `read` each version of a Secret that another keeps. Returns once it has seen the first.
pub async fn follow(
    client: Client,
    namespace: &str,
    name: &str,
    read: impl Fn(Option<Secret>) + Send + 'static,
) -> anyhow::Result<()> {
    let mut versions = follow_object(Api::<Secret>::namespaced(client, namespace), name).default_backoff().boxed();
    read(first(&mut versions, name).await?);
    tokio::spawn(async move {
        while let Some(version) = versions.next().await {
            version.into_iter().for_each(&read);
        }
    });
    Ok(())
}

/// The first sighting of a watched object, unless we may not watch it.
pub(super) async fn first<K>(
    changes: &mut (impl futures::Stream<Item = kube_runtime::watcher::Result<Option<K>>> + Unpin),
    name: &str,
) -> anyhow::Result<Option<K>> {
    loop {
        match changes.next().await.context("a watch ended")? {
            Ok(object) => return Ok(object),
            Err(kube_runtime::watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.is_forbidden() => {
                bail!("not allowed to watch {name} ({}): apply the RBAC in manifests/", status.message)
            }
            Err(_) => {}
        }
    }
}

/// Returns how long to wait. A 409 only means that another replica was first.
pub(super) fn report(error: &anyhow::Error, action: &str) -> Duration {
    if error.downcast_ref::<ApiError>().is_none_or(|error| error.code() != Some(409)) {
        warn!("cannot {action}: {error:#}");
    }
    RETRY_AFTER
}
