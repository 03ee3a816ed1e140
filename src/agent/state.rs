//! What every step of `apply` works with.

use std::{path::Path, time::Duration};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{gateway::Gateway, workspace::Workspace};

pub(crate) struct Agent {
    pub(super) gateway: Gateway,
    pub(super) workspace: Workspace,
    /// The time limit for the clones and the script together.
    pub(super) timeout: Duration,
    pub(super) stop: CancellationToken,
}

impl Agent {
    pub(crate) fn new(gateway: Gateway, workspace: &Path, timeout: Duration, stop: CancellationToken) -> Result<Self> {
        Ok(Self { gateway, workspace: Workspace::open(workspace)?, timeout, stop })
    }
}
