//! What control keeps while the gateway runs.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use arc_swap::ArcSwap;
use tokio::{
    sync::{Mutex, Notify, RwLock, watch},
    task::JoinSet,
    time::{Instant, timeout},
};
use tokio_util::task::TaskTracker;

use super::{
    Draft,
    outbox::Outbox,
    processes::Process,
    publish::{SnapshotBuilder, Versions},
    turns::Turns,
    usage_sync::UsageSync,
};
use crate::{
    audit::{Audit, metrics::Metrics},
    config::{Config, Origin, Sources},
    directory::Directory,
    model::{Name, Secret},
    snapshot::Live,
    store::{Cursor, History, HistoryBatch, Store, TokenRow},
    usage::Ledger,
};

pub(crate) struct Control {
    pub(crate) live: Arc<Live>,
    pub(crate) audit: Audit,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) ledger: Arc<Ledger>,
    pub(super) usage_sync: Mutex<UsageSync>,
    pub(super) saves_usage: AtomicBool,
    pub(crate) history: History,
    /// The lines that history has yet to take, which are tried again until it does.
    pub(super) unsaved_history: parking_lot::Mutex<VecDeque<Arc<HistoryBatch>>>,
    pub(super) history_batches: AtomicI64,
    pub(super) saves_history: AtomicBool,
    /// The spaces that have had a line since their use was last looked at.
    pub(super) spaces_used: parking_lot::Mutex<BTreeSet<Name>>,
    pub(crate) admin_token: Secret,
    pub(super) config: ArcSwap<Config>,
    pub(super) directory: ArcSwap<Directory>,
    pub(super) origin: Origin,
    pub(super) builder: SnapshotBuilder,
    pub(super) process: Arc<Process>,
    pub(super) store: Store,
    pub(super) outbox: Outbox,
    /// Each team's queue of notices, so that a webhook that hangs holds up no other team's.
    pub(super) notices: parking_lot::Mutex<HashMap<Name, VecDeque<String>>>,
    /// Each post to a webhook holds it shared.
    pub(super) posting: RwLock<()>,
    /// The renewals of OAuth tokens that are under way.
    pub(super) renewals: TaskTracker,
    /// The refresh tokens that the store has yet to take.
    pub(super) unsaved_tokens: parking_lot::Mutex<Vec<TokenRow>>,
    pub(super) write_failed: Notify,
    pub(super) takes_writes: AtomicBool,
    /// A newer process has the state folder, and this one only finishes its connections.
    pub(super) is_replaced: AtomicBool,
    pub(super) reloaded: watch::Sender<()>,
    /// The writer's lock, which a change holds from its first read until it is in force.
    pub(super) writer: Mutex<WriterState>,
    /// Spaces' set-up reports take turns, so that together they use one connection to the store.
    pub(super) reporting: Mutex<()>,
    pub(crate) turns: Turns,
    /// Callers that want the newest state wait here, and one look at the store serves all who were waiting.
    pub(super) asking: Mutex<()>,
    pub(super) sync_state: parking_lot::Mutex<SyncState>,
    /// The sources that the last reload read or tried to. They have their own lock, so a slow
    /// secret blocks no API call.
    pub(super) sources: Mutex<Sources>,
}

/// What only the one writer may touch.
pub(super) struct WriterState {
    pub(super) versions: Versions,
    #[expect(dead_code, reason = "held until the next reload")]
    pub(super) refreshing: JoinSet<()>,
}

/// How far this gateway has followed the store.
pub(super) struct SyncState {
    /// The place in the store's log that the snapshot reflects.
    pub(super) cursor: Cursor,
    /// When `cursor` was last known to be the newest.
    pub(super) confirmed: Instant,
    pub(super) failure: Option<String>,
}

impl Control {
    /// The config in force.
    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// The teams in force.
    pub(crate) fn directory(&self) -> Arc<Directory> {
        self.directory.load_full()
    }

    /// A view of the store at one moment. Nothing written to it lasts.
    pub(crate) async fn read(&self) -> Result<Draft> {
        self.check_reachable()?;
        let transaction = self.store.read().await?;
        Ok(Draft::new(transaction, self.config(), self.directory(), ""))
    }

    pub(super) fn check_reachable(&self) -> Result<()> {
        self.sync_state.lock().failure.as_ref().map_or(Ok(()), |why| Err(anyhow!("it is out of reach: {why}")))
    }

    pub(crate) fn store_generation(&self) -> i64 {
        self.sync_state.lock().cursor.generation
    }

    pub(crate) fn is_store_up(&self) -> bool {
        self.check_reachable().is_ok() && self.takes_writes.load(Relaxed) && self.saves_usage.load(Relaxed)
    }

    pub(crate) async fn sources(&self) -> Sources {
        self.sources.lock().await.clone()
    }

    pub(crate) fn note_replaced(&self) {
        self.is_replaced.store(true, Relaxed);
        self.builder.state_dir.leave_lock_to_successor();
    }

    pub(super) fn owns_state_dir(&self) -> bool {
        !self.builder.state_dir.is_guest && !self.is_replaced.load(Relaxed)
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Changes with each reload that succeeds.
    pub(crate) fn reloads(&self) -> watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    pub(crate) async fn stop(&self) {
        // The server may have ended the old refresh token already, so its answer is worth the wait.
        self.renewals.close();
        let _ = timeout(Duration::from_secs(30), self.renewals.wait()).await;
        if self.owns_state_dir() {
            self.builder.state_dir.withdraw();
        }
        let config = self.config();
        let _ = timeout(Duration::from_secs(2), self.outbox.settle(&self.store, config.audit_file.as_deref())).await;
        self.store.close().await;
        // A post that is under way is waited for, so that the next process does not repeat it.
        let _no_more_posts = timeout(Duration::from_secs(5), self.posting.write()).await;
        self.leave_leftovers();
        if self.owns_state_dir() {
            self.builder.state_dir.keep_reserve();
        }
        self.audit.flush();
    }
}
