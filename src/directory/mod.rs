//! Each team's people and keys: what the config file declares, together with what the API has stored.

mod changes;
mod contents;
mod record;
mod team;

pub(crate) use contents::Directory;
pub(crate) use record::{KeyDetails, KeyName, StoredKey, StoredMember, TeamRecord};
pub(crate) use team::{Stored, Team};
