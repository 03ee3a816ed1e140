//! The stage that puts the real key on a permitted request.

use std::sync::Arc;

use http::{
    Request,
    header::{AUTHORIZATION, COOKIE, HOST},
    request::Parts,
};

use super::{
    headers,
    stages::{Budgeted, KeyUse, Keyed, Permitted, Upload},
};
use crate::{
    audit::Decision,
    credentials::{Key, KeyRequest, Unlocked},
    model::Target,
    policy::{Content, Permit, Refusal, RequestView},
    proxy::body,
    services::KeySlot,
    snapshot::Space,
    upstream::Route,
    vendors::{self, ReplySearch, Search},
};

pub(super) async fn add_key(Budgeted(mut request): Budgeted) -> Result<Keyed, Refusal> {
    if request.permit.drops_cookies() {
        request.head.headers.remove(COOKIE);
    }
    let Some((key, _)) = request.permit.key() else { return Ok(without_key(request, None)) };
    let target = &request.exchange.target;
    // A server may route another spelling, such as a trailing dot, to another site.
    if !has_canonical_host(&request.head, target) {
        headers::set_host(&mut request.head.headers, &target.authority())?;
    }
    headers::keep_reply_searchable(&mut request.head.headers);
    let view = RequestView::new(target, &request.head, Content::Unread);
    let vendor = vendors::of(&key.service);
    let mut search = sparing_git_packs(vendor.reply_search(&view), &request.permit, view.path);
    if let Some(field) = vendor.secret_in_reads().filter(|_| request.permit.is_allowed_only_as_a_read()) {
        search.on_success = Search::ForKeyAnd(field);
    }

    match unlock(&request).await? {
        Unlocked::Key(key) => with_key(request, key, search).await,
        Unlocked::NotCovered(refusal) => {
            request.head.headers.remove(AUTHORIZATION);
            Ok(without_key(request, Some(refusal)))
        }
    }
}

/// The pool that a permitted request's connection comes from.
pub(super) fn route(space: &Space, target: &Target, permit: &Permit) -> Route {
    let key = permit.key().map(|(key, _)| (space.version.team.clone(), key.id.text()));
    Route { target: target.clone(), may_be_private: permit.may_be_private(), key }
}

async fn unlock(Permitted { exchange, space, permit, head, .. }: &Permitted) -> Result<Unlocked, Refusal> {
    let upstream = exchange.proxy().live.current().upstream.clone();
    let request = KeyRequest {
        permit,
        target: &exchange.target,
        path: head.uri.path(),
        upstream: &upstream,
        keeper: Some((&exchange.proxy().token_keeper, &space.version.team)),
        home_repository: space.version.settings.repositories.first().map(|checkout| &checkout.name),
    };
    exchange.unless_cut(space.version.keyring.unlock(request)).await?
}

async fn with_key(request: Permitted, key: Arc<dyn Key>, search: ReplySearch) -> Result<Keyed, Refusal> {
    // A signature may hash the whole body, so a large one is signed on the blocking pool.
    let uses_body = request.permit.key().is_some_and(|(_, slots)| slots.iter().any(KeySlot::uses_body));
    if uses_body && matches!(&request.body, Upload::Buffered(buffered) if buffered.is_slow_to_process()) {
        let exchange = request.exchange.clone();
        let putting = exchange.quota().blocking.run(move || put(request, key, search));
        return Box::pin(exchange.unless_cut(putting)).await??;
    }
    put(request, key, search)
}

fn put(request: Permitted, key: Arc<dyn Key>, search: ReplySearch) -> Result<Keyed, Refusal> {
    let Permitted { exchange, space, permit, mut head, body: mut upload } = request;
    let slots = permit.key().map_or(&[][..], |(_, slots)| slots);
    let whole_body = match &mut upload {
        Upload::Buffered(buffered) => buffered.whole_mut(),
        Upload::Streamed(_) => None,
    };
    let mut applied = key.put(slots, &mut head, whole_body)?;
    let body = match applied.body_filter.take() {
        Some(filter) => body::filtered(&exchange, upload.into_body(), filter)?,
        None => upload.into_body(),
    };
    let route = route(&space, &exchange.target, &permit);
    let request = Box::new(Request::from_parts(*head, body));
    Ok(Keyed { exchange, permit, key: KeyUse::Added(applied, search), route, request })
}

fn without_key(Permitted { exchange, space, permit, head, body }: Permitted, not_covered: Option<Refusal>) -> Keyed {
    exchange.record.notes().decision = Some(Decision::Passed);
    // A connection that this space has authenticated gets its own pool, so that no other space can reuse it.
    let own_pool = || (space.identity.name.clone(), space.identity.credentials.fingerprint().into());
    let key = headers::authenticates_connection(&head.headers).then(own_pool);
    let route = Route { key, ..route(&space, &exchange.target, &permit) };
    let request = Box::new(Request::from_parts(*head, body.into_body()));
    Keyed { exchange, permit, key: KeyUse::Keyless { not_covered }, route, request }
}

/// Skips masking for git packs, which must arrive as they were stored. LFS's replies are JSON, and are still masked.
fn sparing_git_packs(search: ReplySearch, permit: &Permit, path: &str) -> ReplySearch {
    if permit.is_git() && !path.contains("/info/lfs/") {
        return ReplySearch { on_success: Search::Skipped, ..search };
    }
    search
}

fn has_canonical_host(head: &Parts, target: &Target) -> bool {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
    target.endpoint.port == 443 && host.is_some_and(|host| target.host().is(host))
}
