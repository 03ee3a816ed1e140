//! Pieces of the gateway's work, set up for `benches/` to time.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use anyhow::Error;
use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;
use http::request::{Builder, Parts};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::credentials::{Credential, KeyRequest, Keyring, MasterKey, SpaceCredentials, Token, Unlocked};
use crate::mask::{Mask, Masker};
use crate::model::{Moment, Name, Secret, Target};
use crate::policy::{self, Content, Grant, KeyId, Permit, RequestView, ServiceKey, TeamKeys};
use crate::services::{self, Kind, OwnService, catalogue};
use crate::settings::{Form, Settings};
use crate::store::{History, HistoryBatch};
use crate::tls::{Authority, Leaves, Roots};
use crate::upstream::{self, Upstream};
use crate::vendors;
use crate::vendors::aws::key::AwsKey;

/// Decides on a request with a placeholder, and puts the real key on it.
///
/// Half of the `rules` deny, and the last of the others allows the request.
pub fn decide_and_swap(rules: usize) -> anyhow::Result<impl FnMut()> {
    let routes = |list| (1..rules / 2).map(move |number| format!("GET /v1/*/{list}-{number}/**"));
    let allow: Vec<_> = routes("allowed").chain(["GET /v1/charges".to_owned()]).collect();
    let deny: Vec<_> = routes("denied").chain(["POST /v1/charges".to_owned()]).collect();
    let access =
        if rules == 0 { json!({}) } else { json!({"stripe": {"default": "none", "allow": allow, "deny": deny}}) };
    decide_and_apply("stripe", access, |placeholder| {
        Request::get("https://api.stripe.com/v1/charges?limit=3")
            .header("authorization", format!("Bearer {placeholder}"))
    })
}

/// Decides on a request to S3, and signs it again with the real key.
pub fn decide_and_sign() -> anyhow::Result<impl FnMut()> {
    decide_and_apply("aws", json!({}), |placeholder| {
        let scope = "20260101/eu-west-1/s3/aws4_request";
        Request::get("https://b.s3.eu-west-1.amazonaws.com/a/key")
            .header("host", "b.s3.eu-west-1.amazonaws.com")
            .header("x-amz-content-sha256", "UNSIGNED-PAYLOAD")
            .header("authorization", format!("AWS4-HMAC-SHA256 Credential={placeholder}/{scope}, SignedHeaders=host"))
    })
}

/// One space that is granted every built-in service, and one called `own`.
pub(crate) struct World {
    name: Name,
    grant: Grant,
    keyring: Keyring,
    pub(crate) space: SpaceCredentials,
    upstream: Arc<Upstream>,
}

impl World {
    #[cfg(any(test, fuzzing))]
    pub(crate) fn service_at(&self, target: &Target) -> Option<&Arc<services::Service>> {
        self.grant.service_at(target, "")
    }

    /// Decides on a request, and puts the key on it. `None` if it is refused, or gets no key.
    pub(crate) fn add_key(&self, target: &Target, request: &mut Parts, body: Option<&mut Bytes>) -> Option<Permit> {
        let content = body.as_deref().map_or(Content::Unread, |body| Content::Whole(body));
        let view = RequestView::new(target, request, content);
        let intent = policy::read(&self.grant, vendors::rules_of, &self.name, &self.space, &view);
        let permit = policy::decide(&self.grant, &[], intent.ok()?).ok()?;
        let (path, upstream) = (request.uri.path(), &self.upstream);
        let asked = KeyRequest { permit: &permit, target, path, upstream, keeper: None, home_repository: None };
        let Unlocked::Key(key) = self.keyring.unlock(asked).now_or_never()?.ok()? else { return None };
        key.put(permit.key()?.1, request, body).ok()?;
        Some(permit)
    }

    /// `access` is the setting, as JSON.
    pub(crate) fn new(access: Value) -> anyhow::Result<Self> {
        let (mut team, mut keyring) = (TeamKeys::default(), Keyring::default());
        let own = serde_json::from_value::<OwnService>(
            json!({"hosts": ["own.test"], "git": true, "graphql": ["/graphql"], "mcp": ["/mcp"]}),
        )?;
        for service in catalogue().iter().chain([&own.service(&Name::built_in("own"))?.into()]) {
            let (id, key) = (KeyId::new(&[&service.name]), Secret::new("k".repeat(64)));
            let credential: Arc<dyn Credential> = match &*service.name {
                "aws" => Arc::new(AwsKey::new(key.clone(), key, None)),
                _ => Token::new(key),
            };
            keyring.insert(id.clone(), credential);
            team.integrations.push(ServiceKey::new(service.clone(), id));
        }
        let space = MasterKey::parse(&Secret::new("0".repeat(64))).map_err(Error::msg)?.credentials_for("bench");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let upstream = runtime.block_on(async { Upstream::new(upstream::Settings::direct(Roots::of_system())).into() });
        let settings = serde_json::from_value::<Form>(json!({"access": access}))?.into_settings(&Settings::default())?;
        Ok(Self { name: Name::built_in("dev"), grant: Grant::compile(&team, &settings, &[]), keyring, space, upstream })
    }
}

fn decide_and_apply(name: &str, access: Value, build: fn(&str) -> Builder) -> anyhow::Result<impl FnMut() + use<>> {
    let world = World::new(access)?;
    let service = services::find(Kind::Integration, name).map_err(Error::msg)?;
    let (request, ()) = build(&world.space.placeholder(service)).body(())?.into_parts();
    let target = Target::of_url(&request.uri).map_err(Error::msg)?;
    Ok(move || {
        let mut sent = request.clone();
        assert!(world.add_key(&target, &mut sent, None).is_some() && sent.headers != request.headers);
    })
}

/// Adds audit lines to the history of a gateway that is not running. Each batch comes with the time of its storing,
/// in milliseconds since 1970. Returns how many bytes history takes by its own count.
pub async fn fill_history(state_dir: &Path, batches: impl Iterator<Item = (i64, Vec<String>)>) -> anyhow::Result<u64> {
    let (history, mut bytes) = (History::in_folder(state_dir), 0);
    for (time, lines) in batches {
        bytes = history.add(&HistoryBatch::of(lines), Moment(time)).await?;
    }
    history.close().await;
    Ok(bytes)
}

/// Searches one chunk of JSON for a key.
pub fn mask_chunk(length: usize) -> impl FnMut() {
    let text = r#"{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hello"}}"#;
    let chunk: Bytes = text.bytes().cycle().take(length).collect();
    let mut masker = Masker::new(Mask::of(&["sk-ant-api03-Zq4Yx0b1Jm7Lw2Rt9Vc5Hn8Kd3Fg6Sp0Ue1Io4Ay7Xz2Mb5Nc8Qw"]));
    move || drop(black_box(masker.push(chunk.clone(), None)))
}

/// Signs a leaf for a host that has none yet.
pub fn mint_leaf() -> anyhow::Result<impl FnMut()> {
    let leaves = Leaves::new(Authority::throwaway()?)?;
    let mut count = 0_u64;
    Ok(move || {
        count += 1;
        let host = crate::model::Host::Name(format!("host-{count}.test").into());
        assert!(black_box(leaves.server_config(&host, OffsetDateTime::now_utc())).is_ok());
    })
}
