//! A running gateway: its listeners, and the threads that serve them.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use crate::{
    admin,
    config::{Config, Document, Origin},
    control::{Control, ListenAddresses},
    proxy::{self, Listener, Proxy},
    workers::Workers,
};

/// Control and the admin port run on the caller's runtime, and traffic on workers of its own,
/// so that neither can hold up the other.
pub(crate) struct Gateway {
    pub(crate) control: Arc<Control>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) listening: ListenAddresses,
    workers: Workers,
}

impl Gateway {
    pub(crate) async fn start(origin: Origin, document: &Document, config: Config) -> Result<Self> {
        let proxy_listener = listen(config.fixed.proxy, "proxy.listen", false)?;
        let transparent =
            config.fixed.transparent.map(|address| listen(address, "proxy.transparent", true)).transpose()?;
        let admin_listener = TcpListener::from_std(listen(config.fixed.admin, "admin.listen", false)?)?;
        let listening = ListenAddresses {
            proxy: proxy_listener.local_addr()?,
            transparent: transparent.as_ref().map(std::net::TcpListener::local_addr).transpose()?,
            admin: admin_listener.local_addr()?,
        };
        let worker_count = config.fixed.workers.map(Into::into);
        let control = Arc::new(Control::start(origin, document, config, listening).await?);
        let routers = admin::Routers::new(&control);
        let proxy =
            Proxy::new(control.live.clone(), control.audit.clone(), control.metrics.clone(), routers.internal());

        let workers = Workers::start(worker_count)?;
        let transparent =
            transparent.zip(listening.transparent.map(|address| Listener::Transparent { port: address.port() }));
        for (listener, kind) in transparent.into_iter().chain([(proxy_listener, Listener::Proxy)]) {
            let _on_workers = workers.runtime.enter();
            workers.runtime.spawn(proxy::accept(proxy.clone(), TcpListener::from_std(listener)?, kind));
        }
        workers.runtime.spawn(proxy.clone().sweep());
        tokio::spawn(control.clone().follow());
        tokio::spawn(control.clone().keep_up());
        tokio::spawn(admin::accept(admin_listener, routers.admin_port(proxy.clone()), control.live.clone()));
        Ok(Self { control, proxy, listening, workers })
    }

    /// Ends whatever is still open, and writes its audit lines.
    pub(crate) async fn stop(self) {
        self.workers.stop().await;
        self.proxy.report_suppressed_lines();
        self.control.stop().await;
    }
}

fn listen(address: SocketAddr, key: &str, is_transparent: bool) -> Result<std::net::TcpListener> {
    let attempt = || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        // Only TPROXY needs this option, which takes CAP_NET_ADMIN. It is set after the bind, because it would let the
        // bind accept an address that is not this machine's.
        if is_transparent && let Err(error) = socket.set_ip_transparent_v4(true) {
            tracing::debug!(%error, "TPROXY is unavailable");
        }
        socket.listen(4096)?;
        std::io::Result::Ok(socket.into())
    };
    attempt().with_context(|| format!("cannot listen on {address} ({key})"))
}
