//! The certificate with which Stadion answers the API server. It lives in a Secret.

mod rotation;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, future::try_join_all};
use k8s_openapi::ByteString;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use kube_runtime::WatchStreamExt;
use rustls::{ServerConfig, server::danger::ClientCertVerifier};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use self::rotation::Keyring;
use super::{
    client::within_deadline,
    secret::{self, CHECK_EVERY, Files, first, report},
    server::{self, Tls},
};
use crate::api::Timestamp;

pub const SECRET: &str = "stadion-tls";

/// An object through which the API server calls us, and which must therefore hold our certificate.
pub enum Caller {
    MutatingWebhooks(&'static str),
    ValidatingWebhooks(&'static str),
    ApiService(&'static str),
}

/// The certificate in use.
#[derive(Clone)]
pub struct Identity {
    key: Arc<rustls::sign::CertifiedKey>,
    /// Every certificate that some replica serves now or will soon, as PEM.
    bundle: String,
}

impl Identity {
    pub fn tls_settings(&self, clients: Arc<dyn ClientCertVerifier>) -> Option<Arc<ServerConfig>> {
        server::tls_settings(self.key.clone(), clients).ok()
    }
}

pub struct Certificate {
    client: Client,
    namespace: String,
    identity: watch::Sender<Option<Identity>>,
    callers: Vec<(Caller, watch::Sender<bool>)>,
}

impl Certificate {
    /// For the Service `stadion` in `namespace`.
    pub fn new(client: Client, namespace: &str, callers: Vec<Caller>) -> Self {
        let callers = callers.into_iter().map(|caller| (caller, watch::Sender::new(false))).collect();
        Self { client, namespace: namespace.into(), identity: watch::Sender::new(None), callers }
    }

    pub fn identity(&self) -> watch::Receiver<Option<Identity>> {
        self.identity.subscribe()
    }

    /// TLS settings that follow each renewal.
    pub fn tls(&self, clients: Arc<dyn ClientCertVerifier>) -> Tls {
        let (mut identity, (settings, tls)) = (self.identity(), watch::channel(None));
        tokio::spawn(async move {
            while identity.changed().await.is_ok() {
                settings.send_replace(
                    identity.borrow().as_ref().and_then(|identity| identity.tls_settings(clients.clone())),
                );
            }
        });
        tls
    }

    /// Ends once we have a certificate, and every caller that exists trusts it.
    pub fn trusted(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut all: Vec<_> = self.callers.iter().map(|(_, is_trusting)| is_trusting.subscribe()).collect();
        async move {
            for is_trusting in &mut all {
                let _ = is_trusting.wait_for(|is_trusting| *is_trusting).await;
            }
        }
    }

    /// Ends only with an error that the installer must fix.
    pub async fn run(self) -> anyhow::Result<()> {
        let callers = self.callers.iter().map(|(caller, is_trusting)| self.keep_trusting(caller, is_trusting));
        tokio::try_join!(self.keep_secret(), try_join_all(callers)).map(drop)
    }

    async fn keep_secret(&self) -> anyhow::Result<()> {
        let use_or_renew = |files: Files| {
            let mut keyring = Keyring::from(files);
            if keyring.advance(&format!("stadion.{}.svc", self.namespace), Timestamp::now())? {
                return Ok(Some(keyring.into()));
            }
            self.identity.send_replace(Some(Identity { key: keyring.serving_key()?.into(), bundle: keyring.bundle() }));
            Ok(None)
        };
        secret::keep(self.client.clone(), &self.namespace, SECRET, use_or_renew).await
    }

    async fn keep_trusting(&self, caller: &Caller, is_trusting: &watch::Sender<bool>) -> anyhow::Result<()> {
        let (group, kind, name) = match *caller {
            Caller::MutatingWebhooks(name) => ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", name),
            Caller::ValidatingWebhooks(name) => {
                ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", name)
            }
            Caller::ApiService(name) => ("apiregistration.k8s.io", "APIService", name),
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        let (mut changes, mut identity) =
            (pin!(crate::engine::follow_object(api.clone(), name).default_backoff()), self.identity());
        let mut object = first(&mut changes, name).await?;
        loop {
            let bundle = identity.wait_for(Option::is_some).await?.as_ref().map(|identity| identity.bundle.clone());
            let wanted = object.clone().map(|object| self.with_bundle(object, bundle.unwrap_or_default()));
            let mut pause = CHECK_EVERY;
            match wanted.filter(|wanted| Some(wanted) != object.as_ref()) {
                None => drop(is_trusting.send_replace(true)),
                Some(wanted) => {
                    // A replica whose Secret is a moment behind must not undo another's write straight away.
                    let written = within_deadline(api.replace(name, &Default::default(), &wanted)).await;
                    pause = written
                        .map_or_else(|error| report(&error.into(), "publish the serving certificate"), |_| pause);
                    sleep(Duration::from_millis(200)).await;
                }
            }
            tokio::select! {
                Some(Ok(changed)) = changes.next() => object = changed,
                _ = identity.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Leaves alone whatever points at another Service, such as Agones'.
    fn with_bundle(&self, mut object: DynamicObject, bundle: String) -> DynamicObject {
        let bundle = json!(ByteString(bundle.into()));
        let fields = object.data.as_object_mut().into_iter().flatten();
        let configs = fields.flat_map(|(field, value)| match (field.as_str(), value) {
            ("webhooks", serde_json::Value::Array(hooks)) => {
                hooks.iter_mut().filter_map(|hook| hook.get_mut("clientConfig")).collect()
            }
            ("spec", spec) => vec![spec],
            _ => Vec::new(),
        });
        for config in configs.filter(|config| {
            config["service"]["name"] == "stadion" && config["service"]["namespace"] == *self.namespace
        }) {
            config["caBundle"] = bundle.clone();
        }
        object
    }
}
