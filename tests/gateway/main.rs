//! Drives the real binary, with real clients where there are any, against a local stand-in.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers fail by panicking")]

mod lab;

mod addresses;
mod api;
mod apply;
mod audit;
mod aws;
mod certificates;
mod clients;
mod cluster;
mod commands;
mod config_errors;
mod declared;
mod destinations;
mod discord_and_slack;
mod environment_commands;
mod faults;
mod git;
mod github;
mod gmail;
mod identity;
mod integration_clients;
mod internal;
mod keys;
mod legacy;
mod lifecycle;
mod limits;
mod masking;
mod memory;
mod minting;
mod namespaces;
mod network;
mod operations;
mod parent_proxy;
mod protocols;
mod refresh;
mod refusals;
mod reload;
mod settings;
mod store;
mod streaming;
mod transparent;
mod upstreams;
mod versions;
mod waiting;
