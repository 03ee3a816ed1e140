//! Google's front end, which takes one call in several ways: alone, in a batch of whole requests, or by RPC.

use percent_encoding::percent_decode_str;

use crate::{
    model::NameKind,
    policy::{
        Halt, Hazard, KeyVisitor, Reason, Refusal, RequestView, VendorRules,
        access::{
            Effect, Operation, RequestLine, Subject,
            operations::{Located, Operations, doubt},
        },
        form, minting, path,
    },
    services::{KeyFields, KeySlot, MintingCall, Service, split_body},
};

const LONGEST_URL: usize = 16 << 10;

pub(in crate::vendors) struct Gmail;

impl VendorRules for Gmail {
    fn visit_keys(&self, fields: &KeyFields<'_>, found: KeyVisitor<'_>) {
        let mut is_authorization = false;
        for (range, line) in split_body(fields.body, b"\n") {
            // A line that begins with a space goes on with the header before it.
            let is_folded = is_authorization && matches!(line.first(), Some(b' ' | b'\t'));
            let colon = memchr::memchr(b':', line).unwrap_or_default();
            is_authorization = is_folded || line[..colon].trim_ascii().eq_ignore_ascii_case(b"authorization");
            if is_authorization {
                let value = String::from_utf8_lossy(if is_folded { line } else { &line[colon + 1..] });
                found(value.split_whitespace().last().unwrap_or_default(), &|| KeySlot::Body(range.clone()));
            }
        }
    }

    fn hazards(&self, service: &Service, view: &RequestView<'_>) -> Vec<Hazard> {
        hazards(service, view)
    }

    fn operations(&self, request: &Located<'_>) -> Operations {
        operations(request)
    }
}

pub(in crate::vendors) struct Gemini;

impl VendorRules for Gemini {
    fn hazards(&self, service: &Service, view: &RequestView<'_>) -> Vec<Hazard> {
        hazards(service, view)
    }

    fn operations(&self, request: &Located<'_>) -> Operations {
        operations(request)
    }
}

fn hazards(service: &Service, view: &RequestView<'_>) -> Vec<Hazard> {
    let mut hazards = minting::hazards(service, view);
    match check_transport(view.path).map_err(Halt::from).and_then(|()| in_batch(&service.minting, view)) {
        Ok(calls) => hazards.extend(calls.into_iter().map(minting::mint)),
        Err(halt) => hazards.push(minting::may_mint(service.minting.iter(), halt)),
    }
    hazards
}

/// Google's front end reaches every method in other ways too, under names that begin with `$`, and by the method's
/// internal name. The lists of minting calls cover the REST routes, and the Gemini API's published methods.
fn check_transport(path: &str) -> Result<(), Refusal> {
    let lenient = path::lenient(path).ok_or_else(Refusal::ambiguous_path)?;
    let first = lenient.split('/').nth(1).unwrap_or_default().trim();
    if is_rest(&lenient) || first == "$discovery" || first.starts_with("google.ai.generativelanguage.") {
        return Ok(());
    }
    let why = "the gateway cannot tell whether a call at this path mints a credential. Use the API's REST routes";
    Err(Refusal::new(Reason::MintsCredential, why))
}

fn is_rest(lenient_path: &str) -> bool {
    let first = lenient_path.split('/').nth(1).unwrap_or_default().trim();
    first.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) && first != "rpc"
}

/// A batch is each request in it. A call by RPC could be any request at all.
fn operations(request: &Located<'_>) -> Operations {
    const MOST_IN_BATCH: usize = 1000;
    const LONGEST_PATH: usize = 512;
    let view = request.view;
    let unclear =
        |halt| vec![Operation::unclear(halt, [Subject::any_request(), Subject::Named(NameKind::Model, None)])].into();
    if !matches!(path::lenient(view.path), Some(path) if is_rest(&path) || path.starts_with("/$discovery")) {
        return unclear(doubt("it is not one of the API's REST routes"));
    }
    if matches!(is_batch(view), Ok(false)) {
        return request.operations(|_| false);
    }
    let (mut list, mut is_clear) = (Vec::new(), true);
    let read = each_in_batch(view, |method, path| {
        match method.filter(|_| list.len() < MOST_IN_BATCH && path.len() <= LONGEST_PATH && path.starts_with('/')) {
            Some(method) => {
                let line = RequestLine::new(method.to_owned(), path.to_owned());
                let effect = if line.is_safe() { Effect::Read } else { Effect::Write };
                let may_be = (!line.is_safe()).then_some(Subject::Named(NameKind::Model, None)).into_iter().collect();
                list.push(Operation { may_be, ..Operation::new(Subject::Inner(line), effect) });
            }
            None => is_clear = false,
        }
    });
    match read {
        Ok(()) if is_clear && !list.is_empty() => list.into(),
        Ok(()) => unclear(doubt("the requests in its batch are too many, too long or could be read in two ways")),
        Err(halt) => unclear(halt),
    }
}

fn in_batch<'a>(calls: &'a [MintingCall], view: &RequestView<'_>) -> Result<Vec<&'a MintingCall>, Halt> {
    let mut found = Vec::new();
    if is_batch(view)? {
        each_in_batch(view, |method, path| {
            let not_yet_found = calls.iter().filter(|call| !found.contains(call));
            found.extend(minting::at_route(not_yet_found, method, path));
        })?;
    }
    Ok(found)
}

fn is_batch(view: &RequestView<'_>) -> Result<bool, Refusal> {
    Ok(minting::is_mounted_at(view.path, "batch")? || view.media_type().contains("multipart/mixed"))
}

/// Visits the method and path of each line that could be a request's first. The method is `None` if it could be any.
fn each_in_batch(view: &RequestView<'_>, mut visit: impl FnMut(Option<&str>, &str)) -> Result<(), Halt> {
    // The front end can take a request's body from its query.
    let query = form::pairs(view.query.unwrap_or_default().as_bytes()).map(|(_, value)| value + "\n");
    let written = query.chain([String::from_utf8_lossy(view.text()?)]).collect::<String>();
    let batch = written.to_ascii_lowercase();
    let mut encodings =
        batch.split("content-transfer-encoding").skip(1).map(|rest| rest.trim_start_matches([':', ' ']));
    if !encodings.all(|rest| ["binary", "8bit", "7bit"].iter().any(|plain| rest.starts_with(plain))) {
        return Err(Refusal::unreadable_body().into());
    }
    let decoded = percent_decode_str(&batch).decode_utf8_lossy().to_ascii_lowercase();
    let may_override =
        ["-method", "_method", "httpmethod", "httpheaders", "$m="].iter().any(|name| decoded.contains(name));
    for line in written.split(['\r', '\n']) {
        let mut words = line.split_whitespace();
        let (Some(method), Some(url)) = (words.next(), words.next()) else { continue };
        if !url.contains('/') || !method.bytes().all(|b| b.is_ascii_alphabetic()) {
            continue;
        }
        let path = url.split('?').next().unwrap_or_default();
        if path.len() > LONGEST_URL || path::may_climb(path) {
            return Err(Refusal::ambiguous_path().into());
        }
        // A line may give a whole URL.
        let after_scheme = path.split_once("://").filter(|(scheme, _)| !scheme.contains('/'));
        let path = after_scheme.and_then(|(_, rest)| rest.find('/').map(|start| &rest[start..])).unwrap_or(path);
        if path.starts_with('/')
            && words.next().is_some_and(|version| version.to_ascii_lowercase().starts_with("http/"))
            || path.to_ascii_lowercase().contains("$rpc")
        {
            check_transport(path)?;
        }
        visit(Some(method).filter(|_| !may_override), path);
    }
    Ok(())
}
