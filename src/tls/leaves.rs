//! Making and caching the certificates that the gateway shows to spaces.

use std::sync::Arc;

use anyhow::Result;
use rcgen::KeyPair;
use rustls::{
    ServerConfig,
    pki_types::PrivateKeyDer,
    server::ResolvesServerCertUsingSni,
    sign::{CertifiedKey, SigningKey, SingleCertAndKey},
};
use time::OffsetDateTime;

use super::{
    Authority,
    authority::{LEAF_LIFETIME, new_key},
};
use crate::model::Host;

const MOST_CACHED: u64 = 4096;

/// A certificate for each host that the gateway answers for, made on first use.
pub(crate) struct Leaves {
    authority: Authority,
    /// One key serves every leaf. It never leaves memory.
    key: KeyPair,
    signer: Arc<dyn SigningKey>,
    template: ServerConfig,
    cache: moka::sync::Cache<Host, Arc<Leaf>>,
}

struct Leaf {
    config: Arc<ServerConfig>,
    minted: OffsetDateTime,
}

impl Leaves {
    pub(crate) fn new(authority: Authority) -> Result<Self> {
        Self::with_capacity(authority, MOST_CACHED)
    }

    fn with_capacity(authority: Authority, capacity: u64) -> Result<Self> {
        let key = new_key()?;
        let mut template = ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        template.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // With no ticket at all, a client that leaves Nagle's algorithm on would wait for a delayed ACK.
        template.send_tls13_tickets = 1;
        let der = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let signer = template.crypto_provider().key_provider.load_private_key(der)?;
        Ok(Self { authority, key, signer, template, cache: moka::sync::Cache::new(capacity) })
    }

    pub(crate) fn authority(&self) -> &Authority {
        &self.authority
    }

    /// `now` is the wall clock, which unlike a timer also moves while the machine sleeps.
    pub(crate) fn cached(&self, host: &Host, now: OffsetDateTime) -> Option<Arc<ServerConfig>> {
        let is_fresh = |leaf: &Arc<Leaf>| (now - leaf.minted).abs() < LEAF_LIFETIME / 30;
        self.cache.get(host).filter(is_fresh).map(|leaf| leaf.config.clone())
    }

    pub(crate) fn server_config(&self, host: &Host, now: OffsetDateTime) -> Result<Arc<ServerConfig>> {
        if let Some(config) = self.cached(host, now) {
            return Ok(config);
        }
        let mut chain = vec![self.authority.sign(host, &self.key, now)?];
        chain.extend_from_slice(self.authority.served());
        let mut config = self.template.clone();
        config.cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, self.signer.clone())));
        let config = Arc::new(config);
        self.cache.insert(host.clone(), Arc::new(Leaf { config: config.clone(), minted: now }));
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use time::Duration;

    use super::*;

    #[test]
    fn a_leaf_is_reused_then_renewed_long_before_it_expires() {
        let leaves = Leaves::new(Authority::throwaway().unwrap()).unwrap();
        let (host, now) = ("a.test".parse().unwrap(), OffsetDateTime::now_utc());
        let at = |later| leaves.server_config(&host, now + later).unwrap();
        let first = at(Duration::ZERO);
        assert!(Arc::ptr_eq(&first, &at(Duration::hours(23))));
        let renewed = at(Duration::hours(25));
        assert!(!Arc::ptr_eq(&first, &renewed));
        assert!(!Arc::ptr_eq(&renewed, &at(Duration::days(-5))), "the clock was set back");
    }

    #[test]
    fn the_cache_stays_within_its_bound() {
        let leaves = Leaves::with_capacity(Authority::throwaway().unwrap(), 8).unwrap();
        for index in 0..40 {
            leaves.server_config(&format!("h{index}.test").parse().unwrap(), OffsetDateTime::now_utc()).unwrap();
        }
        leaves.cache.run_pending_tasks();
        assert_eq!(leaves.cache.entry_count(), 8);
    }
}
