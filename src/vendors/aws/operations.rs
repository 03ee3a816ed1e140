//! What an AWS request does: its action, and for a REST call its method and path too.

use std::{borrow::Cow, sync::Arc};

use http::header::UPGRADE;

use super::{
    calls::{Call, Scope, scopes},
    rest::RestRequest,
    route::segments_of,
    rpc, s3,
    signature::Signature,
};
use crate::{
    model::{NameKind, Rule},
    policy::{
        RequestView,
        access::{
            Effect, Operation, RequestLine, Subject,
            operations::{Located, doubt},
        },
    },
    services::{self, Kind, Service},
};

/// Claude Platform on AWS, which is Anthropic's own API behind AWS's signature.
pub(super) const CLAUDE_PLATFORM: &str = "aws-external-anthropic";

pub(super) fn request_line<'a>(view: &RequestView<'a>) -> RequestLine<'a> {
    if !s3::is_s3_host(view.target.host()) {
        return RequestLine { splits_first: true, ..RequestLine::of(view) };
    }
    let path = match s3::bucket_in(view.target.host()) {
        Some(bucket) if view.path == "/" => Cow::from(format!("/{bucket}")),
        Some(bucket) => format!("/{bucket}{}", view.path).into(),
        None => view.path.into(),
    };
    RequestLine::new(view.method.as_str(), path)
}

/// Anthropic's entry in the catalogue, if the request is to Claude Platform on AWS.
pub(super) fn claude_platform(view: &RequestView<'_>, signing_name: &str) -> Option<&'static Arc<Service>> {
    // At some other services a space can choose the first label of the host, so the whole name must fit.
    let is_its_host = matches!(
        view.target.host().bare().split('.').collect::<Vec<_>>()[..],
        [CLAUDE_PLATFORM, region, "api", "aws"] if region.ends_with(|c: char| c.is_ascii_digit())
    );
    let is_it = is_its_host || signing_name.eq_ignore_ascii_case(CLAUDE_PLATFORM);
    is_it.then(|| services::find(Kind::AiProvider, "anthropic").ok()).flatten()
}

pub(super) fn operations(request: &Located<'_>) -> Vec<Operation> {
    let view = request.view;
    // The host decides here, because a signature's scope is only the space's word.
    if s3::is_s3_host(view.target.host()) {
        return s3::operations(request);
    }
    let signing_name = signing_name(view);
    if let Some(anthropic) = claude_platform(view, &signing_name) {
        let at_anthropic = Located { conventions: &anthropic.conventions, ..*request };
        return with_synonyms(at_anthropic.model_operations(), &actions_at_route(&scopes()[CLAUDE_PLATFORM], view));
    }
    let Some(scope) = scope_of(&signing_name) else {
        let why = doubt("this release does not know the AWS service that it is signed for");
        let unknown =
            Operation::unclear(why, [NameKind::Action, NameKind::Model].map(|kind| Subject::Named(kind, None)));
        return vec![s3::at_other_host(&signing_name, view, unknown)];
    };
    if signing_name == "bedrock-mantle" {
        return with_synonyms(request.model_operations(), &actions_at_route(scope, view));
    }
    let named = if scope.speaks_only_rest() { Ok(None) } else { rpc::action(scope, view) };
    let operations = match named {
        Err(halt) => vec![Operation::unclear(halt, [Subject::Named(NameKind::Action, None)])],
        Ok(Some(name)) => vec![scope.named_operation(&name)],
        Ok(None) => rest_operations(&signing_name, scope, view),
    };
    if signing_name.starts_with("bedrock") {
        return operations.into_iter().flat_map(|operation| with_models(operation, request)).collect();
    }
    operations.into_iter().map(|operation| s3::at_other_host(&signing_name, view, operation)).collect()
}

pub(super) fn signing_name(view: &RequestView<'_>) -> String {
    let signature = Signature::only_one_in(&view.key_fields());
    signature.map(|signature| signature.service.to_ascii_lowercase()).unwrap_or_default()
}

/// Whether a REST call is surely one of the actions that these rules name.
pub(super) fn is_among_actions(view: &RequestView<'_>, rules: &[Rule]) -> bool {
    let name = signing_name(view);
    let Some(scope) = scope_of(&name).filter(|_| name.starts_with("bedrock")) else { return false };
    let operations = rest_operations(&name, scope, view);
    !operations.is_empty()
        && operations.iter().all(|operation| operation.doubt.is_none() && operation.has_a_name_in(rules))
}

/// For any host but S3's own. Its control API is signed for s3 too.
pub(super) fn scope_of(signing_name: &str) -> Option<&'static Scope> {
    scopes().get(if signing_name == "s3" { "s3-control" } else { signing_name })
}

/// The REST calls that the request could be, for any host but S3's own.
pub(super) fn rest_calls(scope: &'static Scope, view: &RequestView<'_>) -> Option<Vec<&'static Call>> {
    let (method, query) = (view.method.as_str(), view.query.unwrap_or_default());
    RestRequest { method, segments: segments_of(view.path), query, headers: Vec::new() }.calls_in(scope)
}

fn actions_at_route(scope: &'static Scope, view: &RequestView<'_>) -> Vec<Subject> {
    rest_calls(scope, view).map_or_else(|| scope.some_action(), |calls| scope.operation(&calls).synonyms)
}

fn rest_operations(signing_name: &str, scope: &'static Scope, view: &RequestView<'_>) -> Vec<Operation> {
    // Any of AWS's servers may understand any of its protocols.
    let may_be_another_call = view.headers.contains_key("x-amz-target") || view.headers.contains_key(UPGRADE);
    if let Some(calls) = rest_calls(scope, view).filter(|_| !may_be_another_call) {
        return scope.operations(&calls);
    }
    let mut unknown = scope.unknown_operation();
    // IoT and others still accept this older signing name.
    if signing_name == "execute-api" {
        unknown.may_be.push(Subject::Named(NameKind::Action, None));
    }
    vec![unknown]
}

/// One of Bedrock's calls is an operation for each model that it runs, and each of those is the action too.
fn with_models(operation: Operation, request: &Located<'_>) -> Vec<Operation> {
    let lists = [&request.conventions.free_calls, &request.conventions.calls_without_model];
    if operation.effect == Effect::Read || lists.iter().any(|calls| operation.has_a_name_in(calls)) {
        return vec![operation];
    }
    let mut of_models = request.model_operations();
    if let [Operation { subject: Subject::Request, doubt: None, may_be, .. }] = &mut of_models[..] {
        may_be.extend(operation.may_be);
        return vec![Operation { may_be: std::mem::take(may_be), ..operation }];
    }
    with_synonyms(of_models, &operation.synonyms)
}

fn with_synonyms(mut operations: Vec<Operation>, synonyms: &[Subject]) -> Vec<Operation> {
    for operation in &mut operations {
        operation.synonyms.extend_from_slice(synonyms);
    }
    operations
}
