//! What runs inside a space: it makes the workspace what the space's version says.

mod apply;
mod gateway;
mod say;
mod secret_files;
mod setup;
mod setup_log;
mod setup_result;
mod state;
mod steps;
mod workspace;

pub(crate) use gateway::Gateway;
pub(crate) use state::Agent;
