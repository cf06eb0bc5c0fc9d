//! The certificates with which the router ends TLS, kept as their Secrets are.

use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use parking_lot::RwLock;
use rustls::{
    ServerConfig,
    client::verify_server_name,
    pki_types::ServerName,
    server::{ClientHello, NoClientAuth, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};
use tracing::{info, warn};

use crate::engine::{secret, server};

/// For each Secret, the last good one.
#[derive(Debug)]
struct Certificates(RwLock<Vec<Option<Arc<CertifiedKey>>>>);

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (all, name) = (self.0.read(), hello.server_name().and_then(|name| ServerName::try_from(name).ok()));
        let covers = |key: &&Arc<CertifiedKey>| {
            let parsed = key.cert.first().and_then(|certificate| ParsedCertificate::try_from(certificate).ok());
            parsed.zip(name.as_ref()).is_some_and(|(parsed, name)| verify_server_name(&parsed, name).is_ok())
        };
        all.iter().flatten().find(covers).or(all.iter().flatten().next()).cloned()
    }
}

impl Certificates {
    fn update(&self, index: usize, name: &str, secret: Option<Secret>) {
        match secret.context("it does not exist").and_then(server::key_in) {
            Ok(key) => {
                self.0.write()[index] = Some(key.into());
                info!("loaded the certificate in the Secret {name}");
            }
            Err(error) => warn!("the Secret {name} gives no new certificate: {error:#}"),
        }
    }
}

/// Returns once each has been looked at.
pub async fn follow(client: Client, namespace: &str, names: Vec<String>) -> anyhow::Result<Arc<ServerConfig>> {
    let certificates = Arc::new(Certificates(vec![None; names.len()].into()));
    for (index, name) in names.into_iter().enumerate() {
        let (certificates, own_name) = (certificates.clone(), name.clone());
        secret::follow(client.clone(), namespace, &name, move |secret| certificates.update(index, &own_name, secret))
            .await?;
    }
    server::tls_settings_among(certificates, Arc::new(NoClientAuth))
}
