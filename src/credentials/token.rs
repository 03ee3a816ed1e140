//! A key that is sent as it is, whether the operator gave it or the gateway minted it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::mask::Mask;
use crate::model::Secret;
use crate::services::KeySlot;

pub(crate) struct Token {
    pub(super) secret: Secret,
    mask: OnceLock<Mask>,
    basic_mask: OnceLock<Mask>,
    was_rejected: AtomicBool,
}

impl Token {
    pub(crate) fn new(secret: Secret) -> Arc<Self> {
        Arc::new(Self { secret, mask: OnceLock::new(), basic_mask: OnceLock::new(), was_rejected: false.into() })
    }

    /// Only [`super::Keyring::unlock`] hands out a token, and only for a permit.
    pub(crate) fn expose(&self) -> &str {
        self.secret.expose()
    }

    /// Notes that the service rejected this token, so that a minted one is replaced early.
    pub(crate) fn note_rejection(&self) {
        self.was_rejected.store(true, Relaxed);
    }

    pub(crate) fn was_rejected(&self) -> bool {
        self.was_rejected.load(Relaxed)
    }

    pub(super) fn mask(&self, slots: &[KeySlot]) -> Mask {
        if slots.iter().any(|slot| matches!(slot, KeySlot::Basic { .. })) {
            return self.basic_mask.get_or_init(|| Mask::including_base64(self.expose())).clone();
        }
        self.mask.get_or_init(|| Mask::of(&[self.expose()])).clone()
    }
}
