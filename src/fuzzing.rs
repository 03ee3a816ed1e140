//! Every parser of ours that reads a space's or an upstream's bytes, as a function that panics on a fault.
//! `fuzz/` drives them by coverage, and the test below by a seed.

use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;

use crate::credentials::BodyFilter;
use crate::mask::{Framing, Mask, Masker};
use crate::model::{Endpoint, Secret, Target};
use crate::proxy::BaseUrl;
use crate::proxy::frames::Reader;
use crate::proxy::sniff::{self, Peeked};
use crate::services::catalogue;
use crate::vendors::aws::chunks::ChunkSigner;
use crate::vendors::aws::signature as aws;
use crate::vendors::github::vendor::TEMP_CLONE_TOKEN;
use crate::workloads::World;

pub type Check = fn(&[u8]);

pub const TARGETS: [(&str, Check); 6] = [
    ("opening", opening),
    ("names", names),
    ("request", request),
    ("frames", frames),
    ("chunks", chunks),
    ("response", response),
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
    let mut socket = Peeked::new(input);
    let _ = socket.server_name().now_or_never();
    let mut replayed = Vec::new();
    let _ = tokio::io::AsyncReadExt::read_to_end(&mut socket, &mut replayed).now_or_never();
    assert_eq!(replayed, input);
}

fn names(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(endpoint) = Endpoint::parse(&text, Some(443)) {
        let endpoint: Endpoint = endpoint;
        assert_eq!(endpoint.to_string().parse().as_ref(), Ok(&endpoint));
        assert!(catalogue().iter().filter(|service| service.has_host(&endpoint.host)).count() <= 1);
    }
    let _ = text.parse().map(|path| BaseUrl::parse(&path).is_some());
}

/// An HTTP/1 request, in which `@@` stands for the placeholder of the service at its URL.
fn request(input: &[u8]) {
    static WORLD: LazyLock<World> = LazyLock::new(|| World::new().expect("it is fixed"));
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
    let service = parse(&text).and_then(|(target, ..)| catalogue().iter().find(|service| service.is_at(&target)));
    let placeholder = service.map(|service| WORLD.space.placeholder(service)).unwrap_or_default();
    let Some((target, mut request, mut body)) = parse(&text.replace("@@", &placeholder)) else { return };
    request.uri = request
        .uri
        .path_and_query()
        .filter(|path| path.as_str().starts_with('/'))
        .cloned()
        .map(Into::into)
        .unwrap_or_default();
    request.headers.insert("host", target.authority().parse().expect("a host is a valid value"));
    let Some(permit) = WORLD.add_key(&target, &mut request, Some(&mut body)) else { return };
    assert!(permit.key().is_none_or(|(key, _)| key.service.has_host(target.host())));
    assert!(body.len() <= text.replace("@@", &placeholder).len(), "a body only ever loses bytes");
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
        let output = pieces.map(|bytes| signer.push(bytes)).collect::<Result<Vec<_>, _>>().ok()?;
        signer.finish().ok().map(|_| output.concat())
    });
    assert!(signed.flatten().is_none_or(|output| output.len() + 1 == input.len()));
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
