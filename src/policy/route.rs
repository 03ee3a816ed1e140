//! Whether any server could take a request for a route. It errs towards "yes", so it suits only refusals.

use std::borrow::Cow;

use http::Method;

use super::path;
use crate::services::Route;

/// The segments of one path, as each kind of server would split it.
pub(super) struct Readings<'a>(Vec<Vec<Cow<'a, str>>>);

impl<'a> Readings<'a> {
    pub(super) fn of(path: &'a str) -> Self {
        let mut readings: Vec<Vec<Cow<'a, str>>> = if path::is_plain(path) {
            vec![split(path).map(Cow::from).collect()]
        } else {
            let lenient = path::lenient(path).unwrap_or_default();
            vec![
                split(&lenient).map(|segment| segment.trim().to_owned().into()).collect(),
                path::decoded_segments(path).into_iter().map(Cow::from).collect(),
            ]
        };
        // Old URL parsers end a path at its first `;`.
        readings.extend(
            path.split_once(';').map(|(start, _)| path::decoded_segments(start).into_iter().map(Cow::from).collect()),
        );
        // Rails and others read `.json` as a format.
        for index in 0..readings.len() {
            if let Some((last, rest)) = readings[index].split_last()
                && let Some((stem, _)) = last.rsplit_once('.')
            {
                readings.push([rest, &[stem.to_owned().into()]].concat());
            }
        }
        Self(readings)
    }

    /// `method` is `None` if it could be any.
    pub(super) fn may_call(&self, route: &Route, method: Option<&str>) -> bool {
        // A POST can name another method in its body.
        let may_be =
            |method: &str| [&*route.method, Method::POST.as_str()].iter().any(|m| method.eq_ignore_ascii_case(m));
        (route.method == "*" || method.is_none_or(may_be))
            && self.0.iter().any(|segments| {
                matches(&route.segments, segments, |part| part == "**", |part, segment| matches_text(part, segment))
            })
    }
}

fn split(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

/// However a server resolves `..`, it only drops segments, so those of the route must be there in order.
pub(super) fn could_climb_to(routes: &[Route], path: &str) -> bool {
    let Some(segments) = path::every_segment(path) else { return true };
    routes.iter().any(|route| {
        let mut rest = segments.iter();
        route
            .segments
            .iter()
            .filter(|part| *part != "**")
            .all(|part| rest.any(|segment| matches_text(&format!("{part}*"), segment)))
    })
}

pub(super) fn matches_text(pattern: &str, text: &str) -> bool {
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
