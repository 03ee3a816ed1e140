//! What one snapshot holds.

use std::{path::PathBuf, sync::Arc};

use super::{Limits, Spaces};
use crate::{
    model::{AddressRange, Target},
    tls::Leaves,
    upstream::Upstream,
    usage::Prices,
};

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) spaces: Arc<Spaces>,
    pub(crate) leaves: Arc<Leaves>,
    pub(crate) upstream: Arc<Upstream>,
    pub(crate) limits: Limits,
    pub(crate) prices: Arc<Prices>,
    /// The peers that send a PROXY header.
    pub(crate) load_balancers: Vec<AddressRange>,
    /// How spaces reach the proxy listener.
    pub(crate) advertise: Target,
    /// How spaces reach the admin API, if not as `moatgate.internal`.
    pub(crate) admin_url: Option<String>,
    pub(crate) ca_bundle: PathBuf,
}
