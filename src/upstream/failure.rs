//! The ways in which a request can fail to reach its upstream.

use std::{error::Error, io};

/// Why a request did not get through to its upstream. No variant holds a URL or a header.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("its address is not public, or is the gateway's own")]
    PrivateAddress,
    #[error("DNS failed: {0}")]
    Dns(io::Error),
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the parent proxy failed: {0}")]
    Parent(String),
    #[error("TLS failed: {0}")]
    Tls(io::Error),
    #[error("connecting timed out")]
    ConnectTimeout,
    #[error("waiting for the response timed out")]
    ResponseTimeout,
    #[error("the exchange failed: {}", with_causes(.0))]
    Http(hyper::Error),
    #[error("its response {0}")]
    BadResponse(&'static str),
}

/// Whether an HTTP/2 server has promised that it did not process the request (RFC 9113, 8.7). h2 gives a GOAWAY as
/// the error of only the streams past the last one that it names.
pub(super) fn says_unprocessed(error: &hyper::Error) -> bool {
    let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()) else { return false };
    cause.is_remote() && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
}

fn with_causes(error: &hyper::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    // An HTTP/2 error prints the peer's debug data, which could quote a request.
    let describe = |error: &(dyn Error + 'static)| match error.downcast_ref::<h2::Error>().and_then(h2::Error::reason) {
        Some(h2::Reason::NO_ERROR) => "the server closed the connection or the stream before it answered".to_owned(),
        Some(reason) => reason.to_string(),
        None => error.to_string(),
    };
    chain.map(describe).collect::<Vec<_>>().join(": ")
}
