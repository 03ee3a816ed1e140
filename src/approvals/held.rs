//! A held request as a person sees it.

use http::{
    HeaderMap,
    header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, COOKIE, HOST},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fingerprint::Fingerprint;
use crate::{
    model::Endpoint,
    policy::{Content, Question, RequestView, access::PushStart},
    services::RefusalForm,
};

/// Of the URL, of the headers together, and of the body.
const MOST_SHOWN: usize = 4 << 10;

pub(crate) struct HeldRequest {
    pub(crate) fingerprint: String,
    pub(crate) preview: RequestPreview,
}

/// A space wrote all of this, so show it only as text.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct RequestPreview {
    /// `CONNECT` for a tunnel, and `MESSAGE` for one message on a WebSocket.
    pub(crate) method: String,
    pub(crate) url: String,
    /// Each as `name: value`. Of `Authorization` and `Cookie`, only the size is given.
    pub(crate) headers: Vec<String>,
    /// Up to 4 KiB of text. A push has each ref with its old and new commit, and then its options.
    pub(crate) body: String,
    /// More would be sent than is shown here, because something is too long or is not text.
    pub(crate) cut_short: bool,
    /// It is a push, whose pack is not read.
    pub(crate) has_pack: bool,
    /// False if the body was too large to read. Then allowing once helps only the request that is waiting.
    pub(crate) can_be_retried: bool,
}

impl HeldRequest {
    pub(crate) fn request(view: &RequestView<'_>, question: &Question, request_id: &str) -> Self {
        let url = format!("{}{}", view.target, view.url.map_or("", |url| url.as_str()));
        let (mut hash, mut preview) = begin(view.method.as_str(), &url, question);
        hash.add_headers(view.headers, question.service.is_some());
        preview.headers = preview.start_of(&header_lines(view.headers)).lines().map(str::to_owned).collect();
        let is_json_rpc = matches!(question.ruling.form, Some((RefusalForm::JsonRpc { .. }, _)));
        match (PushStart::of(view), view.content) {
            (Some(push), _) => {
                let text = push.in_words();
                hash.add(&text);
                (preview.body, preview.has_pack) = (preview.start_of(&text), true);
            }
            (None, Content::Whole(body)) => {
                if is_json_rpc {
                    hash.add_json_rpc(body)
                } else {
                    hash.add_body(view.headers, body)
                }
                let is_compressed = view.headers.contains_key(CONTENT_ENCODING);
                if is_compressed { preview.cut_short = true } else { preview.body = preview.start_of(body) }
            }
            (None, Content::Start(_) | Content::TooLarge(_) | Content::Unread) => {
                hash.add(request_id.as_bytes());
                (preview.cut_short, preview.can_be_retried) = (true, false);
            }
        }
        Self { fingerprint: hash.finish(), preview }
    }

    pub(crate) fn tunnel(endpoint: &Endpoint, question: &Question) -> Self {
        let (hash, preview) = begin("CONNECT", &endpoint.to_string(), question);
        Self { fingerprint: hash.finish(), preview }
    }

    pub(crate) fn message(url: &str, message: &[u8], question: &Question) -> Self {
        let (mut hash, mut preview) = begin("MESSAGE", url, question);
        hash.add(message);
        preview.body = preview.start_of(message);
        Self { fingerprint: hash.finish(), preview }
    }
}

impl RequestPreview {
    /// What the person must know about the parts that they cannot see.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let warnings = [
            (self.cut_short, "Cut short: the request has more than is shown, because it is long or is not text."),
            (self.has_pack, "The push's pack is not read. It can hold more objects than these commits need."),
            (
                !self.can_be_retried,
                "Its body is too large to read, so allowing once works only while it is still waiting.",
            ),
        ];
        warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
    }

    /// As much of the start as is text and fits.
    fn start_of(&mut self, bytes: &[u8]) -> String {
        let text = bytes[..bytes.len().min(MOST_SHOWN)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        self.cut_short |= text.len() < bytes.len();
        text.to_owned()
    }
}

fn begin(method: &str, url: &str, question: &Question) -> (Fingerprint, RequestPreview) {
    let (mut hash, mut preview) = (Fingerprint::new(), RequestPreview { can_be_retried: true, ..Default::default() });
    for part in [question.service.as_deref().unwrap_or_default(), method, url] {
        hash.add(part.as_bytes());
    }
    (preview.method, preview.url) = (preview.start_of(method.as_bytes()), preview.start_of(url.as_bytes()));
    (hash, preview)
}

fn header_lines(headers: &HeaderMap) -> Vec<u8> {
    let mut lines = Vec::new();
    for (name, value) in headers.iter().filter(|(name, _)| ![HOST, CONTENT_LENGTH].contains(name)) {
        let size = format!("({} bytes)", value.len());
        let value = if [AUTHORIZATION, COOKIE].contains(name) { size.as_bytes() } else { value.as_bytes() };
        lines.push([name.as_ref(), &b": "[..], value].concat());
    }
    lines.sort();
    lines.join(&b'\n')
}
