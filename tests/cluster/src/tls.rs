//! The client's side of TLS.

use std::sync::Arc;

use anyhow::Result;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{Identity, game::Connection};

/// `trusted` is a certificate in PEM.
pub async fn handshake(
    connection: TcpStream,
    host: &str,
    trusted: &str,
    client: Option<&Identity>,
) -> Result<Box<dyn Connection>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted.as_bytes())?)?;
    #[allow(deprecated, reason = "kube's client uses the same provider")]
    let tls = ClientConfig::builder_with_provider(ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let tls = match client {
        None => tls.with_no_client_auth(),
        Some(Identity { certificate, key }) => tls.with_client_auth_cert(
            vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
            PrivateKeyDer::from_pem_slice(key.as_bytes())?,
        )?,
    };
    Ok(Box::new(TlsConnector::from(Arc::new(tls)).connect(ServerName::try_from(host.to_owned())?, connection).await?))
}
