//! How a set-up ended.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::store::SetupState;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct SetupResult {
    pub(super) state: Option<SetupState>,
    pub(super) exit_code: Option<i32>,
}

impl SetupResult {
    pub(super) const OK: Self = Self { state: Some(SetupState::Ok), exit_code: Some(0) };
    pub(super) const RUNNING: Self = Self { state: Some(SetupState::Running), exit_code: None };
    pub(super) const INTERRUPTED: Self = Self { state: Some(SetupState::Interrupted), exit_code: None };

    pub(super) fn failed(code: i32) -> Self {
        Self { state: Some(SetupState::Failed), exit_code: Some(code) }
    }

    pub(super) fn into_result(self) -> Result<()> {
        if !matches!(self.state, Some(SetupState::Failed | SetupState::Interrupted)) {
            return Ok(());
        }
        let what = self.exit_code.map_or("was interrupted".to_owned(), |code| format!("failed with exit code {code}"));
        bail!(
            "the set-up {what}. It runs only once; an admin can allow another run with `moatgate space setup NAME --reset`"
        )
    }
}
