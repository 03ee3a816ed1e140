//! One request or tunnel, by job: [`Record`] is what the audit log will say, [`InFlight`] is what may cut it, and
//! [`Flows`] are its bytes in transit. What is known about it is in the types of `request::stages`.

mod admission;
mod flow;
mod hold;
mod in_flight;
mod record;

pub(super) use flow::{Direction, Flow, Flows};
pub(super) use hold::Hold;
pub(super) use in_flight::InFlight;
pub(super) use record::Record;
