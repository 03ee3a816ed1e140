//! The current snapshot, and the streams that must answer to the next one.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use arc_swap::ArcSwap;
use dashmap::DashMap;
use slab::Slab;

use super::{Snapshot, Space, Spaces};
use crate::model::Name;

/// A request or tunnel in progress.
pub(crate) trait Watcher: Send + Sync {
    /// Ends the stream if the snapshot no longer permits it, and says whether it did.
    fn end_if_revoked(&self, snapshot: &Snapshot) -> bool;
}

pub(crate) struct Live {
    snapshot: ArcSwap<Snapshot>,
    changes: AtomicU64,
    is_stale: AtomicBool,
    streams: DashMap<Name, Slab<Weak<dyn Watcher>>, foldhash::fast::RandomState>,
}

/// A snapshot, with what it takes to notice a change made since.
pub(crate) struct Reading {
    pub(crate) snapshot: Arc<Snapshot>,
    changes: u64,
}

impl Live {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            changes: AtomicU64::new(0),
            is_stale: false.into(),
            streams: DashMap::default(),
        }
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Whether other gateways may have revoked what the snapshot still grants.
    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale.load(SeqCst)
    }

    /// Returns what it was.
    pub(crate) fn set_stale(&self, is_stale: bool) -> bool {
        self.is_stale.swap(is_stale, SeqCst)
    }

    pub(crate) fn read(&self) -> Reading {
        let changes = self.changes.load(SeqCst);
        Reading { snapshot: self.snapshot(), changes }
    }

    /// Has the stream checked on each change to its space, including any since `reading`.
    pub(crate) fn watch<S: Watcher + 'static>(
        self: &Arc<Self>,
        space: &Name,
        stream: &Arc<S>,
        reading: &Reading,
    ) -> Watch {
        let weak: Weak<S> = Arc::downgrade(stream);
        let slot = self.streams.entry(space.clone()).or_default().insert(weak);
        if self.changes.load(SeqCst) != reading.changes {
            stream.end_if_revoked(&self.snapshot());
        }
        Watch { live: self.clone(), space: space.clone(), slot }
    }

    /// Puts a snapshot in force, and returns how many streams it ended.
    pub(crate) fn publish(&self, snapshot: Snapshot) -> usize {
        self.snapshot.store(Arc::new(snapshot));
        self.changes.fetch_add(1, SeqCst);
        let mut streams = Vec::new();
        self.streams.iter().for_each(|slab| streams.extend(slab.iter().map(|(_, stream)| stream.clone())));
        self.recheck(&streams)
    }

    /// Replaces every space, and keeps the rest of the snapshot.
    pub(crate) fn publish_spaces(&self, spaces: Spaces) {
        self.publish(Snapshot { spaces: Arc::new(spaces), ..Snapshot::clone(&self.snapshot()) });
    }

    /// Puts one space's change or removal in force. Other spaces' streams are not looked at.
    pub(crate) fn publish_space(&self, name: &Name, space: Option<Space>) {
        self.snapshot().spaces.set(name, space);
        self.changes.fetch_add(1, SeqCst);
        let streams =
            self.streams.get(name).map(|slab| slab.iter().map(|(_, stream)| stream.clone()).collect::<Vec<_>>());
        self.recheck(&streams.unwrap_or_default());
    }

    /// Runs outside the map's locks, because a stream that ends takes itself out.
    fn recheck(&self, streams: &[Weak<dyn Watcher>]) -> usize {
        let snapshot = self.snapshot();
        streams.iter().filter_map(Weak::upgrade).filter(|stream| stream.end_if_revoked(&snapshot)).count()
    }
}

pub(crate) struct Watch {
    live: Arc<Live>,
    space: Name,
    slot: usize,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.live.streams.remove_if_mut(&self.space, |_, streams| {
            streams.try_remove(self.slot);
            streams.is_empty()
        });
    }
}
