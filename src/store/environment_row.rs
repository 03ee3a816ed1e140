//! One row of the `environments` table.

use anyhow::Result;

use super::{
    Owner,
    columns::{from_word, parse},
};
use crate::{credentials::random_hex, model::Name};

#[derive(Clone, PartialEq)]
pub(crate) struct EnvironmentRow {
    /// An ID contains a dot, so it is never mistaken for a name.
    pub(crate) id: String,
    pub(crate) team: Name,
    pub(crate) name: Name,
    /// The name under which history and usage keep it, which a rename does not change.
    pub(crate) filed_as: Name,
    pub(crate) owner: Owner,
    pub(crate) is_default: bool,
    pub(crate) is_deleted: bool,
    /// The number of the newest version.
    pub(crate) version: u32,
}

pub(super) type Columns = (String, String, String, String, String, i64, i64, i64);

impl EnvironmentRow {
    /// A row for an environment that has no version yet.
    pub(crate) fn new(team: &Name, name: &Name, owner: Owner) -> Self {
        let id = format!("env.{}", random_hex::<6>());
        Self {
            id,
            team: team.clone(),
            name: name.clone(),
            filed_as: name.clone(),
            owner,
            is_default: false,
            is_deleted: false,
            version: 0,
        }
    }

    /// Whether the environment is listed, and takes new spaces.
    pub(crate) fn is_active(&self) -> bool {
        !self.is_deleted && self.owner != Owner::Undeclared
    }

    pub(super) fn read((id, team, name, filed_as, owner, is_default, is_deleted, version): Columns) -> Result<Self> {
        Ok(Self {
            id,
            team: parse(&team)?,
            name: parse(&name)?,
            filed_as: parse(if filed_as.is_empty() { &name } else { &filed_as })?,
            owner: from_word(owner)?,
            is_default: is_default != 0,
            is_deleted: is_deleted != 0,
            version: version.try_into()?,
        })
    }
}
