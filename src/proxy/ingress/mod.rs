//! How a connection comes in, up to the point where it carries requests or becomes a tunnel.

mod connect;
mod departure;
mod intercept;
mod listener;
mod origin;
mod progress;
mod serve;
mod transparent;

pub(crate) use listener::{Listener, start_accepting};
