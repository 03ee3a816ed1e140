//! Whether any server could take a request for a route. It errs towards "yes", so it suits only refusals.

use std::borrow::Cow;

use http::Method;

use super::path;
use crate::{model::matches_wildcards, services::Route};

/// The segments of one path, as each kind of server would split it.
pub(super) struct Readings<'a>(pub(super) Vec<Vec<Cow<'a, str>>>);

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
                matches_wildcards(
                    &route.segments,
                    segments,
                    |part| part == "**",
                    |part, segment| matches_text(part, segment),
                )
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
    matches_wildcards(pattern.as_bytes(), text.as_bytes(), |byte| *byte == b'*', u8::eq_ignore_ascii_case)
}
