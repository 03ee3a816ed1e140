//! Formats environments as text for people to read.

use serde_json::Value;

use crate::{
    admin::views::{Diff, Environment, Preview, UpgradePreview, Version, VersionMove},
    cli::output::{listed, table},
    describe::{
        Summary,
        changes::{ChangeLine, mode, value_lines},
    },
    model::{Checkout, from_json},
    settings::{Applies, Budget, Difference, Network, Section, Unlisted},
};

pub(super) fn environments(environments: &[Environment]) -> String {
    let row = |environment: &Environment| {
        let marks = [
            (environment.default, "default"),
            (environment.settings.safe_for_third_parties, "safe for third parties"),
            (environment.declared, "in the config file"),
            (environment.unreadable.is_some(), "needs a newer release"),
        ];
        let more = if environment.spaces_next.is_some() { "+" } else { "" };
        [
            environment.name.to_string(),
            environment.version.to_string(),
            format!("{}{more}", environment.spaces.len()),
            marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark).collect::<Vec<_>>().join(", "),
        ]
    };
    table(Some(["NAME", "VERSION", "SPACES", ""]), environments.iter().map(row))
}

pub(super) fn versions(versions: &[Version]) -> String {
    let row =
        |one: &Version| [one.version.to_string(), one.saved_by.clone(), one.saved_at.clone(), one.spaces.to_string()];
    table(Some(["VERSION", "SAVED BY", "SAVED AT", "SPACES"]), versions.iter().map(row))
}

pub(super) fn settings(name: &str, reply: &Value) -> String {
    if let Some(why) = reply["unreadable"].as_str() {
        return why.to_owned();
    }
    let settings = &reply["settings"];
    let row = |&section: &Section| {
        let mut text = match (section, &settings[section.word()]) {
            (Section::Repositories, list) => {
                listed(from_json::<Vec<Checkout>>(list.clone()).unwrap_or_default().iter().map(checkout))
            }
            (Section::SetupScript, Value::String(script)) => script.trim_end().to_owned(),
            (_, Value::Object(entries)) if !entries.is_empty() && section != Section::Budget => {
                let line = |(name, entry): (&String, _)| format!("{name} = {}", value_text(section, name, entry));
                entries.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            (_, Value::Object(entries)) if entries.is_empty() => "none".to_owned(),
            (_, value) => value_text(section, "", value),
        };
        if settings["safe_for_third_parties"] == true && matches!(section, Section::Integrations | Section::SpaceKey) {
            text = "none, because it is safe for third parties".to_owned();
        }
        [section.to_string(), text]
    };
    format!("{name}, version {}\n{}", reply["version"], table(None, Section::ALL.iter().map(row)))
}

fn value_text(section: Section, name: &str, value: &Value) -> String {
    let (lines, mode) = (value_lines(section, name, value), mode(section, name, value));
    if lines.is_empty() && !mode.is_empty() && !value.is_array() { mode.to_owned() } else { listed(lines) }
}

fn checkout(Checkout { name, branch }: &Checkout) -> String {
    branch.as_ref().map_or_else(|| name.to_string(), |branch| format!("{name}@{branch}"))
}

pub(super) fn summary(summary: &Summary) -> String {
    let Network { allow, enforce, unlisted, own_keys: _, passthrough: _ } = &summary.network;
    let hosts = allow.as_ref().map_or("the whole public internet".to_owned(), |allow| {
        let others = match (enforce, unlisted) {
            (false, _) => " (others are only logged)",
            (true, Unlisted::Ask) => " (others need approval)",
            (true, Unlisted::Refuse) => "",
        };
        format!("granted services and {}{others}", listed(allow))
    });
    let space_key = summary.space_key.as_ref().map(|scopes| format!("with the scopes {}", listed(scopes)));
    let team_budget = summary.team_budget.map(|budget| format!("{budget} for the whole team"));
    let rows = [
        ("Repositories", listed(summary.repositories.iter().map(checkout))),
        ("Variables", listed(&summary.variables)),
        ("Secret files", listed(&summary.secret_files)),
        ("Setup script", if summary.setup_script { "runs once" } else { "none" }.to_owned()),
        ("AI", listed(&summary.ai)),
        ("Integrations", listed(&summary.integrations)),
        ("Space key", space_key.unwrap_or("none".to_owned())),
        ("Network", hosts),
        ("Own keys", summary.own_keys.clone()),
        ("Budget", listed(summary.budget.iter().map(Budget::to_string).chain(team_budget))),
    ];
    let access = summary.access.iter().map(|(governed, entry)| ("Access", format!("{governed}: {entry}")));
    let notes = summary.notes.iter().map(|note| ("Note", note.clone()));
    format!(
        "A new space on {} (version {}{}) gets:\n{}",
        summary.environment,
        summary.version,
        if summary.safe_for_third_parties { ", safe for third parties" } else { "" },
        table(None, rows.into_iter().chain(access).chain(notes).map(|(label, text)| [label.to_owned(), text]))
    )
}

pub(super) fn diff(diff: &Diff) -> String {
    format!("version {} to {}{}", diff.from, diff.to, changes(&diff.changes))
}

pub(super) fn saved(environment: &Environment, diff: &Diff) -> String {
    let Environment { name, version, versions, .. } = environment;
    let advice = match versions.iter().filter(|older| older.version < *version).map(|older| older.spaces).sum::<u64>() {
        0 => String::new(),
        count => format!("\nSpaces on older versions: {count}. `moatgate environment upgrade {name}` moves them."),
    };
    let notes: String = environment.notes.iter().map(|note| format!("\nNote: {note}")).collect();
    format!("saved {name} as version {version}{}{notes}{advice}", changes(&diff.changes))
}

pub(super) fn preview(Preview { diff, notes, moves }: &Preview) -> String {
    let notes: String = notes.iter().map(|note| format!("\nNote: {note}")).collect();
    let moves: String = moves.iter().map(|moved| version_move(moved, moved.from != diff.from)).collect();
    format!("would save version {}{}{moves}{notes}\nNothing was saved.", diff.to, changes(&diff.changes))
}

pub(super) fn upgrade_preview(UpgradePreview { to, moves }: &UpgradePreview) -> String {
    let moves: String = moves.iter().map(|moved| version_move(moved, true)).collect();
    format!("would upgrade to version {to}{}\nNothing was moved.", if moves.is_empty() { ": no space" } else { &moves })
}

fn version_move(VersionMove { from, spaces, changes: differences }: &VersionMove, with_changes: bool) -> String {
    let what = match differences {
        _ if !with_changes => String::new(),
        Some(differences) => changes(differences),
        None => format!("; `environment diff --from {from}` compares them"),
    };
    format!("\n\nSpaces that would leave version {from}: {spaces}{what}")
}

fn changes(differences: &[Difference]) -> String {
    let mut text = String::new();
    for section in differences.chunk_by(|a, b| a.section == b.section) {
        let applies =
            match [Applies::Live, Applies::NewSpaces].map(|when| section.iter().any(|one| one.applies == when)) {
                [true, true] => "access: live; cloning: new spaces",
                [true, false] => "live",
                [false, _] => "new spaces",
            };
        text += &format!("\n{} ({applies})", section[0].section);
        for change in section.iter().filter(|change| change.applies == section[0].applies) {
            let name = change.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
            for line in change.lines() {
                text += &match line {
                    ChangeLine::Removed(words) => format!("\n  - {name}{words}"),
                    ChangeLine::Added(words) => format!("\n  + {name}{words}"),
                    ChangeLine::Remark(words) => format!("\n    {name}{words}"),
                };
            }
            if change.widens {
                text += &format!("\n  ! {name}this widens access");
            }
        }
    }
    if text.is_empty() { ": no changes".to_owned() } else { text }
}
