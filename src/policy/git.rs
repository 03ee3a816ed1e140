//! Reading git's and LFS's requests. They come without a placeholder, so the repository decides.

use std::{collections::BTreeMap, sync::Arc};

use http::{Method, header::AUTHORIZATION};
use serde::{Deserialize, de::IgnoredAny};

use super::{Halt, Refusal, RequestView, intent::GitRequest, path};
use crate::{
    model::Repository,
    services::{KeySlot, Service},
};

/// git-lfs asks for 100 objects at a time, which takes 10 KiB.
const LARGEST_LFS_BATCH: usize = 1 << 20;

pub(super) struct GitCall<'a> {
    pub(super) service: &'a Arc<Service>,
    pub(super) token_slot: KeySlot,
    pub(super) request: GitRequest,
}

/// Reads a git or LFS request. `None` for any other request, or one that is not at a service's git host.
pub(super) fn read<'a>(services: &[&'a Arc<Service>], view: &RequestView<'_>) -> Result<Option<GitCall<'a>>, Halt> {
    let Some((service, host)) = services.iter().find_map(|service| Some((*service, service.git_at(view.target)?)))
    else {
        return Ok(None);
    };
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
    let is_read = match (view.method, endpoint, view.query) {
        (&Method::GET, "info/refs", Some("service=git-upload-pack")) | (&Method::POST, "git-upload-pack", None) => true,
        (&Method::POST, "info/lfs/objects/batch", None) => {
            // A server may read a body with no label as a form, and a form has no fields without `=`.
            let is_json =
                |body: &&[u8]| view.is_labelled_json() || view.media_type().is_empty() && !body.contains(&b'=');
            view.text_if_legible()?.filter(is_json).is_some_and(is_download)
        }
        _ => false,
    };
    let token_slot = KeySlot::Basic { before: format!("{}:", host.user), after: String::new() };
    Ok(Some(GitCall { service, token_slot, request: GitRequest { repository, is_read } }))
}

/// Whether an LFS batch only downloads. The check is strict, because some JSON parsers ignore the case of keys, and
/// they differ on which of two repeated keys counts.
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

/// Whether the team's token may go on the request. A request with a credential of its own keeps that.
pub(super) fn takes_token(view: &RequestView<'_>) -> bool {
    view.target.tls && view.method != Method::TRACE && !view.headers.contains_key(AUTHORIZATION)
}

fn split(path: &str) -> Option<(Repository, &str)> {
    let (owner, rest) = path.strip_prefix('/')?.split_once('/')?;
    let (name, endpoint) = rest.split_once('/')?;
    let is_git = matches!(endpoint, "info/refs" | "git-upload-pack" | "git-receive-pack" | "git-upload-archive")
        || endpoint.starts_with("info/lfs/");
    is_git.then(|| Repository::from_segments(owner, name))?.map(|repository| (repository, endpoint))
}
