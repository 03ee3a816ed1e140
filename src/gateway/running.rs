//! Starting, replacing and stopping a gateway.

use std::{net::Ipv4Addr, num::NonZeroU16, sync::Arc, time::Duration};

use tokio::task::JoinSet;

use anyhow::Result;
use tokio::net::TcpListener;

use super::{
    handover::{self, Predecessor, Resources, Succession, Takeover},
    listeners::{Inherited, Listeners},
};
use crate::{
    admin::{self, AdminPort},
    config::{Config, Document, Origin},
    control::{Control, ListenAddresses, StateDir, StoredApprovalQueue, StoredTokens},
    proxy::{self, Listener, Proxy},
    system::{systemd, workers::Workers},
};

/// Control and the admin port run on the caller's runtime, and traffic on workers of its own,
/// so that neither can hold up the other.
pub(crate) struct Gateway {
    pub(crate) control: Arc<Control>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) listening: ListenAddresses,
    admin_port: AdminPort,
    workers: Workers,
    chores: JoinSet<()>,
    /// `None` once this gateway has been replaced, or if it cannot be.
    succession: Option<Succession>,
}

/// What a gateway that lasts for one command is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guest {
    /// It has a proxy listener, and no admin port.
    Run,
    /// It has an admin port, and serves no traffic.
    Reader,
}

impl Gateway {
    pub(crate) async fn start(origin: Origin, document: &Document, config: Config, takeover: Takeover) -> Result<Self> {
        let (predecessor, lock, socket, inherited) = match Predecessor::ask(&config.fixed.state_dir, takeover).await? {
            Some((old, Resources { lock, socket, listeners })) => (Some(old), Some(lock), Some(socket), listeners),
            None => Default::default(),
        };
        let listeners = Listeners::open(&config.fixed, inherited)?;
        let state_dir = StateDir::open(&config.fixed.state_dir, lock)?;
        let resources = match socket.map_or_else(|| handover::bind(state_dir.path()), Ok) {
            Ok(socket) => Some(Resources { lock: state_dir.share_lock()?, socket, listeners: listeners.to_inherit()? }),
            Err(error) => {
                tracing::warn!(%error, "cannot make a socket in the state folder, so `serve --replace` will not work");
                None
            }
        };
        let mut gateway = Self::launch(origin, document, config, listeners, state_dir, None).await?;
        if let Some(predecessor) = predecessor {
            predecessor.dismiss().await;
        }
        gateway.succession = resources.map(Succession::new);
        Ok(gateway)
    }

    /// Starts a gateway for one command, on the config's store, whether or not another gateway is serving from it.
    pub(crate) async fn start_as_guest(
        origin: Origin,
        document: &Document,
        mut config: Config,
        guest: Guest,
    ) -> Result<Self> {
        config.fixed.proxy = (Ipv4Addr::LOCALHOST, 0).into();
        config.fixed.admin = config.fixed.proxy;
        config.fixed.transparent = None;
        config.fixed.workers = NonZeroU16::new(1);
        config.advertise = None;
        config.admin_url = None;
        config.admin_tls = None;
        config.load_balancers.clear();
        // Standard output belongs to the command, so only history has the lines, unless the config names a file.
        config.audit_file.get_or_insert("/dev/null".into());
        let listeners = Listeners::open(&config.fixed, Inherited::default())?;
        let state_dir = StateDir::open_as_guest(&config.fixed.state_dir)?;
        Self::launch(origin, document, config, listeners, state_dir, Some(guest)).await
    }

    async fn launch(
        origin: Origin,
        document: &Document,
        config: Config,
        listeners: Listeners,
        state_dir: StateDir,
        guest: Option<Guest>,
    ) -> Result<Self> {
        let (listening, worker_count) = (listeners.addresses()?, config.fixed.workers.map(Into::into));
        let control = Arc::new(Control::start(origin, document, config, listening, state_dir).await?);
        let (routers, siblings) = (admin::Routers::new(&control), control.meet_siblings());
        let proxy = Proxy::new(
            control.live.clone(),
            control.audit.clone(),
            control.metrics.clone(),
            control.ledger.clone(),
            StoredApprovalQueue::new(control.clone()),
            StoredTokens::new(control.clone()),
            routers.internal(),
        );

        let workers = Workers::start(worker_count)?;
        let transparent_kind = listening.transparent.map(|address| Listener::Transparent { port: address.port() });
        let transparent = listeners.transparent.zip(transparent_kind);
        let usual = (guest != Some(Guest::Reader)).then_some((listeners.proxy, Listener::Proxy));
        for (listener, kind) in transparent.into_iter().chain(usual) {
            proxy::start_accepting(&proxy, listener, kind, &workers.runtimes)?;
        }
        workers.runtimes.least_busy().spawn(proxy.clone().sweep());
        let mut chores = JoinSet::new();
        chores.spawn(control.clone().follow());
        chores.spawn(control.clone().keep_up());
        chores.spawn(control.clone().keep_in_touch(siblings));
        chores.spawn(control.clone().keep_expiring());
        chores.spawn(control.clone().keep_deleting_old_approvals());
        chores.spawn(control.clone().keep_history());
        chores.spawn(control.clone().keep_last_use());
        chores.spawn(control.clone().keep_usage_in_step());
        let admin_port = if guest == Some(Guest::Run) {
            AdminPort::default()
        } else {
            let listener = TcpListener::from_std(listeners.admin)?;
            AdminPort::start(listener, routers.admin_port(proxy.clone()), control.clone())
        };
        Ok(Self { control, proxy, listening, admin_port, workers, chores, succession: None })
    }

    /// Returns once a newer process has taken over the listeners. From then on this one only finishes what it has.
    pub(crate) async fn until_replaced(&mut self) {
        let Some(succession) = &mut self.succession else { return std::future::pending().await };
        let Ok(process) = succession.wait_for_successor(self.control.origin(), &self.control.reloads()).await else {
            return std::future::pending().await;
        };
        if let Some(process) = process {
            systemd::hand_over_to(process);
        }
        self.control.note_replaced();
        self.proxy.note_replaced();
        self.admin_port.stop_accepting();
        self.succession = None;
    }

    /// After a replacement, waits for the last connection to end. Meanwhile the successor's reloads govern them. It
    /// fails if they no longer can.
    pub(crate) async fn finish_connections(&self) -> Result<()> {
        let state_dir = self.control.config().fixed.state_dir.clone();
        tokio::select! {
            _ = async { tokio::join!(self.proxy.until_unused(), self.admin_port.until_unused()) } => Ok(()),
            lost = handover::follow_successors(&state_dir, async |origin| self.control.follow_config(&origin).await) => lost,
        }
    }

    /// Closes the proxy's ports and idle connections, and waits for the rest. A new gateway may start meanwhile.
    pub(crate) async fn drain(&mut self) {
        if let Some(Succession { resources: Resources { listeners, .. }, .. }) = &mut self.succession {
            listeners.proxy = None;
            listeners.transparent = None;
        }
        let (proxy, state_dir) = (self.proxy.clone(), self.control.config().fixed.state_dir.clone());
        let making_way = async {
            if !self.proxy.is_replaced() {
                self.until_replaced().await;
            }
            // Its successor may have stopped, and another gateway may start at any time.
            loop {
                let _ =
                    handover::follow_successors(&state_dir, async |origin| self.control.follow_config(&origin).await)
                        .await;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! { () = proxy.drain() => {}, () = making_way => {} }
    }

    /// Ends whatever is still open, and writes its audit lines.
    pub(crate) async fn stop(mut self) {
        // What is in the state folder may already be the new gateway's.
        if self.succession.is_some_and(|succession| succession.is_under_way()) {
            self.control.note_replaced();
        }
        self.workers.stop().await;
        self.proxy.report_suppressed_lines();
        tokio::join!(self.control.save_last_usage(), self.control.save_last_history());
        self.chores.shutdown().await;
        self.control.stop().await;
    }
}
