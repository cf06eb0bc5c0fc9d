use std::sync::Arc;

use anyhow::ensure;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_parser::parse_x509_certificate;

use crate::engine::server::cryptography;

/// Accepts a certificate that one of the trusted ones signed, or that is one of them. Agones' clients often show
/// the self-signed output of `openssl req -x509`, which rustls alone refuses for being an authority.
#[derive(Debug)]
pub struct Clients {
    trusted: Vec<CertificateDer<'static>>,
    signed: Arc<dyn ClientCertVerifier>,
}

impl Clients {
    pub fn trusting<'a>(pem_files: impl IntoIterator<Item = &'a [u8]>) -> anyhow::Result<Arc<Self>> {
        // One broken file must not lock out the holders of the others.
        let trusted = Vec::from_iter(
            pem_files.into_iter().flat_map(|file| CertificateDer::pem_slice_iter(file).map_while(Result::ok)),
        );
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        ensure!(!roots.is_empty(), "there is no certificate in PEM");
        let signed = WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography()).build()?;
        Ok(Arc::new(Self { trusted, signed }))
    }
}

pub fn common_name(certificate: &CertificateDer) -> Option<String> {
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    certificate.subject().iter_common_name().last()?.as_str().ok().map(Into::into)
}

impl ClientCertVerifier for Clients {
    fn verify_client_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let is_current = || parse_x509_certificate(shown).is_ok_and(|(_, parsed)| parsed.validity().is_valid());
        if self.trusted.iter().any(|trusted| trusted[..] == shown[..]) && is_current() {
            return Ok(ClientCertVerified::assertion());
        }
        self.signed.verify_client_cert(shown, intermediates, now)
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.signed.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
