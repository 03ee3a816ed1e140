//! What a request may not do with a key, whatever the rules say.

use super::Halt;

/// Something in the request that keeps the team's key off it, unless the operator allows that.
#[derive(Clone, Debug)]
pub(crate) enum Hazard {
    /// A call that hands out a real credential, by its name in `minting.toml`.
    Mint(String),
    /// The request could be any of these minting calls, and `halt` says why that is unknown.
    MayMint { calls: Vec<String>, halt: Halt },
    /// No grant can allow the request as it stands.
    Unsupported(Halt),
}
