//! The `[history]` section.

use serde::Deserialize;

use crate::model::{DiskSize, Lifetime};

#[derive(Clone, Copy, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    pub(crate) keep: Lifetime,
    pub(crate) size: DiskSize,
}

impl Default for Retention {
    fn default() -> Self {
        Self { keep: Lifetime::days(30), size: DiskSize(1 << 30) }
    }
}
