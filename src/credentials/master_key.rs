//! The master key, and the per-space credentials that are derived from it.

use anyhow::{Result, anyhow};
use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    constant_time::verify_slices_are_equal,
    hmac, rand,
};
use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{model::Secret, policy::PlaceholderOwner, services::Service};

/// Everything that a space holds is derived from this key, so none of it needs storing. It also
/// encrypts the store's secrets.
pub(crate) struct MasterKey(hmac::Key);

impl MasterKey {
    pub(crate) fn parse(text: &Secret) -> Result<Self, &'static str> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.expose(), &mut bytes).map_err(|_| "expected 64 hex digits")?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// `seed` tells one space from every other, including an earlier one of the same name.
    pub(crate) fn credentials_for(&self, seed: &str) -> SpaceCredentials {
        SpaceCredentials(derive(&self.0, "space", seed))
    }

    /// A keyed hash, which tells values apart without revealing anything about them.
    pub(crate) fn fingerprint(&self, purpose: &str, subject: &str) -> String {
        hex::encode(&derive(&self.0, "fingerprint", &format!("{purpose}\0{subject}"))[..12])
    }

    pub(crate) fn legacy_fingerprint(&self, key: &Secret) -> String {
        self.fingerprint("legacy key", key.expose())
    }

    /// Encrypts text, as Base64 of a nonce and the AES-256-GCM ciphertext. It decrypts only with the same `place`.
    pub(crate) fn seal(&self, place: &str, text: &Secret) -> Result<String> {
        let mut bytes = text.expose().as_bytes().to_vec();
        let nonce = self.cipher().and_then(|key| key.seal_in_place_append_tag(Aad::from(place), &mut bytes).ok());
        let nonce = nonce.ok_or_else(|| anyhow!("cannot encrypt"))?;
        Ok(STANDARD.encode([&nonce.as_ref()[..], &bytes].concat()))
    }

    pub(crate) fn open(&self, place: &str, sealed: &str) -> Option<Secret> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.cipher()?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), ciphertext);
        Some(Secret::new(str::from_utf8(text.ok()?).ok()?))
    }

    fn cipher(&self) -> Option<RandomizedNonceKey> {
        RandomizedNonceKey::new(&AES_256_GCM, &derive(&self.0, "encryption", "")).ok()
    }
}

/// The root of one space's proxy password, base URLs and placeholders.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SpaceCredentials([u8; 32]);

impl SpaceCredentials {
    pub(crate) fn proxy_password(&self) -> Secret {
        self.token("proxy password")
    }

    /// The token in base URLs. It differs from the proxy password, because URLs end up in clients' logs.
    pub(crate) fn base_url_token(&self) -> Secret {
        self.token("base URL")
    }

    /// Tells spaces apart, and is no secret.
    pub(crate) fn fingerprint(&self) -> String {
        hex::encode(&self.derive("fingerprint", "")[..8])
    }

    pub(crate) fn space_key_token(&self, id: &str) -> Secret {
        self.token(&format!("space key {id}"))
    }

    pub(crate) fn placeholder(&self, service: &Service) -> String {
        service.placeholder.fill(&self.derive("placeholder", &service.name))
    }

    fn token(&self, purpose: &str) -> Secret {
        Secret::new(hex::encode(&self.derive(purpose, "")[..16]))
    }

    fn derive(&self, purpose: &str, subject: &str) -> [u8; 32] {
        derive(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose, subject)
    }
}

impl PlaceholderOwner for SpaceCredentials {
    fn holds(&self, service: &Service, placeholder: &str) -> bool {
        verify_slices_are_equal(self.placeholder(service).as_bytes(), placeholder.as_bytes()).is_ok()
    }
}

fn derive(key: &hmac::Key, purpose: &str, subject: &str) -> [u8; 32] {
    let mut context = hmac::Context::with_key(key);
    for part in [purpose, "\0", subject] {
        context.update(part.as_bytes());
    }
    context.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

pub(crate) fn random_bytes<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    rand::fill(&mut bytes).expect("AWS-LC aborts rather than return without randomness");
    bytes
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    hex::encode(random_bytes::<BYTES>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealed_text_opens_only_whole_in_its_place_and_under_its_key() {
        let key = |digit: &str| MasterKey::parse(&Secret::new(digit.repeat(64))).unwrap();
        let sealed = key("0").seal("a/1", &Secret::new("text")).unwrap();
        assert_eq!(key("0").open("a/1", &sealed), Some(Secret::new("text")));
        assert_ne!(key("0").seal("a/1", &Secret::new("text")).unwrap(), sealed);
        assert_eq!([key("1").open("a/1", &sealed), key("0").open("a/2", &sealed)], [None, None]);
        assert!((0..sealed.len()).all(|length| key("0").open("a/1", &sealed[..length]).is_none()));
    }
}
