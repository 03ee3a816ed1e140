//! Refusing the calls that would hand a space a real credential, in any spelling that a server could accept.

use http::Method;

use super::{Halt, Reason, Refusal, RequestView, ServiceKey, graphql, path, view::unreadable_body};
use crate::services::{KeyPlace, MintingCall, Route};

const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const METHOD_PARAMETERS: [&str; 3] = ["_method", "$httpmethod", "$httpheaders"];

pub(super) fn check(key: &ServiceKey, view: &RequestView<'_>) -> Result<(), Halt> {
    let calls = || refused_calls(key);
    if calls().next().is_none() {
        return Ok(());
    }
    if !path::is_plain(view.path) && path::may_climb(view.path) && could_climb_to(calls(), view.path) {
        return Err(Refusal::ambiguous_path().into());
    }
    let method = Some(view.method.as_str()).filter(|_| !may_override_method(view));
    let mut found = at_route(calls(), method, view.path);

    let is_api = || view.target.host().bare().starts_with("api.");
    if calls().any(|call| !call.fields.is_empty()) && is_api() && is_mounted_at(view.path, "graphql")? {
        for document in graphql::documents(view)? {
            let selects = |name| calls().find(|call| call.fields.iter().any(|field| matches_text(field, name)));
            found = found.or_else(|| graphql::names(&document).find_map(selects));
        }
    }
    if key.service.key_places.contains(&KeyPlace::BatchPart) && is_mounted_at(view.path, "batch")? {
        found = found.or(in_batch(key, view.text()?)?);
    }
    found.map_or(Ok(()), |call| Err(refusal(key, call).into()))
}

/// Whether the path's first segment, after any `api`, is this one.
fn is_mounted_at(path: &str, name: &str) -> Result<bool, Refusal> {
    let segments = path::every_segment(path).ok_or_else(Refusal::ambiguous_path)?;
    let is_it = |segment: &String| segment.split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case(name));
    if segments.iter().any(is_it) && path::may_climb(path) {
        return Err(Refusal::ambiguous_path());
    }
    Ok(segments
        .iter()
        .find(|segment| !["", ".", "api"].iter().any(|skipped| segment.eq_ignore_ascii_case(skipped)))
        .is_some_and(is_it))
}

pub(super) fn refused_calls(key: &ServiceKey) -> impl Iterator<Item = &MintingCall> {
    key.service.minting.iter().filter(|call| !key.options.allow_minting.contains(&call.name))
}

pub(super) fn refusal(key: &ServiceKey, call: &MintingCall) -> Refusal {
    let why = format!(
        "this call would give the space a real credential or lasting access, or take the team's away. \
         The gateway's operator can add \"{}\" to allow_minting beside the key for {}",
        call.name, key.service.name
    );
    Refusal::new(Reason::MintsCredential, why)
}

fn may_override_method(view: &RequestView<'_>) -> bool {
    let mut parameters = form_urlencoded::parse(view.query.unwrap_or_default().as_bytes());
    view.headers.keys().any(|name| METHOD_HEADERS.contains(&name.as_str()))
        || parameters.any(|(name, _)| METHOD_PARAMETERS.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

/// `method` is `None` if it could be any.
pub(super) fn at_route<'a>(
    mut calls: impl Iterator<Item = &'a MintingCall>,
    method: Option<&str>,
    path: &str,
) -> Option<&'a MintingCall> {
    let others =
        (!path::is_plain(path)).then(|| (path::lenient(path).unwrap_or_default(), path::decoded_segments(path)));
    let split = |path| str::split(path, '/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>();
    let mut readings = match &others {
        Some((lenient, segments)) => vec![split(lenient), segments.iter().map(String::as_str).collect()],
        None => vec![split(path)],
    };
    // Rails and others read `.json` as a format.
    for index in 0..readings.len() {
        if let Some((last, rest)) = readings[index].split_last()
            && let Some((stem, _)) = last.rsplit_once('.')
        {
            readings.push([rest, &[stem]].concat());
        }
    }
    let is_called = |route: &Route| {
        // A POST can name another method in its body.
        let may_be =
            |method: &str| [&*route.method, Method::POST.as_str()].iter().any(|m| method.eq_ignore_ascii_case(m));
        (route.method == "*" || method.is_none_or(may_be))
            && readings.iter().any(|segments| {
                matches(&route.segments, segments, |part| part == "**", |part, segment| matches_text(part, segment))
            })
    };
    calls.find(|call| call.routes.iter().any(is_called))
}

/// However a server resolves `..`, it only drops segments, so those of the route must be there in order.
fn could_climb_to<'a>(calls: impl Iterator<Item = &'a MintingCall>, path: &str) -> bool {
    let Some(segments) = path::every_segment(path) else { return true };
    calls.flat_map(|call| &call.routes).any(|route| {
        let mut rest = segments.iter();
        route
            .segments
            .iter()
            .filter(|part| *part != "**")
            .all(|part| rest.any(|segment| matches_text(&format!("{part}*"), segment)))
    })
}

/// Any line of a batch could be a request's first.
fn in_batch<'a>(key: &'a ServiceKey, batch: &[u8]) -> Result<Option<&'a MintingCall>, Refusal> {
    const LONGEST_URL: usize = 16 << 10;
    let batch = String::from_utf8_lossy(batch).to_ascii_lowercase();
    let mut encodings =
        batch.split("content-transfer-encoding").skip(1).map(|rest| rest.trim_start_matches([':', ' ']));
    if !encodings.all(|rest| ["binary", "8bit", "7bit"].iter().any(|plain| rest.starts_with(plain))) {
        return Err(unreadable_body());
    }
    let decoded = percent_encoding::percent_decode_str(&batch).decode_utf8_lossy().to_ascii_lowercase();
    let may_override = METHOD_HEADERS.iter().chain(&METHOD_PARAMETERS).any(|name| decoded.contains(name));
    for line in batch.split(['\r', '\n']) {
        let mut words = line.split_whitespace();
        let (Some(method), Some(url)) = (words.next(), words.next()) else { continue };
        if !url.contains('/') || !method.bytes().all(|b| b.is_ascii_alphabetic()) {
            continue;
        }
        let path = url.split('?').next().unwrap_or_default();
        if path.len() > LONGEST_URL || path::may_climb(path) {
            return Err(Refusal::ambiguous_path());
        }
        if let Some(call) = at_route(refused_calls(key), Some(method).filter(|_| !may_override), path) {
            return Ok(Some(call));
        }
    }
    Ok(None)
}

fn matches_text(pattern: &str, text: &str) -> bool {
    matches(pattern.as_bytes(), text.as_bytes(), |byte| *byte == b'*', u8::eq_ignore_ascii_case)
}

/// Wildcard matching, in at most the product of the two lengths.
fn matches<P, T>(pattern: &[P], text: &[T], is_wild: impl Fn(&P) -> bool, fits: impl Fn(&P, &T) -> bool) -> bool {
    let (mut part, mut position, mut last_wildcard) = (0, 0, None);
    while let Some(item) = text.get(position) {
        match (pattern.get(part), last_wildcard) {
            (Some(wanted), _) if is_wild(wanted) => (last_wildcard, part) = (Some((part + 1, position)), part + 1),
            (Some(wanted), _) if fits(wanted, item) => (part, position) = (part + 1, position + 1),
            (_, Some((after, from))) => (last_wildcard, part, position) = (Some((after, from + 1)), after, from + 1),
            (_, None) => return false,
        }
    }
    pattern[part..].iter().all(is_wild)
}
