//! AWS: requests are signed again, and carry no key.

pub(super) mod rules;
pub(crate) mod signature;
