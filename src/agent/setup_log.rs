//! The file that a set-up's steps print to. They write it directly, so it is bounded by cutting out its middle.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use super::workspace::Workspace;
use crate::control::MOST_OUTPUT;

pub(super) const LOG: &str = "setup.log";
const LARGEST_LOG: usize = 8 << 20;
const KEPT_END: usize = 1 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const SHOWN_AT_ONCE: usize = 256 << 10;

pub(super) async fn bounded_during<T>(workspace: &Workspace, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        let result = tokio::time::timeout(CHECK_INTERVAL, &mut work).await;
        // There may be no log yet.
        let _ = shorten(workspace);
        if let Ok(result) = result {
            return result;
        }
    }
}

/// Keeps the start, which is what the gateway is sent, and the end, which is where a failure shows.
fn shorten(workspace: &Workspace) -> Result<()> {
    let mut log = workspace.open_own(LOG, OFlags::RDWR | OFlags::APPEND)?;
    let length = log.metadata()?.len() as usize;
    if length > LARGEST_LOG {
        let end = read_from(&log, length - KEPT_END, KEPT_END);
        log.set_len(MOST_OUTPUT as u64)?;
        log.write_all(&[&b"\nmoatgate: output is left out here\n"[..], &end].concat())?;
    }
    Ok(())
}

pub(super) fn show(log: &File, ended: &CancellationToken) {
    let (mut shown, mut last_length) = (0, None);
    loop {
        let length = || log.metadata().map_or(0, |file| file.len() as usize);
        if length() < shown {
            // The log has been shortened.
            (shown, last_length) = (MOST_OUTPUT.min(length()), None);
        }
        // Output past the set-up's end is not shown, because a server that the script started may print for ever.
        last_length = last_length.or(ended.is_cancelled().then(length));
        let bytes = read_from(log, shown, last_length.unwrap_or_else(length).saturating_sub(shown).min(SHOWN_AT_ONCE));
        shown += bytes.len();
        if bytes.is_empty() && last_length.is_some()
            || io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()).is_err()
        {
            return;
        }
        if bytes.is_empty() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

pub(super) fn read_from(log: &File, start: usize, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; most];
    let length = log.read_at(&mut bytes, start as u64).unwrap_or_default();
    bytes.truncate(length);
    bytes
}
