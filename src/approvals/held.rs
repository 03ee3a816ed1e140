//! A held request as a person sees it, and the fingerprint by which its retry is known.

use aws_lc_rs::digest::{Context, SHA256};
use http::header::CONTENT_ENCODING;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::Endpoint,
    policy::{Content, Question, RequestView, access::push_lines, json},
    services::RefusalForm,
};

/// Of the URL, of the headers together, and of the body.
const MOST_SHOWN: usize = 4 << 10;
/// Headers that change what a request does, so they are shown and must be the same in a retry. The rest cannot be
/// compared, because clients give each attempt its own signature, trace and idempotency key.
const TELLING_HEADERS: [&str; 13] = [
    "content-encoding",
    "content-type",
    "depth",
    "destination",
    "if-match",
    "openai-organization",
    "openai-project",
    "overwrite",
    "stripe-account",
    "stripe-context",
    "sudo",
    "upgrade",
    "x-goog-user-project",
];
/// Every other `x-amz-` header is telling.
const AWS_SIGNING: [&str; 4] = ["date", "security-token", "content-sha256", "user-agent"];
/// What an MCP client adds to `_meta` afresh for each call.
const PER_CALL: [&str; 4] = ["progressToken", "traceparent", "tracestate", "baggage"];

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
    /// The headers that are known to change what a request does, each as `name: value`.
    pub(crate) headers: Vec<String>,
    /// Up to 4 KiB of text. A push has a line `OLD NEW REF` for each ref, and then its options.
    pub(crate) body: String,
    /// More would be sent than is shown here, because something is too long or is not text.
    pub(crate) cut_short: bool,
    /// False if the body was too large to read. Then allowing once helps only the request that is waiting.
    pub(crate) can_be_retried: bool,
}

struct Builder {
    hash: Context,
    preview: RequestPreview,
}

impl HeldRequest {
    pub(crate) fn request(view: &RequestView<'_>, question: &Question, request_id: &str) -> Self {
        let url = format!("{}{}", view.target, view.url.map_or("", |url| url.as_str()));
        let mut held = Builder::new(view.method.as_str(), &url, question);
        held.add_headers(view);
        match (view.content, question.ruling.form.as_ref().map(|(form, _)| form)) {
            (Content::Whole(start) | Content::Start(start), Some(RefusalForm::PushReport { .. })) => {
                let lines = push_lines(start);
                // What follows a NUL is the client's capabilities.
                let lines: Vec<_> = lines.iter().filter_map(|line| line.split(|byte| *byte == 0).next()).collect();
                for line in &lines {
                    held.add(line);
                }
                held.show_body(&lines.join(&b'\n'));
            }
            (Content::Whole(body), Some(RefusalForm::JsonRpc { .. })) => {
                if json::each_item(body, |message| held.add_json_rpc(json::bytes(message))).is_none() {
                    held.add_json_rpc(body);
                }
                held.show_body(body);
            }
            (Content::Whole(body), _) => {
                held.add(body);
                let is_compressed = view.headers.contains_key(CONTENT_ENCODING);
                if is_compressed { held.preview.cut_short = true } else { held.show_body(body) }
            }
            (Content::Start(_) | Content::TooLarge(_) | Content::Unread, _) => {
                held.add(request_id.as_bytes());
                held.add(b"unread");
                (held.preview.cut_short, held.preview.can_be_retried) = (true, false);
            }
        }
        held.finish()
    }

    pub(crate) fn tunnel(endpoint: &Endpoint, question: &Question) -> Self {
        Builder::new("CONNECT", &endpoint.to_string(), question).finish()
    }

    pub(crate) fn message(url: &str, message: &[u8], question: &Question) -> Self {
        let mut held = Builder::new("MESSAGE", url, question);
        held.add(message);
        held.show_body(message);
        held.finish()
    }
}

impl Builder {
    fn new(method: &str, url: &str, question: &Question) -> Self {
        let mut held = Self {
            hash: Context::new(&SHA256),
            preview: RequestPreview { can_be_retried: true, ..RequestPreview::default() },
        };
        for part in [question.service.as_deref().unwrap_or_default(), method, url] {
            held.add(part.as_bytes());
        }
        (held.preview.method, held.preview.url) = (held.start_of(method.as_bytes()), held.start_of(url.as_bytes()));
        held
    }

    /// Each part has its length, so that no text can pass for the end of one part and the start of the next.
    fn add(&mut self, part: &[u8]) {
        self.hash.update(&(part.len() as u64).to_be_bytes());
        self.hash.update(part);
    }

    fn add_headers(&mut self, view: &RequestView<'_>) {
        let is_telling = |name: &str| match name.strip_prefix("x-amz-") {
            Some(rest) => !AWS_SIGNING.contains(&rest),
            None => TELLING_HEADERS.contains(&name),
        };
        let mut headers: Vec<_> = view.headers.iter().filter(|(name, _)| is_telling(name.as_str())).collect();
        headers.sort_by_key(|(name, _)| name.as_str());
        let lines: Vec<_> =
            headers.iter().map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes()].concat()).collect();
        let text = lines.join(&b'\n');
        self.add(&text);
        self.preview.headers = self.start_of(&text).lines().map(str::to_owned).collect();
    }

    /// Adds a message as it is written, without the parts that a client changes when it calls again.
    fn add_json_rpc(&mut self, message: &[u8]) {
        self.add_object(message, &[&["id"], &[], &PER_CALL], &["params", "_meta"]);
    }

    /// `path` leads to the objects inside, and `left_out` has the keys to skip at each depth.
    fn add_object(&mut self, object: &[u8], left_out: &[&[&str]], path: &[&str]) {
        self.add(b"{");
        let walked = json::each_member(object, |key, value| {
            if left_out[0].contains(&key) {
                return;
            }
            self.add(b"key");
            self.add(key.as_bytes());
            match path {
                [next, rest @ ..] if *next == key => self.add_object(json::bytes(value), &left_out[1..], rest),
                _ => self.add(json::bytes(value)),
            }
        });
        self.add(if walked.is_some() { b"}" } else { object });
    }

    fn show_body(&mut self, body: &[u8]) {
        self.preview.body = self.start_of(body);
    }

    /// As much of the start as is text and fits.
    fn start_of(&mut self, bytes: &[u8]) -> String {
        let text = bytes[..bytes.len().min(MOST_SHOWN)].utf8_chunks().next().map_or("", |chunk| chunk.valid());
        self.preview.cut_short |= text.len() < bytes.len();
        text.to_owned()
    }

    fn finish(self) -> HeldRequest {
        HeldRequest { fingerprint: hex::encode(self.hash.finish()), preview: self.preview }
    }
}
