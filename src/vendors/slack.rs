//! Slack's methods take any verb, so the verb says nothing about what a call does.

use super::Vendor;
use crate::model::Rule;
use crate::policy::{
    RequestView, VendorRules,
    access::{
        Operation, RequestLine, Subject,
        operations::{Located, Operations},
    },
    path,
};

pub(super) struct Slack;

impl Vendor for Slack {
    fn why_it_cannot_match(&self, rule: &Rule) -> Option<String> {
        let (method, path) = rule.words.split_once(' ')?;
        let is_never_met = path.starts_with("/api/") && !matches!(method, "POST" | "*");
        is_never_met
            .then(|| format!("Slack's methods take any verb, so each counts as a POST; did you mean `POST {path}`?"))
    }
}

impl VendorRules for Slack {
    /// A call counts as the POST that the SDKs would send, so that `GET /**` allows no write.
    fn request_line<'a>(&self, view: &RequestView<'a>) -> RequestLine<'a> {
        if method_path(view.path).is_some() { RequestLine::new("POST", view.path) } else { RequestLine::of(view) }
    }

    fn operations(&self, request: &Located<'_>) -> Operations {
        let mut operation = Operation::of_request(request.is_read());
        operation.may_be.extend(method_path(request.view.path).map(|path| Subject::Below { method: None, path }));
        vec![operation].into()
    }
}

/// `/api/NAME`, if the server could take the path for a method's. It ignores what follows.
fn method_path(path: &str) -> Option<String> {
    let lenient = path::lenient(path).unwrap_or_else(|| "/api".to_owned());
    let segments: Vec<_> = lenient.split('/').skip(1).take(2).map(str::trim).collect();
    (segments[0] == "api").then(|| format!("/{}", segments.join("/")))
}
