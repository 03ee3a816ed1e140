//! The gateway's CA, the leaves that it signs, and the roots that it trusts.

mod authority;
mod leaves;
mod overlap;
mod provider;
mod roots;
pub(crate) mod rotation;
mod server_identity;
mod verifier;

pub(crate) use authority::Authority;
pub(crate) use leaves::Leaves;
pub(crate) use provider::provider;
pub(crate) use roots::Roots;
pub(crate) use server_identity::ServerIdentity;
pub(crate) use verifier::Check;
