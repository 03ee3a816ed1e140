//! The parts of a snapshot that come from the config and the CA.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;

use crate::{
    config::Config,
    control::StateDir,
    model::{Endpoint, Host, Target},
    snapshot::{Snapshot, Spaces},
    tls::{Authority, Leaves},
    upstream::Upstream,
};

/// The addresses that the listeners got.
#[derive(Clone, Copy)]
pub(crate) struct ListenAddresses {
    pub(crate) proxy: SocketAddr,
    pub(crate) transparent: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
}

pub(crate) struct SnapshotBuilder {
    pub(crate) listening: ListenAddresses,
    pub(crate) state_dir: StateDir,
}

impl SnapshotBuilder {
    /// Keeps the old snapshot's leaves and connections where their settings are the same.
    pub(crate) fn snapshot(
        &self,
        config: &Config,
        authority: Authority,
        old: Option<&Snapshot>,
        spaces: Spaces,
    ) -> Result<Snapshot> {
        let mut settings = config.upstream.clone();
        settings.guard.own_listeners =
            [self.listening.proxy, self.listening.admin].into_iter().chain(self.listening.transparent).collect();
        let leaves = match old.filter(|old| *old.leaves.authority() == authority) {
            Some(old) => old.leaves.clone(),
            None => Arc::new(Leaves::new(authority)?),
        };
        let upstream = match old.filter(|old| *old.upstream.settings() == settings) {
            Some(old) => old.upstream.clone(),
            None => Arc::new(Upstream::new(settings)),
        };
        let advertise = config.advertise.clone().unwrap_or_else(|| advertised(self.listening.proxy));
        Ok(Snapshot {
            spaces: Arc::new(spaces),
            leaves,
            upstream,
            limits: config.limits,
            prices: config.prices.clone(),
            load_balancers: config.load_balancers.clone(),
            advertise,
            admin_url: config.admin_url.clone(),
            ca_bundle: self.state_dir.ca_bundle(),
        })
    }
}

fn advertised(listener: SocketAddr) -> Target {
    let ip = if listener.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listener.ip() };
    Target { endpoint: Endpoint { host: Host::Address(ip), port: listener.port() }, tls: false }
}
