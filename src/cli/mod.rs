//! The commands.

mod apply;
mod audit;
mod ca;
mod check;
mod client;
mod commands;
mod dotenv;
mod environment;
mod explain;
mod init;
mod logging;
mod output;
mod run;
mod serve;
mod space;
mod store;
mod usage;

pub(crate) use commands::main;
