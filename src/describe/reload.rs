//! What a reload changed, in words.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    config::{Config, Team},
    snapshot::{Snapshot, Space},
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
        self.changes.extend(abridged(space_changes(old, new)));
    }

    pub(crate) fn add_spaces_behind(&mut self, environments: &[EnvironmentRow], spaces: &[SpaceRow]) {
        let mut behind: HashMap<&str, _> =
            environments.iter().map(|row| (&*row.id, (row.version, Vec::new()))).collect();
        for space in spaces.iter().filter(|space| space.owner != Owner::Undeclared) {
            if let Some((_, names)) = behind.get_mut(&*space.environment).filter(|(newest, _)| space.version < *newest)
            {
                names.push(format!("{} (version {})", space.name, space.version));
            }
        }
        for EnvironmentRow { id, team, name, version, .. } in environments {
            if let Some((_, names)) = behind.remove(&**id).filter(|(_, names)| !names.is_empty()) {
                let names = abridged(names).join(", ");
                self.notes
                    .push(format!("environment {team}/{name} is at version {version}; staying on older ones: {names}"));
            }
        }
    }
}

fn abridged(mut spaces: Vec<String>) -> Vec<String> {
    if let Some(more @ 1..) = spaces.len().checked_sub(MOST_SPACES_LISTED) {
        spaces.truncate(MOST_SPACES_LISTED);
        spaces.push(format!("and {more} more spaces"));
    }
    spaces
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
    if old.keys.budget != new.keys.budget {
        changes.push("budget changed".to_owned());
    }
    if old.notify != new.notify {
        changes.push("notify changed".to_owned());
    }
    if old.self_service != new.self_service {
        changes.push("self_service changed".to_owned());
    }
    if old.keys.default_ai_profile != new.keys.default_ai_profile {
        changes.push("default_ai_profile changed".to_owned());
    }
    changes
}

fn space_changes(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let place = |space: &Space| {
        format!("{}/{} version {}", space.version.team, space.version.environment, space.version.number)
    };
    let mut changes = Vec::new();
    for space in old.spaces.sorted_by_name().iter().filter(|space| new.spaces.with_identity(&space.identity).is_none())
    {
        changes.push(format!("space {}: removed", space.identity.name));
    }
    for space in new.spaces.sorted_by_name() {
        match old.spaces.with_identity(&space.identity) {
            None => changes.push(format!("space {}: added on {}", space.identity.name, place(&space))),
            Some(was) if was.addresses != space.addresses => {
                changes.push(format!("space {}: addresses changed; on {}", space.identity.name, place(&space)))
            }
            Some(was) if place(&was) != place(&space) => {
                changes.push(format!("space {}: now on {}", space.identity.name, place(&space)))
            }
            Some(_) => {}
        }
    }
    changes
}
