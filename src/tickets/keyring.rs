//! The signing keys. A new one is published well before it signs, and an old one stays until its last ticket has expired.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::anyhow;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use k8s_openapi::ByteString;
use kube::Client;
use ring::rand::SystemRandom;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::watch;

use crate::{
    api::{LONGEST_TICKET, Timestamp},
    engine::secret::{self, Files},
};

/// Each file is a key, named after the second in which it was made.
const SECRET: &str = "stadion-tickets";
const KEY_BYTES: usize = 32;
/// In seconds.
const RENEW_AT_AGE: i64 = 7 * 86_400;
const TIME_TO_SPREAD: i64 = 600;
const LONGEST_TOKEN: usize = 2048;

#[derive(Debug, PartialEq)]
pub enum Rejection {
    /// It may be newer than this replica's watch.
    UnknownKey,
    Invalid,
}

type Keys = BTreeMap<i64, (EncodingKey, DecodingKey)>;

/// Its copies share the keys.
#[derive(Clone)]
pub struct Keyring {
    keys: watch::Sender<Keys>,
    rules: Arc<Validation>,
}

impl Default for Keyring {
    fn default() -> Self {
        let mut rules = Validation::new(Algorithm::HS256);
        (rules.leeway, rules.validate_aud) = (0, false);
        Self { keys: watch::Sender::default(), rules: rules.into() }
    }
}

fn usable(files: &Files) -> impl Iterator<Item = (i64, &[u8])> {
    let long_enough = files.iter().filter(|(_, key)| key.0.len() >= KEY_BYTES);
    long_enough.filter_map(|(name, key)| Some((name.parse().ok()?, &key.0[..])))
}

/// The files as they should be now, if that differs.
fn renewed(files: &Files, now: i64) -> anyhow::Result<Option<Files>> {
    let (made, mut next) = (|| usable(files).map(|(made, _)| made), files.clone());
    if made().all(|made| now.saturating_sub(made) > RENEW_AT_AGE) {
        let key =
            ring::rand::generate::<[u8; KEY_BYTES]>(&SystemRandom::new()).map_err(|_| anyhow!("no randomness"))?;
        next.insert(now.to_string(), ByteString(key.expose().into()));
    }
    let outlasted = now - 2 * TIME_TO_SPREAD - LONGEST_TICKET.as_secs().cast_signed();
    let oldest_needed = made().filter(|made| *made < outlasted).max();
    next.retain(|name, _| name.parse().ok().is_none_or(|made: i64| Some(made) >= oldest_needed));
    Ok((next != *files).then_some(next))
}

impl Keyring {
    /// Makes and renews the keys. Ends only with an error that the installer must fix.
    pub async fn keep(self, client: Client, namespace: &str) -> anyhow::Result<()> {
        let use_and_renew = |files: Files| {
            self.load(&files);
            renewed(&files, Timestamp::now().as_second())
        };
        secret::keep(client, namespace, SECRET, use_and_renew).await
    }

    /// Only reads them.
    pub async fn follow(client: Client, namespace: &str) -> anyhow::Result<Self> {
        let (keyring, files) = (Self::default(), |secret: k8s_openapi::api::core::v1::Secret| secret.data);
        let copy = keyring.clone();
        secret::follow(client, namespace, SECRET, move |secret| copy.load(&secret.and_then(files).unwrap_or_default()))
            .await?;
        Ok(keyring)
    }

    fn load(&self, files: &Files) {
        let both = |key| EncodingKey::from_secret(key).ok().zip(DecodingKey::from_secret(key).ok());
        self.keys.send_replace(usable(files).filter_map(|(made, key)| Some((made, both(key)?))).collect());
    }

    /// Ends once there is a key.
    pub async fn filled(&self) {
        _ = self.keys.subscribe().wait_for(|keys| !keys.is_empty()).await;
    }

    /// `None` while there is no key.
    pub fn sign(&self, claims: &impl Serialize) -> Option<String> {
        self.sign_at(claims, Timestamp::now().as_second())
    }

    fn sign_at(&self, claims: &impl Serialize, now: i64) -> Option<String> {
        let keys = self.keys.borrow();
        let (made, (key, _)) = keys.range(..now - TIME_TO_SPREAD).next_back().or(keys.first_key_value())?;
        let mut header = Header::new(Algorithm::HS256);
        (header.typ, header.kid) = (None, Some(made.to_string()));
        jsonwebtoken::encode(&header, claims, key).ok()
    }

    /// What a token says, if one of the keys signed it and it has not expired.
    pub fn verify<Claims: DeserializeOwned>(&self, token: &str) -> Result<Claims, Rejection> {
        let header = (token.len() <= LONGEST_TOKEN).then(|| jsonwebtoken::decode_header(token).ok()).flatten();
        let made: i64 = header.and_then(|header| header.kid?.parse().ok()).ok_or(Rejection::Invalid)?;
        let keys = self.keys.borrow();
        let (_, key) = keys.get(&made).ok_or(Rejection::UnknownKey)?;
        jsonwebtoken::decode(token, key, &self.rules).map(|token| token.claims).map_err(|_| Rejection::Invalid)
    }

    #[cfg(test)]
    pub fn fresh() -> Self {
        let keyring = Self::default();
        keyring.load(&renewed(&Files::new(), Timestamp::now().as_second()).unwrap().unwrap());
        keyring
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn over_two_months_every_key_is_known_before_it_signs_and_until_its_tickets_expire() {
        let (mut files, mut tokens, keyring) = (Files::new(), Vec::new(), Keyring::default());
        let (claims, step) = (json!({"exp": u32::MAX}), 600);
        for now in (1_000_000..).step_by(step).take(60 * 86_400 / step) {
            let behind = Keyring::default();
            behind.load(&files);
            files = renewed(&files, now).unwrap().unwrap_or(files);
            keyring.load(&files);
            tokens.push(keyring.sign_at(&claims, now).unwrap());
            assert!(tokens.len() == 1 || behind.verify::<Value>(&tokens[tokens.len() - 1]).is_ok());
            let a_day_old = &tokens[tokens.len().saturating_sub(1 + 86_400 / step)];
            assert!(keyring.verify::<Value>(a_day_old).is_ok() && files.len() <= 2);
        }
        assert_eq!(keyring.verify::<Value>(&tokens[0]), Err(Rejection::UnknownKey));
    }
}
