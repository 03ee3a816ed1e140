//! The audit log: one JSON line for each request, tunnel or change.

mod event;
mod intake;
mod log;
pub(crate) mod metrics;
mod record;

pub(crate) use event::{Event, SpaceTally, searchable_word};
pub(crate) use intake::LINES_PER_SECOND;
pub(crate) use log::{Audit, Destination, Weight, open};
pub(crate) use record::{Decision, Line};
