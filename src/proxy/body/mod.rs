//! The wrappers that a body passes through on its way up or down.

mod buffered;
mod decode;
mod filtered;
mod masked;
mod relayed;

pub(super) use buffered::Buffered;
pub(super) use filtered::filtered;
pub(super) use masked::masked;
pub(super) use relayed::relayed;
