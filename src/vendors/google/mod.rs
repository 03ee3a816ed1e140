//! Gmail's entry in the config, and the ways of calling that Gmail and Gemini share.

mod rules;
mod vendor;

pub(super) use rules::{Gemini, Gmail};
