//! The audit line for a change.

use std::time::SystemTime;

use serde::Serialize;

use crate::model::Name;

const MOST_NAMED: usize = 100;

/// A filter's value as lines have it. People also type a reason or an event as a page shows it, such as "rule refused".
pub(crate) fn searchable_word(field: &str, typed: &str) -> String {
    let word = typed.trim().to_lowercase();
    match (field, word.split_once(' ')) {
        ("event", _) if word == "sign-in" => "dashboard.signed_in".to_owned(),
        ("event", Some(_)) => {
            let word = word.replace(' ', "_");
            // An event is a subject, a dot and what happened to it. These subjects have two words.
            let subject = ["ai_profile", "legacy_key", "space_keys", "space_key"]
                .into_iter()
                .find(|subject| word.starts_with(subject));
            let (start, rest) = word.split_at(subject.map_or(0, str::len));
            format!("{start}{}", rest.replacen('_', ".", 1))
        }
        ("reason", _) => word.replace(' ', "_"),
        _ => word,
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Event {
    time: String,
    event: &'static str,
    actor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    filed_as: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    space: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    spaces: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<String>,
}

impl Event {
    pub(crate) fn new(event: &'static str, actor: &str) -> Self {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        Self { time, event, actor: actor.to_owned(), ..Self::default() }
    }

    pub(crate) fn in_environment(self, team: &Name, environment: &Name, filed_as: &Name, version: u32) -> Self {
        let filed_as = (filed_as != environment).then(|| filed_as.clone());
        Self { environment: Some(environment.clone()), filed_as, version: Some(version), ..self.in_team(team) }
    }

    pub(crate) fn in_team(self, team: &Name) -> Self {
        Self { team: Some(team.clone()), ..self }
    }

    pub(crate) fn with_detail(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    pub(crate) fn with_count(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    pub(crate) fn of_space(&mut self, name: &Name) -> &mut Self {
        self.space = Some(name.clone());
        self
    }

    pub(crate) fn of_spaces<'a>(&mut self, names: impl ExactSizeIterator<Item = &'a Name>) {
        self.count = Some(names.len());
        self.spaces = names.take(MOST_NAMED).cloned().collect();
    }
}

/// As much of a long list of spaces as an event says.
#[derive(Default)]
pub(crate) struct SpaceTally {
    count: usize,
    first: Vec<Name>,
}

impl SpaceTally {
    pub(crate) fn add(&mut self, name: &Name) {
        self.count += 1;
        if self.first.len() < MOST_NAMED {
            self.first.push(name.clone());
        }
    }

    /// `None` if there are no spaces.
    pub(crate) fn into_event(self, kind: &'static str, actor: &str) -> Option<Event> {
        (self.count > 0).then(|| Event { spaces: self.first, ..Event::new(kind, actor).with_count(self.count) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_found_by_the_words_that_show_it() {
        for event in
            ["key.rotated", "environment.made_default", "ai_profile.created", "space_keys.issued", "space_key.revoked"]
        {
            assert_eq!(searchable_word("event", &event.replace(['.', '_'], " ").to_uppercase()), event);
            assert_eq!(searchable_word("event", event), event);
        }
    }
}
