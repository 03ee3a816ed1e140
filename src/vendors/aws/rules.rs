//! Which of AWS's requests the gateway can, and may, sign again.

use http::{StatusCode, header::CONTENT_TYPE};

use super::signature::{PAYLOAD_HASH, Signature, Version};
use crate::{
    policy::{Halt, KeyVisitor, Operation, Reason, Refusal, RequestView, VendorRules, minting, path},
    services::{KeyFields, KeySlot, Service},
};

/// The signer panics past 64 KiB. A URL of this length stays below that, even escaped and with the real signature.
const LONGEST_URL: usize = 6 << 10;
const NO_SIGV2: &str = "the gateway signs with SigV4 only, and this is SigV2. Make the client use SigV4: \
    in boto3, pass Config(signature_version=\"s3v4\")";
const NO_SIGV4A: &str = "the gateway signs with SigV4 only, and this is SigV4a. Call a regional endpoint or bucket \
    in place of the multi-region one";
const NO_EVENTS: &str = "the gateway cannot sign each event of a streamed request. \
    Use an operation that takes its input whole, such as ConverseStream";

pub(in crate::vendors) struct Aws;

impl VendorRules for Aws {
    fn visit_keys(&self, fields: &KeyFields<'_>, found: KeyVisitor<'_>) {
        for signature in Signature::all_in(fields) {
            found(&signature.key_id, &|| KeySlot::Signature);
        }
    }

    fn key_in_authorization(&self, value: &str) -> Option<String> {
        Signature::in_header(value).map(|signature| signature.key_id)
    }

    fn operations(&self, service: &Service, view: &RequestView<'_>) -> Vec<Operation> {
        let signature = match signable(view) {
            Ok(signature) => signature,
            Err(refusal) => return vec![Operation::Unsupported(refusal.into())],
        };
        let mut operations = minting_calls(service, &signature, view);
        if signature.covers_body(view.headers) {
            operations.extend(view.body().err().map(Operation::Unsupported));
        }
        operations
    }
}

/// The request's one signature, if the gateway can make a real one in its place.
fn signable(view: &RequestView<'_>) -> Result<Signature, Refusal> {
    let bad = |why: &str| Err(Refusal::new(Reason::BadRequest, why));
    let Some(signature) = Signature::only_one_in(&view.key_fields()) else {
        return bad("the request has several signatures. Send one");
    };
    let is_word =
        |text: &str| (1..=64).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let mut hashes = view.headers.get_all(PAYLOAD_HASH).iter().map(|value| value.to_str().unwrap_or_default());
    let hash = hashes.next();
    match signature.version {
        Version::V2 => return bad(NO_SIGV2),
        Version::V4a => return bad(NO_SIGV4A),
        Version::V4 if hash.is_some_and(|hash| hash.ends_with("-EVENTS")) => return bad(NO_EVENTS),
        Version::V4 if !is_word(&signature.region) || !is_word(&signature.service) || hashes.next().is_some() => {
            return bad("the signature is malformed. Sign with an AWS SDK");
        }
        Version::V4 => {}
    }
    if view.path.len() + view.query.unwrap_or_default().len() > LONGEST_URL {
        let why = format!("a URL to be signed has at most {LONGEST_URL} bytes. Send the parameters in the body");
        return Err(Refusal::new(Reason::LimitExceeded, why).with_status(StatusCode::PAYLOAD_TOO_LARGE));
    }
    Ok(signature)
}

/// AWS accepts a signature only at the service that its scope names, so the host need not be looked at.
fn minting_calls(service: &Service, signature: &Signature, view: &RequestView<'_>) -> Vec<Operation> {
    let in_scope = || {
        service.minting.iter().filter_map(|call| {
            let (scope, action) = call.name.split_once(':')?;
            scope.eq_ignore_ascii_case(&signature.service).then_some((call, action))
        })
    };
    let without_routes = || in_scope().map(|(call, _)| call).filter(|call| call.routes.is_empty());
    let mut operations = Vec::new();
    if without_routes().next().is_some() {
        match actions_named(view, signature) {
            Ok(names) => {
                let is_named = |action: &str| names.iter().any(|name| name.trim().eq_ignore_ascii_case(action));
                operations
                    .extend(in_scope().filter(|(_, action)| is_named(action)).map(|(call, _)| minting::mint(call)));
            }
            Err(halt) => operations.push(minting::may_mint(without_routes(), halt)),
        }
    }
    let at_route = minting::at_route(in_scope().map(|(call, _)| call), Some(view.method.as_str()), view.path);
    operations.extend(at_route.into_iter().map(minting::mint));
    operations
}

/// The action as each of AWS's protocols would read it: from the path, a header, the query or a form.
fn actions_named(view: &RequestView<'_>, signature: &Signature) -> Result<Vec<String>, Halt> {
    const MOST_NAMES: usize = 64;
    let label = view.headers.get(CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    let is_rpc = label.starts_with(b"application/x-amz-json") || label.starts_with(b"application/cbor");
    // CloudWatch's clients compress large bodies, which name their operation elsewhere.
    let body = if is_rpc && signature.service == "cloudwatch" {
        view.text_if_legible()?.unwrap_or_default()
    } else {
        view.text()?
    };
    let forms =
        [view.query.unwrap_or_default().as_bytes(), body].into_iter().flat_map(|form| form.split(|b| *b == b';'));
    let is_action = |name: &str| ["action", "operation"].iter().any(|known| name.trim().eq_ignore_ascii_case(known));
    let actions = forms.flat_map(form_urlencoded::parse).filter(|(name, _)| is_action(name));
    let mut names: Vec<String> = actions.map(|(_, value)| value.into_owned()).take(MOST_NAMES).collect();
    if names.len() == MOST_NAMES || label.starts_with(b"multipart/") {
        return Err(Refusal::unreadable_body().into());
    }
    let targets = view.headers.get_all("x-amz-target").iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    for text in targets.chain(path::lenient(view.path).map(Into::into)) {
        names.extend(text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_owned));
    }
    Ok(names)
}
