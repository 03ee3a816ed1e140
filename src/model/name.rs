//! Checked names for teams, environments, spaces and variables.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use super::serde_as_text;

/// The name of a team, environment, space, profile or service. It is safe in URLs and logs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Arc<str>);

impl Name {
    const MAX_LENGTH: usize = 63;

    pub(crate) fn built_in(name: &'static str) -> Self {
        name.parse().expect("built-in names follow the rules")
    }

    pub(crate) fn of_environment(text: &str) -> Result<Self, String> {
        Self::parse_up_to(text.trim(), 40)
    }

    fn parse_up_to(text: &str, max_length: usize) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && text.len() <= max_length && text.chars().all(allowed) {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "a name has 1 to {max_length} characters of a-z (lower case), 0-9, `-` and `_`, \
             and starts with a letter or digit"
        ))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse_up_to(text, Self::MAX_LENGTH)
    }
}

/// The name of an environment variable that any shell accepts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VariableName(Arc<str>);

impl FromStr for VariableName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if starts_well && text.len() <= 128 && text.chars().all(allowed) {
            return Ok(Self(text.into()));
        }
        Err("a variable name matches [A-Za-z_][A-Za-z0-9_]* and has at most 128 characters")
    }
}

macro_rules! acts_as_str {
    ($type:ty) => {
        impl Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        serde_as_text!($type);
    };
}
acts_as_str!(Name);
acts_as_str!(VariableName);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short_lower_case_and_safe_in_urls() {
        for good in ["a", "0", "my-space_2", &"a".repeat(63)] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }
        for bad in ["", "Web", "-a", "_a", "a.b", "a/b", "a b", "é", &"a".repeat(64)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }

    #[test]
    fn variable_names_are_shell_identifiers() {
        for good in ["A", "_", "a_B9", &"A".repeat(128)] {
            assert!(good.parse::<VariableName>().is_ok(), "{good}");
        }
        for bad in ["", "1X", "A-B", "A=B", "A;id", &"A".repeat(129)] {
            assert!(bad.parse::<VariableName>().is_err(), "{bad}");
        }
    }
}
