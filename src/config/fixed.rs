//! The settings that only a restart can change.

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf};

use crate::model::{Invalid, Secret};

#[derive(Clone, PartialEq)]
pub(crate) struct FixedSettings {
    pub(crate) state_dir: PathBuf,
    /// A PostgreSQL URL.
    pub(crate) store: Option<Secret>,
    pub(crate) master_key: Option<Secret>,
    pub(crate) proxy: SocketAddr,
    pub(crate) transparent: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
    pub(crate) workers: Option<NonZeroU16>,
}

impl FixedSettings {
    pub(crate) fn check_unchanged_in(&self, newer: &Self) -> Result<(), Invalid> {
        let keys = [
            (&["proxy", "transparent"][..], self.transparent != newer.transparent),
            (&["state_dir"], self.state_dir != newer.state_dir),
            (&["store"], self.store != newer.store),
            (&["master_key"], self.master_key != newer.master_key),
            (&["proxy", "listen"], self.proxy != newer.proxy),
            (&["admin", "listen"], self.admin != newer.admin),
            (&["proxy", "workers"], self.workers != newer.workers),
        ];
        match keys.iter().find(|(_, changed)| *changed) {
            Some((key, _)) => Err(Invalid::at(key, "changing this needs a restart")),
            None => Ok(()),
        }
    }
}
