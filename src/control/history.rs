//! Moving audit lines into history in the background, and keeping it within its bounds.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::Control;
use crate::{audit::LINES_PER_SECOND, model::Moment};

const INTERVAL: Duration = Duration::from_millis(500);
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

impl Control {
    pub(crate) async fn keep_history(self: Arc<Self>) {
        let (mut allowance, mut last_round, mut last_pruned, mut was_failing) =
            (0, Instant::now() - INTERVAL, Instant::now(), false);
        loop {
            tokio::time::sleep(INTERVAL).await;
            // What a quiet moment leaves of the rate is kept, up to a second's worth, for a burst.
            let earned = std::mem::replace(&mut last_round, Instant::now()).elapsed().as_millis() as usize
                * LINES_PER_SECOND
                / 1000;
            allowance = LINES_PER_SECOND.min(allowance + earned);
            let round = async {
                let (retention, saved) = (self.config().history, self.save_history(&mut allowance).await);
                // A full disk is a reason more to drop old lines, so this does not depend on the saving.
                if saved.as_ref().is_ok_and(|bytes| *bytes > retention.size.0) || last_pruned.elapsed() > PRUNE_INTERVAL
                {
                    // With more to drop, the next round goes on with it.
                    if !self.history.prune(retention).await? {
                        last_pruned = Instant::now();
                    }
                }
                saved
            };
            let result = timeout(WRITE_TIMEOUT, round).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            if let Some(error) = result.as_ref().err().filter(|_| !was_failing) {
                tracing::error!("cannot write the history; traffic and the audit log go on: {error:#}");
            }
            was_failing = result.is_err();
        }
    }

    /// Saves what is waiting, for a gateway that is stopping.
    pub(crate) async fn save_last_history(&self) {
        // The first round may only finish what was under way.
        let saving = async {
            for _ in 0..2 {
                let _ = self.save_history(&mut { LINES_PER_SECOND }).await;
            }
            self.history.close().await;
        };
        let _ = timeout(Duration::from_secs(2), saving).await;
    }

    /// Returns how many bytes history takes, or 0 if there was nothing to save.
    async fn save_history(&self, allowance: &mut usize) -> Result<u64> {
        let mut unsaved = self.unsaved_history.lock().await;
        let taken = unsaved.get_or_insert_with(|| {
            let taken = self.audit.for_history().take(*allowance);
            *allowance -= taken.traffic;
            self.spaces_used.lock().extend(taken.spaces.iter().filter_map(|name| name.parse().ok()));
            taken
        });
        let is_empty = taken.lines.is_empty() && taken.missed.is_empty();
        let bytes = if is_empty { 0 } else { self.history.add(&taken.lines, &taken.missed, Moment::now()).await? };
        *unsaved = None;
        Ok(bytes)
    }
}
