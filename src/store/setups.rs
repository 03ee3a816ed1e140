//! The state and the output of each space's set-up.

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use sqlx::{query, query_as, query_scalar};

use super::{
    Transaction,
    columns::{from_word, to_word},
};
use crate::model::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SetupState {
    Queued,
    Running,
    Ok,
    Failed,
    Interrupted,
}

/// A set-up that has begun.
pub(crate) struct SetupRow {
    pub(crate) attempt: String,
    pub(crate) state: SetupState,
    pub(crate) exit_code: Option<i32>,
    pub(crate) heard_at: i64,
    pub(crate) output_length: usize,
}

impl Transaction {
    /// Keeps other writes to the space and its set-up out until the transaction ends. SQLite has one writer anyway.
    pub(crate) async fn lock_setup(&mut self, space: &str) -> Result<()> {
        if self.is_shared {
            self.execute(query("SELECT 1 FROM spaces WHERE name = $1 FOR NO KEY UPDATE").bind(space)).await?;
        }
        Ok(())
    }

    pub(crate) async fn setup(&mut self, space: &str) -> Result<Option<SetupRow>> {
        let select = query_as("SELECT attempt, state, exit_code, heard_at, output_length FROM setups WHERE space = $1");
        let read = |(attempt, state, exit_code, heard_at, length): (_, String, Option<i64>, _, i64)| {
            let exit_code = exit_code.map(i32::try_from).transpose()?;
            Ok(SetupRow { attempt, state: from_word(state)?, exit_code, heard_at, output_length: length.try_into()? })
        };
        select.bind(space).fetch_optional(&mut *self.sql).await?.map(read).transpose()
    }

    /// The team's spaces whose set-up ended badly, the latest first.
    pub(crate) async fn failed_setups(&mut self, team: &str, limit: u32) -> Result<Vec<String>> {
        // CROSS JOIN makes SQLite begin with the few failed set-ups, and not with the team's spaces.
        let select = query_scalar(
            "SELECT name FROM setups CROSS JOIN spaces WHERE state IN ('failed', 'interrupted') AND name = space AND team = $1 \
             AND owner <> 'undeclared' ORDER BY heard_at DESC LIMIT $2",
        );
        Ok(select.bind(team).bind(i64::from(limit)).fetch_all(&mut *self.sql).await?)
    }

    pub(crate) async fn put_setup(&mut self, space: &str, row: &SetupRow) -> Result<()> {
        let put = query(
            "INSERT INTO setups (space, attempt, state, exit_code, heard_at, output_length) VALUES ($1, $2, $3, $4, $5, $6) \
             ON CONFLICT (space) DO UPDATE SET state = $3, exit_code = $4, heard_at = $5, output_length = $6",
        );
        let put = put.bind(space).bind(&row.attempt).bind(to_word(row.state)).bind(row.exit_code.map(i64::from));
        self.execute(put.bind(row.heard_at).bind(i64::try_from(row.output_length)?)).await
    }

    pub(crate) async fn delete_setup(&mut self, space: &str) -> Result<()> {
        self.lock_setup(space).await?;
        self.execute(query("DELETE FROM setups WHERE space = $1").bind(space)).await
    }

    pub(crate) async fn count_output_pieces(&mut self, space: &str) -> Result<i64> {
        let select = query_scalar("SELECT COUNT(*) FROM setup_output WHERE space = $1").bind(space);
        Ok(select.fetch_one(&mut *self.sql).await?)
    }

    pub(crate) async fn add_output(&mut self, space: &str, start: usize, bytes: &[u8]) -> Result<()> {
        let sealed = self.master.seal(&associated_data(space), &Secret::new(STANDARD.encode(bytes)))?;
        let insert = query("INSERT INTO setup_output (space, start, bytes) VALUES ($1, $2, $3)");
        self.execute(insert.bind(space).bind(i64::try_from(start)?).bind(sealed)).await
    }

    pub(crate) async fn output(&mut self, space: &str) -> Result<Vec<u8>> {
        let select = query_scalar::<_, String>("SELECT bytes FROM setup_output WHERE space = $1 ORDER BY start");
        let mut output = Vec::new();
        for sealed in select.bind(space).fetch_all(&mut *self.sql).await? {
            let text = self.master.open(&associated_data(space), &sealed);
            let text = text.context("a set-up's output is damaged in the store")?;
            STANDARD.decode_vec(text.expose(), &mut output)?;
        }
        Ok(output)
    }
}

fn associated_data(space: &str) -> String {
    format!("output of {space}")
}
