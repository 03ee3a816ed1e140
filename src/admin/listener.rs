//! Accepting connections on the admin port, each with its deadlines.

use std::{sync::Arc, time::Duration};

use axum::Router;
use futures_util::future::{AbortHandle, Abortable};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::timeout,
};
use tower::ServiceExt;

use super::connections::{Connection, Connections};
use crate::{
    snapshot::{Limits, Live},
    sockets::{self, ACCEPT_BACKOFF},
};

const LARGEST_HEAD: usize = 64 << 10;
/// A client that takes nothing of its reply for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn accept(listener: TcpListener, router: Router, live: Arc<Live>) {
    let connections = Connections::default();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let limits = live.current().limits;
        let (closer, closed) = AbortHandle::new_pair();
        if let Some(connection) = connections.admit(peer.ip(), closer, limits.admin_connections.get() as usize) {
            tokio::spawn(Abortable::new(serve(stream, connection, router.clone(), limits), closed));
        }
        // A burst of arrivals must not push out a connection before its token has been read.
        tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream, connection: Arc<Connection>, router: Router, limits: Limits) {
    sockets::tune(&stream);
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    let first_request = Notify::new();
    let service = service_fn(|mut request: Request<Incoming>| {
        first_request.notify_one();
        request.extensions_mut().insert(connection.clone());
        router.clone().oneshot(request)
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
