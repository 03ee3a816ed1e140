//! Finding the calls that would hand a space a real credential, in any spelling that a server could accept.

use http::Method;

use super::{Halt, Operation, Refusal, RequestView, graphql, path};
use crate::services::{MintingCall, Route, Service};

pub(crate) const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
pub(crate) const METHOD_PARAMETERS: [&str; 3] = ["_method", "$httpmethod", "$httpheaders"];

/// The minting calls that a request is or may be, by its route and by its GraphQL fields.
pub(crate) fn operations(service: &Service, view: &RequestView<'_>) -> Vec<Operation> {
    let (calls, mut operations) = (&service.minting, Vec::new());
    if calls.is_empty() {
        return operations;
    }
    if !path::is_plain(view.path) && path::may_climb(view.path) {
        let reachable = calls.iter().filter(|call| could_climb_to(call, view.path));
        operations.push(may_mint(reachable, Refusal::ambiguous_path().into()));
    }
    let with_fields = || calls.iter().filter(|call| !call.fields.is_empty());
    if with_fields().next().is_some() && view.target.host().bare().starts_with("api.") {
        match in_graphql(with_fields(), view) {
            Ok(selected) => operations.extend(selected.into_iter().map(mint)),
            Err(halt) => operations.push(may_mint(with_fields(), halt)),
        }
    }
    let method = Some(view.method.as_str()).filter(|_| !may_override_method(view));
    operations.extend(at_route(calls.iter(), method, view.path).into_iter().map(mint));
    operations
}

pub(crate) fn mint(call: &MintingCall) -> Operation {
    Operation::Mint(call.name.clone())
}

pub(crate) fn may_mint<'a>(calls: impl Iterator<Item = &'a MintingCall>, halt: Halt) -> Operation {
    Operation::MayMint { calls: calls.map(|call| call.name.clone()).collect(), halt }
}

fn in_graphql<'a>(
    calls: impl Iterator<Item = &'a MintingCall>,
    view: &RequestView<'_>,
) -> Result<Vec<&'a MintingCall>, Halt> {
    if !is_mounted_at(view.path, "graphql")? {
        return Ok(Vec::new());
    }
    let (mut others, mut selected): (Vec<_>, _) = (calls.collect(), Vec::new());
    for document in graphql::documents(view)? {
        let names = graphql::field_names(&document);
        let may_select = |field: &String| match &names {
            Some(names) => names.iter().any(|name| matches_text(field, name)),
            // A server may parse what we cannot. Even so, no field is selected without its name in the text.
            None => matches_text(&format!("*{field}*"), &document),
        };
        selected.extend(others.extract_if(.., |call| call.fields.iter().any(may_select)));
    }
    Ok(selected)
}

/// Whether the path's first segment, after any `api`, is this one.
pub(crate) fn is_mounted_at(path: &str, name: &str) -> Result<bool, Refusal> {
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

fn may_override_method(view: &RequestView<'_>) -> bool {
    let mut parameters = form_urlencoded::parse(view.query.unwrap_or_default().as_bytes());
    view.headers.keys().any(|name| METHOD_HEADERS.contains(&name.as_str()))
        || parameters.any(|(name, _)| METHOD_PARAMETERS.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

/// The calls that have this route. `method` is `None` if it could be any.
pub(crate) fn at_route<'a>(
    calls: impl Iterator<Item = &'a MintingCall>,
    method: Option<&str>,
    path: &str,
) -> Vec<&'a MintingCall> {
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
    calls.filter(|call| call.routes.iter().any(is_called)).collect()
}

/// However a server resolves `..`, it only drops segments, so those of the route must be there in order.
fn could_climb_to(call: &MintingCall, path: &str) -> bool {
    let Some(segments) = path::every_segment(path) else { return true };
    call.routes.iter().any(|route| {
        let mut rest = segments.iter();
        route
            .segments
            .iter()
            .filter(|part| *part != "**")
            .all(|part| rest.any(|segment| matches_text(&format!("{part}*"), segment)))
    })
}

fn matches_text(pattern: &str, text: &str) -> bool {
    matches(pattern.as_bytes(), text.as_bytes(), |byte| *byte == b'*', u8::eq_ignore_ascii_case)
}

/// Matches text against a wildcard pattern, in time at most proportional to the product of their lengths.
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
