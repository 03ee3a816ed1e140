//! What differs between two versions, with no secret in it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Edits, Form, Section, Settings};
use crate::model::VariableName;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct Difference {
    /// A key of the settings.
    pub(crate) section: Section,
    pub(crate) applies: Applies,
    /// The entry, in a section that has entries. A new order of the repositories has none.
    pub(crate) name: Option<String>,
    pub(crate) change: Edit,
    /// As a reply would show it, so `from` and `to` can look alike when a secret changed.
    pub(crate) from: Value,
    pub(crate) to: Value,
    /// Whether it could let a space, or a member, do or spend more than before.
    pub(crate) widens: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Applies {
    Live,
    NewSpaces,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    Added,
    Removed,
    Changed,
}

impl Section {
    fn applies(self) -> &'static [Applies] {
        match self {
            // Read access follows an upgrade, and cloning does not.
            Self::Repositories => &[Applies::Live, Applies::NewSpaces],
            Self::SetupScript | Self::UsableBy => &[Applies::NewSpaces],
            Self::Variables | Self::SecretFiles | Self::AiProfile | Self::Integrations | Self::SpaceKey => {
                &[Applies::Live]
            }
            Self::SafeForThirdParties | Self::AutoUpgrade | Self::Network | Self::Access => &[Applies::Live],
            Self::Budget | Self::LegacyKeys | Self::LegacyCustomApis => &[Applies::Live],
        }
    }
}

impl Settings {
    /// A side does not show the value of a variable that is in its list in `hidden`.
    pub(crate) fn differences(&self, newer: &Self, hidden: [&[VariableName]; 2]) -> Vec<Difference> {
        let [old, new] = [self, newer].map(|settings| sections(&Form::revealing(settings)));
        let shown_old = sections(&Form::redacted(&self.hiding(hidden[0])));
        let shown_new = sections(&Form::redacted(&newer.hiding(hidden[1])));
        let mut differences = Vec::new();
        let mut add = |section: Section, name: Option<&String>, change, from: &Value, to: &Value| {
            differences.extend(section.applies().iter().map(|&applies| Difference {
                section,
                applies,
                name: name.cloned(),
                change,
                from: from.clone(),
                to: to.clone(),
                widens: self.is_widened_by(newer, section, name.map_or("", |name| name)),
            }));
        };
        for section in Section::ALL.iter().copied().filter(|section| old[section.word()] != new[section.word()]) {
            let key = section.word();
            let mut names = vec![None];
            if old[key].is_object() && section != Section::Budget {
                names = BTreeSet::from_iter(keys(&old[key]).chain(keys(&new[key])).map(Some)).into_iter().collect();
            }
            if section == Section::Repositories {
                names.sort_by_key(|name| newer.repository_names().iter().position(|own| Some(own) == *name));
            }
            for name in names {
                let pick = |all: &Value| name.map_or(&all[key], |name| &all[key][name]).clone();
                let change = match (pick(&old), pick(&new)) {
                    (old, new) if old == new => continue,
                    (Value::Null, _) => Edit::Added,
                    (_, Value::Null) => Edit::Removed,
                    _ => Edit::Changed,
                };
                add(section, name, change, &pick(&shown_old), &pick(&shown_new));
            }
        }
        // The first repository is the space's home, so the order matters. New ones are expected at the end.
        let [old_order, new_order] = [self, newer].map(Self::repository_names);
        if !new_order
            .starts_with(&old_order.iter().filter(|name| new_order.contains(name)).cloned().collect::<Vec<_>>())
        {
            add(Section::Repositories, None, Edit::Changed, &json!(old_order), &json!(new_order));
        }
        differences.sort_by_key(|difference| difference.section.word());
        differences
    }

    fn repository_names(&self) -> Vec<String> {
        self.repositories.iter().map(|checkout| checkout.name.to_string()).collect()
    }

    /// The keys that differ, with commas between.
    pub(crate) fn sections_changed(&self, newer: &Self) -> String {
        let Edits(sections) = Form::revealing(newer).edits_since(&Form::revealing(self));
        sections.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
    }
}

/// The form, with its list of repositories as entries by name.
fn sections(form: &Form) -> Value {
    let mut sections = json!(form);
    let list = sections["repositories"].as_array().into_iter().flatten();
    let entries = list.map(|checkout| (checkout["name"].as_str().unwrap_or_default().to_owned(), checkout.clone()));
    sections["repositories"] = Value::Object(entries.collect());
    sections
}

fn keys(table: &Value) -> impl Iterator<Item = &String> {
    table.as_object().into_iter().flat_map(|entries| entries.keys())
}
