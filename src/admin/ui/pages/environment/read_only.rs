//! A version's settings, for those who cannot edit them.

use maud::{Markup, html};

use crate::{
    admin::ui::widgets::{budget_words, code, codes, facts, output, panel, quiet},
    describe::changes::entry_lines,
    settings::{AiProfile, Form, Integrations, Network, Section, Unlisted, VariableForm},
};

const PANELS: [(&str, &str); 3] =
    [("repositories", "Workspace"), ("integrations", "AI and integrations"), ("access", "Access")];

pub(super) const NONE_WHILE_SAFE: &str = "None, because this environment is safe for third parties.";

pub(super) fn settings(settings: &Form) -> Markup {
    html! { .stack { @for (id, title) in PANELS {
        @let sections = Section::ALL.iter().filter(|section| panel_of(**section) == id);
        @let body = facts(sections.flat_map(|section| rows(*section, settings)));
        div id={ "section-" (id) } { (panel(title, "", html! { .body { (body) } })) }
    } } }
}

fn panel_of(section: Section) -> &'static str {
    match section {
        Section::Repositories | Section::Variables | Section::SecretFiles | Section::SetupScript => "repositories",
        Section::AiProfile | Section::Integrations | Section::SpaceKey | Section::Budget => "integrations",
        Section::LegacyKeys | Section::LegacyCustomApis => "integrations",
        Section::SafeForThirdParties | Section::AutoUpgrade | Section::UsableBy => "access",
        Section::Network | Section::Access => "access",
    }
}

/// A row with no content is left out.
fn rows(section: Section, settings: &Form) -> Vec<(&'static str, Markup)> {
    let words = |text: &str| html! { (text) };
    let switch = |is_on| words(if is_on { "on" } else { "off" });
    let if_any = |names: Vec<&String>| if names.is_empty() { words("") } else { codes(names) };
    vec![match section {
        Section::Repositories => {
            let branch = |name: Option<_>| name.map_or("default branch".to_owned(), |name| format!("branch {name}"));
            ("Repositories", each(settings.repositories.iter().map(|one| (&one.name, branch(one.branch.as_ref())))))
        }
        Section::Variables => ("Variables", each(settings.variables.iter().map(|(name, form)| (name, variable(form))))),
        Section::SecretFiles => {
            let sizes = settings.secret_files.iter().map(|(path, file)| (path, file.bytes.unwrap_or_default()));
            ("Secret files", each(sizes.map(|(path, bytes)| (path, format!("{bytes} bytes")))))
        }
        Section::SetupScript => {
            let script = settings.setup_script.as_ref();
            ("Setup script", script.map_or(quiet("None"), |script| output("Setup script", script)))
        }
        Section::AiProfile => match &settings.ai_profile {
            AiProfile::TeamDefault => ("AI profile", words("Team default")),
            AiProfile::None => ("AI profile", words("None")),
            AiProfile::Named(name) => ("AI profile", words(name)),
        },
        Section::Integrations if settings.safe_for_third_parties => ("Integrations", words(NONE_WHILE_SAFE)),
        Section::SpaceKey if settings.safe_for_third_parties => ("Space key", words(NONE_WHILE_SAFE)),
        Section::Integrations => match &settings.integrations {
            Integrations::All => ("Integrations", words("Every connected integration")),
            Integrations::Only(names) => ("Integrations", codes(names)),
        },
        Section::SpaceKey if settings.space_key.enabled => ("Space key", codes(&settings.space_key.scopes)),
        Section::SpaceKey => ("Space key", switch(false)),
        Section::SafeForThirdParties => ("Safe for third parties", switch(settings.safe_for_third_parties)),
        Section::AutoUpgrade => ("Apply changes to running spaces", switch(settings.auto_upgrade)),
        Section::UsableBy => {
            let all = words("All, while this is the default environment");
            ("Members who may make spaces", settings.usable_by.as_ref().map_or(all, codes))
        }
        Section::Network => return network(&settings.network),
        Section::Access => ("Rules", rules(settings)),
        Section::Budget => ("Budget", words(&settings.budget.map_or("none".to_owned(), budget_words))),
        Section::LegacyKeys => ("Legacy keys", if_any(settings.legacy_keys.keys().collect())),
        Section::LegacyCustomApis => ("Legacy custom APIs", if_any(settings.legacy_custom_apis.keys().collect())),
    }]
}

fn variable(form: &VariableForm) -> String {
    match form {
        VariableForm::Plain(text) => text.clone(),
        VariableForm::Table(hidden) => format!("••••{} (hidden)", hidden.last_four.as_deref().unwrap_or_default()),
    }
}

fn network(Network { allow, passthrough, own_keys, enforce, unlisted }: &Network) -> Vec<(&'static str, Markup)> {
    let others = match (enforce, unlisted) {
        (false, _) => "are only logged",
        (true, Unlisted::Ask) => "need approval",
        (true, Unlisted::Refuse) => "are refused",
    };
    let hosts = match allow {
        Some(hosts) => html! { (codes(hosts)) p.quiet { "Others " (others) "." } },
        None => html! { "The whole public internet" },
    };
    let own_keys = own_keys.map_or("refuse under listed hosts, and where a service has rules", |set| set.word());
    vec![("Hosts", hosts), ("Never decrypted", codes(passthrough)), ("The space's own keys", html! { (own_keys) })]
}

fn each(rows: impl Iterator<Item = (impl std::fmt::Display, String)>) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! { @if rows.is_empty() { (quiet("None")) } @for (name, value) in rows { p { (codes([name])) (code(&value)) } } }
}

fn rules(settings: &Form) -> Markup {
    html! {
        @if settings.access.is_empty() { (quiet("None")) }
        @for (key, entry) in &settings.access {
            p { (code(key)) } (output(&format!("Rules for {key}"), &entry_lines(&entry.clone().into()).join("\n")))
        }
    }
}
