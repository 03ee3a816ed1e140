//! Formats environments as text for people to read.

use serde_json::Value;
use similar::TextDiff;

use crate::{
    admin::views::{Diff, Environment, Preview, Version},
    cli::output::{listed, table},
    describe::Summary,
    model::Checkout,
    settings::{AccessEntry, Applies, Budget, Difference, Edit, Network, Section, Unlisted},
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
    let row = |&section: &Section| {
        let text = match &reply["settings"][section.word()] {
            Value::Object(entries) if !entries.is_empty() && section != Section::Budget => {
                let line = |(name, entry)| format!("{name} = {}", entry_text(section, entry));
                entries.iter().map(line).collect::<Vec<_>>().join("\n")
            }
            Value::Object(entries) if entries.is_empty() => "none".to_owned(),
            Value::String(text) => text.trim_end().to_owned(),
            other => entry_text(section, other),
        };
        [section.to_string(), text]
    };
    if let Some(why) = reply["unreadable"].as_str() {
        return why.to_owned();
    }
    format!("{name}, version {}\n{}", reply["version"], table(None, Section::ALL.iter().map(row)))
}

fn entry_text(section: Section, value: &Value) -> String {
    match (section, value) {
        (Section::Variables, Value::Object(_)) => value["last_four"]
            .as_str()
            .filter(|end| !end.is_empty())
            .map_or("(hidden)".to_owned(), |end| format!("(hidden, ends in {end})")),
        (Section::SecretFiles, _) if value["bytes"].is_number() => format!("({} bytes)", value["bytes"]),
        (Section::Repositories, _) if value["name"].is_string() => {
            serde_json::from_value(value.clone()).as_ref().map(checkout).unwrap_or_default()
        }
        (Section::Access, Value::Object(_)) => {
            serde_json::from_value::<AccessEntry>(value.clone()).map(|entry| entry.to_string()).unwrap_or_default()
        }
        (Section::Budget, Value::Object(_)) => {
            serde_json::from_value::<Budget>(value.clone()).map(|budget| budget.to_string()).unwrap_or_default()
        }
        (Section::LegacyCustomApis, _) if value["base_url"].is_string() => value["base_url"].to_string(),
        (_, Value::Array(items)) => {
            listed(items.iter().map(|item| item.as_str().map_or_else(|| entry_text(section, item), str::to_owned)))
        }
        (Section::LegacyKeys, Value::Object(_)) => "(hidden)".to_owned(),
        (_, Value::Null) => "not set".to_owned(),
        _ => value.to_string(),
    }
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
    format!("version {} to {}{}", diff.from, diff.to, changes(diff))
}

pub(super) fn saved(environment: &Environment, diff: &Diff) -> String {
    let Environment { name, version, versions, .. } = environment;
    let advice = match versions.iter().filter(|older| older.version < *version).map(|older| older.spaces).sum::<u64>() {
        0 => String::new(),
        count => format!("\nSpaces on older versions: {count}. `moatgate environment upgrade {name}` moves them."),
    };
    let notes: String = environment.notes.iter().map(|note| format!("\nNote: {note}")).collect();
    format!("saved {name} as version {version}{}{notes}{advice}", changes(diff))
}

pub(super) fn preview(Preview { diff, notes }: &Preview) -> String {
    let notes: String = notes.iter().map(|note| format!("\nNote: {note}")).collect();
    format!("would save version {}{}{notes}\nNothing was saved.", diff.to, changes(diff))
}

fn changes(diff: &Diff) -> String {
    let mut text = String::new();
    for section in diff.changes.chunk_by(|a, b| a.section == b.section) {
        let applies =
            match [Applies::Live, Applies::NewSpaces].map(|when| section.iter().any(|one| one.applies == when)) {
                [true, true] => "access: live; cloning: new spaces",
                [true, false] => "live",
                [false, _] => "new spaces",
            };
        text += &format!("\n{} ({applies})", section[0].section);
        for change in section.iter().filter(|change| change.applies == section[0].applies) {
            text.extend(lines(change).lines().map(|line| format!("\n  {line}")));
        }
    }
    if text.is_empty() { ": no changes".to_owned() } else { text }
}

fn lines(Difference { section, name, change, from, to, .. }: &Difference) -> String {
    if *section == Section::SetupScript {
        let [old, new] = [from, to].map(|script| script.as_str().unwrap_or_default());
        return TextDiff::from_lines(old, new).unified_diff().missing_newline_hint(false).to_string();
    }
    let name = name.as_ref().filter(|_| *section != Section::Repositories);
    let label = name.map(|name| format!("{name} = ")).unwrap_or_default();
    let [from, to] = [from, to].map(|value| entry_text(*section, value));
    match change {
        Edit::Added => format!("+ {label}{to}"),
        Edit::Removed => format!("- {label}{from}"),
        Edit::Changed => format!("- {label}{from}\n+ {label}{to}"),
    }
}
