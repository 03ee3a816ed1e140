//! Speaking HTTP to a space.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::select;
use http::Request;
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Notify,
};

use super::departure::Watched;
use crate::{
    proxy::{
        body::UPLOAD_WINDOW,
        client::ClientConnection,
        request::{MOST_FIELDS, pipeline::Responding},
        state::Proxy,
    },
    snapshot::Limits,
};

/// How long an idle HTTP/2 client has to acknowledge that the connection is closing.
const GOAWAY_GRACE: Duration = Duration::from_secs(5);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for S {}

pub(super) trait Handler: Fn(Request<Incoming>) -> Responding + Send + 'static {}
impl<H: Fn(Request<Incoming>) -> Responding + Send + 'static> Handler for H {}

#[derive(PartialEq)]
pub(super) enum HeaderCase {
    Kept,
    /// Lower case is cheaper, and services that speak HTTP/2 cannot mind it.
    Lowered,
}

pub(super) async fn http1(proxy: &Proxy, socket: impl Socket, handler: impl Handler, case: HeaderCase) {
    let (idle_timeout, header_bytes) = limits(proxy);
    let (socket, watched) = Watched::pair(socket);
    let connection = http1::Builder::new()
        .half_close(true)
        .max_headers(2 * MOST_FIELDS)
        .timer(TokioTimer::new())
        .header_read_timeout(idle_timeout)
        .max_header_size(header_bytes)
        .max_buf_size(header_bytes.max(256 << 10))
        .preserve_header_case(case == HeaderCase::Kept)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service_fn(handler))
        .with_upgrades();
    let connection = pin!(connection);
    tokio::select! {
        biased;
        () = drive(proxy, connection, |connection| connection.graceful_shutdown()) => {}
        () = poll_fn(|context| watched.poll_departure(context)) => {}
    }
}

pub(super) async fn http2(client: &ClientConnection, socket: impl Socket, handler: impl Handler) {
    let (idle_timeout, header_bytes) = limits(&client.proxy);
    let last_request = Arc::new(Notify::new());
    let handler = noting_last_request(handler, client.proxy.clone(), last_request.clone());
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_header_list_size(header_bytes.try_into().unwrap_or(u32::MAX))
        .max_concurrent_streams(256)
        // Uploads to a slow upstream must not use up the window that their neighbours share.
        .initial_stream_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(16 * UPLOAD_WINDOW)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service_fn(handler));
    let mut connection = pin!(connection);
    let serving = drive(&client.proxy, connection.as_mut(), |connection| connection.graceful_shutdown());
    tokio::select! {
        biased;
        () = serving => return,
        () = idle(client, idle_timeout) => {}
        () = last_request.notified() => {}
    }
    connection.as_mut().graceful_shutdown();
    // A request that was sent before the client saw the GOAWAY is still served.
    select(connection, pin!(idle(client, GOAWAY_GRACE))).await;
}

/// Once the gateway has been replaced, a connection's next request is its last.
fn noting_last_request(handler: impl Handler, proxy: Arc<Proxy>, last_request: Arc<Notify>) -> impl Handler {
    move |request| {
        if proxy.is_replaced() {
            last_request.notify_one();
        }
        handler(request)
    }
}

/// Waits for a whole period with no request open.
async fn idle(client: &ClientConnection, period: Duration) {
    loop {
        let before = client.requests_ended.load(Relaxed);
        tokio::time::sleep(period).await;
        if client.requests_begun.load(Relaxed) == before {
            return;
        }
    }
}

/// The idle time-out and header limit for hyper. hyper refuses without saying why, so its header
/// limit is higher than the pipeline's.
fn limits(proxy: &Proxy) -> (Duration, usize) {
    let Limits { idle_timeout, request_headers, .. } = proxy.live.current().limits;
    (idle_timeout.0, 2 * request_headers.0 + 4096)
}

async fn drive<C: Future<Output = hyper::Result<()>>>(
    proxy: &Proxy,
    mut connection: Pin<&mut C>,
    shut_down: fn(Pin<&mut C>),
) {
    // Each connection waits on a token of its own, because every poll locks the token that it waits on.
    let result = match proxy.draining.child_token().run_until_cancelled(&mut connection).await {
        Some(result) => result,
        None => {
            shut_down(connection.as_mut());
            connection.await
        }
    };
    if let Err(error) = result {
        tracing::debug!(%error, "a connection ended abnormally");
    }
}
