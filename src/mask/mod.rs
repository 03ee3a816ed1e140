//! Hiding a real key in what a service sends back. Each of its bytes becomes `*`, so no length or framing changes.

mod escapes;
mod field;
mod framing;
mod spellings;
mod stream;

pub(crate) use field::Field;
pub(crate) use framing::Framing;
pub(crate) use spellings::{ESCAPED_IN_QUERY, Mask};
pub(crate) use stream::Masker;
