//! The versions of an environment, which never change once they are stored.

use std::{collections::HashSet, time::SystemTime};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use sqlx::{query, query_as, query_scalar};

use super::{EnvironmentRow, Transaction, preloaded::RECENT_VERSIONS};
use crate::{
    model::{Name, Secret, VariableName},
    settings::{Settings, Variable},
};

/// Beside its settings, and with those of its environment.
const BYTES_PER_ROW: i64 = 500;

pub(crate) struct VersionRow {
    pub(crate) number: u32,
    pub(crate) saved_by: String,
    pub(crate) saved_at: String,
    pub(crate) spaces: u64,
}

/// A version that is whole, but says something that this release does not understand.
#[derive(Debug, thiserror::Error)]
#[error(
    "version {number} of {environment} sets `{key}` in a way that only a newer release of moatgate can read. \
     The operator can upgrade this gateway, or an admin can restore an earlier version and upgrade its spaces"
)]
pub(crate) struct Unreadable {
    environment: Name,
    number: u32,
    key: String,
}

impl Transaction {
    /// Stores the settings as the row's newest version. Returns about how many bytes the team's versions now take.
    pub(crate) async fn add_version(
        &mut self,
        row: &EnvironmentRow,
        settings: &Settings,
        saved_by: &str,
    ) -> Result<u64> {
        let text = settings.to_stored();
        ensure!(Settings::from_stored(&text).as_ref() == Ok(settings), "these settings would not read back");
        let insert = query(
            "INSERT INTO versions (environment, number, settings, saved_by, saved_at) VALUES ($1, $2, $3, $4, $5)",
        );
        let insert = insert.bind(&row.id).bind(i64::from(row.version));
        let sealed = self.master.seal(&associated_data(row, row.version), &text)?;
        let insert = insert.bind(&sealed).bind(saved_by);
        self.execute(insert.bind(humantime::format_rfc3339_seconds(SystemTime::now()).to_string())).await?;
        let count = query_scalar(
            "INSERT INTO version_room VALUES ($1, $2) ON CONFLICT (team) DO UPDATE SET bytes = version_room.bytes + $2 RETURNING bytes",
        );
        let bytes: i64 =
            count.bind(&*row.team).bind(sealed.len() as i64 + BYTES_PER_ROW).fetch_one(&mut *self.sql).await?;
        Ok(bytes.unsigned_abs())
    }

    /// A version's settings, less the legacy keys that have been revoked.
    pub(crate) async fn settings(&mut self, row: &EnvironmentRow, number: u32) -> Result<Result<Settings, Unreadable>> {
        let damaged = || format!("version {number} of {}/{} is damaged in the store", row.team, row.name);
        let text = self.stored_settings(row, number).await?.with_context(damaged)?;
        match Settings::from_stored(&text) {
            Ok(settings) => self.without_revoked(settings).await.map(Ok),
            Err(key) => Ok(Err(Unreadable { environment: row.name.clone(), number, key })),
        }
    }

    /// The variables of the newest versions that can be read, newest first.
    pub(crate) async fn recent_variables(&mut self, row: &EnvironmentRow) -> Result<Vec<Settings>> {
        let mut recent = Vec::new();
        for number in (1..=row.version).rev().take(RECENT_VERSIONS.into()) {
            recent.extend(self.stored_settings(row, number).await?.and_then(|text| Settings::stored_variables(&text)));
        }
        Ok(recent)
    }

    /// `None` if they are damaged.
    async fn stored_settings(&mut self, row: &EnvironmentRow, number: u32) -> Result<Option<Secret>> {
        let select = query_scalar("SELECT settings FROM versions WHERE environment = $1 AND number = $2");
        let sealed: String = match self.preloaded.versions.get(&(row.id.clone(), number)) {
            Some(sealed) => sealed.clone(),
            None => select.bind(&row.id).bind(i64::from(number)).fetch_one(&mut *self.sql).await?,
        };
        Ok(self.master.open(&associated_data(row, number), &sealed))
    }

    /// The variables that a version shows and a later one hides, under the same name or with the same value.
    pub(crate) async fn hidden_later(
        &mut self,
        row: &EnvironmentRow,
        number: u32,
        settings: &Settings,
    ) -> Result<Vec<VariableName>> {
        let mut shown: Vec<_> = settings.variables.iter().filter(|(_, variable)| !variable.hidden).collect();
        let mut hidden = Vec::new();
        let select = query_as::<_, (i64, String)>(
            "SELECT number, settings FROM versions WHERE environment = $1 AND number > $2",
        );
        let mut later = select.bind(&row.id).bind(i64::from(number)).fetch(&mut *self.sql);
        while !shown.is_empty()
            && let Some((number, sealed)) = later.try_next().await?
        {
            let text = self.master.open(&associated_data(row, number.try_into()?), &sealed);
            let later = text.and_then(|text| Settings::stored_variables(&text));
            // A version that cannot be read may hide any of them.
            let is_hidden = |(name, variable): &mut (&VariableName, &Variable)| {
                later.as_ref().is_none_or(|later| later.hides(name, &variable.value))
            };
            hidden.extend(shown.extract_if(.., is_hidden).map(|(name, _)| name.clone()));
        }
        Ok(hidden)
    }

    pub(crate) async fn without_revoked(&mut self, mut settings: Settings) -> Result<Settings> {
        if settings.all_legacy_keys().next().is_some() {
            let select = query_scalar("SELECT fingerprint FROM revoked_legacy_keys");
            let revoked: HashSet<String> = select.fetch_all(&mut *self.sql).await?.into_iter().collect();
            settings.retain_legacy(|key| !revoked.contains(&self.master.legacy_fingerprint(key)));
        }
        Ok(settings)
    }

    pub(crate) async fn revoke_legacy_key(&mut self, key: &Secret) -> Result<()> {
        let insert = query("INSERT INTO revoked_legacy_keys VALUES ($1) ON CONFLICT DO NOTHING");
        self.execute(insert.bind(self.master.legacy_fingerprint(key))).await
    }

    pub(crate) async fn is_version_in_use(&mut self, environment: &str, number: u32) -> Result<bool> {
        let select = query("SELECT 1 FROM spaces WHERE environment = $1 AND version = $2 LIMIT 1");
        Ok(select.bind(environment).bind(i64::from(number)).fetch_optional(&mut *self.sql).await?.is_some())
    }

    /// Lists the versions before `below`, newest first.
    pub(crate) async fn versions(&mut self, environment: &str, below: u32, limit: u32) -> Result<Vec<VersionRow>> {
        let select = query_as::<_, (i64, String, String, i64)>(
            "SELECT number, saved_by, saved_at, \
               (SELECT COUNT(*) FROM spaces WHERE environment = $1 AND version = number AND owner <> 'undeclared') \
             FROM versions WHERE environment = $1 AND number < $2 ORDER BY number DESC LIMIT $3",
        );
        let rows = select.bind(environment).bind(i64::from(below)).bind(i64::from(limit)).fetch_all(&mut *self.sql);
        let read = |(number, saved_by, saved_at, spaces): (i64, _, _, i64)| {
            Ok(VersionRow { number: number.try_into()?, saved_by, saved_at, spaces: spaces.try_into()? })
        };
        rows.await?.into_iter().map(read).collect()
    }
}

/// The associated data for encrypting a version's settings, so that they cannot be moved to another row or team.
fn associated_data(row: &EnvironmentRow, number: u32) -> String {
    format!("{}/{}/{number}", row.team, row.id)
}
