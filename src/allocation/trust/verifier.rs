use std::sync::Arc;

use anyhow::ensure;
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use x509_parser::{parse_x509_certificate, x509::X509Version};

use crate::engine::server::cryptography;

/// Accepts a certificate that one of the trusted ones signed, or that is one of them. Agones' clients often show
/// the self-signed output of `openssl req -x509`, which rustls alone refuses for being an authority.
#[derive(Debug)]
pub struct Clients {
    trusted: Vec<CertificateDer<'static>>,
    /// Checks the handshake's signatures, and names the authorities to clients.
    signed: Arc<dyn ClientCertVerifier>,
    /// Otherwise a client that shows none is left to the handlers.
    pub is_required: bool,
}

fn verifier_for<'a>(
    authorities: impl Iterator<Item = &'a CertificateDer<'static>>,
) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.cloned());
    ensure!(!roots.is_empty(), "there is no certificate in PEM");
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography()).build()?)
}

/// rustls takes any root for a current authority. A certificate of version 1 cannot say whether it is one.
fn may_sign(certificate: &CertificateDer) -> bool {
    parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| {
        parsed.validity().is_valid() && (parsed.is_ca() || parsed.version() == X509Version::V1)
    })
}

impl Clients {
    pub fn trusting<'a>(pem_files: impl IntoIterator<Item = &'a [u8]>) -> anyhow::Result<Self> {
        // One broken file must not lock out the holders of the others.
        let trusted = Vec::from_iter(
            pem_files.into_iter().flat_map(|file| CertificateDer::pem_slice_iter(file).map_while(Result::ok)),
        );
        Ok(Self { signed: verifier_for(trusted.iter())?, trusted, is_required: true })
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
        let current = verifier_for(self.trusted.iter().filter(|trusted| may_sign(trusted)));
        current.map_err(|_| CertificateError::UnknownIssuer)?.verify_client_cert(shown, intermediates, now)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.is_required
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

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    #[test]
    fn only_a_current_authority_can_vouch_for_another_certificate() {
        let authority = IsCa::Ca(BasicConstraints::Unconstrained);
        for (is_ca, last_year, vouches) in
            [(authority, 4000, true), (authority, 2001, false), (IsCa::ExplicitNoCa, 4000, false)]
        {
            let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
            (params.is_ca, params.not_after) = (is_ca, date_time_ymd(last_year, 1, 1));
            let clients = Clients::trusting([params.self_signed(&key).unwrap().pem().as_bytes()]).unwrap();
            let issued =
                CertificateParams::default().signed_by(&KeyPair::generate().unwrap(), &Issuer::new(params, key));
            assert_eq!(clients.verify_client_cert(issued.unwrap().der(), &[], UnixTime::now()).is_ok(), vouches);
        }
    }
}
