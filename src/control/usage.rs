//! Moving usage between the ledger and the store in the background, and announcing the budgets that run low.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use time::Date;
use tokio::time::timeout;

use super::{Control, StateDir, notify, usage_sync::UsageSync};
use crate::{
    audit::Event,
    usage::{Budgeted, Period, today},
};

const INTERVAL: Duration = Duration::from_millis(400);
const STORE_TIMEOUT: Duration = Duration::from_secs(60);
const MARKS: [(u8, &str); 2] = [(80, "budget.warning"), (100, "budget.exhausted")];

impl Control {
    pub(crate) async fn keep_usage_in_step(self: Arc<Self>) {
        loop {
            let sync = async { timeout(STORE_TIMEOUT, self.sync_usage()).await? };
            let result = self.ledger.sync_when_due(INTERVAL, sync).await;
            if let (true, Err(error)) = (self.saves_usage.swap(result.is_ok(), Relaxed), result) {
                tracing::error!(
                    "cannot save AI usage; it is kept until it can be, and budgets still hold on this gateway: {error:#}"
                );
            }
        }
    }

    /// Saves everything, for a gateway that is stopping.
    pub(crate) async fn save_last_usage(self: &Arc<Self>) {
        // The first round may only finish a batch that was under way.
        let both_rounds = async { self.sync_usage().await.and(self.sync_usage().await) };
        if !matches!(timeout(Duration::from_secs(3), both_rounds).await, Ok(Ok(()))) {
            tracing::warn!("the store did not confirm the last AI usage, which the next start will save");
        }
    }

    async fn sync_usage(self: &Arc<Self>) -> Result<()> {
        let (sync, day) = (&mut *self.usage_sync.lock().await, today());
        let batches = self.ledger.batches_to_save();
        if batches.iter().any(|batch| !batch.usage.is_empty()) {
            let mut store = self.store.write_rows().await?;
            for batch in batches.iter().filter(|batch| !batch.usage.is_empty()) {
                store.save_usage(batch, day).await?;
            }
            store.commit().await?;
            // This goes through every account, so a run leaves it to the gateway, if there is one.
            if sync.pruned_on.replace(day) != Some(day) && (self.owns_state_dir() || !self.may_have_a_gateway()) {
                sync.announced.clear();
                sync.tick = 0;
                let _ = self.prune_spending(day).await;
            }
        }
        let (totals, tick) = self.store.read().await?.spending_since(sync.tick).await?;
        self.ledger.note_stored(&batches, totals, sync.tick == 0, day);
        sync.to_look_at.extend(batches.iter().flat_map(|batch| &batch.budgets).cloned());
        sync.tick = tick;
        self.announce_budgets(sync, day).await
    }

    fn may_have_a_gateway(&self) -> bool {
        self.store.is_shared() || StateDir::is_served(self.builder.state_dir.path())
    }

    async fn prune_spending(&self, day: Date) -> Result<()> {
        let mut store = self.store.write_rows().await?;
        store.prune_spending(day).await?;
        store.commit().await
    }

    async fn announce_budgets(self: &Arc<Self>, sync: &mut UsageSync, day: Date) -> Result<()> {
        let mut reached = Vec::new();
        for budgeted in &sync.to_look_at {
            let period = Period::of(budgeted.budget.per, day);
            let spent = self.ledger.spent(&budgeted.account, period);
            for (percent, kind) in
                MARKS.into_iter().filter(|(percent, _)| spent.has_reached(*percent, &budgeted.budget))
            {
                let mark = (budgeted.clone(), period, percent);
                reached.extend((!sync.announced.contains(&mark)).then_some((mark, kind, spent)));
            }
        }
        if !reached.is_empty() {
            let (mut store, mut events, mut notices) = (self.store.write_rows().await?, Vec::new(), Vec::new());
            for ((budgeted, period, percent), kind, spent) in &reached {
                if store.mark_budget(budgeted, *period, *percent).await? {
                    let Budgeted { team, space, budget, .. } = budgeted;
                    let detail = format!("{} spent, of {budget}", spent.in_units_of(budget));
                    let event = events.push_mut(Event::new(kind, "gateway").in_team(team).with_detail(detail));
                    notices.push((team, notify::about_budget(event, *percent, space.as_ref(), team)));
                    if let Some(space) = space {
                        event.of_space(space);
                    }
                }
            }
            self.outbox.commit(store, &events).await?;
            for (team, text) in notices {
                self.notify(team, text);
            }
        }
        sync.announced.extend(reached.into_iter().map(|(mark, ..)| mark));
        sync.to_look_at.clear();
        Ok(())
    }
}
