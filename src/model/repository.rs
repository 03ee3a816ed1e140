//! GitHub repositories and their branches.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{schema_as, serde_as_text, text_or_table};

/// A GitHub repository. It keeps its spelling, but letter case does not tell two apart.
#[derive(Clone, Debug, Eq)]
pub(crate) struct Repository {
    owner: String,
    name: String,
}

impl Repository {
    /// Reads a repository from the first two segments of a URL's path; `.git` is optional.
    pub(crate) fn from_segments(owner: &str, name: &str) -> Option<Self> {
        let has_suffix = name.to_ascii_lowercase().ends_with(".git");
        let name = if has_suffix { &name[..name.len() - 4] } else { name };
        let is_segment = |text: &str| {
            let allowed = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
            (1..=100).contains(&text.len()) && text.bytes().all(allowed) && text != "." && text != ".."
        };
        (is_segment(owner) && is_segment(name)).then(|| Self { owner: owner.to_owned(), name: name.to_owned() })
    }

    pub(crate) fn owner(&self) -> &str {
        &self.owner
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

impl PartialEq for Repository {
    fn eq(&self, other: &Self) -> bool {
        self.owner.eq_ignore_ascii_case(&other.owner) && self.name.eq_ignore_ascii_case(&other.name)
    }
}

impl FromStr for Repository {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const PREFIXES: [&str; 5] =
            ["https://github.com/", "https://www.github.com/", "http://github.com/", "github.com/", "git@github.com:"];
        let lower = text.to_ascii_lowercase();
        let start = PREFIXES.iter().find(|p| lower.starts_with(**p)).map_or(0, |p| p.len());
        text[start..]
            .trim_end_matches('/')
            .split_once('/')
            .and_then(|(owner, name)| Self::from_segments(owner, name))
            // GitHub has no such names, and once printed they would parse back as a different repository.
            .filter(|repository| !repository.name.to_ascii_lowercase().ends_with(".git"))
            .filter(|repository| !repository.owner.eq_ignore_ascii_case("github.com"))
            .ok_or("expected a GitHub repository as owner/name or https://github.com/owner/name")
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}
serde_as_text!(Repository);

/// A repository that an environment lists. A bare `"owner/name"` reads as one without a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Checkout {
    pub(crate) name: Repository,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) branch: Option<Branch>,
}

impl<'de> Deserialize<'de> for Checkout {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            name: Repository,
            branch: Option<Branch>,
        }

        text_or_table(
            input,
            "\"owner/name\" or { name, branch }",
            |text| Ok(Self { name: text.trim().parse()?, branch: None }),
            |Table { name, branch }| Self { name, branch },
        )
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only describes the two spellings")]
enum CheckoutSchema {
    Name(String),
    Table { name: String, branch: Option<String> },
}
schema_as!(Checkout, CheckoutSchema);

/// A branch name that git accepts and never reads as an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Branch(String);

impl FromStr for Branch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
        let invalid = text.len() > 255
            || text.starts_with('-')
            || text.ends_with('.')
            || text.contains("..")
            || text.contains("@{")
            || text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
            || text.split('/').any(bad_part);
        if invalid {
            return Err("expected a branch name that git accepts, of at most 255 bytes");
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
serde_as_text!(Branch);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_repository_names_the_same_one() {
        let plain: Repository = "acme/app".parse().unwrap();
        for text in ["Acme/App.git/", "https://GitHub.com/acme/app.GIT", "git@github.com:acme/app.git"] {
            assert_eq!(text.parse::<Repository>().unwrap(), plain, "{text}");
        }
        assert_ne!(Repository::from_segments("acme", "app.git.git").unwrap(), plain);
    }

    #[test]
    fn other_hosts_and_odd_paths_are_not_repositories() {
        for bad in ["acme", "acme/", "acme/..", "acme/.git", "a/b.git.git", "a/b/c", "https://gitlab.com/a/b", "a/b%2f"]
        {
            assert!(bad.parse::<Repository>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_branch_follows_gits_rules_and_is_never_an_option() {
        assert!("feature/ünï-1.2".parse::<Branch>().is_ok());
        for bad in ["", "--upload-pack=x", "a b", "a..b", "a/", "a.lock", "a\nb", "a@{1}"] {
            assert!(bad.parse::<Branch>().is_err(), "{bad}");
        }
    }
}
