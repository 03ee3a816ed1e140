//! Starting, replacing and stopping a gateway.

use std::sync::Arc;
use tokio::task::JoinSet;

use anyhow::Result;
use tokio::net::TcpListener;

use super::{
    handover::{self, Predecessor, Resources, Succession, Takeover},
    listeners::Listeners,
};
use crate::{
    admin::{self, AdminPort},
    config::{Config, Document, Origin},
    control::{Control, ListenAddresses, StateDir, StoredApprovalQueue},
    proxy::{self, Listener, Proxy},
    systemd,
    usage::Prices,
    workers::Workers,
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
        let (listening, worker_count) = (listeners.addresses()?, config.fixed.workers.map(Into::into));
        let control = Arc::new(Control::start(origin, document, config, listening, state_dir).await?);
        let routers = admin::Routers::new(&control);
        let proxy = Proxy::new(
            control.live.clone(),
            control.audit.clone(),
            control.metrics.clone(),
            control.ledger.clone(),
            StoredApprovalQueue::new(control.clone()),
            routers.internal(),
        );

        let workers = Workers::start(worker_count)?;
        let transparent = listeners
            .transparent
            .zip(listening.transparent.map(|address| Listener::Transparent { port: address.port() }));
        for (listener, kind) in transparent.into_iter().chain([(listeners.proxy, Listener::Proxy)]) {
            proxy::start_accepting(&proxy, listener, kind, &workers.runtimes)?;
        }
        workers.runtimes.least_busy().spawn(proxy.clone().sweep());
        let mut chores = JoinSet::new();
        chores.spawn(control.clone().follow());
        chores.spawn(control.clone().keep_up());
        chores.spawn(control.clone().keep_expiring());
        chores.spawn(control.clone().keep_deleting_old_approvals());
        chores.spawn(control.clone().keep_history());
        chores.spawn(control.clone().keep_last_use());
        chores.spawn(control.clone().keep_usage_in_step());
        // A thread of its own, because the runtime would make a short `moatgate run` wait for a blocking task.
        std::thread::Builder::new().name("prices".to_owned()).spawn(Prices::prepare_table)?;
        let admin_router = routers.admin_port(proxy.clone());
        let admin_port = AdminPort::start(TcpListener::from_std(listeners.admin)?, admin_router, control.clone());
        if let Some(predecessor) = predecessor {
            predecessor.dismiss().await;
        }
        Ok(Self { control, proxy, listening, admin_port, workers, chores, succession: resources.map(Succession::new) })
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
            (listeners.proxy, listeners.transparent) = (None, None);
        }
        let (proxy, state_dir) = (self.proxy.clone(), self.control.config().fixed.state_dir.clone());
        let making_way = async {
            self.until_replaced().await;
            let _ =
                handover::follow_successors(&state_dir, async |origin| self.control.follow_config(&origin).await).await;
            std::future::pending().await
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
