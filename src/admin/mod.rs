//! The admin port, and the few routes that spaces reach as `moatgate.internal`.

mod api;
mod caller;
mod connections;
mod for_spaces;
mod health;
pub(crate) mod http_client;
mod input;
pub(crate) mod key_views;
mod listener;
mod problem;
pub(crate) mod requests;
mod routers;
mod ui;
pub(crate) mod views;

pub(crate) use api::{gateway::SignInLink, history, usage};
pub(crate) use listener::AdminPort;
pub(crate) use problem::Problem;
pub(crate) use routers::Routers;
