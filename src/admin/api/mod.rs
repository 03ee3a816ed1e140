//! The API under `/api/v1`, by resource.

mod approvals;
pub(super) mod environments;
pub(super) mod gateway;
pub(crate) mod history;
pub(super) mod keys;
mod members;
mod openapi;
mod previews;
mod router;
mod setup;
pub(super) mod spaces;
mod team_keys;
pub(super) mod teams;
pub(crate) mod usage;
mod versions;

pub(super) use router::{no_such_route, router};
