//! Reads the config file and its secrets, and checks them.

mod access;
mod built_in;
mod document;
mod environment;
mod file;
mod fixed;
mod history;
mod load;
mod members;
mod origin;
mod run_options;
mod run_space;
mod saving;
mod schema;
mod sources;
mod team;
mod upstream;
mod webhook;

pub(crate) use access::check_services;
pub(crate) use document::Document;
pub(crate) use file::{DeclaredSpaces, Space};
pub(crate) use fixed::FixedSettings;
pub(crate) use history::Retention;
pub(crate) use load::Config;
pub(crate) use members::{Member, Members, Role, check_member_name, hash_token};
pub(crate) use origin::{ConfigPaths, Origin};
pub(crate) use run_options::RunOptions;
pub(crate) use run_space::RunSpace;
pub(crate) use saving::save_run_option;
pub(crate) use schema::json_schema;
pub(crate) use sources::Sources;
pub(crate) use team::Team;
pub(crate) use webhook::Webhook;
