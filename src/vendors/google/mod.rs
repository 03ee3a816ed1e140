//! Gmail: OAuth tokens, and batches of requests.

pub(super) mod batch;
