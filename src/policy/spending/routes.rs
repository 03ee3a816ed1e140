//! Which of a service's routes are free, which are metered, and which spend without saying how much.

use std::sync::Arc;

use http::header::UPGRADE;
use serde::Deserialize;

use super::{ModelCall, Terms, call::IN_BACKGROUND};
use crate::{
    policy::{
        Content, RequestView, VendorRules,
        access::{CertainPath, PossiblePaths, RequestLine},
        json,
        overrides::{self, Override},
    },
    services::{Api, Conventions, Service, terms::Term},
};

#[derive(Clone, Debug)]
pub(crate) enum Spending {
    Free,
    /// The call may be metered, and its body must be read first.
    Unread,
    Metered(Arc<ModelCall>),
    /// Each call in the WebSocket is metered, and starts from this one.
    MeteredSocket(Arc<ModelCall>),
    /// The call may spend, and its reply will not say how much. The text says why, and what to do.
    Uncounted(&'static str),
}

const OTHER_ROUTE: &str =
    "its replies do not report their tokens. Use the vendor's calls for messages, completions, responses or embeddings";

pub(in crate::policy) fn of(
    service: &Service,
    rules: &dyn VendorRules,
    has_budget: bool,
    view: &RequestView<'_>,
) -> Spending {
    let Some(conventions) = rules.metering_at(service, view).filter(|it| !it.metered.is_empty()) else {
        return Spending::Free;
    };
    if conventions.is_guess && !has_budget {
        return Spending::Free;
    }
    let (line, is_socket) = (rules.request_line(view), view.headers.contains_key(UPGRADE));
    let possible = (!conventions.spends_only_at.is_empty()).then(|| PossiblePaths::of(None, &line.path, &[]));
    if possible.as_ref().is_some_and(|possible| !possible.may_be_any_of(&conventions.spends_only_at)) {
        return Spending::Free;
    }
    if overrides::in_head(view, Some(service)) == Override::Named || view.is_read_with_body {
        return Spending::Uncounted(OTHER_ROUTE);
    }
    if !is_socket && (line.is_safe() || line.method == "DELETE") {
        return Spending::Free;
    }
    let path = CertainPath::of(&line);
    if path.is_any_of(&conventions.uncounted) {
        return Spending::Uncounted(OTHER_ROUTE);
    }
    if has_budget && path.is_any_of(&conventions.takes_events) {
        return match view.content {
            Content::Unread => Spending::Unread,
            _ if only_interrupts(view) => Spending::Free,
            _ => Spending::Uncounted(OTHER_ROUTE),
        };
    }
    if path.is_any_of(&conventions.may_run_no_model) {
        match view.content {
            Content::Unread if !view.media_type().starts_with("multipart/") => return Spending::Unread,
            _ if !may_run_a_model(view) => return Spending::Free,
            _ => {}
        }
    }
    match conventions.metered.iter().find(|(_, routes)| path.is_any_of(routes)).map(|(api, _)| *api) {
        None if !is_socket && is_free(conventions, &path) => Spending::Free,
        None if !is_socket && rules.is_free_call(conventions, view) => Spending::Free,
        None => Spending::Uncounted(OTHER_ROUTE),
        Some(Api::ResponsesSocket) => {
            Spending::MeteredSocket(from_head(Api::ResponsesSocket, conventions, &line, view).into())
        }
        Some(_) if matches!(view.content, Content::Unread) => Spending::Unread,
        Some(api) => {
            let mut call = from_head(api, conventions, &line, view).with_body(view.models(), view.json().ok());
            if let Content::TooLarge(limit) = view.content {
                call.request_bytes = limit;
            }
            if call.is_in_background { Spending::Uncounted(IN_BACKGROUND) } else { Spending::Metered(call.into()) }
        }
    }
}

fn is_free(conventions: &Conventions, path: &CertainPath<'_>) -> bool {
    [&conventions.reads, &conventions.free_calls, &conventions.free_model_calls]
        .iter()
        .any(|calls| path.is_any_of(calls))
}

/// A chat tool has `/messages` too. Only its body tells a call to a model from those, and one that cannot be read may be one.
fn may_run_a_model(view: &RequestView<'_>) -> bool {
    let Ok(body) = view.json() else { return !view.media_type().starts_with("multipart/") };
    let models = view.models();
    if !models.is_json {
        // A lenient parser may take what is no JSON.
        let has = |word: &[u8]| memchr::memmem::find(body.text(), word).is_some();
        return !models.is_empty()
            || has(b"{") && [&b"model"[..], b"prompt", b"input", b"messages"].into_iter().any(has);
    }
    // A stored prompt, a deployment or a batch's file can name the model in the call's place.
    let (mut has_prompt, is_chat) = (false, view.path.to_ascii_lowercase().contains("completions"));
    body.each_member(|key, _| {
        let is = |name| json::may_mean(key, name);
        has_prompt |= ["prompt", "input", "previous_response_id", "input_file_id"].into_iter().any(is)
            || is_chat && is("messages");
    });
    !models.is_empty() || has_prompt
}

fn only_interrupts(view: &RequestView<'_>) -> bool {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        events: Vec<Event>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Event {
        r#type: String,
        #[serde(default, rename = "session_thread_id")]
        _thread: Option<String>,
    }
    let body = view.text().ok().and_then(|text| serde_json::from_slice::<Body>(text).ok());
    body.is_some_and(|body| body.events.iter().all(|event| event.r#type == "user.interrupt"))
}

fn from_head(api: Api, conventions: &Arc<Conventions>, line: &RequestLine<'_>, view: &RequestView<'_>) -> ModelCall {
    let action = line.path.rsplit(['/', ':']).next().unwrap_or_default();
    let mut terms = Terms::in_headers(view.headers);
    if conventions.regional_hosts.as_ref().is_some_and(|hosts| hosts.matches(&view.target.endpoint)) {
        terms.set(Term::Region, Some("regional_host"));
    }
    let is_streamed = api == Api::ResponsesSocket || action.to_ascii_lowercase().contains("stream");
    ModelCall { is_streamed, terms, ..ModelCall::new(api, conventions.clone()) }
}
