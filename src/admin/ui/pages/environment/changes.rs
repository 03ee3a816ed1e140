//! What differs between two versions, for a person.

use maud::{Markup, html};

use crate::{
    admin::{
        ui::widgets::{Tone, badge, code, count, empty},
        views::VersionMove,
    },
    describe::changes::ChangeLine,
    model::printable,
    settings::{Applies, Difference, Section},
};

pub(super) fn list(changes: &[Difference]) -> Markup {
    // A change that applies both ways is listed twice, one after the other.
    let grouped = changes.chunk_by(|a, b| a.section == b.section && a.name == b.name);
    html! {
        @if changes.is_empty() { (empty("No changes", "The settings are the same.")) }
        ul.items.changes { @for same in grouped { li {
            div {
                p { strong { (title(same[0].section)) } " " (code(same[0].name.as_deref().unwrap_or_default())) }
                @for line in same[0].lines() { @match line {
                    ChangeLine::Removed(text) => code.removed { "− " (printable(&text)) },
                    ChangeLine::Added(text) => code.added { "+ " (printable(&text)) },
                    ChangeLine::Remark(text) => p { (text) },
                } }
            }
            @if same[0].widens { (badge(Tone::Warn, "widens access")) }
            @for change in same {
                @if change.applies == Applies::Live { (badge(Tone::Info, "live")) } @else { (badge(Tone::Plain, "new spaces")) }
            }
        } } }
    }
}

/// What changes for the spaces on each version. `url` is the environment's.
pub(super) fn by_version<'a>(url: &str, moves: impl IntoIterator<Item = &'a VersionMove>) -> Markup {
    html! { @for VersionMove { from, spaces, changes } in moves {
        section.panel {
            header { h2 { "For " (count(*spaces, "space")) " on v" (from) } }
            @if let Some(changes) = changes { (list(changes)) } @else {
                p.body { a href={ (url) "/versions/" (from) } { "Compare v" (from) " with the current version" } }
            }
        }
    } }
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
