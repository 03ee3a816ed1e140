//! From a rule's words back to AWS's calls: whether any could match, and a request for `explain`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    calls::{Call, Scope, scopes},
    s3::ACTIONS_OF_PARAMETERS,
};
use crate::{
    model::{NameKind, Rule, Selector, did_you_mean, fits_part},
    vendors::ExampleRequest,
};

/// Why an `action` rule could match no call.
pub(super) fn why_it_cannot_match(rule: &Rule) -> Option<String> {
    let Selector::Named(NameKind::Action, glob) = &rule.selector else { return None };
    let (service, name) = glob.parts().first()?.split_once(':')?;
    let named: Vec<_> = scopes_named(service).map(|(_, scope)| scope).collect();
    if named.is_empty() {
        let prefixes = scopes().values().flat_map(|scope| scope.prefixes.iter().copied());
        return Some(match scopes().get(service.to_ascii_lowercase().as_str()) {
            Some(scope) => format!("IAM calls this service `{}`; write that", scope.prefixes[0]),
            None => format!("AWS has no service `{service}`{}", did_you_mean(service, prefixes)),
        });
    }
    let names = || {
        let calls = named.iter().flat_map(|scope| scope.calls());
        let of_parameters = ACTIONS_OF_PARAMETERS.iter().filter(|_| fits_part(service, "s3", "", true));
        let of_calls = calls.flat_map(|call| call.names().into_iter().chain(call.further_actions.iter().copied()));
        of_calls.chain(of_parameters.map(|(.., name)| *name))
    };
    // Where requests name their action, a wildcard can match one that is newer than this release.
    let is_all_rest = named.iter().all(|scope| scope.speaks_only_rest());
    let may_be_newer = name.contains('*') && !is_all_rest;
    if name == "*" || may_be_newer || names().any(|known| fits_part(name, known, "", true)) {
        return None;
    }
    let hint = match did_you_mean(name, names()) {
        hint if hint.is_empty() => "; write the name that AWS's SDKs have for the call".to_owned(),
        hint => hint,
    };
    let if_newer =
        if is_all_rest { "" } else { " (for a call that is newer than this release, end its name with `*`)" };
    Some(format!("this release knows no call of {service} that is named `{name}`{if_newer}{hint}"))
}

fn scopes_named(service: &str) -> impl Iterator<Item = (&'static str, &'static Scope)> {
    let all = scopes().iter().map(|(signing_name, scope)| (*signing_name, scope));
    all.filter(move |(_, scope)| scope.prefixes.iter().any(|prefix| fits_part(service, prefix, "", true)))
}

/// A method and a path alone are taken for S3's.
pub(super) fn example_request(operation: &Rule) -> Option<ExampleRequest> {
    let (keyword, rest) = operation.words.split_once(' ')?;
    if keyword == NameKind::Model.word() {
        let url =
            format!("{}/model/{}/converse", origin("bedrock-runtime"), utf8_percent_encode(rest, NON_ALPHANUMERIC));
        return Some(ExampleRequest::post(url, "application/json", "{}".to_owned()));
    }
    if keyword != NameKind::Action.word() {
        return Some(ExampleRequest { method: keyword.to_owned(), url: origin("s3") + rest, ..Default::default() });
    }
    let (service, action) = rest.split_once(':')?;
    let is_it = |name: &str| name.eq_ignore_ascii_case(action);
    let find = |fits: &dyn Fn(&Call) -> bool| {
        let mut named = scopes_named(service);
        named.find_map(|(signing_name, scope)| Some((signing_name, scope, scope.calls().find(|call| fits(call))?)))
    };
    let found = find(&|call| is_it(call.name)).or_else(|| find(&|call| call.iam_names.iter().any(|name| is_it(name))));
    Some(match found {
        Some((signing_name, scope, call)) => request_of(&origin(signing_name), scope, call),
        None => json_request(&origin(&service.to_ascii_lowercase()), action),
    })
}

fn origin(service: &str) -> String {
    format!("https://{service}.us-east-1.amazonaws.com")
}

fn request_of(origin: &str, scope: &Scope, call: &Call) -> ExampleRequest {
    match &call.route {
        Some(route) => {
            let url = format!("{origin}{}", route.example());
            ExampleRequest { method: route.method.to_owned(), url, ..Default::default() }
        }
        None if scope.speaks("form") => ExampleRequest::post(
            origin.to_owned(),
            "application/x-www-form-urlencoded",
            format!("Action={}", call.name),
        ),
        None if scope.speaks("cbor") && !scope.speaks("json") => {
            let url = format!("{origin}/service/Example/operation/{}", call.name);
            ExampleRequest::post(url, "application/cbor", String::new())
        }
        None => json_request(origin, call.name),
    }
}

fn json_request(origin: &str, action: &str) -> ExampleRequest {
    let mut request = ExampleRequest::post(origin.to_owned(), "application/x-amz-json-1.1", "{}".to_owned());
    request.headers.push(("x-amz-target", format!("Example.{action}")));
    request
}
