//! Reading and following the audit log's file.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Seek},
    os::unix::fs::MetadataExt,
    path::Path,
    time::Duration,
};

use serde_json::Value;

pub(super) struct LogFile<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// The part of a line that has been written so far.
    line: Vec<u8>,
}

impl<'a> LogFile<'a> {
    pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

    pub(super) fn open(path: &'a Path) -> io::Result<Self> {
        Ok(Self { path, reader: BufReader::new(File::open(path)?), line: Vec::new() })
    }

    /// The last `most` wanted lines of those that have come since the last call.
    pub(super) fn read(
        &mut self,
        most: usize,
        mut is_wanted: impl FnMut(&Value) -> bool,
    ) -> io::Result<VecDeque<Value>> {
        // Rotation is checked before reading, so that the old file's last lines are read before the switch.
        let (open, position) = (self.reader.get_ref().metadata()?, self.reader.stream_position()?);
        let is_rotated = self.path.metadata().is_ok_and(|named| {
            named.ino() != open.ino() && named.len() > 0 || named.len() < position && named.ino() == open.ino()
        });
        let mut entries = VecDeque::new();
        while self.reader.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            entries.extend(serde_json::from_slice(&self.line).ok().filter(&mut is_wanted));
            entries.drain(..entries.len().saturating_sub(most));
            self.line.clear();
        }
        if is_rotated {
            *self = Self::open(self.path)?;
        }
        Ok(entries)
    }
}
