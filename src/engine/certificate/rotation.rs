//! Renews a self-signed certificate with no moment at which a replica serves one that is not trusted: the next is
//! published well before it is served, and the previous stays published after.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use crate::{
    api::{SignedDuration, Timestamp},
    engine::server::cryptography,
};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 365);
const RENEW_AT_AGE: SignedDuration = SignedDuration::from_hours(24 * 240);
const TIME_TO_SPREAD: SignedDuration = SignedDuration::from_mins(10);

/// The Secret's data: `<slot>.crt`, `<slot>.key` and `<slot>.issued`, for the slots `previous`, `tls` and `next`.
#[derive(Default)]
pub struct Keyring(BTreeMap<String, ByteString>);

impl From<BTreeMap<String, ByteString>> for Keyring {
    fn from(data: BTreeMap<String, ByteString>) -> Self {
        Self(data)
    }
}

impl From<Keyring> for BTreeMap<String, ByteString> {
    fn from(keyring: Keyring) -> Self {
        keyring.0
    }
}

impl Keyring {
    /// Takes the step that is due, if any, and returns whether it did.
    pub fn advance(&mut self, host: &str, now: Timestamp) -> anyhow::Result<bool> {
        match (self.age("tls", now), self.age("next", now)) {
            (None, _) => self.issue("tls", host, now)?,
            (Some(age), None) if age > RENEW_AT_AGE => self.issue("next", host, now)?,
            (Some(age), Some(next)) if next > TIME_TO_SPREAD || age > LIFETIME => {
                self.shift("tls", "previous");
                self.shift("next", "tls");
                self.0.remove("previous.key");
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn serving_key(&self) -> anyhow::Result<CertifiedKey> {
        self.key("tls")
    }

    pub fn bundle(&self) -> String {
        ["previous", "tls", "next"].map(|slot| self.text(slot, "crt")).concat()
    }

    fn text(&self, slot: &str, part: &str) -> &str {
        self.0.get(&format!("{slot}.{part}")).and_then(|bytes| str::from_utf8(&bytes.0).ok()).unwrap_or_default()
    }

    fn key(&self, slot: &str) -> anyhow::Result<CertifiedKey> {
        let certificate = CertificateDer::from_pem_slice(self.text(slot, "crt").as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.text(slot, "key").as_bytes())?;
        Ok(CertifiedKey::from_der(vec![certificate], key, &cryptography())?)
    }

    /// `None` if the slot is empty or damaged.
    fn age(&self, slot: &str, now: Timestamp) -> Option<SignedDuration> {
        self.key(slot).ok().and(self.text(slot, "issued").parse().ok()).map(|issued| now.duration_since(issued))
    }

    fn issue(&mut self, slot: &str, host: &str, now: Timestamp) -> anyhow::Result<()> {
        let (key, mut params) = (KeyPair::generate()?, CertificateParams::new([host.to_owned()])?);
        // Verifiers pick a root by its name, so each needs its own.
        params.distinguished_name.push(DnType::CommonName, format!("stadion {now}"));
        // A day's slack for clocks that disagree.
        params.not_before = std::time::SystemTime::from(now - DAY).into();
        params.not_after = std::time::SystemTime::from(now + LIFETIME).into();
        for (part, text) in
            [("crt", params.self_signed(&key)?.pem()), ("key", key.serialize_pem()), ("issued", now.to_string())]
        {
            self.0.insert(format!("{slot}.{part}"), ByteString(text.into()));
        }
        Ok(())
    }

    fn shift(&mut self, from: &str, to: &str) {
        for part in ["crt", "key", "issued"] {
            let value = self.0.remove(&format!("{from}.{part}")).unwrap_or_default();
            self.0.insert(format!("{to}.{part}"), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn over_three_years_each_certificate_is_published_before_and_after_it_is_served() {
        let (mut keyring, start) = (Keyring::default(), Timestamp::now());
        assert!(keyring.advance("a.test", start).unwrap());
        let mut renewals = 0;
        for week in 0..156 {
            let now = start + DAY * 7 * week;
            let (served, bundle) = (keyring.text("tls", "crt").to_owned(), keyring.bundle());
            while keyring.advance("a.test", now).unwrap() {}
            assert!(bundle.contains(keyring.text("tls", "crt")) && keyring.bundle().contains(&served));
            assert!(keyring.age("tls", now).unwrap() < LIFETIME);
            renewals += usize::from(served != keyring.text("tls", "crt"));
        }
        assert_eq!(renewals, 4);
    }
}
