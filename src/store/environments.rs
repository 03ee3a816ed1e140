//! The queries on the `environments` table.

use anyhow::Result;
use sqlx::{query, query_as};

use super::{
    Page, Transaction,
    columns::to_word,
    environment_row::{Columns, EnvironmentRow},
    preloaded::RECENT_VERSIONS,
};

macro_rules! select {
    ($rest:literal) => {
        query_as::<_, Columns>(concat!(
            "SELECT id, team, name, filed_as, owner, is_default, is_deleted, version FROM environments ",
            $rest
        ))
    };
}

impl Transaction {
    /// Reads ahead every environment, and the recent versions of each that a space runs or the config file declares.
    pub(crate) async fn preload_environments(&mut self) -> Result<()> {
        if self.preloaded.is_whole {
            return Ok(());
        }
        self.preloaded = Default::default();
        for columns in select!("WHERE is_deleted = 0").fetch_all(&mut *self.sql).await? {
            self.preloaded.add(EnvironmentRow::read(columns)?);
        }
        let select = query_as::<_, (String, i64, String)>(
            "SELECT id, number, settings FROM environments e JOIN versions ON environment = id AND number > e.version - $1 \
             WHERE e.owner = 'config' OR EXISTS (SELECT 1 FROM spaces s WHERE s.environment = id)",
        );
        for (id, number, sealed) in select.bind(i64::from(RECENT_VERSIONS)).fetch_all(&mut *self.sql).await? {
            self.preloaded.versions.insert((id, number.try_into()?), sealed);
        }
        self.preloaded.is_whole = true;
        Ok(())
    }

    pub(crate) async fn environment_by_id(&mut self, id: &str) -> Result<EnvironmentRow> {
        if let Some(row) = self.preloaded.with_id(id) {
            return Ok(row.clone());
        }
        EnvironmentRow::read(select!("WHERE id = $1").bind(id).fetch_one(&mut *self.sql).await?)
    }

    /// Finds an environment by name or ID, unless it is deleted.
    pub(crate) async fn environment(&mut self, team: &str, key: &str) -> Result<Option<EnvironmentRow>> {
        if let Some(row) = self.preloaded.of_team(team).and_then(|rows| rows.get(key)) {
            return Ok(Some(row.clone()));
        }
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
        if let Some(rows) = self.preloaded.of_team(team) {
            return Ok(rows.values().find(|row| row.is_default && row.is_active()).cloned());
        }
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

    /// The environment whose history and usage are kept under a name, even if it has been renamed or deleted.
    pub(crate) async fn environment_filed_as(&mut self, team: &str, name: &str) -> Result<Option<EnvironmentRow>> {
        let select = select!("WHERE team = $1 AND filed_as = $2 ORDER BY is_deleted LIMIT 1");
        select.bind(team).bind(name).fetch_optional(&mut *self.sql).await?.map(EnvironmentRow::read).transpose()
    }

    /// Adds or replaces the row. If it is the default, it takes the mark from any other.
    pub(crate) async fn put_environment(&mut self, row: &EnvironmentRow) -> Result<()> {
        self.preloaded.forget(&row.team);
        if row.is_default {
            let unmark = query("UPDATE environments SET is_default = 0 WHERE team = $1 AND is_default = 1");
            self.execute(unmark.bind(&*row.team)).await?;
        }
        let put = query(
            "INSERT INTO environments (id, team, name, owner, is_default, is_deleted, version, filed_as) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8) \
             ON CONFLICT (id) DO UPDATE SET name = $3, owner = $4, is_default = $5, is_deleted = $6, version = $7, filed_as = $8",
        );
        let put = put.bind(&row.id).bind(&*row.team).bind(&*row.name).bind(to_word(row.owner));
        let put = put.bind(i64::from(row.is_default)).bind(i64::from(row.is_deleted)).bind(i64::from(row.version));
        self.execute(put.bind(&*row.filed_as)).await
    }
}
