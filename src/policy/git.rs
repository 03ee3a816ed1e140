//! Git's requests to GitHub. They come without a placeholder, so the repository decides.

use std::collections::BTreeMap;

use http::{Method, header::AUTHORIZATION};
use serde::{Deserialize, de::IgnoredAny};

use super::{Grant, Halt, Reason, Refusal, RequestView, ServiceKey, path};
use crate::{
    model::{Repository, Target},
    services::{ErrorShape, KeySlot},
};

const HOST: &str = "github.com";
/// git-lfs asks for 100 objects at a time, which takes 10 KiB.
const LARGEST_LFS_BATCH: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Request {
    pub(super) repository: Repository,
    pub(super) access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Request {
    /// `None` for anything that is not git's or LFS's protocol on GitHub.
    pub(super) fn read(view: &RequestView<'_>) -> Result<Option<Self>, Halt> {
        if !is_github(view.target) {
            return Ok(None);
        }
        let lenient = path::lenient(view.path);
        let Some((repository, endpoint)) = split(view.path) else {
            return match lenient.as_deref().and_then(split) {
                Some(_) => Err(Refusal::ambiguous_path().into()),
                None => Ok(None),
            };
        };
        if lenient != Some(view.path.to_ascii_lowercase()) {
            return Err(Refusal::ambiguous_path().into());
        }
        let access = match (view.method, endpoint, view.query) {
            (&Method::GET, "info/refs", Some("service=git-upload-pack")) => Access::Read,
            (&Method::POST, "git-upload-pack", None) => Access::Read,
            (&Method::POST, "info/lfs/objects/batch", None) if view.text_if_legible()?.is_some_and(is_download) => {
                Access::Read
            }
            _ => Access::Write,
        };
        Ok(Some(Self { repository, access }))
    }

    /// The team's token, where the grant allows it. Otherwise the request goes anonymously.
    pub(super) fn key<'a>(&self, grant: &'a Grant) -> Option<&'a ServiceKey> {
        let key = grant.repository_key.as_ref()?;
        let is_listed_read = self.access == Access::Read && self.is_listed(grant);
        (is_listed_read || grant.grants(key)).then_some(key)
    }

    pub(super) fn is_listed(&self, grant: &Grant) -> bool {
        grant.repositories.contains(&self.repository)
    }

    /// Why the request gets no token.
    pub(super) fn refusal(&self, grant: &Grant) -> Refusal {
        let repository = &self.repository;
        let action = if self.access == Access::Read { "reading" } else { "writing to" };
        if grant.safe {
            let why = format!(
                "{action} {repository} needs a token, and this environment is safe for third parties, \
                 so it reads public repositories only. Use an environment that is not"
            );
            return Refusal::new(Reason::SafeForThirdParties, why);
        }
        let remedy = match (&grant.repository_key, self.access) {
            (None, _) => "The team has none; the gateway's operator can connect github",
            (Some(_), Access::Read) => "An admin can add it to the environment's repositories",
            (Some(_), Access::Write) => {
                "Listing a repository grants reading only; an admin can add github to the environment's integrations"
            }
        };
        Refusal::new(Reason::RepositoryNotGranted, format!("{action} {repository} needs a token. {remedy}"))
    }
}

/// Some JSON parsers ignore the case of keys, and they differ on which of two repeated ones counts.
fn is_download(batch: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Batch {
        operation: String,
    }
    let is_alone = |keys: BTreeMap<String, IgnoredAny>| {
        keys.keys().filter(|key| key.to_uppercase().contains("OPERATION")).count() == 1
    };
    batch.len() <= LARGEST_LFS_BATCH
        && serde_json::from_slice(batch).is_ok_and(|Batch { operation }| operation == "download")
        && serde_json::from_slice(batch).is_ok_and(is_alone)
}

/// A request with a credential of its own keeps it.
pub(super) fn takes_token(view: &RequestView<'_>) -> bool {
    view.target.tls && view.method != Method::TRACE && !view.headers.contains_key(AUTHORIZATION)
}

pub(super) fn token_slot() -> KeySlot {
    KeySlot::Basic { before: "x-access-token:".to_owned(), after: String::new() }
}

/// Git and LFS show other error bodies than GitHub's API clients do.
pub(crate) fn error_shape_on_github(target: &Target, path: &str) -> Option<ErrorShape> {
    is_github(target).then(|| if path.contains("/info/lfs/") { ErrorShape::GitLfs } else { ErrorShape::Text })
}

fn is_github(target: &Target) -> bool {
    target.host().is(HOST) && (!target.tls || target.endpoint.port == 443)
}

fn split(path: &str) -> Option<(Repository, &str)> {
    let (owner, rest) = path.strip_prefix('/')?.split_once('/')?;
    let (name, endpoint) = rest.split_once('/')?;
    let is_git = matches!(endpoint, "info/refs" | "git-upload-pack" | "git-receive-pack" | "git-upload-archive")
        || endpoint.starts_with("info/lfs/");
    is_git.then(|| Repository::from_segments(owner, name))?.map(|repository| (repository, endpoint))
}
