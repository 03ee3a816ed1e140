//! Reading a reply's usage as the reply passes, in any vendor's format.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, header::CONTENT_TYPE};
use serde_json::Value;

use super::{counts::Counts, event_stream::Frames, members::Member, scan::Scanner};
use crate::policy::Terms;

const LONGEST_NAME: usize = 300;
const MOST_HANDOVERS: usize = 32;
/// The events whose usage is only that of the work so far.
const EARLY_EVENTS: [&str; 4] = ["step.", "interaction.status_update", "interaction.created", "response.in_progress"];

#[derive(Default)]
pub(crate) struct ReplyReader {
    scanner: Scanner,
    frames: Option<Frames>,
    report: Report,
}

/// How far the counts that a reply has given can be trusted to be its last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Finality {
    /// There are none, or more output has come since.
    #[default]
    Outdated,
    /// They are the last if the reply ends here.
    Running,
    Final,
}

/// What a reply has said about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub(super) counts: Counts,
    pub(super) finality: Finality,
    /// What a hosted tool's image model used.
    pub(super) image_counts: Counts,
    pub(super) images: Items,
    pub(super) searches: Items,
    pub(super) model: String,
    pub(super) has_error: bool,
    /// The category in which each model declined, before the next took over.
    pub(super) handovers: Vec<Option<String>>,
    /// Set if the last model declined too.
    pub(super) refusal: Option<Option<String>>,
    pub(super) kind: String,
    pub(super) stream_id: String,
    pub(super) response_id: String,
    pub(super) bytes: u64,
    pub(super) output_bytes: u64,
    /// How much of the output had come with the last counts.
    pub(super) counted_output_bytes: u64,
    /// The usage in the document that is being read.
    new_usage: Option<Member>,
    has_own_usage: bool,
    /// The last running total, which is parsed only at the end.
    running: Vec<u8>,
    /// As the reply has them, so that one which every chunk repeats is parsed once.
    written_terms: [Vec<u8>; 3],
    /// The output in Bedrock's wrapped chunks.
    wrapped_bytes: u64,
}

/// The output items that show one hosted tool at work.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Items {
    listed: u64,
    events: u64,
}

impl Items {
    /// An item has one event for its start, and one for its end.
    pub(super) fn count(&self) -> u64 {
        self.listed.max(self.events.div_ceil(2))
    }
}

impl ReplyReader {
    pub(crate) fn new(headers: &HeaderMap) -> Self {
        let label = headers.get(CONTENT_TYPE);
        let is_framed = label.is_some_and(|label| label.as_bytes().starts_with(b"application/vnd.amazon.eventstream"));
        let mut reader = Self { frames: is_framed.then(Frames::default), ..Self::default() };
        reader.report.counts.terms = Terms::in_headers(headers);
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
            // They cover whatever the body has.
            reader.report.finality = Finality::Final;
            reader.report.counted_output_bytes = u64::MAX;
        }
        reader
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let Self { scanner, frames, report } = self;
        report.bytes += bytes.len() as u64;
        let mut scan = |scanner: &mut Scanner, bytes: &[u8]| {
            scanner.push(bytes, &mut |member, value, output_bytes| report.note(member, value, output_bytes));
        };
        let Some(frames) = frames else { return scan(scanner, bytes) };
        frames.push(bytes, |payload| match payload {
            None => scanner.start_anew(),
            Some(part) => scan(scanner, part),
        });
    }

    pub(crate) fn has_usage(&self) -> bool {
        self.report.has_own_usage
    }

    pub(crate) fn finish(self) -> Report {
        let Self { scanner, mut report, frames } = self;
        report.end_document(scanner.output_bytes);
        report.has_error |= frames.as_ref().is_some_and(|frames| frames.has_exception);
        if let Ok(usage) = serde_json::from_slice(&report.running) {
            report.counts.update(&usage);
        }
        // A reply that is one document has no more to say than its usage.
        if report.has_own_usage && report.finality == Finality::Running && !scanner.is_events() && frames.is_none() {
            report.finality = Finality::Final;
        }
        report
    }
}

impl Report {
    /// Makes this message's report that of its whole call so far.
    pub(super) fn continue_from(&mut self, earlier: Self) {
        self.bytes += earlier.bytes;
        self.output_bytes += earlier.output_bytes;
        self.counted_output_bytes = self.counted_output_bytes.saturating_add(earlier.output_bytes);
        self.images.events += earlier.images.events;
        self.searches.events += earlier.searches.events;
        self.has_error |= earlier.has_error;
        for (own, earlier) in [(&mut self.model, earlier.model), (&mut self.response_id, earlier.response_id)] {
            if own.is_empty() {
                *own = earlier;
            }
        }
    }

    pub(super) fn has_output(&self) -> bool {
        self.output_bytes > 0 || self.images.count() > 0
    }

    fn note(&mut self, member: Member, value: &[u8], output_bytes: u64) {
        let parsed = || serde_json::from_slice::<Value>(value).unwrap_or_default();
        let category =
            |details: Value| details["category"].as_str().filter(|it| it.len() <= LONGEST_NAME).map(str::to_owned);
        match member {
            Member::EarlyUsage | Member::Usage => {
                if let usage @ Value::Object(_) = parsed() {
                    self.counts.update(&usage);
                    self.has_own_usage |= member == Member::Usage;
                    self.new_usage = Some(member);
                }
            }
            Member::RunningUsage => {
                value.clone_into(&mut self.running);
                self.new_usage = Some(member);
            }
            Member::ToolUsage => {
                let usage = parsed();
                self.counts.update(&usage);
                self.image_counts.update(&usage["image_gen"]);
            }
            Member::Term(term) if self.written_terms[term as usize] != value => {
                value.clone_into(&mut self.written_terms[term as usize]);
                self.counts.terms.set_from(term, &parsed());
            }
            Member::Term(_) => {}
            Member::Error => self.has_error |= value.starts_with(b"{") || value.starts_with(b"\""),
            Member::Handover if self.handovers.len() < MOST_HANDOVERS => self.handovers.push(category(parsed())),
            Member::Handover => {}
            Member::StopDetails => self.refusal = Some(parsed()).filter(|it| it["type"] == "refusal").map(category),
            Member::ListedItem | Member::EventsItem => {
                let items = match value {
                    br#""image_generation_call""# => &mut self.images,
                    br#""web_search_call""# => &mut self.searches,
                    _ => return,
                };
                if member == Member::ListedItem { items.listed += 1 } else { items.events += 1 }
            }
            Member::Chunk => self.note_chunk(value, output_bytes),
            Member::EndOfDocument => self.end_document(output_bytes),
            Member::EndOfStream if self.finality == Finality::Running => self.finality = Finality::Final,
            Member::EndOfStream => {}
            Member::Model => set_name(&mut self.model, value),
            Member::Type => set_name(&mut self.kind, value),
            Member::StreamId => set_name(&mut self.stream_id, value),
            Member::ResponseId => set_name(&mut self.response_id, value),
        }
    }

    /// Some servers give a total so far in every chunk, so usage that comes with output may not be the last.
    fn end_document(&mut self, scanned_bytes: u64) {
        let output_bytes = scanned_bytes + self.wrapped_bytes;
        let has_output = std::mem::replace(&mut self.output_bytes, output_bytes) < output_bytes;
        self.has_error |= self.kind == "error" || self.kind == "response.failed";
        let Some(member) = self.new_usage.take() else {
            if output_bytes > self.counted_output_bytes {
                self.finality = Finality::Outdated;
            }
            return;
        };
        self.counted_output_bytes = output_bytes;
        self.finality = match member {
            Member::EarlyUsage => Finality::Outdated,
            _ if EARLY_EVENTS.iter().any(|start| self.kind.starts_with(start)) => Finality::Outdated,
            // The last event of a response or an interaction repeats its output.
            Member::Usage if !has_output || self.kind.contains('.') => Finality::Final,
            _ => Finality::Running,
        };
    }

    /// Bedrock wraps each of a model's own events in Base64. It counts as part of the document around it.
    fn note_chunk(&mut self, value: &[u8], scanned_bytes: u64) {
        let decoded = serde_json::from_slice::<String>(value).ok().and_then(|text| STANDARD.decode(text).ok());
        let mut scanner = Scanner::default();
        scanner.push(&decoded.unwrap_or_default(), &mut |member, value, _| {
            if !matches!(member, Member::Chunk | Member::EndOfDocument | Member::EndOfStream) {
                self.note(member, value, scanned_bytes);
            }
        });
        self.wrapped_bytes += scanner.output_bytes;
    }
}

fn set_name(name: &mut String, value: &[u8]) {
    let text = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or_default();
    // Most events repeat these.
    if name.as_bytes() != text && (1..=LONGEST_NAME).contains(&text.len()) {
        *name = serde_json::from_slice(value).unwrap_or_default();
    }
}
