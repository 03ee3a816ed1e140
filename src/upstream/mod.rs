//! Resolving, guarding, dialling and pooling.

mod body;
mod client;
mod connection;
mod dial;
mod failure;
mod fetch;
mod guard;
mod no_proxy;
mod parent;
mod pending;
mod pool;
mod replay;
mod resolver;
mod route;
mod settings;
mod socket;
mod wire;

pub(crate) use body::{Aborted, Body, whole};
pub(crate) use client::{Reply, Upstream};
pub(crate) use connection::STREAM_WINDOW;
pub(crate) use failure::Failure;
pub(crate) use guard::Guard;
pub(crate) use no_proxy::NoProxy;
pub(crate) use parent::Parent;
pub(crate) use pool::Lease;
pub(crate) use resolver::LookupLimit;
pub(crate) use route::{Route, UpstreamAddress};
pub(crate) use settings::Settings;
