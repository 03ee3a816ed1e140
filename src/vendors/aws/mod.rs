//! AWS: requests are signed again, and carry no key.

pub(crate) mod chunks;
pub(crate) mod key;
mod minting;
mod rules;
pub(crate) mod signature;
mod source;
mod vendor;

pub(super) use rules::Aws;
