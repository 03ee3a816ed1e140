//! The API under `/api/v1`, by resource.

mod environments;
pub(super) mod gateway;
pub(crate) mod keys;
mod openapi;
mod router;
mod setup;
pub(super) mod spaces;
pub(crate) mod usage;
mod versions;

pub(super) use router::{no_such_route, router};
