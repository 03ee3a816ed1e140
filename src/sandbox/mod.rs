//! Running a command in bubblewrap, with the gateway as its only way out. It knows nothing of the gateway's own parts.
//!
//! Bubblewrap starts this same program inside, as `init`. That hands out a listening socket and a terminal of the
//! sandbox's own, and then starts the command. So no socket and no terminal of the host is ever inside.

mod bubblewrap;
mod channel;
mod git;
mod init;
mod mounts;
mod paths;
mod private;
mod programs;
mod running;
mod streams;
mod terminal;
mod view;

pub(crate) use channel::PROXY_PORT;
pub(crate) use init::{is_init, main as init};
pub(crate) use running::{CA_BUNDLE, Sandbox};
pub(crate) use view::Sharing;
