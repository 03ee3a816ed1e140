//! Speaking HTTP to a space.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::select};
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

use super::{
    departure::Watched,
    progress::{Phase, Progress},
};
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

pub(super) trait Handler: Fn(Request<Incoming>) -> Responding + Send + Sync + 'static {}
impl<H: Fn(Request<Incoming>) -> Responding + Send + Sync + 'static> Handler for H {}

#[derive(PartialEq)]
pub(super) enum HeaderCase {
    Kept,
    /// Lower case is cheaper, and services that speak HTTP/2 cannot mind it.
    Lowered,
}

/// Between requests the connection has no hyper, whose buffers would be two thirds of its memory.
pub(super) async fn http1(proxy: &Proxy, socket: impl Socket, handler: impl Handler, case: HeaderCase) {
    let (idle_timeout, header_bytes) = limits(proxy);
    let (socket, progress) = (Watched::new(socket), Progress::default());
    let mut builder = http1::Builder::new();
    builder
        .half_close(true)
        .max_headers(2 * MOST_FIELDS)
        .timer(progress.clone())
        .header_read_timeout(idle_timeout)
        .max_header_size(header_bytes)
        .max_buf_size(header_bytes.max(256 << 10))
        .preserve_header_case(case == HeaderCase::Kept)
        .auto_date_header(false);
    let service = service_fn(|request| {
        progress.enter(Phase::Request);
        handler(request)
    });
    let mut draining = pin!(proxy.draining.child_token().cancelled_owned().fuse());
    let mut idle = pin!(tokio::time::sleep(idle_timeout));
    let mut serving = None;
    poll_fn(|context| {
        loop {
            let begins_to_drain = draining.as_mut().poll(context).is_ready();
            if serving.is_none() && (socket.poll_input(context).is_ready() || begins_to_drain) {
                let io = TokioIo::new(socket.another_handle());
                serving = Some(Box::new(builder.serve_connection(io, &service).with_upgrades()));
            }
            if let Some(connection) = serving.as_deref_mut() {
                if begins_to_drain {
                    Pin::new(&mut *connection).graceful_shutdown();
                }
                if let Poll::Ready(result) = Pin::new(connection).poll(context) {
                    note_end(result);
                    return Poll::Ready(());
                }
            }
            match progress.phase() {
                Phase::FirstHead => return idle.as_mut().poll(context),
                Phase::Request => return socket.poll_departure(context),
                Phase::NextHead { deadline } => idle.as_mut().reset(deadline.into()),
            }
            if !socket.is_flushed() {
                let has_timed_out = idle.as_mut().poll(context).is_ready();
                return if has_timed_out { Poll::Ready(()) } else { socket.poll_departure(context) };
            }
            if let Some(parts) = serving.take().and_then(|connection| connection.into_parts()) {
                socket.put_back(&parts.read_buf);
            }
            progress.enter(Phase::FirstHead);
        }
    })
    .await;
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
    note_end(result);
}

fn note_end(result: hyper::Result<()>) {
    if let Err(error) = result {
        tracing::debug!(%error, "a connection ended abnormally");
    }
}
