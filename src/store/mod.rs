//! Teams, environments, their versions, spaces and usage, in SQL. It keeps rows; the rules are `control`'s.

mod approvals;
mod changes;
mod columns;
mod copy;
mod environment_pages;
mod environment_row;
mod environments;
mod history;
mod last_use;
mod pending_events;
mod postgres;
mod preloaded;
mod schema;
mod setups;
mod spaces;
mod sqlite;
mod teams;
mod transaction;
mod usage;
mod usage_reports;
mod versions;

pub(crate) use approvals::{ApprovalDetails, ApprovalRow, ApprovalState};
pub(crate) use changes::{ChangedSpaces, Cursor};
pub(crate) use columns::{Owner, Page};
pub(crate) use environment_pages::EnvironmentDetails;
pub(crate) use environment_row::EnvironmentRow;
pub(crate) use history::{History, HostVisits, Search};
pub(crate) use last_use::KeyUse;
pub(crate) use pending_events::PendingEvent;
pub(crate) use setups::{SetupRow, SetupState};
pub(crate) use spaces::{ConfigPin, KeyState, SpaceRow, UpgradeScope};
pub(crate) use sqlite::back_up;
pub(crate) use transaction::{Store, Transaction};
pub(crate) use usage_reports::{GroupBy, UsageQuery};
pub(crate) use versions::{Unreadable, VersionRow};
