//! A string type that keeps secrets out of logs and replies.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use secrecy::{ExposeSecret, SecretString};

/// Text that must not be shown: no `Display`, no `Serialize`, a blank `Debug`, wiped when dropped.
#[derive(Clone, Debug)]
pub(crate) struct Secret(SecretString);

impl Secret {
    pub(crate) fn new(text: impl Into<SecretString>) -> Self {
        Self(text.into())
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Whether the text contains the secret. A short secret, such as `test`, must be the whole text.
    pub(crate) fn occurs_in(&self, text: &str) -> bool {
        if self.expose().len() < 12 { text == self.expose() } else { text.contains(self.expose()) }
    }

    /// Compares in constant time.
    pub(crate) fn matches(&self, guess: &str) -> bool {
        verify_slices_are_equal(self.expose().as_bytes(), guess.as_bytes()).is_ok()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.matches(other.expose())
    }
}

impl Eq for Secret {}
