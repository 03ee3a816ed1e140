//! S3 uploads in which each chunk is signed, each signature chained to the one before. The real
//! signatures are as long as the client's, so the body keeps its length.

use std::time::SystemTime;

use aws_lc_rs::digest::{Context, SHA256, digest};
use aws_lc_rs::hmac;
use aws_sigv4::sign::v4::generate_signing_key;
use bytes::{Bytes, BytesMut};
use memchr::memmem;

use super::signature::Signature;
use crate::credentials::BodyFilter;
use crate::model::Secret;

/// A signature comes before its chunk, so one chunk is buffered. SDKs send 64 KiB to 1 MiB.
const LARGEST_CHUNK: usize = 8 << 20;
const LONGEST_LINE: usize = 1024;
const SIGNATURE_LENGTH: usize = 64;
const MALFORMED: &str = "the body is not in S3's format of signed chunks. Send it with an AWS SDK";
const TOO_LARGE: &str = "a signed chunk is over 8 MiB. Send smaller ones";

pub(crate) struct ChunkSigner {
    key: hmac::Key,
    time_and_scope: String,
    previous: String,
    /// What has arrived and is not yet signed.
    pending: BytesMut,
    /// The hash of the current chunk so far, and how many bytes it covers. Hashing a large chunk all at once would
    /// stall the worker.
    partial_hash: (Context, usize),
    /// The trailer's lines so far, once the last chunk has passed.
    trailer: Option<Vec<u8>>,
}

impl ChunkSigner {
    pub(crate) fn new(secret: &Secret, time: SystemTime, signature: &Signature, seed: String) -> Self {
        let Signature { region, service, .. } = signature;
        let stamp = humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "");
        let signing_key = generate_signing_key(secret.expose(), time, region, service);
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, signing_key.as_ref()),
            time_and_scope: format!("{stamp}\n{}/{region}/{service}/aws4_request", &stamp[..8]),
            previous: seed,
            pending: BytesMut::new(),
            partial_hash: (Context::new(&SHA256), 0),
            trailer: None,
        }
    }

    /// The length of the chunk or trailer line at `start`, if it is complete.
    fn sign_next(&mut self, start: usize) -> Result<Option<usize>, &'static str> {
        let rest = &self.pending[start..];
        let Some(end) = memmem::find(&rest[..rest.len().min(LONGEST_LINE)], b"\r\n") else {
            return if rest.len() < LONGEST_LINE { Ok(None) } else { Err(MALFORMED) };
        };
        let line = str::from_utf8(&rest[..end]).map_err(|_| MALFORMED)?;
        let hash = |bytes: &[u8]| hex::encode(digest(&SHA256, bytes));
        let (kind, hashes, old, length) = match (&mut self.trailer, line.strip_prefix("x-amz-trailer-signature:")) {
            (Some(trailer), Some(old)) => ("TRAILER", hash(trailer), old, end + 2),
            (Some(trailer), None) if trailer.len() < LONGEST_LINE => {
                if let Some((name, value)) = line.split_once(':') {
                    trailer.extend(format!("{}:{}\n", name.trim().to_ascii_lowercase(), value.trim()).bytes());
                }
                return Ok(Some(end + 2));
            }
            (Some(_), None) => return Err(MALFORMED),
            (None, _) => {
                let (size, old) = line.split_once(";chunk-signature=").ok_or(MALFORMED)?;
                let size = usize::from_str_radix(size, 16).map_err(|_| MALFORMED)?;
                if size > LARGEST_CHUNK {
                    return Err(TOO_LARGE);
                }
                let length = end + 2 + if size == 0 { 0 } else { size + 2 };
                let (partial, hashed) = &mut self.partial_hash;
                let arrived = &rest[end + 2..rest.len().min(end + 2 + size)];
                partial.update(&arrived[*hashed..]);
                *hashed = arrived.len();
                let Some(chunk) = rest.get(..length) else { return Ok(None) };
                if !chunk.ends_with(b"\r\n") {
                    return Err(MALFORMED);
                }
                self.trailer = (size == 0).then(Vec::new);
                let (whole, _) = std::mem::replace(&mut self.partial_hash, (Context::new(&SHA256), 0));
                ("PAYLOAD", format!("{}\n{}", hash(b""), hex::encode(whole.finish())), old, length)
            }
        };
        if old.len() != SIGNATURE_LENGTH {
            return Err(MALFORMED);
        }
        let text = format!("AWS4-HMAC-SHA256-{kind}\n{}\n{}\n{hashes}", self.time_and_scope, self.previous);
        self.previous = hex::encode(hmac::sign(&self.key, text.as_bytes()));
        self.pending[start + end - SIGNATURE_LENGTH..start + end].copy_from_slice(self.previous.as_bytes());
        Ok(Some(length))
    }
}

impl BodyFilter for ChunkSigner {
    fn push(&mut self, bytes: Bytes) -> Result<Bytes, &'static str> {
        self.pending.extend_from_slice(&bytes);
        let mut done = 0;
        while let Some(length) = self.sign_next(done)? {
            done += length;
        }
        Ok(self.pending.split_to(done).freeze())
    }

    fn pending(&self) -> usize {
        self.pending.len()
    }

    fn finish(&mut self) -> Result<Bytes, &'static str> {
        if self.pending.is_empty() && self.trailer.is_some() { Ok(Bytes::new()) } else { Err(MALFORMED) }
    }
}
