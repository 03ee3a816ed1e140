//! The API under `/api/v1`, by resource.

pub(crate) mod approvals;
pub(super) mod environments;
pub(super) mod gateway;
pub(crate) mod history;
pub(crate) mod keys;
pub(crate) mod members;
mod openapi;
mod router;
mod setup;
pub(super) mod spaces;
pub(crate) mod team_keys;
pub(super) mod teams;
pub(crate) mod usage;
mod versions;

pub(super) use router::{no_such_route, router};
