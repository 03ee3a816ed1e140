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

fn with_causes(error: &hyper::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    // An HTTP/2 error prints the peer's debug data, which could quote a request.
    let describe = |error: &(dyn Error + 'static)| match error.downcast_ref::<h2::Error>().and_then(h2::Error::reason) {
        Some(reason) => reason.to_string(),
        None => error.to_string(),
    };
    chain.map(describe).collect::<Vec<_>>().join(": ")
}
