//! Which of AWS's requests the gateway can, and may, sign again.

use http::{StatusCode, header::CONTENT_TYPE};

use super::{Halt, Reason, Refusal, RequestView, ServiceKey, minting, path, view::unreadable_body};
use crate::services::{
    KeySlot,
    aws::{PAYLOAD_HASH, Signature, Version},
};

/// Escaped, and with the real signature, it still fits the 64 KiB past which the signer panics.
const LONGEST_URL: usize = 6 << 10;
const NO_SIGV2: &str = "the gateway signs with SigV4 only, and this is SigV2. Make the client use SigV4: \
    in boto3, pass Config(signature_version=\"s3v4\")";
const NO_SIGV4A: &str = "the gateway signs with SigV4 only, and this is SigV4a. Call a regional endpoint or bucket \
    in place of the multi-region one";
const NO_EVENTS: &str = "the gateway cannot sign each event of a streamed request. \
    Use an operation that takes its input whole, such as ConverseStream";

pub(super) fn check(key: &ServiceKey, slots: &[KeySlot], view: &RequestView<'_>) -> Result<(), Halt> {
    let bad = |why: &str| Err(Refusal::new(Reason::BadRequest, why).into());
    let ([KeySlot::AwsSignature(signature)], 1) = (slots, Signature::all_in(&view.key_fields()).count()) else {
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
        return Err(Refusal::new(Reason::LimitExceeded, why).with_status(StatusCode::PAYLOAD_TOO_LARGE).into());
    }
    check_minting(key, signature, view)?;
    if hash.is_none() && !(signature.is_presigned && signature.is_for_s3()) {
        // The signature covers the body's hash.
        view.body()?;
    }
    Ok(())
}

/// AWS accepts a signature only at the service that its scope names, so the host need not be looked at.
fn check_minting(key: &ServiceKey, signature: &Signature, view: &RequestView<'_>) -> Result<(), Halt> {
    let calls = || {
        minting::refused_calls(key).filter_map(|call| {
            let (scope, operation) = call.name.split_once(':')?;
            scope.eq_ignore_ascii_case(&signature.service).then_some((call, operation))
        })
    };
    let mut found = minting::at_route(calls().map(|(call, _)| call), Some(view.method.as_str()), view.path);
    if calls().any(|(call, _)| call.routes.is_empty()) {
        let named = operations_named(view, signature)?;
        let is_named = |operation: &str| named.iter().any(|name| name.trim().eq_ignore_ascii_case(operation));
        found = found.or_else(|| calls().find(|(_, operation)| is_named(operation)).map(|(call, _)| call));
    }
    found.map_or(Ok(()), |call| Err(minting::refusal(key, call).into()))
}

/// The operation as each of AWS's protocols would read it: from the path, a header, the query or a form.
fn operations_named(view: &RequestView<'_>, signature: &Signature) -> Result<Vec<String>, Halt> {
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
        return Err(unreadable_body().into());
    }
    let targets = view.headers.get_all("x-amz-target").iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    for text in targets.chain(path::lenient(view.path).map(Into::into)) {
        names.extend(text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_owned));
    }
    Ok(names)
}
