//! Reading a key. It is never an argument, which other users and the shell's history could see.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use serde_json::Map;

use crate::admin::requests::NewKey;

const MOST_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(skip)]
pub(in crate::cli) struct KeyInput {
    /// Catches a key that was typed as an argument, which an error about an unexpected one would repeat
    #[arg(hide = true)]
    stray: Vec<String>,
}

impl KeyInput {
    /// The body that connects a service: `{ key }`, or the JSON object that was given for a key of several parts.
    pub(super) fn entry(&self, service: &str) -> Result<NewKey> {
        let text = self.key(service)?;
        if !text.starts_with('{') {
            return Ok(NewKey(Map::from_iter([("key".to_owned(), text.into())])));
        }
        serde_json::from_str(&text).ok().context("the input begins with `{`, but is not a JSON object")
    }

    pub(super) fn key(&self, service: &str) -> Result<String> {
        self.secret("key", &format!("Key for {service}"))
    }

    /// From a hidden prompt, or else from standard input.
    pub(in crate::cli) fn secret(&self, noun: &str, prompt: &str) -> Result<String> {
        ensure!(self.stray.is_empty(), "a {noun} is never an argument; type it at the prompt, or pipe it in");
        let text = if io::stdin().is_terminal() {
            rpassword::prompt_password(format!("{prompt} (hidden): "))?
        } else {
            io::read_to_string(io::stdin().take(MOST_BYTES + 1))
                .with_context(|| format!("cannot read the {noun} from standard input"))?
        };
        ensure!(text.len() as u64 <= MOST_BYTES, "the input is over 64 KiB; give only the {noun}");
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(!text.is_empty(), "no {noun} was given; type it at the prompt, or pipe it in");
        Ok(text.to_owned())
    }
}
