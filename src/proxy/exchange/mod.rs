//! One request or tunnel. Its [`Record`] begins when it arrives. Once its space is known, the record moves into an
//! [`Exchange`], which is all that the stages, the bodies and the snapshot's watchers share.

mod budget;
mod flow;
mod hold;
mod record;
mod watched;

pub(super) use flow::{Direction, Flow};
pub(super) use hold::{Attempt, Decidable};
pub(super) use record::Record;
pub(super) use watched::{Claim, Exchange};
