//! What a call to a model shows of its cost before it is sent.

use std::{ops::Range, sync::Arc};

use serde::de::IgnoredAny;

use super::Terms;
use crate::{
    policy::{json, models::Models},
    services::{Api, Conventions},
};

/// No vendor takes a higher `n`.
const MOST_ANSWERS: u64 = 128;
/// The members that continue from input which the vendor holds.
const HELD_INPUT: [&str; 6] = [
    "previous_response_id",
    "previous_interaction_id",
    "conversation",
    "cachedContent",
    "thread",
    "continuation_token",
];
const LARGEST_TERM: usize = 200;
pub(super) const IN_BACKGROUND: &str = "a background job's usage does not come with its reply. Leave out `background`";

#[derive(Clone, Debug)]
pub(crate) struct ModelCall {
    pub(crate) api: Api,
    /// Those of whoever bills the call.
    pub(crate) conventions: Arc<Conventions>,
    /// The main one first. It is empty where the vendor picks that.
    pub(crate) models: Vec<String>,
    /// The model that a hosted tool would make images with.
    pub(crate) image_model: Option<String>,
    pub(crate) request_bytes: usize,
    /// The most tokens in one answer, if the call says.
    pub(crate) output_cap: Option<u64>,
    /// How many prompts it has, and how many answers to all of them.
    pub(crate) prompts: u64,
    pub(crate) answers: u64,
    pub(crate) is_streamed: bool,
    pub(super) is_in_background: bool,
    pub(crate) may_write_cache: bool,
    pub(crate) has_held_input: bool,
    pub(crate) terms: Terms,
    /// The edit to the body that makes its stream end with the usage.
    pub(crate) usage_request: Option<(Range<usize>, String)>,
    /// No budget can admit such a call. Without one, it is metered as well as it can be.
    pub(crate) is_unreadable: bool,
}

impl ModelCall {
    pub(crate) fn new(api: Api, conventions: Arc<Conventions>) -> Self {
        Self {
            api,
            conventions,
            models: Vec::new(),
            image_model: None,
            request_bytes: 0,
            output_cap: None,
            prompts: 1,
            answers: 1,
            is_streamed: false,
            is_in_background: false,
            may_write_cache: false,
            has_held_input: false,
            terms: Terms::default(),
            usage_request: None,
            is_unreadable: false,
        }
    }

    /// `body` is `None` if it cannot be read.
    pub(crate) fn with_body(mut self, models: &Models, body: Option<&json::Object<'_>>) -> Self {
        let empty = json::Object::default();
        let object = body.unwrap_or(&empty);
        let text = object.text();
        self.image_model.clone_from(&models.image_model);
        self.request_bytes = text.len();
        self.models = models.names_with_main_first();
        let marks_cache = |at: usize| text[at..].starts_with(b"cache_control") || text[at..].starts_with(b"cachePoint");
        self.may_write_cache = memchr::memmem::find_iter(text, b"cache").any(marks_cache);
        // A model that is invoked directly may take a body of any kind.
        self.is_unreadable =
            body.is_none() || (models.is_json || self.api != Api::Invoke) && self.read_options(object).is_none();
        self
    }

    /// Why no budget can admit the call.
    pub(crate) fn why_unbounded(&self) -> Option<&'static str> {
        if self.is_in_background {
            return Some(IN_BACKGROUND);
        }
        self.is_unreadable.then_some(
            "the gateway cannot read its body. Send uncompressed JSON with each key once, within limits.buffered_body",
        )
    }

    /// A member counts in any spelling that a server might take, and if it is repeated, at its dearest.
    fn read_options(&mut self, body: &json::Object<'_>) -> Option<()> {
        let (mut caps, api) = (Caps::default(), self.api);
        body.each_member(|key, value| {
            let is = |name: &str| json::may_mean(key, name);
            caps.note(api, key, value);
            if value == b"null" {
                return;
            }
            if let Some(term) = Terms::named_by(key).filter(|_| value.len() <= LARGEST_TERM) {
                self.terms.set_from(term, &serde_json::from_slice(value).unwrap_or_default());
            } else if is("background") && matches!(api, Api::Responses | Api::ResponsesSocket | Api::Interaction) {
                self.is_in_background |= value != b"false";
            } else if HELD_INPUT.into_iter().any(is) {
                self.has_held_input = true;
            } else if is("prompt") && api == Api::Chat || api == Api::Embeddings && (is("input") || is("requests")) {
                self.prompts = self.prompts.max(prompts_in(value));
            } else if key == "stream" && matches!(api, Api::Messages | Api::Responses | Api::Interaction) {
                self.is_streamed |= value == b"true";
            }
        })?;
        self.output_cap = if api == Api::Embeddings { Some(0) } else { caps.largest.filter(|_| !caps.is_open) };
        self.answers = caps.answers.clamp(1, MOST_ANSWERS).saturating_mul(self.prompts);
        if api == Api::Chat {
            // The body is edited for this, so no server may read these two in another way.
            let [stream, options] = body.members(["stream", "stream_options"])?;
            self.is_streamed = stream.is_some_and(|value| value == b"true");
            // A service that reports its cost does so unasked, in a chunk that is the client's too.
            if self.is_streamed && !self.conventions.reports_cost {
                self.usage_request = usage_request(body, options)?;
            }
        }
        Some(())
    }
}

/// A list of numbers is one prompt, in tokens.
fn prompts_in(value: &[u8]) -> u64 {
    let Some(items) = value.strip_prefix(b"[") else { return 1 };
    if items.trim_ascii_start().first().is_some_and(u8::is_ascii_digit) {
        return 1;
    }
    serde_json::from_slice::<Vec<IgnoredAny>>(value).map_or(1, |list| list.len() as u64)
}

#[derive(Default)]
struct Caps {
    largest: Option<u64>,
    /// Whether a cap is written so that a server may pass over it.
    is_open: bool,
    has_holder: bool,
    answers: u64,
}

impl Caps {
    /// Only an API's own keys count, because a server may ignore another's and so run without a cap.
    fn note(&mut self, api: Api, key: &str, value: &[u8]) {
        let (holders, caps, counts): (&[_], &[_], &[_]) = match api {
            Api::Messages | Api::Invoke => (&[], &["max_tokens"], &[]),
            Api::Chat => (&[], &["max_tokens", "max_completion_tokens"], &["n", "best_of"]),
            Api::Responses | Api::ResponsesSocket => (&[], &["max_output_tokens"], &[]),
            Api::Generate | Api::Interaction => (
                &["generationConfig", "generation_config"],
                &["maxOutputTokens", "max_output_tokens"],
                &["candidateCount"],
            ),
            Api::Converse => (&["inferenceConfig"], &["maxTokens"], &[]),
            Api::Embeddings => return,
        };
        let mut note = |key: &str, value: &[u8]| {
            let number = || serde_json::from_slice::<u64>(value).ok();
            if caps.iter().any(|cap| json::may_mean(key, cap)) {
                let cap = number().filter(|cap| *cap > 0 && caps.contains(&key));
                self.largest = self.largest.max(cap);
                self.is_open |= cap.is_none();
            } else if counts.iter().any(|count| json::may_mean(key, count)) && value != b"null" {
                self.answers = self.answers.max(number().unwrap_or(MOST_ANSWERS));
            }
        };
        if holders.is_empty() {
            note(key, value);
        } else if holders.iter().any(|holder| json::may_mean(key, holder)) {
            json::each_member(value, note);
            // A server may pass over another spelling, or take only one of two.
            self.is_open |= self.has_holder || !holders.contains(&key);
            self.has_holder = true;
        }
    }
}

/// The edit that sets `stream_options.include_usage`, unless it is set. The outer `None` is a body that cannot be read.
fn usage_request(body: &json::Object<'_>, options: Option<&[u8]>) -> Option<Option<(Range<usize>, String)>> {
    let mut members = vec![r#""include_usage":true"#.to_owned()];
    if let Some(options) = options {
        if json::members(options, ["include_usage"])?[0].is_some_and(|value| value == b"true") {
            return Some(None);
        }
        json::each_member(options, |key, value| {
            if key != "include_usage" {
                members.push(format!("{}:{}", serde_json::Value::from(key), String::from_utf8_lossy(value)));
            }
        })?;
    }
    let (object, mut written) = (format!("{{{}}}", members.join(",")), None);
    body.each_member(|key, value| written = written.or((key == "stream_options").then_some(value)))?;
    Some(Some(match written {
        Some(old) => (json::place_in(body.text(), old), object),
        None => {
            let end = body.text().trim_ascii_end().len() - 1;
            (end..end, format!(r#","stream_options":{object}"#))
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_counts_only_where_every_server_would_find_it() {
        for (api, body, cap) in [
            (Api::Converse, r#"{"inferenceConfig": {"maxTokens": 9}}"#, Some(9)),
            (Api::Converse, r#"{"_inferenceConfig": {"maxTokens": 9}}"#, None),
            (Api::Converse, r#"{"inferenceConfig": {"maxTokens": 9}, "inferenceConfig": null}"#, None),
            (Api::Generate, r#"{"generation_config": {"max_output_tokens": 9}}"#, Some(9)),
            (Api::Generate, r#"{"generationConfig": {"maxOutputTokens": 9}, "generation_config": {}}"#, None),
            (Api::Generate, r#"{"generationConfig": {"MaxOutputTokens": 9}}"#, None),
            (Api::Messages, r#"{"max_tokens": 9, "max_tokens": 99}"#, Some(99)),
            (Api::Messages, r#"{"max_tokens": 9, "Max_Tokens": 99}"#, None),
        ] {
            let object = json::Object::new(body.as_bytes());
            let call =
                ModelCall::new(api, Arc::default()).with_body(&Models::default().with_json(&object), Some(&object));
            assert_eq!(call.output_cap, cap, "{body}");
        }
    }
}
