//! A change and its audit line commit together. The line stays in the store until it is safely in the log.

use std::{
    collections::HashSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use super::processes::Process;
use crate::{
    audit::{Audit, Event},
    credentials::random_hex,
    store::{PendingEvent, Store, Transaction},
};

/// Another gateway's lines are taken over once they are this old, because that gateway may never come back.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// A line that was written just before a crash is looked for in this much of the log's end.
const SEARCHED_BYTES: u64 = 16 << 20;

pub(super) struct Outbox {
    audit: Audit,
    /// The same for each process that has this state folder on this machine.
    gateway: String,
    process: Arc<Process>,
    /// The IDs of the lines whose commits are under way.
    committing: Mutex<HashSet<String>>,
    /// The IDs of the lines that the log has been given, each with how often it had failed by then.
    queued: Mutex<Vec<(String, u64)>>,
}

/// The lines that this process is seeing to, and the other processes that see to their own.
pub(super) struct InHand {
    lines: HashSet<String>,
    processes: HashSet<String>,
}

/// However a commit ends, its lines are no longer under way afterwards.
struct Committing<'a>(&'a Outbox, Vec<String>);

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        let mut committing = self.0.committing.lock();
        for id in &self.1 {
            committing.remove(id);
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    event: &'a Event,
    id: &'a str,
}

impl Outbox {
    pub(super) fn new(audit: Audit, state_dir: &Path, process: Arc<Process>) -> Self {
        let gateway = format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), state_dir.display());
        Self { audit, gateway, process, committing: Mutex::default(), queued: Mutex::default() }
    }

    pub(super) fn gateway(&self) -> &str {
        &self.gateway
    }

    /// Commits a transaction with the lines for its events.
    pub(super) async fn commit(&self, mut transaction: Transaction, events: &[Event]) -> Result<()> {
        let mut pending = Vec::new();
        for event in events {
            let id = random_hex::<8>();
            pending.push(PendingEvent { line: serde_json::to_string(&Line { event, id: &id })?, id });
        }
        let committing = Committing(self, pending.iter().map(|event| event.id.clone()).collect());
        self.committing.lock().extend(committing.1.iter().cloned());
        transaction.add_pending_events(&format!("{}#{}", self.gateway, self.process.id), &pending).await?;
        transaction.commit().await?;
        self.queue(pending, &HashSet::new())
    }

    fn queue(&self, events: Vec<PendingEvent>, in_log: &HashSet<String>) -> Result<()> {
        for PendingEvent { id, line } in events {
            let (failures, line) = (self.audit.failures(), RawValue::from_string(line)?);
            if in_log.contains(&id) {
                self.audit.record_in_history(&line)
            } else {
                self.audit.record(&line)
            }
            self.queued.lock().push((id, failures));
        }
        Ok(())
    }

    /// Takes the lines that have reached the disk out of the store. Any that may be lost are left for [`Self::recover`].
    pub(super) async fn settle(&self, store: &Store, file: Option<&Path>) -> Result<()> {
        let queued = self.queued.lock().clone();
        if queued.is_empty() {
            return Ok(());
        }
        let (audit, file) = (self.audit.clone(), file.filter(|path| path.is_file()).map(Path::to_owned));
        let syncing =
            move || audit.flush() && file.is_none_or(|path| File::open(path).and_then(|file| file.sync_data()).is_ok());
        if !spawn_blocking(syncing).await? {
            return Ok(());
        }
        let failures = self.audit.failures();
        let written: Vec<_> =
            queued.iter().filter(|(_, before)| *before == failures).map(|(id, _)| id.clone()).collect();
        let mut transaction = store.write_rows().await?;
        transaction.delete_pending_events(&written).await?;
        transaction.commit().await?;
        let settled: HashSet<_> = queued.into_iter().collect();
        self.queued.lock().retain(|entry| !settled.contains(entry));
        Ok(())
    }

    pub(super) fn in_hand(&self) -> Result<InHand> {
        // A line is queued before its commit is over, so in this order none is missed.
        let mut lines = self.committing.lock().clone();
        lines.extend(self.queued.lock().iter().map(|(id, _)| id.clone()));
        let living = self.process.others()?.0;
        let processes = living.into_iter().map(|other| format!("{}#{}", self.gateway, other.id)).collect();
        Ok(InHand { lines, processes })
    }

    /// Writes the lines that a crash, a failing log or a commit with no answer has left in the store. `before` is from
    /// before the transaction began, since a line that it shows may have been settled meanwhile.
    pub(super) async fn recover(
        &self,
        transaction: &mut Transaction,
        file: Option<&Path>,
        before: InHand,
    ) -> Result<()> {
        let (mut left, after) = (transaction.pending_events(&self.gateway, ABANDONED_AFTER).await?, self.in_hand()?);
        for InHand { lines, processes } in [before, after] {
            left.retain(|(process, event)| !processes.contains(process) && !lines.contains(&event.id));
        }
        let left: Vec<_> = left.into_iter().map(|(_, event)| event).collect();
        if left.is_empty() {
            return Ok(());
        }
        let file = file.filter(|path| path.is_file()).map(Path::to_owned);
        let in_log = spawn_blocking(move || ids_at_end_of(&file?).ok()).await?;
        self.queue(left, &in_log.unwrap_or_default())
    }
}

fn ids_at_end_of(log: &Path) -> std::io::Result<HashSet<String>> {
    #[derive(Deserialize)]
    struct Written {
        id: String,
    }
    let (mut file, mut end) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SEARCHED_BYTES)))?;
    file.take(SEARCHED_BYTES).read_to_end(&mut end)?;
    let lines = end.split(|byte| *byte == b'\n');
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).map(|Written { id }| id).collect())
}
