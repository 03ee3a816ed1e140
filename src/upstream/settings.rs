//! What the config says about connections to upstreams.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{Guard, Parent};
use crate::{
    model::{Endpoint, HostPattern},
    tls::Roots,
};

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) roots: Roots,
    pub(crate) guard: Guard,
    pub(crate) connect_to: HashMap<Endpoint<HostPattern>, Endpoint>,
    pub(crate) parent: Option<Arc<Parent>>,
    /// Covers DNS, TCP, TLS and HTTP/2's set-up together.
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
}

impl Settings {
    /// Settings with no exception to the guard, and the default time-outs.
    pub(crate) fn direct(roots: Roots) -> Self {
        let (connect_timeout, response_timeout) = (Duration::from_secs(15), Duration::from_secs(15 * 60));
        Self {
            roots,
            guard: Guard::default(),
            connect_to: HashMap::new(),
            parent: None,
            connect_timeout,
            response_timeout,
        }
    }
}
