//! Puts a version, a space's access or a reload into words.

mod access;
mod reload;
mod summary;

pub(crate) use reload::Report;
pub(crate) use summary::Summary;
