//! What an AWS request does: the action that it names, or else its method and path.

use std::borrow::Cow;

use http::{Method, header::UPGRADE};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    calls::{Api, apis},
    minting::chooses_operation,
    s3,
    signature::Signature,
};
use crate::{
    model::{NameKind, Rule, Selector, did_you_mean, fits_part},
    policy::{
        Halt, RequestView,
        access::{
            Effect, Operation, RequestLine, Subject,
            operations::{Located, doubt, legible_body},
        },
        form, path,
    },
    vendors::ExampleRequest,
};

pub(super) fn request_line<'a>(view: &RequestView<'a>) -> RequestLine<'a> {
    if !s3::is_s3_host(view.target.host()) {
        return RequestLine { splits_first: true, ..RequestLine::of(view) };
    }
    let path = match s3::bucket_in(view.target.host()) {
        Some(bucket) => Cow::from(format!(
            "/{bucket}{}",
            view.path.strip_suffix('/').filter(|rest| rest.is_empty()).unwrap_or(view.path)
        )),
        None => view.path.into(),
    };
    RequestLine::new(view.method.as_str(), path)
}

pub(super) fn operations(request: &Located<'_>) -> Vec<Operation> {
    let view = request.view;
    // The host decides here, because a signature's scope is only the space's word.
    if s3::is_s3_host(view.target.host()) {
        return s3::operations(request);
    }
    let scope = Signature::only_one_in(&view.key_fields())
        .map(|signature| signature.service.to_ascii_lowercase())
        .unwrap_or_default();
    let any_action = || [Subject::Named(NameKind::Action, None)];
    let Some(api) = apis().get(scope.as_str()) else {
        if scope.starts_with("bedrock") {
            return request.model_operations();
        }
        return vec![Operation::unclear(
            doubt("this release does not know the AWS service that it is signed for"),
            any_action(),
        )];
    };
    match api.has_actions().then(|| action(api, view)).transpose().map(Option::flatten) {
        Err(halt) => vec![Operation::unclear(halt, any_action())],
        Ok(Some(name)) => {
            let effect = if api.reading_actions.contains(&name.as_str()) { Effect::Read } else { Effect::Write };
            vec![Operation::named(NameKind::Action, format!("{}:{name}", api.iam_name), effect)]
        }
        Ok(None) => {
            let is_read = (request.line.is_safe() || request.certain.is_any_of(&api.reading_posts))
                && !request.possible.may_be_any_of(&api.hidden_writes)
                && !view.headers.contains_key(UPGRADE);
            if scope.starts_with("bedrock") && !is_read {
                request.model_operations()
            } else {
                vec![Operation::of_request(is_read)]
            }
        }
    }
}

/// The one action that a request names, where its service reads it. `None` for a REST call.
fn action(api: &Api, view: &RequestView<'_>) -> Result<Option<String>, Halt> {
    let is_at_root = view.path == "/";
    // Each name comes with the protocol that reads it, which is empty if it is not written as any protocol has it.
    let mut names: Vec<(&str, String)> = Vec::new();
    for (header, value) in view.headers.iter().filter(|(name, _)| chooses_operation(name.as_str())) {
        let name = value.to_str().ok().and_then(|target| target.rsplit_once('.')).map_or("", |(_, name)| name);
        let is_usual = header == "x-amz-target" && is_at_root && view.method == Method::POST;
        names.push((if is_usual { "json" } else { "" }, name.to_owned()));
    }
    let label = view.media_type();
    let is_rpc_body = label.starts_with("application/x-amz-json") || label == "application/cbor";
    // A server of forms may read one whatever its label. CloudWatch's clients compress large bodies of other kinds.
    let body = match (api.speaks("form"), is_rpc_body) {
        _ if view.method.is_safe() && !view.is_read_with_body => &[][..],
        (true, true) if api.speaks("cbor") => view.text_if_legible()?.unwrap_or_default(),
        (true, _) => legible_body(view)?,
        (false, _) => &[],
    };
    let may_hold_form = is_at_root || api.speaks("form");
    for text in [view.query.unwrap_or_default().as_bytes(), body].into_iter().filter(|_| may_hold_form) {
        // Parameters such as `Rule.Action` are the action's own.
        let is_choice = |key: &str| {
            ["action", "operation", "operationname", "xamztarget"].iter().any(|known| form::is_same_name(key, known))
        };
        for (_, name) in form::pairs(text).filter(|(key, _)| is_choice(key)).take(2) {
            let is_usual =
                is_at_root && form_urlencoded::parse(text).any(|(key, value)| key == "Action" && value == name);
            names.push((if is_usual { "form" } else { "" }, name.into_owned()));
        }
    }
    match view.path.split('/').collect::<Vec<_>>()[..] {
        ["", "service", _, "operation", name] if view.method == Method::POST && path::is_plain(view.path) => {
            names.push(("cbor", name.to_owned()))
        }
        _ if path::lenient(view.path).is_none_or(|path| path.contains("/service/") && path.contains("/operation/")) => {
            names.push(("", String::new()))
        }
        _ => {}
    }
    let is_name = |name: &str| (1..=128).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match &names[..] {
        [] if api.speaks("rest") && !is_at_root => Ok(None),
        [(protocol, name)] if api.speaks(protocol) && is_name(name) && is_rpc_body != (*protocol == "form") => {
            Ok(Some(name.clone()))
        }
        _ => Err(doubt("it does not name exactly one action, in the way that its service's SDK does")),
    }
}

/// Why an `action` rule could match no call.
pub(super) fn why_it_cannot_match(rule: &Rule) -> Option<String> {
    let Selector::Named(NameKind::Action, glob) = &rule.selector else { return None };
    let (service, _) = glob.parts().first()?.split_once(':')?;
    let named = || apis().values().filter(|api| fits_part(service, api.iam_name, "", true));
    if named().any(Api::has_actions) {
        return None;
    }
    if named().next().is_some() {
        let example = if service.eq_ignore_ascii_case("s3") { "GET /BUCKET/**" } else { "GET /**" };
        return Some(format!(
            "{service} is a REST service, whose calls name no action; write a method and a path, as in `{example}`"
        ));
    }
    Some(match apis().get(service.to_ascii_lowercase().as_str()) {
        Some(api) => format!("IAM calls this service `{}`; write that", api.iam_name),
        None => {
            format!("AWS has no service `{service}`{}", did_you_mean(service, apis().values().map(|api| api.iam_name)))
        }
    })
}

/// A method and a path alone are taken for S3's.
pub(super) fn example_request(operation: &Rule) -> Option<ExampleRequest> {
    let (keyword, rest) = operation.words.split_once(' ')?;
    let origin = |service: &str| format!("https://{service}.us-east-1.amazonaws.com");
    if keyword == NameKind::Model.word() {
        let url =
            format!("{}/model/{}/converse", origin("bedrock-runtime"), utf8_percent_encode(rest, NON_ALPHANUMERIC));
        return Some(ExampleRequest::post(url, "application/json", "{}".to_owned()));
    }
    if keyword != NameKind::Action.word() {
        return Some(ExampleRequest { method: keyword.to_owned(), url: origin("s3") + rest, ..Default::default() });
    }
    let (service, action) = rest.split_once(':')?;
    let service = service.to_ascii_lowercase();
    let (origin, api) = (origin(&service), apis().get(service.as_str()));
    Some(match api {
        Some(api) if api.speaks("form") => {
            ExampleRequest::post(origin, "application/x-www-form-urlencoded", format!("Action={action}"))
        }
        Some(api) if api.speaks("cbor") => ExampleRequest::post(
            format!("{origin}/service/Example/operation/{action}"),
            "application/cbor",
            String::new(),
        ),
        _ => {
            let mut request = ExampleRequest::post(origin, "application/x-amz-json-1.1", "{}".to_owned());
            request.headers.push(("x-amz-target", format!("Example.{action}")));
            request
        }
    })
}
