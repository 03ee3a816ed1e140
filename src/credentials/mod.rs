//! What a space holds in place of keys, and putting a real key on a request.

mod aws;
mod aws_chunks;
mod github_app;
mod gmail;
mod keyring;
mod master_key;
mod recipe;
mod renewing;
mod token;

pub(crate) use aws_chunks::ChunkSigner;
pub(crate) use keyring::{AppliedKey, Credential, Keyring, Outgoing};
pub(crate) use master_key::{MasterKey, SpaceCredentials, random_bytes, random_hex};
pub(crate) use recipe::{Recipe, Refresher};
pub(crate) use token::Token;
