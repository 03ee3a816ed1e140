//! Accepting connections on the admin port, each with its deadlines.

use std::{sync::Arc, time::Duration};

use axum::Router;
use futures_util::{
    TryFutureExt,
    future::{AbortHandle, Abortable},
};
use http::{HeaderValue, header::CONNECTION};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::connections::{Connection, Connections};
use crate::{
    control::Control,
    net::sockets::{self, ACCEPT_BACKOFF},
    snapshot::Limits,
};

const LARGEST_HEAD: usize = 64 << 10;
/// A client that takes nothing of its reply for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(crate) struct AdminPort {
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl AdminPort {
    pub(crate) fn start(listener: TcpListener, router: Router, control: Arc<Control>) -> Self {
        let port = Self::default();
        port.tasks.spawn(accept(port.clone(), listener, router, control));
        port
    }

    /// Each open connection is closed after its next request.
    pub(crate) fn stop_accepting(&self) {
        self.closing.cancel();
        self.tasks.close();
    }

    pub(crate) async fn until_unused(&self) {
        self.tasks.wait().await;
    }
}

async fn accept(port: AdminPort, listener: TcpListener, router: Router, control: Arc<Control>) {
    let connections = Connections::default();
    while let Some(accepted) = port.closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) = accepted else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let (limits, tls) =
            (control.live.current().limits, control.config().admin_tls.as_ref().map(|tls| tls.config.clone().into()));
        let (closer, closed) = AbortHandle::new_pair();
        if let Some(connection) = connections.admit(peer.ip(), closer, limits.admin_connections.get() as usize) {
            let accepted = Accepted { connection, router: router.clone(), limits, closing: port.closing.clone() };
            port.tasks.spawn(Abortable::new(shake_hands(stream, tls, accepted), closed));
        }
        // A burst of arrivals must not push out a connection before its token has been read.
        tokio::task::yield_now().await;
    }
}

/// What it takes to serve one connection, besides its stream.
struct Accepted {
    connection: Arc<Connection>,
    router: Router,
    limits: Limits,
    closing: CancellationToken,
}

async fn shake_hands(stream: TcpStream, tls: Option<TlsAcceptor>, accepted: Accepted) {
    sockets::tune(&stream);
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    let Some(tls) = tls else { return serve(stream, accepted).await };
    if let Ok(Ok(stream)) = timeout(accepted.limits.handshake_timeout.0, tls.accept(stream)).await {
        serve(stream, accepted).await;
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, accepted: Accepted) {
    let Accepted { connection, router, limits, closing } = accepted;
    let first_request = Notify::new();
    let service = service_fn(|mut request: Request<Incoming>| {
        first_request.notify_one();
        request.extensions_mut().insert(connection.clone());
        let is_last = closing.is_cancelled();
        router.clone().oneshot(request).map_ok(move |mut response| {
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.idle_timeout.0)
        .max_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        _ = serving => {}
        Err(_) = timeout(limits.handshake_timeout.0, first_request.notified()) => {}
    }
}
