//! The edits that a draft can take, and the rules that each must follow.

mod environments;
mod setup;
mod spaces;

pub(crate) use setup::{MOST_OUTPUT, Progress, Receipt, Setup, UNLESS_QUEUED};
