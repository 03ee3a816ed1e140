//! The config file as a source of changes.

mod apply;
mod declared_spaces;
mod dry_run;
pub(super) mod reconcile;
pub(super) mod refresh;
mod watch;

pub(crate) use apply::StoreUnreachable;
pub(crate) use dry_run::dry_run;
pub(crate) use watch::watch;
