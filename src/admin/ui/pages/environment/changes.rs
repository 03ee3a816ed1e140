//! What differs between two versions, for a person.

use maud::{Markup, html};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::{
    admin::ui::widgets::{Tone, badge, budget_words, code, empty},
    describe::field,
    model::printable,
    settings::{AccessEntry, AccessForm, Applies, Budget, Difference, Section},
};

pub(super) fn list(changes: &[Difference]) -> Markup {
    // A change that applies both ways is listed twice, one after the other.
    let grouped = changes.chunk_by(|a, b| a.section == b.section && a.name == b.name);
    html! {
        @if changes.is_empty() { (empty("No changes", "The settings are the same.")) }
        ul.items.changes { @for same in grouped { li {
            div {
                p { strong { (title(same[0].section)) } " " (code(same[0].name.as_deref().unwrap_or_default())) }
                (values(&same[0]))
            }
            @for change in same {
                @if change.applies == Applies::Live { (badge(Tone::Info, "live")) } @else { (badge(Tone::Plain, "new spaces")) }
            }
        } } }
    }
}

fn values(Difference { section, from, to, .. }: &Difference) -> Markup {
    let [old, new] = [from, to].map(|value| lines(*section, value));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_lines(&old, &new);
    html! {
        @if old == new { p.quiet { "Changed" } }
        @for line in diff.iter_all_changes() {
            @let text = printable(line.value().trim_end_matches('\n'));
            @match line.tag() {
                ChangeTag::Delete => code.removed { "− " (text) },
                ChangeTag::Insert => code.added { "+ " (text) },
                ChangeTag::Equal => {},
            }
        }
    }
}

/// A value with a line for each thing that can change by itself.
fn lines(section: Section, value: &Value) -> String {
    let text = match (section, value) {
        (_, Value::Null) => return String::new(),
        (Section::Access, _) => serde_json::from_value::<AccessForm>(value.clone())
            .map(|form| entry_lines(&form.into()))
            .unwrap_or_default(),
        (_, Value::Array(list)) if list.is_empty() => "none".to_owned(),
        (_, Value::Array(list)) => list.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        _ => in_words(section, value),
    };
    if text.ends_with('\n') { text } else { text + "\n" }
}

pub(super) fn entry_lines(entry: &AccessEntry) -> String {
    let AccessEntry { default, repositories, allow: _, ask: _, deny: _ } = entry;
    let mut lines = vec![format!("default: {default}")];
    lines.extend(repositories.map(|which| format!("repositories: {which}")));
    lines.extend(
        entry.lists().iter().flat_map(|(effect, rules)| rules.iter().map(move |rule| format!("{effect}: {rule}"))),
    );
    lines.join("\n")
}

fn in_words(section: Section, value: &Value) -> String {
    match (section, value) {
        (_, Value::Bool(is_on)) => if *is_on { "on" } else { "off" }.to_owned(),
        (_, Value::String(text)) => text.clone(),
        (Section::Repositories, _) => {
            value["branch"].as_str().map_or("default branch".to_owned(), |branch| format!("branch {branch}"))
        }
        (Section::Variables, _) => format!("••••{} (hidden)", field(value, "last_four")),
        (Section::SecretFiles, _) => format!("{} bytes", value["bytes"]),
        (Section::Budget, _) => serde_json::from_value::<Budget>(value.clone()).map_or("none".to_owned(), budget_words),
        (Section::LegacyKeys | Section::LegacyCustomApis, _) => {
            value["base_url"].as_str().unwrap_or("a key").to_owned()
        }
        _ => value.to_string(),
    }
}

fn title(section: Section) -> &'static str {
    match section {
        Section::Repositories => "Repository",
        Section::Variables => "Variable",
        Section::SecretFiles => "Secret file",
        Section::SetupScript => "Setup script",
        Section::AiProfile => "AI profile",
        Section::Integrations => "Integrations",
        Section::SpaceKey => "Space key",
        Section::SafeForThirdParties => "Safe for third parties",
        Section::AutoUpgrade => "Apply changes to running spaces",
        Section::UsableBy => "Members who may make spaces",
        Section::Network => "Network",
        Section::Access => "Rules for",
        Section::Budget => "Budget",
        Section::LegacyKeys | Section::LegacyCustomApis => "Legacy key",
    }
}
