//! What a vendor's replies say about a key.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use crate::model::Moment;

/// One rejection may be the request's fault.
const REJECTIONS_IN_A_ROW: u32 = 3;

#[derive(Default)]
pub(crate) struct KeyHealth {
    first_used: AtomicI64,
    last_used: AtomicI64,
    last_accepted: AtomicI64,
    rejections: AtomicU32,
    first_rejected: AtomicI64,
}

impl KeyHealth {
    /// `is_accepted` is `None` for a reply that says nothing about the key.
    pub(crate) fn note_reply(&self, is_accepted: Option<bool>) {
        let now = Moment::now().0;
        if self.last_used.swap(now, Relaxed) == 0 {
            self.first_used.store(now, Relaxed);
        }
        match is_accepted {
            Some(true) => {
                self.last_accepted.store(now, Relaxed);
                self.rejections.store(0, Relaxed);
            }
            Some(false) if self.rejections.fetch_add(1, Relaxed) == 0 => self.first_rejected.store(now, Relaxed),
            _ => {}
        }
    }

    pub(super) fn forget(&self) {
        self.last_used.store(0, Relaxed);
        self.last_accepted.store(0, Relaxed);
        self.rejections.store(0, Relaxed);
    }

    pub(crate) fn first_used(&self) -> Option<Moment> {
        Moment::unless_zero(self.first_used.load(Relaxed))
    }

    pub(crate) fn last_used(&self) -> Option<Moment> {
        Moment::unless_zero(self.last_used.load(Relaxed))
    }

    pub(crate) fn last_accepted(&self) -> Option<Moment> {
        Moment::unless_zero(self.last_accepted.load(Relaxed))
    }

    pub(crate) fn rejected_since(&self) -> Option<Moment> {
        (self.rejections.load(Relaxed) >= REJECTIONS_IN_A_ROW).then(|| Moment(self.first_rejected.load(Relaxed)))
    }
}
