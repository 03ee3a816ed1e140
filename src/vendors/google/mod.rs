//! Gmail: OAuth tokens, and batches of requests.

mod batch;
mod oauth;
mod vendor;

pub(super) use batch::Gmail;
