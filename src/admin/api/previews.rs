//! The routes that say what a save, a restore or an upgrade would change. Each asks the code that makes that change.

use std::collections::BTreeMap;

use axum::Json;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Body, Named, Path},
        problem::{Problem, Reply},
        requests::{Restore, Upgrade},
        views::{Diff, Preview, UpgradePreview, VersionMove},
    },
    control::Draft,
    model::{Invalid, Name, VariableName},
    settings::{Difference, Edits, Form, Settings},
    store::{EnvironmentRow, UpgradeScope},
};

/// Comparing a version reads all later ones, to find what they hide.
const MOST_COMPARED: usize = 50;

pub(super) fn routes() -> Api {
    Api::new().routes(routes!(preview)).routes(routes!(preview_restore)).routes(routes!(preview_upgrade))
}

/// Check a save and say what it would change. Nothing is saved.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/preview", request_body = Form, responses((status = OK, body = Preview)))]
async fn preview(caller: Caller, Path((team, key)): Named, body: Body) -> Reply<Preview> {
    caller.team(&team, Permission::Write)?;
    let ((mut draft, row), edits) = (caller.read_environment(&team, &key).await?, body.parse()?);
    let (_, new) = draft.edited(&row, |stored| overlay(stored, edits)).await?;
    of_next_version(&mut draft, &row, new).await
}

/// Say what restoring a version would change. Nothing is saved.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/restore/preview", request_body = Restore, responses((status = OK, body = Preview)))]
async fn preview_restore(caller: Caller, Path((team, key)): Named, body: Body) -> Reply<Preview> {
    caller.team(&team, Permission::Write)?;
    let ((mut draft, row), Restore { version }) = (caller.read_environment(&team, &key).await?, body.parse()?);
    let new = draft.restored(&row, version).await?;
    of_next_version(&mut draft, &row, new).await
}

/// Say what an upgrade would change, for each version that spaces would leave. Nothing moves.
#[utoipa::path(post, path = "/teams/{team}/environments/{environment}/upgrade/preview", request_body = Upgrade, responses((status = OK, body = UpgradePreview)))]
async fn preview_upgrade(caller: Caller, Path((team, key)): Named, body: Body) -> Reply<UpgradePreview> {
    caller.team(&team, Permission::Write)?;
    let ((mut draft, row), Upgrade { spaces, .. }) = (caller.read_environment(&team, &key).await?, body.parse()?);
    let newest = draft.settings(&row, row.version).await?;
    let behind = behind(&mut draft, &row, spaces.as_deref()).await?;
    Ok(Json(UpgradePreview { to: row.version, moves: moves(&mut draft, &row, behind, &newest).await? }))
}

/// How many spaces an upgrade of these, or of all, would move from each version.
pub(super) async fn behind(
    draft: &mut Draft,
    row: &EnvironmentRow,
    names: Option<&[Name]>,
) -> Result<Vec<(u32, u64)>, Problem> {
    let Some(names) = names else {
        let movable = draft.store.movable_by_version(&row.id, UpgradeScope::All).await?;
        return Ok(movable.into_iter().filter(|(version, _)| *version < row.version).collect());
    };
    let mut counts = BTreeMap::new();
    for space in draft.behind_among(row, names).await? {
        *counts.entry(space.version).or_default() += 1;
    }
    Ok(counts.into_iter().collect())
}

async fn of_next_version(draft: &mut Draft, row: &EnvironmentRow, new: Settings) -> Reply<Preview> {
    let newest = draft.store.settings(row, row.version).await?.unwrap_or_else(|_| Settings::granting_nothing());
    let diff = Diff {
        from: row.version,
        to: row.version + 1,
        changes: newest.differences(&new, [&hidden_by(&new, &newest), &[]]),
    };
    let movable = draft.store.movable_by_version(&row.id, UpgradeScope::of_save(new.auto_upgrade)).await?;
    let moves = moves(draft, row, movable, &new).await?;
    Ok(Json(Preview { diff, moves, notes: notes_on(draft, row, new)? }))
}

pub(super) fn overlay(stored: &Settings, edits: Edits) -> Result<Settings, Invalid> {
    let form = Form::redacted(stored).with_edits(edits)?;
    form.check_legacy_is_kept(stored)?;
    form.into_settings(stored)
}

pub(super) fn notes_on(draft: &Draft, row: &EnvironmentRow, settings: Settings) -> Result<Vec<String>, Problem> {
    let team = draft.team(&row.team)?;
    Ok(draft.compile(row, row.version, settings)?.access_notes(|name| team.members.contains_key(name)))
}

async fn moves(
    draft: &mut Draft,
    row: &EnvironmentRow,
    counts: Vec<(u32, u64)>,
    new: &Settings,
) -> Result<Vec<VersionMove>, Problem> {
    let mut moves = Vec::new();
    for (from, spaces) in counts {
        let changes = if moves.len() < MOST_COMPARED { changes_since(draft, row, from, new).await? } else { None };
        moves.push(VersionMove { from, spaces, changes });
    }
    Ok(moves)
}

async fn changes_since(
    draft: &mut Draft,
    row: &EnvironmentRow,
    from: u32,
    new: &Settings,
) -> Result<Option<Vec<Difference>>, Problem> {
    let Ok(old) = draft.store.settings(row, from).await? else { return Ok(None) };
    let hidden = [draft.store.hidden_later(row, from, &old).await?, hidden_by(new, &old)].concat();
    Ok(Some(old.differences(new, [&hidden, &[]])))
}

/// The variables of the old settings that saving the new ones would hide there too.
fn hidden_by(new: &Settings, old: &Settings) -> Vec<VariableName> {
    let hidden = old.variables.iter().filter(|(name, variable)| new.hides(name, &variable.value));
    hidden.map(|(name, _)| name.clone()).collect()
}
