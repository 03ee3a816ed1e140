//! The AI models that a call names, in its path, its query, its body or a WebSocket's message.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

use super::{form, json};
use crate::services::model_names::{self, HOLDERS, IMAGE_TOOL, LONGEST_NAME, STORED_CONFIGURATIONS};

const MOST_MODELS: usize = 32;
const DEEPEST_HOLDER: usize = 6;

#[derive(Clone, Default)]
pub(crate) struct Models {
    pub(super) names: BTreeSet<String>,
    /// The model that runs the call, if it names more than helpers.
    main: Option<String>,
    /// Where the route takes its main model, beside `model`. Elsewhere a server ignores these members.
    other_main: &'static [&'static str],
    /// Whether the call lets the vendor pick one.
    pub(super) is_open: bool,
    pub(super) has_default_image_tool: bool,
    pub(super) image_model: Option<String>,
    /// Whether the body is one JSON object, so that all of it has been looked at.
    pub(super) is_json: bool,
}

impl Models {
    /// What the URL names.
    pub(crate) fn in_url(path: &str, query: Option<&str>) -> Self {
        let mut models = Self { other_main: model_names::other_main_members(path), ..Self::default() };
        let mut segments =
            path.split('/').skip_while(|segment| !matches!(*segment, "model" | "models" | "tunedModels"));
        if let (Some(collection), Some(name)) = (segments.next(), segments.next()) {
            let name = percent_decode_str(name).decode_utf8_lossy();
            match (collection, name.rsplit_once(':')) {
                ("models", Some((name, _))) => models.add_main(name),
                ("tunedModels", Some((name, _))) => models.add_main(&format!("tunedModels/{name}")),
                _ => models.add_main(&name),
            }
        }
        for (key, value) in form::pairs(query.unwrap_or_default().as_bytes()) {
            // Some front ends can take a body from a parameter that begins with `$`.
            models.is_open |= key.starts_with('$') && key != "$alt";
            if key.contains("model") {
                models.add(&value);
            }
        }
        models
    }

    pub(crate) fn with_json(mut self, body: &json::Object<'_>) -> Self {
        self.is_json = self.add_members(body, 0, true).is_some();
        self
    }

    fn add_members(&mut self, object: &json::Object<'_>, depth: usize, is_main: bool) -> Option<()> {
        let mut is_image_tool = false;
        let walked = object.each_member(|key, value| {
            let folded = if key.is_ascii() { key.to_ascii_lowercase() } else { key.to_uppercase().to_lowercase() };
            if folded.ends_with("model") || folded.ends_with("models") {
                self.add_value(value, is_main && (key == "model" || self.other_main.contains(&key)));
            } else if depth > 0
                && json::may_mean(key, "type")
                && value.len() < 128
                && json::string(value).is_some_and(|kind| kind == IMAGE_TOOL.0)
            {
                is_image_tool = true;
            } else if depth == 0 && STORED_CONFIGURATIONS.contains(&&*folded)
                || json::may_mean(key, "fallbacks") && value.starts_with(b"\"")
            {
                self.is_open = true;
            } else if HOLDERS.iter().any(|holder| json::may_mean(key, holder)) {
                let is_main = is_main && self.other_main.contains(&key);
                self.is_open |= depth == DEEPEST_HOLDER;
                if depth < DEEPEST_HOLDER {
                    json::each_item_or_itself(value, |text| {
                        self.add_members(&json::Object::unshared(text), depth + 1, is_main);
                    });
                }
            }
        });
        if is_image_tool {
            let model = object.members(["model"]).and_then(|[model]| model);
            self.has_default_image_tool |= model.is_none();
            let name = model.and_then(json::string).filter(|name| self.names.contains(name));
            self.image_model = name.or(Some(IMAGE_TOOL.1.to_owned()));
        }
        walked
    }

    fn add_value(&mut self, value: &[u8], is_main: bool) {
        json::each_item_or_itself(value, |value| match json::string(value) {
            Some(name) if is_main => self.add_main(&name),
            Some(name) => self.add(&name),
            None => self.is_open |= is_main || value != b"null",
        });
    }

    pub(super) fn add_main(&mut self, name: &str) {
        self.add(name);
        let name = name.strip_prefix("models/").unwrap_or(name);
        if self.main.is_none() {
            self.main = self.names.get(name).cloned();
        }
    }

    fn add(&mut self, name: &str) {
        let is_name = (1..=LONGEST_NAME).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',');
        if is_name && self.names.len() < MOST_MODELS {
            self.names.insert(name.strip_prefix("models/").unwrap_or(name).to_owned());
        } else {
            self.is_open = true;
        }
    }

    pub(crate) fn has_main(&self) -> bool {
        self.main.is_some()
    }

    /// The main one first, which is empty if none is named.
    pub(crate) fn names_with_main_first(&self) -> Vec<String> {
        let others = self.names.iter().filter(|name| Some(*name) != self.main.as_ref()).cloned();
        [self.main.clone().unwrap_or_default()].into_iter().chain(others).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && !self.is_open
    }
}
