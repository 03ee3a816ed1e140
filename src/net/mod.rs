//! What the listeners and the dialler share.

mod read_ahead;
pub(crate) mod sockets;
pub(crate) mod unidentified;

pub(crate) use read_ahead::{MOST_READ_AHEAD, ReadAhead};
