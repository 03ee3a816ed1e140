//! A certificate and key that the operator supplies, for the admin port.

use std::sync::Arc;

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use super::Roots;
use crate::model::{Invalid, Secret};

#[derive(Clone)]
pub(crate) struct ServerIdentity {
    pub(crate) config: Arc<ServerConfig>,
    /// In PEM.
    pub(crate) leaf: String,
}

impl ServerIdentity {
    pub(crate) fn new(chain: &str, key: &Secret) -> Result<Self, Invalid> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        let leaf = Roots::pem(chain.get(..1).ok_or_else(|| Invalid::at(&["cert"], "expected certificates in PEM"))?);
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes());
        let key = key.map_err(|_| Invalid::at(&["key"], "expected a private key in PEM, without a password"))?;
        let builder = ServerConfig::builder_with_provider(super::provider()).with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let config = config
            .map_err(|why| Invalid::new(format!("the key does not go with the file's first certificate: {why}")))?;
        Ok(Self { config: config.into(), leaf })
    }
}
