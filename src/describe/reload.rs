//! What a reload changed, in words.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    config::{Config, Team},
    snapshot::{Snapshot, Space, Spaces},
    store::{EnvironmentRow, Owner, SpaceRow},
};

const MOST_SPACES_LISTED: usize = 50;

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Report {
    pub(crate) changes: Vec<String>,
    /// What stays as it was and might not be expected to, such as spaces on older versions.
    pub(crate) notes: Vec<String>,
    pub(crate) streams_ended: usize,
}

impl Report {
    pub(crate) fn add_differences(
        &mut self,
        (old_config, old): (&Config, &Snapshot),
        (new_config, new): (&Config, &Snapshot),
    ) {
        self.changes.splice(..0, config_changes(old_config, new_config));
        if old.leaves.authority() != new.leaves.authority() {
            self.changes.push("ca: changed; spaces need the new bundle".to_owned());
        }
        self.changes.extend(space_changes(&old.spaces, &new.spaces).into_lines());
    }
}

/// The spaces that stay on older versions of the declared environments.
pub(crate) struct SpacesBehind(HashMap<String, (EnvironmentRow, Abridged)>);

impl SpacesBehind {
    pub(crate) fn of(environments: Vec<EnvironmentRow>) -> Self {
        Self(environments.into_iter().map(|row| (row.id.clone(), (row, Abridged::default()))).collect())
    }

    pub(crate) fn consider(&mut self, space: &SpaceRow) {
        if let Some((newest, names)) = self.0.get_mut(&space.environment)
            && space.version < newest.version
            && space.owner != Owner::Undeclared
        {
            names.add(|| format!("{} (version {})", space.name, space.version));
        }
    }

    pub(crate) fn into_notes(self) -> Vec<String> {
        let mut notes = Vec::new();
        for (EnvironmentRow { team, name, version, .. }, names) in self.0.into_values() {
            if names.count > 0 {
                let names = names.into_lines().join(", ");
                notes
                    .push(format!("environment {team}/{name} is at version {version}; staying on older ones: {names}"));
            }
        }
        notes.sort();
        notes
    }
}

/// A line for each of the first spaces, and a count of the rest.
#[derive(Default)]
struct Abridged {
    lines: Vec<String>,
    count: usize,
}

impl Abridged {
    fn add(&mut self, line: impl FnOnce() -> String) {
        self.count += 1;
        if self.count <= MOST_SPACES_LISTED {
            self.lines.push(line());
        }
    }

    fn into_lines(mut self) -> Vec<String> {
        if self.count > MOST_SPACES_LISTED {
            self.lines.push(format!("and {} more spaces", self.count - MOST_SPACES_LISTED));
        }
        self.lines
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.changes.is_empty() { "reloaded: nothing changed" } else { "reloaded:" })?;
        self.changes.iter().chain(&self.notes).try_for_each(|change| write!(f, "\n  {change}"))?;
        match self.streams_ended {
            0 => Ok(()),
            1 => write!(f, "\n  ended 1 stream that lost its grant"),
            count => write!(f, "\n  ended {count} streams that lost their grant"),
        }
    }
}

fn config_changes(old: &Config, new: &Config) -> Vec<String> {
    let (was, is) = (&old.upstream, &new.upstream);
    let settings = [
        ("proxy.advertise", old.advertise != new.advertise),
        ("proxy.drain_timeout", old.drain_timeout != new.drain_timeout),
        ("proxy.load_balancers", old.load_balancers != new.load_balancers),
        ("upstream.proxy", was.parent != is.parent),
        ("admin.advertise", old.admin_url != new.admin_url),
        ("admin.tls", old.admin_tls.as_ref().map(|tls| &tls.leaf) != new.admin_tls.as_ref().map(|tls| &tls.leaf)),
        ("history", old.history != new.history),
        ("store_grace", old.store_grace != new.store_grace),
        ("services", old.services != new.services),
        ("prices", old.prices != new.prices),
        ("limits", old.limits != new.limits),
        ("members", old.members != new.members),
        ("audit.file", old.audit_file != new.audit_file),
        ("upstream.extra_roots, or the system's roots", was.roots != is.roots),
        ("upstream.allow_private", was.guard != is.guard),
        ("upstream.connect_to", was.connect_to != is.connect_to),
        ("upstream.connect_timeout", was.connect_timeout != is.connect_timeout),
        ("upstream.response_timeout", was.response_timeout != is.response_timeout),
    ];
    let mut changes: Vec<_> =
        settings.iter().filter(|(_, differs)| *differs).map(|(key, _)| format!("{key}: changed")).collect();
    for name in old.teams.keys().chain(new.teams.keys()).collect::<BTreeSet<_>>() {
        let details = match (old.teams.get(name), new.teams.get(name)) {
            (Some(old), Some(new)) => team_changes(old, new),
            (None, _) => vec!["added".to_owned()],
            (_, None) => vec!["removed".to_owned()],
        };
        changes.extend(details.iter().map(|detail| format!("team {name}: {detail}")));
    }
    changes
}

fn team_changes(old: &Team, new: &Team) -> Vec<String> {
    let mut changes: Vec<_> = old.keyring.changes(&new.keyring).map(|(id, what)| format!("{id} {what}")).collect();
    let redefined = new.keys.all().filter(|key| old.keys.all().any(|was| was.id == key.id && was != *key));
    changes.extend(redefined.map(|key| format!("{} changed", key.id)));
    let settings = [
        ("budget", old.keys.budget != new.keys.budget),
        ("notify", old.notify != new.notify),
        ("self_service", old.self_service != new.self_service),
        ("default_ai_profile", old.keys.default_ai_profile != new.keys.default_ai_profile),
    ];
    changes.extend(settings.iter().filter(|(_, differs)| *differs).map(|(key, _)| format!("{key} changed")));
    changes
}

fn space_changes(old: &Spaces, new: &Spaces) -> Abridged {
    let place = |space: &Space| (space.version.team.clone(), space.version.environment(), space.version.number);
    let change = |space: &Space| match old.with_identity(&space.identity) {
        None => Some("added on"),
        Some(was) if was.addresses != space.addresses => Some("addresses changed; on"),
        Some(was) => (place(&was) != place(space)).then_some("now on"),
    };
    let mut removed = old.names_where(|space| new.with_identity(&space.identity).is_none());
    let mut changed = new.names_where(|space| change(space).is_some());
    removed.sort_unstable();
    changed.sort_unstable();
    let mut lines = Abridged::default();
    for name in removed {
        lines.add(|| format!("space {name}: removed"));
    }
    for space in changed.iter().filter_map(|name| new.named(name)) {
        let ((team, environment, number), what) = (place(&space), change(&space).unwrap_or_default());
        lines.add(|| format!("space {}: {what} {team}/{environment} version {number}", space.identity.name));
    }
    lines
}
