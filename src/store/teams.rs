//! The queries on the `teams` table.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use sqlx::{query, query_as, query_scalar};

use super::{Transaction, columns::parse};
use crate::{
    credentials::random_hex,
    model::{Name, Secret},
};

impl Transaction {
    pub(crate) async fn team_revisions(&mut self) -> Result<BTreeMap<Name, String>> {
        let rows: Vec<(String, String)> =
            query_as("SELECT name, revision FROM teams").fetch_all(&mut *self.sql).await?;
        rows.into_iter().map(|(name, revision)| Ok((parse(&name)?, revision))).collect()
    }

    pub(crate) async fn team_record(&mut self, team: &str) -> Result<Secret> {
        let select = query_scalar("SELECT record FROM teams WHERE name = $1").bind(team);
        let sealed: String = select.fetch_one(&mut *self.sql).await?;
        let record = self.master.open(&associated_data(team), &sealed);
        record.with_context(|| format!("the team {team} is damaged in the store"))
    }

    /// Returns the new revision.
    pub(crate) async fn put_team(&mut self, team: &str, record: &Secret) -> Result<String> {
        let (revision, sealed) = (random_hex::<8>(), self.master.seal(&associated_data(team), record)?);
        let put =
            query("INSERT INTO teams VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET revision = $2, record = $3");
        self.execute(put.bind(team).bind(&revision).bind(sealed)).await?;
        Ok(revision)
    }

    /// Whether the store holds anything of a team of this name, even one that is gone.
    pub(crate) async fn knows_team(&mut self, team: &str) -> Result<bool> {
        let select =
            query("SELECT 1 FROM teams WHERE name = $1 UNION ALL SELECT 1 FROM environments WHERE team = $1 LIMIT 1");
        Ok(select.bind(team).fetch_optional(&mut *self.sql).await?.is_some())
    }
}

fn associated_data(team: &str) -> String {
    format!("record of team {team}")
}
