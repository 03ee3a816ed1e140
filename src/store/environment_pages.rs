//! The versions and spaces of a whole page of environments, in a few queries.

use std::collections::HashMap;

use anyhow::Result;
use sqlx::query_as;

use super::{EnvironmentRow, Page, Transaction, VersionRow, columns::parse};
use crate::model::Name;

/// Past this many spaces on a page, each environment's are read on their own, so that each can stop at its limit.
const MOST_SPACES_AT_ONCE: usize = 20_000;

#[derive(Default)]
pub(crate) struct EnvironmentDetails {
    /// Newest first.
    pub(crate) versions: Vec<VersionRow>,
    /// By name, each with its version.
    pub(crate) spaces: Vec<(Name, u32)>,
}

macro_rules! on_page {
    ($before:literal, $after:literal) => {
        concat!($before, " WHERE e.team = $1 AND e.is_deleted = 0 AND e.name BETWEEN $2 AND $3 ", $after)
    };
}

impl Transaction {
    /// The details of one team's environments, which are in order of name, by ID. It also reads their newest settings ahead.
    pub(crate) async fn details_of(
        &mut self,
        rows: &[EnvironmentRow],
        most_versions: u32,
        most_spaces: u32,
    ) -> Result<HashMap<String, EnvironmentDetails>> {
        let mut details = HashMap::<String, EnvironmentDetails>::new();
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(details) };
        let select = query_as::<_, (String, i64, String, String, i64, String)>(on_page!(
            "SELECT id, number, saved_by, saved_at, \
               (SELECT COUNT(*) FROM spaces s WHERE s.environment = id AND s.version = number AND s.owner <> 'undeclared'), \
               CASE WHEN number = e.version THEN settings ELSE '' END \
             FROM environments e JOIN versions ON environment = id AND number > e.version - $4",
            "ORDER BY number DESC"
        ));
        let select = select.bind(&*first.team).bind(&*first.name).bind(&*last.name).bind(i64::from(most_versions));
        for (id, number, saved_by, saved_at, spaces, sealed) in select.fetch_all(&mut *self.sql).await? {
            let number = number.try_into()?;
            if !sealed.is_empty() {
                self.preloaded.versions.insert((id.clone(), number), sealed);
            }
            let version = VersionRow { number, saved_by, saved_at, spaces: spaces.try_into()? };
            details.entry(id).or_default().versions.push(version);
        }

        let select = query_as::<_, (String, String, i64)>(on_page!(
            "SELECT id, s.name, s.version FROM environments e JOIN spaces s ON s.environment = id",
            "AND s.owner <> 'undeclared' LIMIT $4"
        ));
        let select = select.bind(&*first.team).bind(&*first.name).bind(&*last.name).bind(MOST_SPACES_AT_ONCE as i64);
        let mut spaces = if rows.len() > 1 { Some(select.fetch_all(&mut *self.sql).await?) } else { None };
        if let Some(spaces) = spaces.as_mut().filter(|spaces| spaces.len() < MOST_SPACES_AT_ONCE) {
            spaces.sort_unstable();
            for (id, name, version) in spaces.drain(..) {
                details.entry(id).or_default().spaces.push((parse(&name)?, version.try_into()?));
            }
            return Ok(details);
        }
        for row in rows {
            let spaces = self.spaces_on(&row.id, Page { after: "", limit: most_spaces }).await?;
            details.entry(row.id.clone()).or_default().spaces =
                spaces.into_iter().map(|space| (space.name, space.version)).collect();
        }
        Ok(details)
    }
}
