//! Requests that wait for a person: what the person is shown, and how the proxy asks. `control` keeps the approvals.

mod desk;
mod held;

pub(crate) use desk::{Answer, Asked, Desk, MOST_PENDING};
pub(crate) use held::{Held, Shown};
