//! The audit line for a change.

use std::time::SystemTime;

use serde::Serialize;

use crate::model::Name;

const MOST_NAMED: usize = 100;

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

    pub(crate) fn in_environment(self, team: &Name, environment: &Name, version: u32) -> Self {
        Self { team: Some(team.clone()), environment: Some(environment.clone()), version: Some(version), ..self }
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
