//! Moving audit lines into history in the background, and keeping it within its bounds.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::Control;
use crate::{audit::LINES_PER_SECOND, model::Moment, store::HistoryBatch};

const INTERVAL: Duration = Duration::from_millis(500);
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const PRUNES_PER_ROUND: usize = 16;

impl Control {
    pub(crate) async fn keep_history(self: Arc<Self>) {
        let (mut allowance, mut last_round, mut last_pruned) = (0, Instant::now() - INTERVAL, Instant::now());
        loop {
            tokio::time::sleep(INTERVAL).await;
            // What a quiet moment leaves of the rate is kept, up to a second's worth, for a burst.
            let elapsed = std::mem::replace(&mut last_round, Instant::now()).elapsed();
            let earned = elapsed.as_millis() as usize * LINES_PER_SECOND / 1000;
            allowance = LINES_PER_SECOND.min(allowance + earned);
            let round = async {
                let (retention, saved) = (self.config().history, self.save_history(&mut allowance).await);
                // A full disk is a reason more to drop old lines, so this does not depend on the saving.
                if saved.as_ref().is_ok_and(|bytes| *bytes > retention.size.0) || last_pruned.elapsed() > PRUNE_INTERVAL
                {
                    // With more to drop after these, the next round goes on with it.
                    for _ in 0..PRUNES_PER_ROUND {
                        if !self.history.prune(retention).await? {
                            last_pruned = Instant::now();
                            break;
                        }
                    }
                }
                saved
            };
            let result = timeout(WRITE_TIMEOUT, round).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            if let (true, Err(error)) = (self.saves_history.swap(result.is_ok(), Relaxed), result) {
                tracing::error!("cannot write the history; traffic and the audit log go on: {error:#}");
            }
        }
    }

    pub(crate) fn is_history_up(&self) -> bool {
        self.saves_history.load(Relaxed) && !self.history.is_damaged()
    }

    /// Saves what is waiting, for a gateway that is stopping.
    pub(crate) async fn save_last_history(&self) {
        self.take_history_batch(&mut { LINES_PER_SECOND });
        let saving = async {
            let _ = self.save_history(&mut 0).await;
            self.history.close().await;
        };
        let _ = timeout(Duration::from_secs(2), saving).await;
    }

    pub(super) fn take_history_batch(&self, allowance: &mut usize) {
        let mut unsaved = self.unsaved_history.lock();
        let taken = self.audit.for_history().take(*allowance);
        *allowance -= taken.traffic;
        self.spaces_used.lock().extend(taken.spaces.iter().filter_map(|name| name.parse().ok()));
        if !taken.lines.is_empty() || !taken.missed.is_empty() {
            let number = Some((self.process.id.clone(), self.history_batches.fetch_add(1, Relaxed)));
            let lines = taken.lines.into_iter().filter_map(|line| String::from_utf8(line).ok()).collect();
            unsaved.push_back(Arc::new(HistoryBatch { number, lines, missed: taken.missed }));
        }
    }

    /// Returns how many bytes history takes, or 0 if there was nothing to save.
    async fn save_history(&self, allowance: &mut usize) -> Result<u64> {
        if self.unsaved_history.lock().is_empty() {
            self.take_history_batch(allowance);
        }
        let (first, mut bytes) = (|| self.unsaved_history.lock().front().cloned(), 0);
        while let Some(batch) = first() {
            bytes = self.history.add(&batch, Moment::now()).await?;
            self.unsaved_history.lock().retain(|waiting| waiting.number != batch.number);
        }
        Ok(bytes)
    }
}
