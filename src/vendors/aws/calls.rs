//! Which protocols each AWS service speaks, and which of its calls only read, as `calls.txt` lists them.

use std::{collections::HashMap, sync::LazyLock};

use crate::model::Rule;

/// All the APIs that share one signing name.
#[derive(Default)]
pub(super) struct Api {
    pub(super) iam_name: &'static str,
    protocols: Vec<&'static str>,
    pub(super) reading_actions: Vec<&'static str>,
    pub(super) reading_posts: Vec<Rule>,
    /// The routes that write, although they are GETs or look like `reading_posts`.
    pub(super) hidden_writes: Vec<Rule>,
}

impl Api {
    /// `protocol` is `json`, `form`, `cbor` or `rest`.
    pub(super) fn speaks(&self, protocol: &str) -> bool {
        self.protocols.contains(&protocol)
    }

    pub(super) fn has_actions(&self) -> bool {
        self.protocols != ["rest"]
    }
}

/// By signing name, in lower case.
pub(super) fn apis() -> &'static HashMap<&'static str, Api> {
    static APIS: LazyLock<HashMap<&str, Api>> =
        LazyLock::new(|| include_str!("calls.txt").split("\n[").skip(1).map(api).collect());
    &APIS
}

fn api(section: &'static str) -> (&'static str, Api) {
    let (header, lines) = section.split_once(']').expect("tests cover the list");
    let mut words = header.split(' ');
    let (name, iam_name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut api = Api { iam_name, protocols: words.collect(), ..Api::default() };
    let rule = |route: &str| route.parse().expect("tests cover the list");
    for line in lines.lines().filter(|line| !line.is_empty()) {
        match line.split_at(1) {
            ("+", route) => api.reading_posts.push(rule(route)),
            ("-", route) => api.hidden_writes.push(rule(route)),
            _ => api.reading_actions.extend(line.split(' ')),
        }
    }
    (name, api)
}
