//! Which of a REST API's calls a request is. AWS takes the most specific route that fits its method, path and query.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::{
    calls::{Call, Scope},
    route::Route,
};
use crate::policy::form;

/// What AWS routes a request by.
pub(super) struct RestRequest<'a> {
    pub(super) method: &'a str,
    /// As they are written. AWS splits a path before it decodes it.
    pub(super) segments: Vec<&'a str>,
    pub(super) query: &'a str,
    /// The names of the headers that count as parameters, as some do at S3.
    pub(super) headers: Vec<&'a str>,
}

impl RestRequest<'_> {
    /// The calls that the request could be: usually one. `None` if no call has exactly its route.
    pub(super) fn calls_in<'s>(&self, scope: &'s Scope) -> Option<Vec<&'s Call>> {
        if self.segments.iter().any(|segment| matches!(*segment, "" | ".")) {
            return None;
        }
        let decoded: Vec<Cow<'_, str>> =
            self.segments.iter().map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let (mut calls, mut is_known) = (Vec::new(), false);
        // Each API has a host of its own, so a route never outranks another API's.
        for api in scope.apis() {
            let routes = api.iter().filter_map(|call| Some((call, call.route.as_ref()?)));
            let possible: Vec<_> = routes.filter(|(_, route)| self.may_fit(route, &decoded)).collect();
            let certain: Vec<_> = possible.iter().map(|(_, route)| *route).filter(|route| self.fits(route)).collect();
            is_known |= !certain.is_empty();
            let unbeaten = possible.iter().filter(|(_, route)| !certain.iter().any(|other| other.outranks(route)));
            calls.extend(unbeaten.map(|(call, _)| *call));
        }
        is_known.then_some(calls)
    }

    fn fits(&self, route: &Route) -> bool {
        let has_mark = |(name, value): &(&str, Option<&str>)| {
            self.headers.contains(name)
                || form_urlencoded::parse(self.query.as_bytes())
                    .any(|(own, own_value)| own == *name && value.is_none_or(|value| own_value == value))
        };
        route.has_path(&self.segments) && route.marks.iter().all(has_mark)
    }

    /// Whether a server that is less strict about escapes and letter case could take the request for the route.
    fn may_fit(&self, route: &Route, decoded: &[Cow<'_, str>]) -> bool {
        let may_have_mark = |(name, value): &(&str, Option<&str>)| {
            self.headers.contains(name)
                || form::pairs(self.query.as_bytes()).any(|(own, own_value)| {
                    own.trim().eq_ignore_ascii_case(name)
                        && value.is_none_or(|value| own_value.eq_ignore_ascii_case(value))
                })
        };
        let may_be_first = |first: &&str| first.starts_with('*') || decoded.first().is_some_and(|own| own == first);
        route.method == self.method
            && route.segments.first().is_none_or(may_be_first)
            && route.has_path(decoded)
            && route.marks.iter().all(may_have_mark)
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{calls::scopes, route::segments_of},
        *,
    };

    fn names(scope: &str, line: &str) -> Option<Vec<&'static str>> {
        let (method, url) = line.split_once(' ').unwrap();
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let request = RestRequest { method, segments: segments_of(path), query, headers: Vec::new() };
        Some(request.calls_in(&scopes()[scope])?.iter().map(|call| call.name).collect())
    }

    #[test]
    fn every_route_leads_to_its_own_call() {
        for (name, scope) in scopes() {
            for (call, route) in scope.calls().filter_map(|call| Some((call, call.route.as_ref()?))) {
                let found = names(name, &format!("{} {}", route.method, route.example()));
                assert!(found.is_some_and(|found| found.contains(&call.name)), "{name}:{}", call.name);
            }
        }
    }

    #[test]
    fn the_most_specific_route_wins_only_if_it_is_written_exactly() {
        for (scope, line, expected) in [
            ("s3", "DELETE /b", &["DeleteBucket"][..]),
            ("s3", "DELETE /b?cors", &["DeleteBucketCors"]),
            ("s3", "DELETE /b?CORS", &["DeleteBucket", "DeleteBucketCors"]),
            ("s3", "PUT /b/k?%61cl", &["PutObjectAcl"]),
            ("s3", "PUT /b/k?acl&partNumber=1&uploadId=2", &["PutObjectAcl", "UploadPart"]),
            ("lambda", "GET /2015-03-31/functions/", &["ListFunctions"]),
            ("lambda", "GET /2015-03-31/functions/a%2Fpolicy", &["GetFunction"]),
            ("apigateway", "POST /apikeys?mode=import", &["ImportApiKeys"]),
            ("apigateway", "POST /apikeys?mode=other", &["CreateApiKey"]),
        ] {
            assert_eq!(names(scope, line).as_deref(), Some(expected), "{line}");
        }
        for line in
            ["POST /v2/email/%6futbound-emails", "POST /v2//email/outbound-emails", "post /v2/email/outbound-emails"]
        {
            assert_eq!(names("ses", line), None, "{line}");
        }
    }
}
