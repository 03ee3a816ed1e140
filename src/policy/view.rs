//! What policy sees of a request: exactly what the upstream would, and the facts that are read from that.

use std::sync::OnceLock;

use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    request::Parts,
    uri::PathAndQuery,
};

use super::{Halt, Reason, Refusal, json, models::Models};
use crate::{model::Target, services::KeyFields};

pub(crate) struct RequestView<'a> {
    pub(crate) method: &'a Method,
    pub(crate) target: &'a Target,
    pub(crate) url: Option<&'a PathAndQuery>,
    pub(crate) path: &'a str,
    pub(crate) query: Option<&'a str>,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) content: Content<'a>,
    pub(crate) is_read_with_body: bool,
    pub(super) facts: Facts<'a>,
}

/// Each is read when the first guard, rule or meter asks for it, and is then the same for all the others.
#[derive(Default)]
pub(super) struct Facts<'a> {
    label: OnceLock<Label>,
    /// The whole body as JSON.
    object: json::Object<'a>,
    models: OnceLock<Models>,
}

/// What the head says of the body.
struct Label {
    media_type: String,
    /// Whether the body means to the server what its bytes say.
    is_legible: bool,
}

impl Label {
    fn of(headers: &HeaderMap) -> Self {
        let labels: Vec<_> = headers.get_all(CONTENT_TYPE).iter().map(HeaderValue::as_bytes).collect();
        let label = String::from_utf8_lossy(&labels.join(&b',')).to_ascii_lowercase();
        let is_utf8 = |rest: &str| rest.trim_start_matches([' ', '=', '"']).replace('-', "").starts_with("utf8");
        let is_legible = labels.len() <= 1
            && !headers.contains_key(CONTENT_ENCODING)
            && label.split("charset").skip(1).all(is_utf8)
            && (!label.contains("multipart/") || has_one_boundary(&label));
        let media_type = if label.contains(',') { &label } else { label.split(';').next().unwrap_or_default().trim() };
        Self { media_type: media_type.to_owned(), is_legible }
    }
}

/// Marks a GET or the like that has a body. By the time policy sees the request, no header need say so.
#[derive(Clone)]
pub(crate) struct ReadWithBody;

/// A request's body, as far as it has been read. Most decisions need no body, and then it is streamed.
#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Unread,
    Whole(&'a [u8]),
    /// The start of a push, uncompressed and as far as it is judged.
    Start(&'a [u8]),
    /// The body exceeds this limit, in bytes.
    TooLarge(usize),
}

impl<'a> RequestView<'a> {
    pub(crate) fn new(target: &'a Target, request: &'a Parts, content: Content<'a>) -> Self {
        let Parts { method, uri, headers, extensions, .. } = request;
        let is_read_with_body = extensions.get::<ReadWithBody>().is_some();
        let object = json::Object::new(if let Content::Whole(body) = content { body } else { &[] });
        Self {
            method,
            target,
            url: uri.path_and_query(),
            path: uri.path(),
            query: uri.query(),
            headers,
            content,
            is_read_with_body,
            facts: Facts { object, ..Facts::default() },
        }
    }

    pub(crate) fn key_fields(&self) -> KeyFields<'a> {
        KeyFields { headers: self.headers, query: self.query.unwrap_or_default(), body: &[] }
    }

    /// The body's label in lower case, without its parameters. A label that lists several types is returned whole.
    pub(crate) fn media_type(&self) -> &str {
        &self.label().media_type
    }

    fn label(&self) -> &Label {
        self.facts.label.get_or_init(|| Label::of(self.headers))
    }

    /// Whether every server takes the body for JSON.
    pub(crate) fn is_labelled_json(&self) -> bool {
        matches!(self.media_type(), "application/json" | "application/vnd.git-lfs+json")
    }

    /// Whether gzip is the body's one coding.
    pub(crate) fn is_gzipped(&self) -> bool {
        let mut codings = self.headers.get_all(CONTENT_ENCODING).iter();
        codings.next().is_some_and(|coding| coding == "gzip" || coding == "x-gzip") && codings.next().is_none()
    }

    /// Refuses `X-Original-URL` and its kin, however they are punctuated.
    pub(super) fn check_path_headers(&self) -> Result<(), Refusal> {
        let gives_path = |name: &str| {
            ["url", "uri", "path"].iter().any(|end| name.ends_with(end))
                && ["original", "rewrite", "override", "forwarded"].iter().any(|word| name.contains(word))
        };
        let Some(name) = self.headers.keys().find(|name| gives_path(name.as_str())) else { return Ok(()) };
        let why =
            format!("some servers take the path from {name}, and the gateway judges the one in the URL. Leave it out");
        Err(Refusal::new(Reason::AmbiguousPath, why))
    }

    pub(crate) fn body(&self) -> Result<&'a [u8], Halt> {
        match self.content {
            Content::Unread => Err(Halt::NeedsContent),
            Content::Whole(body) => Ok(body),
            Content::Start(_) => Err(Refusal::unreadable_body().into()),
            Content::TooLarge(limit) => {
                let why = format!(
                    "the gateway must read this request whole, and it is over {limit} bytes. \
                     Send less; the gateway's operator can raise limits.buffered_body"
                );
                Err(Refusal::new(Reason::LimitExceeded, why).with_status(StatusCode::PAYLOAD_TOO_LARGE).into())
            }
        }
    }

    /// The body, if it means to the server what its bytes say.
    pub(crate) fn text(&self) -> Result<&'a [u8], Halt> {
        if self.label().is_legible { self.body() } else { Err(Refusal::unreadable_body().into()) }
    }

    /// [`Self::text`], to be read as a JSON object.
    pub(crate) fn json(&self) -> Result<&json::Object<'a>, Halt> {
        self.text().map(|_| &self.facts.object)
    }

    /// The models that the URL names, and the body if it can be read as JSON.
    pub(crate) fn models(&self) -> &Models {
        self.facts.models.get_or_init(|| {
            let in_url = Models::in_url(self.path, self.query);
            if let Ok(body) = self.json() { in_url.with_json(body) } else { in_url }
        })
    }

    /// Like [`Self::text`], for a caller that has a safe way to go on without it.
    pub(crate) fn text_if_legible(&self) -> Result<Option<&'a [u8]>, Halt> {
        match self.text() {
            Err(Halt::Refused(_)) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Whether every parser finds the same boundary in a multipart label.
fn has_one_boundary(label: &str) -> bool {
    let is_plain = |text: &str, others: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    let mut boundaries = 0;
    for parameter in label.split(';').skip(1).map(str::trim).filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
        if value.is_empty() || !is_plain(name, "-") || !is_plain(value, "+-./:=?_") {
            return false;
        }
        boundaries += usize::from(name == "boundary");
    }
    boundaries == 1
}
