//! The listeners and the one pipeline that every request goes through.
//!
//! A connection arrives in [`ingress`]. Its requests go through the stages of [`request`], or it becomes a [`tunnel`].

mod base_url;
mod body;
mod client;
mod exchange;
mod failure;
mod ingress;
mod limits;
mod request;
mod state;
mod tunnel;

pub(crate) use ingress::{Listener, start_accepting};
pub(crate) use request::{Explanation, Question, explain};
pub(crate) use state::Proxy;
#[cfg(any(test, fuzzing))]
pub(crate) use {
    base_url::BaseUrl,
    tunnel::{frames, sniff},
};
