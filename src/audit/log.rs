//! Writing the audit log, off the request's path.
//!
//! tracing-appender would not serve here: it cannot reopen its file on a reload, bounds its queue by lines and not
//! by bytes, and does not count the lines that a failed write loses.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::FileExt,
    },
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::{Decision, Event, Line, intake::Intake};
use crate::{model::printable_json, policy::Permit, system::files};

/// Lines are collected for this long before a write, so that a busy gateway makes few writes.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
const MOST_QUEUED_BYTES: usize = 16 << 20;

/// With less room than this on the log's disk, all of a space's lines count against its rate, and not only refusals.
const SHORT_OF_ROOM: u64 = 256 << 20;
/// The last room is kept for changes, and for the store, which may be on the same disk.
const OUT_OF_ROOM: u64 = 4 << 20;

/// How much a line about traffic matters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Weight {
    Refusal,
    WithoutKey,
    ReadWithKey,
    WriteWithKey,
}

pub(crate) struct Destination {
    writer: Box<dyn Write + Send>,
    /// The same file, if it is on a disk.
    on_disk: Option<File>,
}

impl Destination {
    fn free_bytes(&self) -> u64 {
        crate::system::files::room_on(self.on_disk.as_ref().and_then(|file| rustix::fs::fstatvfs(file).ok()))
    }
}

/// Opens the file, or else standard output.
pub(crate) fn open(path: Option<&Path>) -> Result<Destination> {
    let on_disk = |file: BorrowedFd<'_>| {
        file.try_clone_to_owned().ok().map(File::from).filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
    };
    let Some(path) = path else {
        return Ok(Destination { on_disk: on_disk(io::stdout().as_fd()), writer: Box::new(io::stdout()) });
    };
    let mut file = files::open_or_create_private(path).with_context(|| format!("cannot open {}", path.display()))?;
    if ends_in_mid_line(path, &file) {
        let _ = file.write_all(b"\n");
    }
    Ok(Destination { on_disk: on_disk(file.as_fd()), writer: Box::new(file) })
}

/// A crash or a full disk may have left half a line, which would spoil the next.
fn ends_in_mid_line(path: &Path, file: &File) -> bool {
    let Some(last) = file.metadata().ok().and_then(|file| file.len().checked_sub(1)) else { return false };
    let mut byte = [b'\n'];
    File::open(path).and_then(|file| file.read_exact_at(&mut byte, last)).is_ok() && byte != *b"\n"
}

#[derive(Clone)]
pub(crate) struct Audit(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    /// On the destination's disk, when that was last looked at.
    free_bytes: AtomicU64,
    for_history: Intake,
    observer: OnceLock<Observer>,
}

/// It gets each line about traffic, and whether that request may have written with a key.
type Observer = Box<dyn Fn(&[u8], bool) + Send + Sync>;

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// The lines lost since the start. `reported` is how many of those the log has already mentioned.
    lost: u64,
    reported: u64,
    /// How often a line or a batch that was meant for the destination did not reach it.
    failures: u64,
    next_destination: Option<Destination>,
    writing: bool,
    /// Someone waits for the queued lines, so no more are collected first.
    is_awaited: bool,
    /// How many batches have been written, or have failed.
    batches: u64,
}

impl Audit {
    pub(crate) fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared { free_bytes: u64::MAX.into(), ..Shared::default() });
        let for_writer = shared.clone();
        std::thread::Builder::new().name("audit".to_owned()).spawn(move || write_batches(&for_writer))?;
        Ok(Self(shared))
    }

    pub(crate) fn send_to(&self, destination: Destination) {
        self.0.free_bytes.store(destination.free_bytes(), Relaxed);
        self.0.queue.lock().next_destination = Some(destination);
        self.0.changed.notify_all();
    }

    pub(crate) fn for_history(&self) -> &Intake {
        &self.0.for_history
    }

    pub(crate) fn record(&self, event: &impl Serialize) {
        let text = text_of(|text| serde_json::to_writer(text, event));
        self.enqueue(&text);
        self.0.for_history.add_change(text);
    }

    /// For a change that the log has already.
    pub(crate) fn record_in_history(&self, event: &impl Serialize) {
        self.0.for_history.add_change(text_of(|text| serde_json::to_writer(text, event)));
    }

    /// For the summary at the end of a run. Only the first observer counts.
    pub(crate) fn observe(&self, observer: impl Fn(&[u8], bool) + Send + Sync + 'static) {
        let _ = self.0.observer.set(Box::new(observer));
    }

    /// `is_within_rate` is asked about the bytes of a line that the log may leave out. History has bounds of its own.
    pub(crate) fn record_traffic(
        &self,
        line: &Line<'_>,
        permit: Option<&Permit>,
        is_within_rate: impl FnOnce(Weight, usize) -> bool,
    ) {
        let (text, free_bytes) = (text_of(|text| line.write(text)), self.0.free_bytes.load(Relaxed));
        let weight = match permit.and_then(Permit::key) {
            Some(_) if permit.is_some_and(Permit::may_write_with_key) => Weight::WriteWithKey,
            Some(_) => Weight::ReadWithKey,
            None if line.decision == Decision::Refused.word() => Weight::Refusal,
            None => Weight::WithoutKey,
        };
        if free_bytes < OUT_OF_ROOM {
            self.count_lost();
        } else if weight != Weight::Refusal && free_bytes >= SHORT_OF_ROOM || is_within_rate(weight, text.len()) {
            self.enqueue(&text);
        }
        if let Some(observer) = self.0.observer.get() {
            observer(&text, weight == Weight::WriteWithKey);
        }
        let (team, space) = (line.team.unwrap_or_default(), line.space.unwrap_or_default());
        self.0.for_history.add_traffic(team, space, line.reason.is_some(), text);
    }

    /// Never blocks: if the destination has stalled and the queue is full, the line is counted as lost.
    fn enqueue(&self, text: &[u8]) {
        let mut queue = self.0.queue.lock();
        if text.is_empty() || queue.lines.len() >= MOST_QUEUED_BYTES {
            queue.failures += 1;
            drop(queue);
            return self.count_lost();
        }
        if queue.lines.is_empty() {
            self.0.changed.notify_all();
        }
        queue.lines.extend_from_slice(text);
    }

    fn count_lost(&self) {
        let mut queue = self.0.queue.lock();
        queue.lost += 1;
        let lost = queue.lost;
        drop(queue);
        if lost.is_power_of_two() {
            tracing::error!(lost, "the audit destination is full or not keeping up; lines are being lost");
        }
    }

    /// While this stays the same, no line of a change has been lost.
    pub(crate) fn failures(&self) -> u64 {
        self.0.queue.lock().failures
    }

    pub(crate) fn lines_lost(&self) -> u64 {
        self.0.queue.lock().lost
    }

    /// Waits a moment for queued lines to be written.
    /// False if they still are not.
    pub(crate) fn flush(&self) -> bool {
        let mut queue = self.0.queue.lock();
        // A busy gateway's queue is never empty, so this waits only for the batches that hold the present lines.
        let last_batch = queue.batches + u64::from(queue.writing) + u64::from(!queue.lines.is_empty());
        queue.is_awaited = !queue.lines.is_empty();
        self.0.changed.notify_all();
        let pending = |queue: &mut Queue| queue.batches < last_batch;
        !self.0.changed.wait_while_for(&mut queue, pending, Duration::from_secs(2)).timed_out()
    }
}

/// A whole line, or nothing.
fn text_of(write: impl FnOnce(&mut Vec<u8>) -> serde_json::Result<()>) -> Vec<u8> {
    let mut text = Vec::with_capacity(512);
    if write(&mut text).is_err() {
        return Vec::new();
    }
    if let Ok(Cow::Owned(escaped)) = str::from_utf8(&text).map(printable_json) {
        text = escaped.into_bytes();
    }
    text.push(b'\n');
    text
}

fn write_batches(shared: &Shared) {
    let mut destination = Destination { writer: Box::new(io::sink()), on_disk: None };
    let (mut batch, mut is_failing) = (Vec::new(), false);
    loop {
        let mut queue = shared.queue.lock();
        // On a full disk no line about traffic comes, so the thread has to wake by itself to find that there is room.
        while queue.lines.is_empty() {
            if shared.free_bytes.load(Relaxed) < OUT_OF_ROOM {
                shared.changed.wait_for(&mut queue, BATCH_INTERVAL);
                shared.free_bytes.store(queue.next_destination.as_ref().unwrap_or(&destination).free_bytes(), Relaxed);
            } else {
                shared.changed.wait(&mut queue);
            }
        }
        std::mem::swap(&mut batch, &mut queue.lines);
        destination = queue.next_destination.take().unwrap_or(destination);
        queue.writing = true;
        queue.is_awaited = false;
        let (lines, unreported) = (memchr::memchr_iter(b'\n', &batch).count() as u64, queue.lost - queue.reported);
        drop(queue);

        if unreported > 0 {
            let event = Event::new("audit.lines_lost", "gateway").with_count(unreported as usize);
            batch.extend(text_of(|text| serde_json::to_writer(text, &event)));
        }
        // A failed write may have left half a line, so the next batch starts on a new one.
        let start: &[u8] = if is_failing { b"\n" } else { b"" };
        let writer = &mut destination.writer;
        let written = writer.write_all(start).and_then(|()| writer.write_all(&batch)).and_then(|()| writer.flush());
        shared.free_bytes.store(destination.free_bytes(), Relaxed);
        if let Some(error) = written.as_ref().err().filter(|_| !is_failing) {
            tracing::error!(%error, "cannot write the audit log; lines are being lost");
        }
        is_failing = written.is_err();
        batch.clear();
        let mut queue = shared.queue.lock();
        if is_failing {
            queue.lost += lines;
            queue.failures += 1;
        } else {
            queue.reported += unreported
        }
        queue.writing = false;
        queue.batches += 1;
        shared.changed.notify_all();
        shared.changed.wait_while_for(&mut queue, |queue| !queue.is_awaited, BATCH_INTERVAL);
    }
}
