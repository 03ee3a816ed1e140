//! A GitHub App's installation tokens.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{Method, Request, StatusCode, header, response};
use moka::sync::Cache;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{InstallationIds, rate_limit::RateLimit, resource::Resource};
use crate::credentials::{Credential, Issued, Key, KeyRequest, NoKey, RenewalFailure, Renewing, Token, Unlocking};
use crate::model::{Repository, Secret};
use crate::policy::{Reason, Refusal};
use crate::upstream::Upstream;

/// Spaces choose the repositories, so both caches have a bound.
const MOST_CACHED: u64 = 4096;
const INSTALLED_FOR: Duration = Duration::from_secs(900);
/// "Not installed" is cached only briefly, so that installing the App takes effect soon.
const NOT_INSTALLED_FOR: Duration = Duration::from_secs(60);
const LONGEST_TOKEN_LIFE: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub(super) struct Ids {
    pub(super) app: u64,
    /// The App counts as installed nowhere else. Without this, it must have only one installation.
    pub(super) installation: Option<InstallationIds>,
}

#[derive(Clone, Copy)]
struct Installation {
    id: u64,
    /// The repository's ID, if it was found by a name that it no longer has.
    renamed: Option<u64>,
}

pub(super) struct GithubApp {
    ids: Ids,
    private_key: Secret,
    signer: RsaKeyPair,
    rate_limit: RateLimit,
    /// The first page of the App's installations.
    listed: Renewing<Vec<u64>>,
    /// Installations, by the API path that looks each one up.
    installations: Cache<String, Renewing<Option<Installation>>>,
    /// Tokens, by installation and by what the token is held to, as the JSON that asks for it.
    tokens: Cache<(u64, String), Renewing<Arc<Token>>>,
}

impl Credential for GithubApp {
    fn secrets(&self) -> Vec<&Secret> {
        vec![&self.private_key]
    }

    fn identifiers(&self) -> String {
        format!("{:?}", self.ids)
    }

    fn unlock(self: Arc<Self>, request: KeyRequest<'_>) -> Unlocking<'_> {
        Box::pin(async move { Ok(self.token(&request).await? as Arc<dyn Key>) })
    }
}

impl GithubApp {
    pub(super) fn new(ids: Ids, private_key: Secret) -> Result<Arc<Self>, String> {
        // Variables often hold a PEM key on one line, with `\n` written for each line break.
        let signer = match PrivateKeyDer::from_pem_slice(private_key.expose().replace("\\n", "\n").as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let signer = signer.ok_or("expected the App's unencrypted RSA key, as in the .pem file that GitHub gives")?;
        let (installations, tokens) = (Cache::new(MOST_CACHED), Cache::new(MOST_CACHED));
        let (rate_limit, listed) = Default::default();
        Ok(Arc::new(Self { ids, private_key, signer, rate_limit, listed, installations, tokens }))
    }

    async fn token(self: &Arc<Self>, request: &KeyRequest<'_>) -> Result<Arc<Token>, NoKey> {
        let KeyRequest { permit, upstream, .. } = *request;
        let resource = permit.repository().cloned().map(Resource::Repository).or_else(|| Resource::of(request));
        let served = self.served(upstream).await?;
        let installation = match &resource {
            Some(resource) => self.installation(resource.lookup(), upstream).await?,
            None => None,
        };
        let installation = installation.filter(|found| served.contains(&found.id));
        let installation = match (installation, &resource) {
            (Some(installation), _) => installation,
            (None, Some(Resource::Repository(repository))) => return Err(not_installed(repository)),
            (None, Some(Resource::RepositoryId(id))) => return Err(not_installed(&format!("repository {id}"))),
            (None, _) => Installation { id: self.usual_installation(&served, request).await?, renamed: None },
        };
        let scope = match (permit.repository().filter(|_| permit.may_only_read()), permit.only_repositories()) {
            (Some(repository), _) => {
                let mut scope = holding_to(&[(repository, installation)]);
                scope["permissions"] = json!({"contents": "read"});
                scope
            }
            (None, Some(listed)) => self.scope_of_listed(listed, installation.id, upstream).await?,
            (None, None) => json!({}),
        };
        let key = (installation.id, scope.to_string());
        let cell = self.tokens.get_with_by_ref(&key, Renewing::default);
        Ok(cell.get(|token| token.was_rejected(), || self.clone().mint(key, upstream.clone())).await?)
    }

    /// A token can name only its own installation's repositories, and with none named it would reach them all.
    async fn scope_of_listed(
        self: &Arc<Self>,
        listed: &[Repository],
        installation: u64,
        upstream: &Arc<Upstream>,
    ) -> Result<Value, NoKey> {
        let mut reachable = Vec::new();
        for repository in listed {
            let found = self.installation(Resource::Repository(repository.clone()).lookup(), upstream).await?;
            reachable.extend(found.filter(|found| found.id == installation).map(|found| (repository, found)));
        }
        if reachable.is_empty() {
            return Err(not_installed(&"any of the repositories that this environment lists for that owner"));
        }
        Ok(holding_to(&reachable))
    }

    /// The installations that the team may use. Anyone can install a public App, and one App can serve many teams, so
    /// the gateway never picks among several.
    async fn served(self: &Arc<Self>, upstream: &Arc<Upstream>) -> Result<Vec<u64>, Arc<str>> {
        if let Some(named) = &self.ids.installation {
            return Ok(named.as_slice().to_vec());
        }
        let (app, upstream) = (self.clone(), upstream.clone());
        let list = || async move {
            let (head, reply) = app.call(&upstream, Method::GET, "/app/installations", String::new()).await?;
            let found = reply.as_array().filter(|_| head.status.is_success()).ok_or_else(|| refused(head.status))?;
            let ids: Vec<_> = found.iter().filter_map(|installation| installation["id"].as_u64()).collect();
            let lifetime = if ids.len() == 1 { INSTALLED_FOR } else { NOT_INSTALLED_FOR };
            Ok((ids, lifetime))
        };
        let ids = self.listed.get(|_| false, list).await?;
        if ids.len() > 1 {
            return Err("the team's GitHub App has several installations, and none is named. \
                        Whoever connected it can set installation_id to the one that the team may use, or to a list"
                .into());
        }
        Ok(ids)
    }

    /// For a call that names no repository: the installation on the environment's first one, or else the first served.
    async fn usual_installation(self: &Arc<Self>, served: &[u64], request: &KeyRequest<'_>) -> Result<u64, Arc<str>> {
        if let Some(home) = request.home_repository.filter(|_| served.len() > 1)
            && let Some(found) =
                self.installation(Resource::Repository(home.clone()).lookup(), request.upstream).await?
            && served.contains(&found.id)
        {
            return Ok(found.id);
        }
        let nowhere = "the team's GitHub App is installed nowhere. Its owner can install it";
        served.first().copied().ok_or_else(|| nowhere.into())
    }

    async fn installation(
        self: &Arc<Self>,
        lookup: String,
        upstream: &Arc<Upstream>,
    ) -> Result<Option<Installation>, Arc<str>> {
        let cell = self.installations.get_with_by_ref(&lookup, Renewing::default);
        let (app, upstream) = (self.clone(), upstream.clone());
        let find = || async move {
            let (mut head, mut reply) = app.call(&upstream, Method::GET, &lookup, String::new()).await?;
            let renamed = moved_to(&head);
            if let Some(id) = renamed {
                (head, reply) =
                    app.call(&upstream, Method::GET, &Resource::RepositoryId(id).lookup(), String::new()).await?;
            }
            match (head.status.as_u16(), reply["id"].as_u64()) {
                (200, Some(id)) => Ok((Some(Installation { id, renamed }), INSTALLED_FOR)),
                (200 | 301 | 404, _) => Ok((None, NOT_INSTALLED_FOR)),
                _ => Err(refused(head.status)),
            }
        };
        cell.get(|_| false, find).await
    }

    async fn mint(
        self: Arc<Self>,
        (installation, scope): (u64, String),
        upstream: Arc<Upstream>,
    ) -> Issued<Arc<Token>> {
        let path = format!("/app/installations/{installation}/access_tokens");
        let (response::Parts { status, .. }, reply) = self.call(&upstream, Method::POST, &path, scope).await?;
        let token = reply["token"].as_str().filter(|_| status.is_success()).ok_or_else(|| refused(status))?;
        let expiry = reply["expires_at"].as_str().and_then(|time| humantime::parse_rfc3339_weak(time).ok());
        let lifetime = expiry.and_then(|time| time.duration_since(SystemTime::now()).ok());
        Ok((Token::new(Secret::new(token)), lifetime.unwrap_or(LONGEST_TOKEN_LIFE).min(LONGEST_TOKEN_LIFE)))
    }

    async fn call(
        &self,
        upstream: &Upstream,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(response::Parts, Value), RenewalFailure> {
        self.rate_limit.check()?;
        let request = Request::builder()
            .method(method)
            .uri(format!("https://api.github.com{path}"))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.jwt()?))
            .header(header::ACCEPT, "application/vnd.github+json")
            .header(header::CONTENT_TYPE, "application/json");
        let fetched = upstream.fetch(request, body, false).await;
        let (head, reply) = fetched.map_err(|why| format!("minting a token at GitHub failed: {why}"))?;
        self.rate_limit.note(&head);
        if !head.status.is_success() {
            self.rate_limit.check()?;
        }
        Ok((head, serde_json::from_slice(&reply).unwrap_or_default()))
    }

    fn jwt(&self) -> Result<String, RenewalFailure> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        // GitHub allows ten minutes at most, by its own clock.
        let claims = json!({"iss": self.ids.app, "iat": now.saturating_sub(60), "exp": now + 9 * 60});
        let header = json!({"alg": "RS256", "typ": "JWT"});
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.signer.public_modulus_len()];
        let signing = self.signer.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature);
        signing.map_err(|_| "the App's key cannot sign")?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

/// The part of a request for a token that holds it to these repositories. A renamed one goes by its ID.
fn holding_to(repositories: &[(&Repository, Installation)]) -> Value {
    let ids: Vec<_> = repositories.iter().filter_map(|(_, found)| found.renamed).collect();
    let by_name = repositories.iter().filter(|(_, found)| found.renamed.is_none());
    let names: Vec<_> = by_name.map(|(repository, _)| repository.name().to_ascii_lowercase()).collect();
    let lists = [("repositories", json!(names)), ("repository_ids", json!(ids))];
    lists.into_iter().filter(|(_, list)| *list != json!([])).collect()
}

/// The ID in a redirect for a renamed repository. The App's JWT follows no other redirect.
fn moved_to(reply: &response::Parts) -> Option<u64> {
    let location = reply.headers.get(header::LOCATION).filter(|_| reply.status.is_redirection())?.to_str().ok()?;
    location.strip_prefix("https://api.github.com/repositories/")?.strip_suffix("/installation")?.parse().ok()
}

fn not_installed(repository: &impl std::fmt::Display) -> NoKey {
    let why = format!("the team's GitHub App is not installed on {repository}. Its owner can install it there");
    NoKey::NotCovered(Refusal::new(Reason::RepositoryNotGranted, why))
}

fn refused(status: StatusCode) -> RenewalFailure {
    let remedy = match status.as_u16() {
        401 => "The gateway's operator can check app_id, private_key and the machine's clock",
        403 | 404 | 422 => "The App's owner can check that it is installed, not suspended, and may read contents",
        _ => "Try again shortly",
    };
    format!("GitHub answered the App with status {status}. {remedy}").into()
}
