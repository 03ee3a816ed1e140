//! GitHub: an App's installation tokens, and the secrets in its replies.

mod app;
mod rate_limit;
mod subject;
pub(crate) mod vendor;

pub(super) use vendor::Github;
