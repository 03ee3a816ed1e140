//! Finding AWS's minting calls, in whichever of its protocols a request names them.

use percent_encoding::{percent_decode, percent_decode_str};

use super::{
    operations::{claude_platform, rest_calls, scope_of},
    rpc::chooses_operation,
    s3::is_s3_host,
    signature::Signature,
};
use crate::{
    policy::{Halt, Hazard, Refusal, RequestView, form, json, minting, overrides, path},
    services::Service,
};

/// The name under which Claude Platform on AWS has all of Anthropic's minting calls.
const CLAUDE_PLATFORM_CALLS: &str = "aws-external-anthropic:MintingCalls";

/// AWS accepts a signature only at the service that its scope names, so the host need not be looked at.
pub(super) fn minting_calls(service: &Service, signature: &Signature, view: &RequestView<'_>) -> Vec<Hazard> {
    let in_scope = || {
        service.minting.iter().filter_map(|call| {
            let (scope, action) = call.name.split_once(':')?;
            scope.eq_ignore_ascii_case(&signature.service).then_some((call, action))
        })
    };
    let without_routes = || in_scope().map(|(call, _)| call).filter(|call| call.routes.is_empty());
    let mut hazards = Vec::new();
    if let Some(anthropic) = claude_platform(view, &signature.service) {
        let at_anthropic = minting::hazards(anthropic, view);
        return Vec::from_iter((!at_anthropic.is_empty()).then(|| Hazard::Mint(CLAUDE_PLATFORM_CALLS.to_owned())));
    }
    if in_scope().next().is_none() {
        return hazards;
    }
    // Any of AWS's servers may understand any of its protocols, so a name counts also where the API has routes.
    let mut named = named_in_head(view);
    if without_routes().next().is_some() {
        named.push(view.query.map(|query| percent_decode_str(query).decode_utf8_lossy().into()).unwrap_or_default());
        named.push(path::every_segment(view.path).unwrap_or_default().join("/"));
        match named_in_body(view, signature) {
            Ok(names) => named.extend(names),
            // SageMaker's runtime shares its scope, and takes bodies of any kind.
            Err(Halt::Refused(_)) if is_rest_call(view, signature) => {}
            Err(halt) => hazards.push(minting::may_mint(without_routes(), halt)),
        }
    }
    let words = || named.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_named = |action: &str| words().any(|word| word.eq_ignore_ascii_case(action));
    hazards.extend(in_scope().filter(|(_, action)| is_named(action)).map(|(call, _)| minting::mint(call)));

    // An S3 object's key may hold anything, and S3 reads a path in one way only.
    if !is_s3_host(view.target.host()) {
        hazards.extend(minting::by_climbing(in_scope().map(|(call, _)| call), view.path));
    }
    let at_route =
        minting::at_route(in_scope().map(|(call, _)| call), overrides::certain_method(view, Some(service)), view.path);
    hazards.extend(at_route.into_iter().map(minting::mint));
    hazards
}

fn is_rest_call(view: &RequestView<'_>, signature: &Signature) -> bool {
    view.path != "/" && scope_of(&signature.service).and_then(|scope| rest_calls(scope, view)).is_some()
}

fn named_in_form(form: &[u8]) -> impl Iterator<Item = String> {
    form::pairs(form).filter(|(name, _)| chooses_operation(name)).map(|(_, value)| value.into_owned())
}

fn named_in_head(view: &RequestView<'_>) -> Vec<String> {
    let headers = view.headers.iter().filter(|(name, _)| chooses_operation(name.as_str()));
    let in_headers = headers.map(|(_, value)| percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned());
    in_headers.chain(named_in_form(view.query.unwrap_or_default().as_bytes())).collect()
}

/// What the body names as its operation, read as a form and as JSON.
fn named_in_body(view: &RequestView<'_>, signature: &Signature) -> Result<Vec<String>, Halt> {
    const MOST_NAMES: usize = 64;
    let label = view.media_type();
    let is_rpc = label.starts_with("application/x-amz-json") || label == "application/cbor";
    // CloudWatch's clients compress large bodies, which name their operation elsewhere.
    let body = if is_rpc && signature.service == "cloudwatch" {
        view.text_if_legible()?.unwrap_or_default()
    } else {
        view.text()?
    };
    let mut names: Vec<String> = named_in_form(body).take(MOST_NAMES).collect();
    if names.len() == MOST_NAMES || label.contains("multipart/") {
        return Err(Refusal::unreadable_body().into());
    }
    let in_json = names.push_mut(String::new());
    if let Ok(object) = view.json() {
        object.each_member(|key, value| {
            if chooses_operation(key) {
                in_json.extend(json::string(value).into_iter().chain([" ".to_owned()]));
            }
        });
    }
    Ok(names)
}
