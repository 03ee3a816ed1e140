//! Where a request is sent, and where its connection turned out to lead.

use std::{net::SocketAddr, sync::Arc};

use crate::model::{Name, Target};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub(crate) target: Target,
    pub(crate) may_be_private: bool,
    /// The team and the name of the key that requests carry. Only requests with the same key share
    /// a connection, so a server that mixes requests up cannot show a key to a space without it.
    pub(crate) key: Option<(Name, Arc<str>)>,
}

impl Route {
    pub(crate) fn keyless(target: Target) -> Self {
        Self { target, may_be_private: false, key: None }
    }
}

/// Where a connection leads, as far as the guard has seen.
#[derive(Clone, Copy)]
pub(crate) enum UpstreamAddress {
    Known(SocketAddr),
    /// Only the parent proxy can resolve the server's name.
    ByName,
}
