//! WebSocket's framing (RFC 6455), without extensions.
//!
//! tungstenite would not serve here: it is an endpoint, which answers pings itself and buffers each frame whole.

use std::io;

/// A longer message is passed on in fragments.
const LARGEST_PIECE: usize = 256 << 10;
const LONGEST_CONTROL: u64 = 125;
pub(crate) const TEXT: u8 = 1;
pub(crate) const CLOSE: u8 = 8;

/// A control frame, a whole message, or a part of a long one.
#[derive(Debug, PartialEq)]
pub(crate) struct Piece {
    /// The frame's opcode, which is 0 for the continuation of a message.
    pub(crate) opcode: u8,
    pub(crate) is_last: bool,
    pub(crate) payload: Vec<u8>,
}

impl Piece {
    pub(crate) fn is_control(&self) -> bool {
        self.opcode >= CLOSE
    }

    /// Writes the piece as one frame. Frames to a server need a masking key.
    pub(crate) fn write(&self, key: Option<[u8; 4]>, output: &mut Vec<u8>) {
        let masked = u8::from(key.is_some()) << 7;
        output.push(u8::from(self.is_last) << 7 | self.opcode);
        match self.payload.len() {
            length @ ..126 => output.push(masked | length as u8),
            length @ ..0x1_0000 => output.extend([masked | 126].into_iter().chain((length as u16).to_be_bytes())),
            length => output.extend([masked | 127].into_iter().chain((length as u64).to_be_bytes())),
        }
        match key {
            Some(key) => {
                output.extend(key.into_iter().chain(self.payload.iter().zip(key.iter().cycle()).map(|(a, b)| a ^ b)))
            }
            None => output.extend_from_slice(&self.payload),
        }
    }
}

#[derive(Default)]
pub(crate) struct Reader {
    header: Vec<u8>,
    frame: Option<Frame>,
    control: Vec<u8>,
    message: Vec<u8>,
    /// The opcode of the message in progress; 0 once a part of it has been passed on.
    opcode: Option<u8>,
}

struct Frame {
    opcode: u8,
    is_last: bool,
    remaining: u64,
    key: Option<[u8; 4]>,
}

impl Reader {
    pub(crate) fn read(&mut self, mut input: &[u8], mut found: impl FnMut(Piece) -> io::Result<()>) -> io::Result<()> {
        loop {
            let Some(frame) = &mut self.frame else {
                let Some(byte) = input.split_off_first() else { return Ok(()) };
                self.header.push(*byte);
                self.frame = self.begin_frame()?;
                continue;
            };
            let (bytes, rest) = input.split_at(frame.remaining.min(input.len() as u64) as usize);
            (input, frame.remaining) = (rest, frame.remaining - bytes.len() as u64);
            let payload = if frame.opcode >= CLOSE { &mut self.control } else { &mut self.message };
            match &mut frame.key {
                Some(key) => {
                    payload.extend(bytes.iter().zip(key.iter().cycle()).map(|(a, b)| a ^ b));
                    key.rotate_left(bytes.len() % 4);
                }
                None => payload.extend_from_slice(bytes),
            }
            let (is_read, is_last) = (frame.remaining == 0, frame.remaining == 0 && frame.is_last);
            if is_last || payload.len() >= LARGEST_PIECE {
                let opcode = match frame.opcode {
                    CLOSE.. => frame.opcode,
                    _ => std::mem::replace(&mut self.opcode, (!is_last).then_some(0)).unwrap_or_default(),
                };
                found(Piece { opcode, is_last, payload: std::mem::take(payload) })?;
            }
            if !is_read {
                return Ok(());
            }
            self.frame = None;
        }
    }

    /// The size of the message that is still arriving.
    pub(crate) fn held(&self) -> usize {
        self.message.len()
    }

    /// Parses a frame's header. `None` while the header is incomplete.
    fn begin_frame(&mut self) -> io::Result<Option<Frame>> {
        let [first, second, ref rest @ ..] = self.header[..] else { return Ok(None) };
        let extended = match second & 0x7f {
            126 => 2,
            127 => 8,
            _ => 0,
        };
        if rest.len() < extended + usize::from(second >> 7) * 4 {
            return Ok(None);
        }
        let (length, key) = rest.split_at(extended);
        let remaining = if extended == 0 {
            u64::from(second & 0x7f)
        } else {
            length.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        // The reserved bits are read as part of the opcode, so a frame that sets any is rejected as invalid.
        let frame = Frame { opcode: first & 0x7f, is_last: first >> 7 == 1, remaining, key: key.try_into().ok() };
        match (frame.opcode, self.opcode) {
            (1 | 2, None) => self.opcode = Some(frame.opcode),
            (0, Some(_)) => {}
            (8..=10, _) if frame.is_last && remaining <= LONGEST_CONTROL => {}
            _ => return Err(io::Error::new(io::ErrorKind::InvalidData, "a WebSocket frame is malformed")),
        }
        self.header.clear();
        Ok(Some(frame))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..crate::seeded() })]

        #[test]
        fn a_message_survives_any_fragments_keys_and_reads(
            lengths in prop::collection::vec(prop_oneof![0..300_usize, 65_530..65_540_usize], 1..7),
            key in any::<Option<[u8; 4]>>(),
            size in prop_oneof![1..20_usize, 1000..100_000_usize],
        ) {
            let (mut wire, mut message) = (Vec::new(), Vec::<u8>::new());
            let ping = || Piece { opcode: 9, is_last: true, payload: b"ping".into() };
            for (index, length) in lengths.iter().enumerate() {
                let payload: Vec<u8> = (0..*length).map(|number| (number + index) as u8).collect();
                message.extend(&payload);
                ping().write(key, &mut wire);
                Piece { opcode: u8::from(index == 0), is_last: index + 1 == lengths.len(), payload }.write(key, &mut wire);
            }
            let (mut reader, mut pieces) = (Reader::default(), Vec::new());
            for chunk in wire.chunks(size) {
                reader.read(chunk, |piece| { pieces.push(piece); Ok(()) })?;
            }
            let (pings, data): (Vec<_>, Vec<_>) = pieces.into_iter().partition(Piece::is_control);
            prop_assert!(pings.len() == lengths.len() && pings.iter().all(|piece| *piece == ping()));
            for (index, piece) in data.iter().enumerate() {
                prop_assert_eq!((piece.opcode, piece.is_last), (u8::from(index == 0), index + 1 == data.len()));
            }
            prop_assert!(data.into_iter().flat_map(|piece| piece.payload).eq(message));
        }
    }
}
