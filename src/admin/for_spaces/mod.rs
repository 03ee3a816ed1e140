//! Everything that a space can call. A route that is not listed here is out of every space's reach.

mod space_key;
mod workspace;

pub(super) use space_key::routes as space_key_routes;
pub(super) use workspace::{report_route, snapshot_routes};
