//! Finding where a binary stream's messages end, so that the masker does not hold back a complete message's last bytes.

pub(crate) struct Framing {
    /// The size of each message's prefix, which ends in a 32-bit length.
    prefix_length: usize,
    length_counts_prefix: bool,
    prefix: Vec<u8>,
    remaining: usize,
}

impl Framing {
    pub(crate) fn of(content_type: &[u8]) -> Option<Self> {
        let (prefix_length, length_counts_prefix) = match content_type {
            _ if content_type.starts_with(b"application/grpc-web-text") => return None,
            _ if content_type.starts_with(b"application/grpc") || content_type.starts_with(b"application/connect+") => {
                (5, false)
            }
            _ if content_type.starts_with(b"application/vnd.amazon.eventstream") => (4, true),
            _ => return None,
        };
        Some(Self { prefix_length, length_counts_prefix, prefix: Vec::new(), remaining: 0 })
    }

    /// Where in this chunk the last complete message ends.
    pub(crate) fn last_end(&mut self, chunk: &[u8]) -> Option<usize> {
        let (mut position, mut end) = (0, None);
        while position < chunk.len() {
            if self.remaining > 0 {
                let length = self.remaining.min(chunk.len() - position);
                (position, self.remaining) = (position + length, self.remaining - length);
            } else {
                self.prefix.push(chunk[position]);
                position += 1;
                let Some(length) = self.prefix.last_chunk().filter(|_| self.prefix.len() == self.prefix_length) else {
                    continue;
                };
                let read = if self.length_counts_prefix { self.prefix_length } else { 0 };
                self.remaining = (u32::from_be_bytes(*length) as usize).saturating_sub(read);
                self.prefix.clear();
            }
            if self.remaining == 0 {
                end = Some(position);
            }
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_end_where_their_prefixes_say() {
        for (label, stream, expected) in [
            ("application/grpc+proto", &b"\0\0\0\0\x02ab\0\0\0\0\0\0\0\0\0\x09c"[..], [7, 12]),
            ("application/vnd.amazon.eventstream", b"\0\0\0\x06ab\0\0\0\x05c\0\0", [6, 11]),
        ] {
            let mut framing = Framing::of(label.as_bytes()).unwrap();
            let ends: Vec<_> =
                (1..=stream.len()).filter(|end| framing.last_end(&stream[end - 1..*end]).is_some()).collect();
            assert_eq!(ends, expected);
            assert_eq!(Framing::of(label.as_bytes()).unwrap().last_end(stream), Some(expected[1]));
        }
    }
}
