//! Requests that wait for a person: what the person is shown, and how the proxy asks. `control` keeps the approvals.

mod fingerprint;
mod held;
mod queue;

pub(crate) use held::{HeldRequest, RequestPreview};
pub(crate) use queue::{Answer, ApprovalQueue, MOST_PENDING, Submission};
