//! The rows of the `environments` table, and the queries on them.

use anyhow::Result;
use sqlx::{query, query_as};

use super::{
    Owner, Page, Transaction,
    columns::{from_word, parse, to_word},
};
use crate::{credentials::random_hex, model::Name};

#[derive(Clone, PartialEq)]
pub(crate) struct EnvironmentRow {
    /// An ID contains a dot, so it is never mistaken for a name.
    pub(crate) id: String,
    pub(crate) team: Name,
    pub(crate) name: Name,
    pub(crate) owner: Owner,
    pub(crate) is_default: bool,
    pub(crate) is_deleted: bool,
    /// The number of the newest version.
    pub(crate) version: u32,
}

type Columns = (String, String, String, String, i64, i64, i64);

macro_rules! select {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT id, team, name, owner, is_default, is_deleted, version FROM environments ",
            $rest
        ))
    };
}

impl EnvironmentRow {
    /// A row for an environment that has no version yet.
    pub(crate) fn new(team: &Name, name: &Name, owner: Owner) -> Self {
        let id = format!("env.{}", random_hex::<6>());
        Self { id, team: team.clone(), name: name.clone(), owner, is_default: false, is_deleted: false, version: 0 }
    }

    /// Whether the environment is listed, and takes new spaces.
    pub(crate) fn is_active(&self) -> bool {
        !self.is_deleted && self.owner != Owner::Undeclared
    }

    fn read((id, team, name, owner, is_default, is_deleted, version): Columns) -> Result<Self> {
        Ok(Self {
            id,
            team: parse(&team)?,
            name: parse(&name)?,
            owner: from_word(owner)?,
            is_default: is_default != 0,
            is_deleted: is_deleted != 0,
            version: version.try_into()?,
        })
    }
}

impl Transaction {
    pub(crate) async fn environment_by_id(&mut self, id: &str) -> Result<EnvironmentRow> {
        EnvironmentRow::read(select!("WHERE id = $1").bind(id).fetch_one(&mut *self.sql).await?)
    }

    /// Finds an environment by name or ID, unless it is deleted.
    pub(crate) async fn environment(&mut self, team: &str, key: &str) -> Result<Option<EnvironmentRow>> {
        let select = if key.contains('.') {
            select!("WHERE team = $1 AND id = $2 AND is_deleted = 0")
        } else {
            select!("WHERE team = $1 AND name = $2 AND is_deleted = 0")
        };
        select.bind(team).bind(key).fetch_optional(&mut *self.sql).await?.map(EnvironmentRow::read).transpose()
    }

    pub(crate) async fn deleted_environment(&mut self, team: &str, id: &str) -> Result<Option<EnvironmentRow>> {
        let select = select!("WHERE team = $1 AND id = $2 AND is_deleted = 1").bind(team).bind(id);
        select.fetch_optional(&mut *self.sql).await?.map(EnvironmentRow::read).transpose()
    }

    pub(crate) async fn default_environment(&mut self, team: &str) -> Result<Option<EnvironmentRow>> {
        let select = select!("WHERE team = $1 AND is_default = 1 AND owner <> 'undeclared'").bind(team);
        select.fetch_optional(&mut *self.sql).await?.map(EnvironmentRow::read).transpose()
    }

    pub(crate) async fn active_environments(&mut self, team: &str, page: Page<'_>) -> Result<Vec<EnvironmentRow>> {
        let select = select!(
            "WHERE team = $1 AND is_deleted = 0 AND owner <> 'undeclared' AND name > $2 ORDER BY name LIMIT $3"
        );
        let rows = select.bind(team).bind(page.after).bind(i64::from(page.limit)).fetch_all(&mut *self.sql).await?;
        rows.into_iter().map(EnvironmentRow::read).collect()
    }

    pub(crate) async fn declared_environments(&mut self) -> Result<Vec<EnvironmentRow>> {
        let rows = select!("WHERE owner = 'config' ORDER BY team, name").fetch_all(&mut *self.sql).await?;
        rows.into_iter().map(EnvironmentRow::read).collect()
    }

    /// Adds or replaces the row. If it is the default, it takes the mark from any other.
    pub(crate) async fn put_environment(&mut self, row: &EnvironmentRow) -> Result<()> {
        if row.is_default {
            let unmark = query("UPDATE environments SET is_default = 0 WHERE team = $1 AND is_default = 1");
            unmark.bind(&*row.team).execute(&mut *self.sql).await?;
        }
        let put = query(
            "INSERT INTO environments (id, team, name, owner, is_default, is_deleted, version) \
             VALUES ($1, $2, $3, $4, $5, $6, $7) \
             ON CONFLICT (id) DO UPDATE SET name = $3, owner = $4, is_default = $5, is_deleted = $6, version = $7",
        );
        let put = put.bind(&row.id).bind(&*row.team).bind(&*row.name).bind(to_word(row.owner));
        let put = put.bind(i64::from(row.is_default)).bind(i64::from(row.is_deleted)).bind(i64::from(row.version));
        put.execute(&mut *self.sql).await?;
        Ok(())
    }
}
