//! From a version's settings to the editor's fields. `entered.rs` goes the other way.

use crate::{
    admin::ui::fields::Fields,
    model::Checkout,
    settings::{AccessEntry, Budget, Form, Integrations, Network, Repositories, Section, SpaceKey, VariableForm},
};

/// The name of each field starts with the key of its section. Each needs a control in `sections.rs`, because a browser
/// sends only those, and a save would reset the others.
pub(super) fn fields_of(settings: &Form) -> Fields {
    let mut fields = Fields::default();
    for &section in Section::ALL {
        add_section(&mut fields, section, settings);
    }
    fields
}

fn add_section(fields: &mut Fields, section: Section, settings: &Form) {
    let key = section.word();
    match section {
        Section::Repositories => {
            for (index, Checkout { name, branch }) in settings.repositories.iter().enumerate() {
                add_row(fields, key, index, &[("name", &name.to_string()), ("branch", &joined(branch, ""))]);
            }
        }
        Section::Variables => {
            for (index, (name, variable)) in settings.variables.iter().enumerate() {
                match variable {
                    VariableForm::Plain(text) => add_row(fields, key, index, &[("name", name), ("value", text)]),
                    VariableForm::Table(hidden) => {
                        let kept = format!("••••{}", joined(&hidden.last_four, ""));
                        add_row(fields, key, index, &[("name", name), ("hidden", "on"), ("kept", &kept)]);
                    }
                }
            }
        }
        Section::SecretFiles => {
            for (index, (path, file)) in settings.secret_files.iter().enumerate() {
                add_row(fields, key, index, &[("path", path), ("kept", &format!("{} bytes", joined(file.bytes, "")))]);
            }
        }
        Section::SetupScript => fields.add(key, joined(&settings.setup_script, "")),
        Section::AiProfile => fields.add(key, settings.ai_profile.to_string()),
        Section::Integrations => match &settings.integrations {
            Integrations::All => fields.tick("integrations.all", true),
            Integrations::Only(names) => fields.add_each("integrations.only", names),
        },
        Section::SpaceKey => {
            let SpaceKey { enabled, scopes } = &settings.space_key;
            fields.tick("space_key.enabled", *enabled);
            fields.add_each("space_key.scopes", scopes);
        }
        Section::SafeForThirdParties => fields.tick(key, settings.safe_for_third_parties),
        Section::AutoUpgrade => fields.tick(key, settings.auto_upgrade),
        Section::UsableBy => {
            fields.tick("usable_by.chosen", settings.usable_by.is_some());
            fields.add("usable_by.names", joined(settings.usable_by.iter().flatten(), ", "));
        }
        Section::Network => {
            let Network { allow, passthrough, own_keys, enforce, unlisted } = &settings.network;
            fields.tick("network.restricted", allow.is_some());
            fields.add("network.allow", joined(allow.iter().flatten(), "\n"));
            fields.add("network.passthrough", joined(passthrough, "\n"));
            fields.add("network.own_keys", joined(own_keys, ""));
            fields.tick("network.log_only", !enforce);
            fields.add("network.unlisted", unlisted.word());
        }
        Section::Access => {
            for (index, (governed, entry)) in settings.access.iter().enumerate() {
                add_access_entry(fields, index, governed, &entry.clone().into());
            }
        }
        Section::Budget => add_budget(fields, settings.budget),
        Section::LegacyKeys => fields.add_each(key, settings.legacy_keys.keys()),
        Section::LegacyCustomApis => fields.add_each(key, settings.legacy_custom_apis.keys()),
    }
}

fn add_access_entry(fields: &mut Fields, index: usize, governed: &str, entry: &AccessEntry) {
    let AccessEntry { default, repositories, allow: _, ask: _, deny: _ } = entry;
    let listed = if *repositories == Some(Repositories::Listed) { "on" } else { "" };
    add_row(fields, "access", index, &[("key", governed), ("default", default.word()), ("listed", listed)]);
    let rules = entry.lists().into_iter().flat_map(|(effect, rules)| rules.iter().map(move |rule| (effect, rule)));
    for (number, (effect, rule)) in rules.enumerate() {
        add_row(fields, &format!("access.{index}.rules"), number, &[("effect", effect), ("rule", &rule.to_string())]);
    }
}

pub(in crate::admin::ui) fn add_budget(fields: &mut Fields, budget: Option<Budget>) {
    fields.add("budget.usd", joined(budget.and_then(|budget| Some(budget.usd?.exact())), ""));
    fields.add("budget.tokens", joined(budget.and_then(|budget| budget.tokens), ""));
    fields.add("budget.per", budget.map_or("month", |budget| budget.per.word()));
}

fn add_row(fields: &mut Fields, list: &str, index: usize, cells: &[(&str, &str)]) {
    for (key, value) in cells {
        fields.add(format!("{list}.{index}.{key}"), *value);
    }
}

fn joined(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
