//! The hash by which a retry is known. It leaves out only what clients are known to change between attempts, and only
//! while that is too short to carry much.

use aws_lc_rs::digest::{Context, SHA256};
use http::{
    HeaderMap,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use memchr::memmem;

use crate::policy::json;

/// Words in the names of headers that sign, trace, time or frame one attempt.
const PER_ATTEMPT: [&str; 16] = [
    "amz-sdk-",
    "baggage",
    "content-length",
    "content-sha256",
    "correlation",
    "idempotency",
    "request-id",
    "retry",
    "security-token",
    "session-id",
    "telemetry",
    "timeout",
    "trace",
    "transfer-encoding",
    "user-agent",
    "x-amz-date",
];
/// What an MCP client adds to `_meta` afresh for each call.
const PER_CALL: [&str; 4] = ["progressToken", "traceparent", "tracestate", "baggage"];
const MOST_BYTES_LEFT_OUT: usize = 2048;

pub(super) struct Fingerprint {
    hash: Context,
    bytes_left_out: usize,
}

impl Fingerprint {
    pub(super) fn new() -> Self {
        Self { hash: Context::new(&SHA256), bytes_left_out: 0 }
    }

    /// Each part has its length, so that no text can pass for the end of one part and the start of the next.
    pub(super) fn add(&mut self, part: &[u8]) {
        self.hash.update(&(part.len() as u64).to_be_bytes());
        self.hash.update(part);
    }

    fn has_room_to_leave_out(&mut self, length: usize) -> bool {
        self.bytes_left_out += length;
        self.bytes_left_out <= MOST_BYTES_LEFT_OUT
    }

    /// With the team's key, `Authorization` holds a placeholder or a signature. Without, it says whose account acts.
    pub(super) fn add_headers(&mut self, headers: &HeaderMap, gets_key: bool) {
        let mut sorted: Vec<_> = headers.iter().collect();
        sorted.sort_by_key(|(name, _)| name.as_str());
        for (name, value) in sorted {
            let varies =
                PER_ATTEMPT.iter().any(|word| name.as_str().contains(word)) || gets_key && name == AUTHORIZATION;
            if varies && self.has_room_to_leave_out(name.as_str().len() + value.len()) {
                continue;
            }
            let boundary = boundary(headers).filter(|_| name == CONTENT_TYPE).unwrap_or_default();
            self.add(name.as_ref());
            self.add(&value.as_bytes()[..value.len() - boundary.len()]);
        }
        self.add(b"");
    }

    /// A multipart body goes in as its parts, because each attempt has a new boundary.
    pub(super) fn add_body(&mut self, headers: &HeaderMap, body: &[u8]) {
        let boundary = boundary(headers).unwrap_or_default();
        match parts(boundary, body) {
            Some(parts) => parts.into_iter().for_each(|part| self.add(part)),
            None => [b"whole", boundary.as_bytes(), body].into_iter().for_each(|part| self.add(part)),
        }
    }

    /// Adds messages as they are written, without the parts that a client changes when it calls again.
    pub(super) fn add_json_rpc(&mut self, body: &[u8]) {
        let mut add_message = |message| self.add_object(message, &[&["id"], &[], &PER_CALL], &["params", "_meta"]);
        if json::each_item(body, |message| add_message(json::bytes(message))).is_none() {
            add_message(body);
        }
    }

    /// `path` leads to the objects inside, and `left_out` has the keys to skip at each depth.
    fn add_object(&mut self, object: &[u8], left_out: &[&[&str]], path: &[&str]) {
        self.add(b"{");
        let walked = json::each_member(object, |key, value| {
            if left_out[0].contains(&key) && self.has_room_to_leave_out(key.len() + value.get().len()) {
                return;
            }
            self.add(b"key");
            self.add(key.as_bytes());
            match path {
                [next, rest @ ..] if *next == key => self.add_object(json::bytes(value), &left_out[1..], rest),
                _ => self.add(json::bytes(value)),
            }
        });
        self.add(if walked.is_some() { b"}" } else { object });
    }

    pub(super) fn finish(self) -> String {
        hex::encode(self.hash.finish())
    }
}

/// Only where it is written in the one plain way.
fn boundary(headers: &HeaderMap) -> Option<&str> {
    let mut labels = headers.get_all(CONTENT_TYPE).iter();
    let boundary = labels.next()?.to_str().ok()?.strip_prefix("multipart/form-data; boundary=")?;
    let is_plain = boundary.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    (is_plain && (1..=70).contains(&boundary.len()) && labels.next().is_none()).then_some(boundary)
}

/// `None` unless the boundary stands only where every parser takes it for one.
fn parts<'a>(boundary: &str, body: &'a [u8]) -> Option<Vec<&'a [u8]>> {
    const MOST_PARTS: usize = 1000;
    let delimiter = format!("--{boundary}");
    let (mut rest, mut parts) = (body.strip_prefix(delimiter.as_bytes()).filter(|_| !boundary.is_empty())?, Vec::new());
    while let Some(end) = memmem::find(rest, delimiter.as_bytes()).filter(|_| parts.len() < MOST_PARTS) {
        parts.push(Some(&rest[..end]).filter(|part| part.starts_with(b"\r\n") && part.ends_with(b"\r\n"))?);
        rest = &rest[end + delimiter.len()..];
    }
    matches!(rest, b"--" | b"--\r\n").then_some(parts)
}
