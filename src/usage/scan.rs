//! Picks a few members out of JSON that arrives in pieces, whether it is one document, a list of them or a stream of
//! events. It keeps no more than the member that it is reading.
//!
//! serde cannot be fed in pieces, and a reply's last event may repeat megabytes of output.

/// Larger members are passed over. A usage object has a few hundred bytes, and a chunk of Bedrock's a few thousand.
const LARGEST_MEMBER: usize = 64 << 10;
const LONGEST_KEY: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Member {
    /// The usage so far, at the start of a stream.
    EarlyUsage,
    Usage,
    /// A total so far, which every chunk repeats.
    RunningUsage,
    Model,
    ServiceTier,
    /// Base64 of a further document.
    Chunk,
    /// These three tell apart the calls in a WebSocket.
    Type,
    StreamId,
    ResponseId,
}

#[derive(Default)]
pub(super) struct Scanner {
    /// Whether the text is a stream of events, once its first byte has said.
    is_events: Option<bool>,
    is_line_empty: bool,
    depth: usize,
    /// Set while inside a member that wraps the reply, such as `response`.
    envelope: Option<Envelope>,
    string: Option<Text>,
    /// The last string, which is a key if a colon follows.
    key: Key,
    /// Whether the value that follows is the model's output.
    is_output: bool,
    /// The member being read, with the depth of its key.
    reading: Option<(Member, usize)>,
    value: Vec<u8>,
    /// The length of all the output's text. A token has at least one byte.
    pub(super) output_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Envelope {
    Message,
    Response,
}

#[derive(Clone, Copy, PartialEq)]
enum Text {
    Plain,
    AfterBackslash,
}

#[derive(Default)]
struct Key {
    bytes: [u8; LONGEST_KEY],
    /// It may be more than `bytes` holds.
    length: usize,
}

impl Key {
    fn extend(&mut self, text: &[u8]) {
        if let Some(room) = self.bytes.get_mut(self.length..self.length + text.len()) {
            room.copy_from_slice(text);
        }
        self.length += text.len();
    }
}

impl Scanner {
    pub(super) fn push(&mut self, input: &[u8], found: &mut impl FnMut(Member, &[u8])) {
        // `kept` is how much of the input is in `value`, or lies before it.
        let (mut position, mut kept) = (0, 0);
        while position < input.len() {
            if self.string.is_some() {
                position += self.read_string(&input[position..]);
                continue;
            }
            let byte = input[position];
            position += 1;
            if self.is_events.is_none() && !byte.is_ascii_whitespace() {
                self.is_events = Some(!b"{[".contains(&byte));
            }
            match byte {
                b'\r' => continue,
                b'\n' if self.is_line_empty && self.is_events == Some(true) => self.start_anew(),
                b'{' => (self.depth, self.is_output) = (self.depth + 1, false),
                // Between documents there are only field names, comments, and the brackets of a list.
                _ if self.depth == 0 => {}
                b'[' => self.depth += 1,
                b'"' => (self.string, self.key.length) = (Some(Text::Plain), 0),
                b':' if self.begin_value() => kept = position,
                b',' | b'}' | b']' => {
                    if let Some((member, _)) = self.reading.filter(|(_, depth)| *depth == self.depth) {
                        self.keep(&input[kept..position - 1]);
                        if self.reading.take().is_some() && self.value.trim_ascii() != b"null" {
                            found(member, self.value.trim_ascii());
                        }
                    }
                    self.envelope = self.envelope.filter(|_| self.depth > 1);
                    self.depth -= usize::from(byte != b',');
                    (self.is_output, self.key.length) = (false, 0);
                }
                _ => {}
            }
            self.is_line_empty = byte == b'\n';
        }
        if self.reading.is_some() {
            self.keep(&input[kept..]);
        }
    }

    /// Forgets an unfinished document, so that one bad event does not hide the rest.
    pub(super) fn start_anew(&mut self) {
        (self.depth, self.envelope, self.string, self.reading, self.is_output) = (0, None, None, None, false);
    }

    /// Returns how much of the input it took.
    fn read_string(&mut self, input: &[u8]) -> usize {
        let is_escaped = self.string.replace(Text::Plain) == Some(Text::AfterBackslash);
        let rest = &input[usize::from(is_escaped)..];
        // Most strings are short keys, for which a vector search costs more than it saves.
        let is_end = |byte: &u8| matches!(byte, b'"' | b'\\' | b'\n');
        let (start, more) = rest.split_at(rest.len().min(LONGEST_KEY));
        let end =
            start.iter().position(is_end).or_else(|| Some(start.len() + memchr::memchr3(b'"', b'\\', b'\n', more)?));
        let text = &input[..usize::from(is_escaped) + end.unwrap_or(rest.len())];
        self.key.extend(text);
        if self.is_output {
            self.output_bytes += text.len() as u64;
        }
        match input.get(text.len()) {
            None => return text.len(),
            Some(b'\\') => self.string = Some(Text::AfterBackslash),
            Some(byte) => (self.string, self.is_line_empty) = (None, *byte == b'\n'),
        }
        text.len() + 1
    }

    /// Whether the value after this key is to be kept. Only the outer levels count, because the model's tool calls
    /// are JSON too, and a space can have them say anything.
    fn begin_value(&mut self) -> bool {
        let length = std::mem::take(&mut self.key.length);
        let key = self.key.bytes.get(..length).unwrap_or_default();
        self.is_output = matches!(
            key,
            b"text"
                | b"content"
                | b"delta"
                | b"thinking"
                | b"partial_json"
                | b"arguments"
                | b"input"
                | b"reasoning"
                | b"reasoning_content"
                | b"refusal"
                | b"completion"
                | b"generation"
                | b"outputText"
                | b"data"
        );
        let is_outer = self.depth == 1;
        if self.reading.is_some() || !is_outer && (self.depth > 2 || self.envelope.is_none()) {
            return false;
        }
        let member = match key {
            b"usage" if self.envelope == Some(Envelope::Message) => Member::EarlyUsage,
            b"usage" | b"amazon-bedrock-invocationMetrics" => Member::Usage,
            b"usageMetadata" => Member::RunningUsage,
            b"model" | b"modelVersion" => Member::Model,
            b"service_tier" => Member::ServiceTier,
            b"id" if !is_outer => Member::ResponseId,
            _ if !is_outer => return false,
            b"bytes" => Member::Chunk,
            b"type" => Member::Type,
            b"stream_id" => Member::StreamId,
            _ => {
                self.envelope = match key {
                    b"message" => Some(Envelope::Message),
                    b"response" | b"interaction" | b"x_groq" => Some(Envelope::Response),
                    _ => None,
                };
                return false;
            }
        };
        self.value.clear();
        self.reading = Some((member, self.depth));
        true
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.value.len() + bytes.len() > LARGEST_MEMBER {
            self.reading = None;
        } else {
            self.value.extend_from_slice(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(text: &str, size: usize) -> (Vec<(Member, String)>, u64) {
        let (mut scanner, mut members) = (Scanner::default(), Vec::new());
        for piece in text.as_bytes().chunks(size) {
            scanner
                .push(piece, &mut |member, value| members.push((member, String::from_utf8_lossy(value).into_owned())));
        }
        assert!(scanner.value.capacity() <= 2 * LARGEST_MEMBER);
        (members, scanner.output_bytes)
    }

    #[test]
    fn only_a_replys_own_usage_is_found_wherever_the_text_is_cut() {
        for (text, usage, output_bytes) in [
            (
                r#"{"content": [{"text": "\"usage\": {}\\", "input": {"usage": 1}}], "usage" : {"a": [2]} }"#,
                r#"{"a": [2]}"#,
                12,
            ),
            (
                "[{\"usage\":null}\r\n,{\"response\":{\"metadata\":{\"usage\":1},\"usage\":2},\"other\":{\"usage\":3}}]",
                "2",
                0,
            ),
            (
                ": it's \"a\r\n\r\ndata: {\"delta\":\"cut\n\ndata: {\"a\":[\n\nevent: e\ndata: {\"usage\":2}\n\ndata: [DONE]\n\n",
                "2",
                3,
            ),
            (&format!(r#"{{"usage": "{}", "usage": 2}}"#, "a".repeat(3 * LARGEST_MEMBER)), "2", 0),
        ] {
            for size in (1..=12).chain([text.len()]) {
                assert_eq!(
                    scan(text, size),
                    (vec![(Member::Usage, usage.to_owned())], output_bytes),
                    "{text:.99} by {size}"
                );
            }
        }
    }
}
