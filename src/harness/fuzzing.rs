//! Every parser of ours that reads a space's or an upstream's bytes, as a function that panics on a fault.
//! `fuzz/` drives them by coverage, and the test below by a seed.

use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Request, header::CONTENT_TYPE};
use serde_json::json;

use crate::credentials::BodyFilter;
use crate::harness::workloads::World;
use crate::mask::{Framing, Mask, Masker};
use crate::model::{Endpoint, Rule, Secret, Target};
use crate::policy::ModelCall;
use crate::policy::access::{CommandsEnd, models, without_tools};
use crate::policy::{json, models::Models};
use crate::proxy::BaseUrl;
use crate::proxy::frames::Reader;
use crate::services::{Api, catalogue};
use crate::usage::ReplyReader;
use crate::vendors::aws::chunks::ChunkSigner;
use crate::vendors::aws::signature as aws;
use crate::vendors::github::vendor::TEMP_CLONE_TOKEN;
use crate::{net::ReadAhead, proxy::sniff};

pub type Check = fn(&[u8]);

pub const TARGETS: [(&str, Check); 9] = [
    ("opening", opening),
    ("names", names),
    ("request", request),
    ("ruled", ruled),
    ("rules", rules),
    ("frames", frames),
    ("chunks", chunks),
    ("response", response),
    ("usage", usage),
];

/// The input's first byte chooses the size of the pieces that the rest also arrives in.
fn at_any_split<T: PartialEq + std::fmt::Debug>(
    input: &[u8],
    read: impl Fn(&mut dyn Iterator<Item = &[u8]>) -> T,
) -> Option<T> {
    let (size, bytes) = input.split_first()?;
    let whole = read(&mut [bytes].into_iter());
    assert_eq!(whole, read(&mut bytes.chunks(usize::from(*size % 32) + 1)));
    Some(whole)
}

fn opening(input: &[u8]) {
    if let Some(early) = sniff::protocol(&input[..input.len() / 2]) {
        assert_eq!(sniff::protocol(input), Some(early));
    }
    let mut socket = ReadAhead::new(input);
    let _ = socket.server_name().now_or_never();
    let mut replayed = Vec::new();
    let _ = tokio::io::AsyncReadExt::read_to_end(&mut socket, &mut replayed).now_or_never();
    assert_eq!(replayed, input);
}

fn names(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(endpoint) = Endpoint::parse(&text, Some(443)) {
        assert_eq!(endpoint.to_string().parse().as_ref(), Ok(&endpoint));
        assert!(catalogue().iter().filter(|service| service.has_host(&endpoint.host)).count() <= 1);
    }
    let _ = text.parse().map(|path| BaseUrl::parse(&path).is_some());
}

/// An HTTP/1 request, in which `@@` stands for the placeholder of the service at its URL.
fn request(input: &[u8]) {
    static WORLD: LazyLock<World> = LazyLock::new(|| World::new(json!({})).expect("it is fixed"));
    add_key(&WORLD, input);
}

/// The same, under rules of every form, which must allow nothing that is refused without them.
fn ruled(input: &[u8]) {
    static WORLDS: LazyLock<[World; 2]> = LazyLock::new(|| {
        let entry = |allow, deny| json!({"default": "read", "allow": [allow, "* /free/**"], "deny": [deny, "DELETE /**/kept/*"]});
        let access = json!({
        "github": entry("@pull-requests", "push */* main"), "own": entry("tool get_*", "mutation drop*"),
        "aws": entry("action dynamodb:Put*", "GET /secret/**"), "openai": entry("model small-*", "model big"),
        "gemini": entry("model small-*", "model big"), "gmail": entry("POST /gmail/**/drafts", "GET /**/secret"),
        "slack": entry("POST /api/chat.*", "POST /api/users.*"), "stripe": entry("POST /v1/*", "POST /v1/refunds"),
        });
        [access, json!({})].map(|access| World::new(access).expect("it is fixed"))
    });
    assert!(!add_key(&WORLDS[0], input) || add_key(&WORLDS[1], input));
    let mut end = CommandsEnd::default();
    assert_eq!((0..=input.len()).any(|length| end.is_in(&input[..length])), CommandsEnd::default().is_in(input));
    let text = String::from_utf8_lossy(input);
    let body = text.split_once("\n\n").map_or(&*text, |(_, body)| body);
    let message = json::Object::new(body.as_bytes());
    models::in_message(&message, Models::default().with_json(&message), true);
    assert!(without_tools(body, &|_| false).is_none_or(|rest| without_tools(&rest, &|_| false).is_none()));
}

fn rules(input: &[u8]) {
    if let Ok(rule) = String::from_utf8_lossy(input).parse::<Rule>() {
        assert_eq!(rule.to_string().parse(), Ok(rule));
    }
}

/// Whether the request got a key.
fn add_key(world: &World, input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let parse = |text: &str| {
        let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
        let (line, headers) = head.split_once('\n').unwrap_or((head, ""));
        let (method, url) = line.split_once(' ')?;
        let builder = Request::builder().method(method).uri(format!("https://{url}"));
        let headers = headers.lines().filter_map(|line| line.split_once(": "));
        let request = headers.fold(builder, |builder, (name, value)| builder.header(name, value)).body(()).ok()?;
        Some((Target::of_url(request.uri()).ok()?, request.into_parts().0, Bytes::from(body.to_owned())))
    };
    let service = parse(&text).and_then(|(target, ..)| world.service_at(&target));
    let placeholder = service.map(|service| world.space.placeholder(service)).unwrap_or_default();
    let Some((target, mut request, mut body)) = parse(&text.replace("@@", &placeholder)) else { return false };
    let path = request.uri.path_and_query().filter(|path| path.as_str().starts_with('/'));
    request.uri = path.cloned().map(Into::into).unwrap_or_default();
    request.headers.insert("host", target.authority().parse().expect("a host is a valid value"));
    let Some(permit) = world.add_key(&target, &mut request, Some(&mut body)) else { return false };
    assert!(permit.key().is_none_or(|(key, _)| key.service.has_host(target.host())));
    assert!(body.len() <= text.replace("@@", &placeholder).len(), "a body only ever loses bytes");
    true
}

fn frames(input: &[u8]) {
    at_any_split(input, |pieces| {
        let (mut reader, mut output) = (Reader::default(), Vec::new());
        let mut copy = |bytes| {
            reader.read(bytes, |piece| {
                piece.write(None, &mut output);
                Ok(())
            })
        };
        (pieces.map(&mut copy).all(|result| result.is_ok()), output)
    });
}

fn chunks(input: &[u8]) {
    let signature =
        aws::Signature::in_header("AWS4-HMAC-SHA256 Credential=k/20260101/r/s3/aws4_request").expect("it is fixed");
    let signed = at_any_split(input, |pieces| {
        let mut signer = ChunkSigner::new(&Secret::new("k"), std::time::UNIX_EPOCH, &signature, String::new());
        let output =
            pieces.map(|bytes| signer.push(Bytes::copy_from_slice(bytes))).collect::<Result<Vec<_>, _>>().ok()?;
        signer.finish().ok().map(|_| output.concat())
    });
    assert!(signed.flatten().is_none_or(|output| output.len() + 1 == input.len()));
}

/// A reply to an AI call, read both as text and as AWS's frames.
fn usage(input: &[u8]) {
    for label in ["text/event-stream", "application/vnd.amazon.eventstream"] {
        at_any_split(input, |pieces| {
            let mut reader = ReplyReader::new(&[(CONTENT_TYPE, HeaderValue::from_static(label))].into_iter().collect());
            for bytes in pieces {
                reader.push(bytes);
            }
            reader.finish()
        });
    }
    // As a request, it must still be JSON once it asks for usage.
    let read = |body: &[u8]| {
        let body = json::Object::new(body);
        ModelCall::new(Api::Chat, Default::default()).with_body(&Models::default().with_json(&body), Some(&body))
    };
    let call = read(input);
    if let Some((range, text)) = call.usage_request {
        let edited = [&input[..range.start], text.as_bytes(), &input[range.end..]].concat();
        let again = read(&edited);
        assert!(again.usage_request.is_none() && again.is_streamed && again.is_unreadable == call.is_unreadable);
    }
}

fn response(input: &[u8]) {
    const KEY: &str = "Real-key-0123";
    let masked = at_any_split(input, |pieces| {
        let (mut field, mut masker) = (TEMP_CLONE_TOKEN, Masker::new(Mask::of(&[KEY])));
        let (mut framing, mut output) = (Framing::of(b"application/grpc").expect("it is known"), Vec::new());
        for bytes in pieces {
            assert!(framing.last_end(bytes).is_none_or(|end| end <= bytes.len()));
            output.extend(masker.push(field.blank(Bytes::copy_from_slice(bytes)), None));
        }
        output.push(masker.release());
        output.concat()
    });
    assert!(
        masked.is_none_or(|output| output.len() + 1 == input.len() && !String::from_utf8_lossy(&output).contains(KEY))
    );
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;

    /// Each target's examples, separated by lines of `---`, with `%XX` for any byte.
    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let path = format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        text.split("\n---\n").map(|seed| percent_encoding::percent_decode_str(seed).collect()).collect()
    }

    #[test]
    fn no_parser_fails_on_damaged_examples() {
        for (name, target) in TARGETS {
            let seeds = seeds(name);
            let edit = (any::<[Index; 4]>(), 0..12_usize, prop::option::of(any::<u8>()));
            proptest!(crate::seeded(), |(seed in any::<Index>(), edits in prop::collection::vec(edit, 0..4))| {
                let mut input = seed.get(&seeds).clone();
                for ([place, removed, donor, from], length, byte) in edits {
                    let (start, donor) = (place.index(input.len() + 1), donor.get(&seeds));
                    let end = input.len().min(start + removed.index(4));
                    input.splice(start..end, donor[from.index(donor.len())..].iter().copied().take(length).chain(byte));
                }
                target(&input);
            });
        }
    }
}
