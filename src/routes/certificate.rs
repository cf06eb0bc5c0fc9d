//! Whether a certificate is right for a host: one that cert-manager describes, or one in hand.

use kube::core::ObjectMeta;
use rustls::{
    client::verify_server_name,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
};
use serde::Deserialize;

use super::{Facts, Ingress, Reason, Seen, annotations::CLUSTER_ISSUER, backend::Signals, claim::covers};
use crate::api::{Meta, PodCondition, StringMap, parse_bool, resource};

#[derive(Clone, Deserialize)]
pub struct Certificate {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: CertificateSpec,
    #[serde(default)]
    status: CertificateStatus,
}
resource!(Certificate, "cert-manager.io", "v1", "Certificate", "certificates");

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CertificateSpec {
    dns_names: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct CertificateStatus {
    conditions: Vec<PodCondition>,
}

/// Whether an Ingress with these annotations has cert-manager make a Certificate, named after each Secret.
pub fn asks_cert_manager(annotations: &StringMap) -> bool {
    [CLUSTER_ISSUER, "cert-manager.io/issuer"].iter().any(|key| annotations.contains_key(*key))
        || annotations.get("kubernetes.io/tls-acme").is_some_and(|value| parse_bool(value) == Ok(true))
}

pub fn examine(ingress: &Seen<Ingress>, facts: &Facts, signals: &mut Signals) {
    let is_asked = facts.installed.cert_manager && asks_cert_manager(ingress.annotations());
    for (host, name) in ingress.secrets().filter(|_| is_asked) {
        let certificate = facts.certificates.iter().find(|certificate| certificate.name() == name);
        let names = certificate.map(|found| &*found.spec.dns_names).unwrap_or_default();
        let ready = certificate.and_then(|found| found.status.conditions.iter().find(|one| &*one.kind == "Ready"));
        let pending = |detail: &str| Reason::CertificatePending { name: name.into(), detail: detail.into() };
        match ready {
            _ if !names.is_empty() && !names.iter().any(|pattern| covers(pattern, host)) => {
                signals.doubts.push(Reason::CertificateNames { name: name.into(), host: host.into() });
            }
            Some(ready) if &*ready.status == "True" => {}
            Some(ready) => signals.faults.push(pending(&ready.message)),
            // A shared Certificate goes with the Ingress that first asked for it, but its Secret stays.
            None => signals.doubts.push(pending("cert-manager has not reported on it")),
        }
    }
}

/// A name that a client could ask for in place of `host`, which may be a wildcard.
pub fn concrete(host: &str) -> String {
    host.replace('*', "stadion-probe")
}

/// `uncovered` is the reason to give for a certificate that is for other names. Who signed it is not looked at.
pub fn check(certificate: &CertificateDer, host: &str, uncovered: Reason) -> Result<(), Reason> {
    let (parsed, name) = (ParsedCertificate::try_from(certificate).ok(), ServerName::try_from(concrete(host)).ok());
    parsed.zip(name).and_then(|(parsed, name)| verify_server_name(&parsed, &name).ok()).ok_or(uncovered)?;
    let has_expired = x509_parser::parse_x509_certificate(certificate)
        .is_ok_and(|(_, parsed)| parsed.validity().not_after < x509_parser::time::ASN1Time::now());
    if has_expired { Err(Reason::CertificateExpired { host: host.into() }) } else { Ok(()) }
}

/// `pem` is the Secret's `tls.crt`, if there is one. The controller reads no Secret, but a user may.
pub fn check_secret(name: &str, pem: Option<&[u8]>, host: &str) -> Result<(), Reason> {
    let certificate = pem.and_then(|pem| CertificateDer::from_pem_slice(pem).ok());
    let certificate = certificate.ok_or(Reason::NoSecret { name: name.into() })?;
    check(&certificate, host, Reason::SecretNames { name: name.into(), host: host.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_must_hold_a_current_certificate_for_the_host() {
        let pem = |last_year| {
            let mut params = rcgen::CertificateParams::new(["*.games.test".to_owned()]).unwrap();
            params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
            params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
        };
        let verdict = |pem: &str, host| check_secret("cert", Some(pem.as_bytes()), host);
        assert_eq!([verdict(&pem(4000), "a.games.test"), verdict(&pem(4000), "*.games.test")], [Ok(()), Ok(())]);
        assert!(matches!(verdict(&pem(4000), "a.b.games.test"), Err(Reason::SecretNames { .. })));
        assert!(matches!(verdict(&pem(2001), "a.games.test"), Err(Reason::CertificateExpired { .. })));
        assert!(matches!(verdict("no PEM", "a.games.test"), Err(Reason::NoSecret { .. })));
    }
}
