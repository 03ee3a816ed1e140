//! One thing that a request does, in the terms that rules use.

use std::{borrow::Cow, ops::Range};

use crate::{
    model::{NameKind, RefChange, printable},
    policy::{Halt, Reason, Refusal, RequestView},
};

/// The most of a space's own words that go in a message or an audit line.
const LONGEST_WORDS: usize = 300;

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    /// What the operation certainly is. Only this can match `allow`.
    pub(crate) subject: Subject,
    /// What else it does or could do. These match `deny` and `ask` too.
    pub(crate) may_be: Vec<Subject>,
    pub(crate) effect: Effect,
    /// Whether it could be a review that approves.
    pub(crate) may_approve: bool,
    /// Why the subject is no more exact, if the request should have said.
    pub(crate) doubt: Option<Halt>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    /// It needs no rule, as MCP's handshake does not.
    Handshake,
    Read,
    Write,
}

/// In each of these, `None` is a part that cannot be told.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Subject {
    /// The request's own method and path, and no more.
    Request,
    /// Another request that this one carries, as a batch does.
    Inner(RequestLine<'static>),
    /// Any request at or below a path.
    Below {
        method: Option<&'static str>,
        path: String,
    },
    Ref {
        change: RefChange,
        repository: Option<String>,
        name: Option<String>,
    },
    Named(NameKind, Option<String>),
    /// What comes before a push, and names no ref. Any push rule for the repository allows it.
    BeforePush {
        repository: String,
    },
    /// A WebSocket whose messages will name their models. Any model rule allows it.
    BeforeModel,
}

/// A method and a path, as rules see them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestLine<'a> {
    pub(crate) method: Cow<'a, str>,
    pub(crate) path: Cow<'a, str>,
    /// The segments whose case the server ignores.
    pub(crate) caseless: Range<usize>,
    /// Whether the server is known to keep `%2F` within a segment.
    pub(crate) splits_first: bool,
}

impl<'a> RequestLine<'a> {
    pub(crate) fn new(method: impl Into<Cow<'a, str>>, path: impl Into<Cow<'a, str>>) -> Self {
        Self { method: method.into(), path: path.into(), caseless: 0..0, splits_first: false }
    }

    pub(crate) fn of(view: &RequestView<'a>) -> Self {
        Self::new(view.method.as_str(), view.path)
    }

    pub(crate) fn is_safe(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD" | "OPTIONS")
    }

    pub(crate) fn words(&self) -> String {
        shown([&*self.method, " ", &self.path].concat())
    }
}

impl Operation {
    pub(crate) fn new(subject: Subject, effect: Effect) -> Self {
        Self { subject, may_be: Vec::new(), effect, may_approve: false, doubt: None }
    }

    pub(crate) fn of_request(is_read: bool) -> Self {
        Self::new(Subject::Request, if is_read { Effect::Read } else { Effect::Write })
    }

    pub(crate) fn named(kind: NameKind, name: String, effect: Effect) -> Self {
        Self::new(Subject::Named(kind, Some(name)), effect)
    }

    /// A write that could be any of these.
    pub(crate) fn unclear(doubt: Halt, may_be: impl IntoIterator<Item = Subject>) -> Self {
        Self { may_be: may_be.into_iter().collect(), may_approve: true, doubt: Some(doubt), ..Self::of_request(false) }
    }

    /// The operation in a rule's words.
    pub(crate) fn words(&self, request: &RequestLine<'_>) -> String {
        match &self.subject {
            Subject::Inner(line) => line.words(),
            Subject::Ref { change, repository: Some(repository), name: Some(name) } => {
                let branch = name.strip_prefix("refs/heads/").filter(|branch| !branch.starts_with("refs/"));
                shown(format!("{change} {repository} {}", branch.unwrap_or(name)))
            }
            Subject::Named(kind, Some(name)) => shown(format!("{kind} {name}")),
            _ => request.words(),
        }
    }
}

impl Subject {
    pub(crate) fn any_ref(repository: Option<&str>) -> impl Iterator<Item = Self> {
        RefChange::ALL.iter().map(move |&change| Self::Ref {
            change,
            repository: repository.map(str::to_owned),
            name: None,
        })
    }

    pub(crate) fn any_request() -> Self {
        Self::Below { method: None, path: String::new() }
    }
}

/// Says what keeps the gateway from telling which operation a request is.
pub(crate) fn doubt(why: &str) -> Halt {
    Refusal::new(Reason::RuleRefused, why).into()
}

/// The body, if rules can take it at its word.
pub(crate) fn legible_body<'a>(view: &RequestView<'a>) -> Result<&'a [u8], Halt> {
    view.text().map_err(|halt| match halt {
        Halt::Refused(refusal) if refusal.reason == Reason::BadRequest => {
            doubt("its body is compressed, or not in UTF-8")
        }
        other => other,
    })
}

fn shown(mut words: String) -> String {
    if words.len() > LONGEST_WORDS {
        words.truncate(words.floor_char_boundary(LONGEST_WORDS));
        words.push('…');
    }
    if words.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        words
    } else {
        printable(&words).replace(['\n', '\t'], " ")
    }
}
