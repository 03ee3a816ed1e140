//! Reading a reply's usage as the reply passes, in any vendor's format.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, header::CONTENT_TYPE};
use serde_json::Value;

use super::{
    counts::Counts,
    event_stream::Frames,
    scan::{Member, Scanner},
};

const LONGEST_NAME: usize = 300;

#[derive(Default)]
pub(crate) struct ReplyReader {
    scanner: Scanner,
    frames: Option<Frames>,
    report: Report,
}

/// What a reply has said about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub(super) counts: Counts,
    /// Whether the counts are the call's last.
    pub(super) is_final: bool,
    /// Whether they would be, if the reply ended here.
    pub(super) is_running_total: bool,
    pub(super) model: String,
    pub(super) service_tier: String,
    pub(super) kind: String,
    pub(super) stream_id: String,
    pub(super) response_id: String,
    pub(super) bytes: u64,
    pub(super) output_bytes: u64,
    /// The last running total, which is parsed only at the end.
    running: Vec<u8>,
}

impl ReplyReader {
    pub(crate) fn new(headers: &HeaderMap) -> Self {
        let is_framed = headers
            .get(CONTENT_TYPE)
            .is_some_and(|label| label.as_bytes().starts_with(b"application/vnd.amazon.eventstream"));
        let mut reader = Self { frames: is_framed.then(Frames::default), ..Self::default() };
        let names = [
            ("input", "inputTokens"),
            ("output", "outputTokens"),
            ("cache-read-input", "cacheReadInputTokens"),
            ("cache-write-input", "cacheWriteInputTokens"),
        ];
        if headers.contains_key("x-amzn-bedrock-input-token-count") {
            let count =
                |part| headers.get(format!("x-amzn-bedrock-{part}-token-count"))?.to_str().ok()?.parse::<u64>().ok();
            reader.report.counts.update(&names.into_iter().map(|(part, key)| (key, count(part))).collect());
            reader.report.is_final = true;
        }
        reader
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let Self { scanner, frames, report } = self;
        report.bytes += bytes.len() as u64;
        let Some(frames) = frames else { return scanner.push(bytes, &mut |member, value| report.note(member, value)) };
        frames.push(bytes, |payload| match payload {
            None => scanner.start_anew(),
            Some(part) => scanner.push(part, &mut |member, value| match member {
                Member::Chunk => report.note_chunk(value),
                _ => report.note(member, value),
            }),
        });
    }

    pub(crate) fn has_final_usage(&self) -> bool {
        self.report.is_final
    }

    pub(crate) fn finish(self) -> Report {
        let Self { scanner, mut report, .. } = self;
        report.output_bytes += scanner.output_bytes;
        if let Ok(usage) = serde_json::from_slice(&report.running) {
            report.counts.update(&usage);
            report.is_running_total = true;
        }
        report
    }
}

impl Report {
    /// Makes this message's report that of its whole call so far.
    pub(super) fn continue_from(&mut self, earlier: Self) {
        self.bytes += earlier.bytes;
        self.output_bytes += earlier.output_bytes;
        for (own, earlier) in [(&mut self.model, earlier.model), (&mut self.response_id, earlier.response_id)] {
            if own.is_empty() {
                *own = earlier;
            }
        }
    }

    fn note(&mut self, member: Member, value: &[u8]) {
        let name = match member {
            Member::EarlyUsage | Member::Usage => {
                if let Ok(usage @ Value::Object(_)) = serde_json::from_slice(value) {
                    self.counts.update(&usage);
                    self.is_final |= member == Member::Usage;
                }
                return;
            }
            Member::RunningUsage => return value.clone_into(&mut self.running),
            Member::Chunk => return,
            Member::Model => &mut self.model,
            Member::ServiceTier => &mut self.service_tier,
            Member::Type => &mut self.kind,
            Member::StreamId => &mut self.stream_id,
            Member::ResponseId => &mut self.response_id,
        };
        let text = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or_default();
        // Most events repeat these.
        if name.as_bytes() != text && (1..=LONGEST_NAME).contains(&text.len()) {
            *name = serde_json::from_slice(value).unwrap_or_default();
        }
    }

    /// Bedrock wraps each of a model's own events in Base64.
    fn note_chunk(&mut self, value: &[u8]) {
        let decoded = serde_json::from_slice::<String>(value).ok().and_then(|text| STANDARD.decode(text).ok());
        let mut scanner = Scanner::default();
        scanner.push(&decoded.unwrap_or_default(), &mut |member, value| self.note(member, value));
        self.output_bytes += scanner.output_bytes;
    }
}
