//! Gmail's OAuth tokens, and the ways of calling that Gmail and Gemini share.

mod oauth;
mod rules;
mod vendor;

pub(super) use rules::{Gemini, Gmail};
