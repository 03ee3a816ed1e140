//! OAuth 2 access tokens, which the gateway renews. The client's secret and the refresh token go only to the token endpoint.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    Request, StatusCode, Uri,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE},
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    credentials::{
        Credential, CredentialSource, Granted, Issued, Key, KeyRequest, Loading, NextToken, Renewal, RenewalFailure,
        Renewing, Token, TokenKeeper, Unlocking, read_part,
    },
    model::{Name, Secret},
    settings::secret_source::SecretSource,
    upstream::Upstream,
};

const HOUR: Duration = Duration::from_secs(3600);
const LONGEST_TOKEN: usize = 16 << 10;

/// A client of one authorization server, without its secrets.
#[derive(Clone, Debug)]
pub(super) struct OauthClient {
    /// How messages name the server.
    pub(super) server: String,
    pub(super) token_url: Uri,
    pub(super) may_be_private: bool,
    /// False for a server that is known never to replace a refresh token.
    pub(super) may_rotate: bool,
    /// Where the client's secret goes, in the order of trying. Servers take one or the other.
    pub(super) logins: &'static [Login],
    pub(super) id: String,
    pub(super) scopes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Login {
    Basic,
    Form,
}

pub(super) struct OauthSource {
    pub(super) client: OauthClient,
    pub(super) client_secret: SecretSource,
    /// Without one, the grant is the client's own credentials.
    pub(super) refresh_token: Option<SecretSource>,
}

impl CredentialSource for OauthSource {
    fn parts(&self) -> Vec<&SecretSource> {
        [&self.client_secret].into_iter().chain(&self.refresh_token).collect()
    }

    fn load<'a>(&'a self, folder: &'a Path) -> Loading<'a> {
        Box::pin(async {
            let client_secret = read_part("client_secret", &self.client_secret, folder).await?;
            let refresh_token = match &self.refresh_token {
                Some(source) => read_part("refresh_token", source, folder).await?,
                None => None,
            };
            let is_whole = refresh_token.is_some() == self.refresh_token.is_some();
            let Some(client_secret) = client_secret.filter(|_| is_whole) else { return Ok(None) };
            let (client, (last, refused, access_token)) = (self.client.clone(), Default::default());
            Ok(Some(Arc::new(Oauth { client, client_secret, refresh_token, last, refused, access_token }) as _))
        })
    }
}

struct Oauth {
    client: OauthClient,
    client_secret: Secret,
    refresh_token: Option<Secret>,
    last: Mutex<Option<Granted>>,
    /// A refresh token that the server has refused, why, and until when it is not sent again.
    refused: Mutex<Option<(Secret, String, Instant)>>,
    access_token: Renewing<Arc<Token>>,
}

impl Credential for Oauth {
    fn secrets(&self) -> Vec<&Secret> {
        [&self.client_secret].into_iter().chain(&self.refresh_token).collect()
    }

    fn identifiers(&self) -> String {
        format!("{:?}", self.client)
    }

    fn unlock(self: Arc<Self>, request: KeyRequest<'_>) -> Unlocking<'_> {
        Box::pin(async move {
            let keeper = || request.keeper.map(|(keeper, team)| (keeper.clone(), team.clone()));
            let renew = || self.clone().renew(request.upstream.clone(), keeper());
            Ok(self.access_token.get(|token| token.was_rejected(), renew).await? as Arc<dyn Key>)
        })
    }
}

impl Oauth {
    async fn renew(
        self: Arc<Self>,
        upstream: Arc<Upstream>,
        keeper: Option<(Arc<dyn TokenKeeper>, Name)>,
    ) -> Issued<Arc<Token>> {
        let granted = match (keeper, self.refresh_token.clone()) {
            (Some((keeper, team)), Some(first_token)) if self.client.may_rotate => {
                let (oauth, OauthClient { server, id, scopes, may_be_private, .. }) = (self.clone(), &self.client);
                // The operator may give one token to several teams. A token that a team has set is that team's alone.
                let owner = if *may_be_private { "" } else { &team };
                let renewal = Renewal {
                    issuer: format!("{owner} {server} {id}"),
                    first_token,
                    client_secret_and_scopes: Secret::new(format!("{scopes:?} {}", self.client_secret.expose())),
                    last: self.last.lock().clone(),
                    ask: Box::new(|token| Box::pin(oauth.grant_unless_refused(upstream, token))),
                };
                keeper.renew(team, renewal).await?
            }
            (_, refresh_token) => self.clone().grant(upstream, refresh_token).await?,
        };
        *self.last.lock() = Some(granted.clone());
        Ok((Token::new(granted.access_token), granted.lifetime))
    }

    /// Another gateway may store a newer token at any time, so the store is looked at again long before the server is.
    async fn grant_unless_refused(
        self: Arc<Self>,
        upstream: Arc<Upstream>,
        token: Secret,
    ) -> Result<Granted, RenewalFailure> {
        if let Some((refused, why, until)) = &*self.refused.lock()
            && *refused == token
            && Instant::now() < *until
        {
            return Err(why.into());
        }
        self.clone().grant(upstream, Some(token.clone())).await.map_err(|RenewalFailure { why, pause }| {
            *self.refused.lock() = (pause == HOUR).then(|| (token, why.clone(), Instant::now() + pause));
            why.into()
        })
    }

    async fn grant(
        self: Arc<Self>,
        upstream: Arc<Upstream>,
        refresh_token: Option<Secret>,
    ) -> Result<Granted, RenewalFailure> {
        let (mut status, mut reply) = Default::default();
        for login in self.client.logins {
            (status, reply) = self.ask(&upstream, *login, refresh_token.as_ref()).await?;
            let may_be_wrong_login = matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED);
            if !may_be_wrong_login || reply["error"] == "invalid_grant" {
                break;
            }
        }
        let token = |name: &str| {
            reply[name].as_str().filter(|token| (1..=LONGEST_TOKEN).contains(&token.len())).map(Secret::new)
        };
        let Some(access_token) = token("access_token").filter(|_| status.is_success()) else {
            return Err(self.failure(status, reply["error"].as_str()));
        };
        let refresh_token = refresh_token.map(|used| match token("refresh_token") {
            Some(next) if next != used => NextToken::Replaced(next),
            _ => NextToken::Same(used),
        });
        // Microsoft's older endpoints give the number as a string.
        let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        Ok(Granted { access_token, lifetime: seconds.map_or(HOUR, Duration::from_secs).min(HOUR), refresh_token })
    }

    async fn ask(
        &self,
        upstream: &Upstream,
        login: Login,
        refresh_token: Option<&Secret>,
    ) -> Result<(StatusCode, Value), RenewalFailure> {
        let OauthClient { server, token_url, may_be_private, id, .. } = &self.client;
        let mut request = Request::post(token_url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        if login == Login::Basic {
            let halves = [id, self.client_secret.expose()]
                .map(|half| String::from_iter(form_urlencoded::byte_serialize(half.as_bytes())));
            request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(halves.join(":"))));
        }
        let fetched = upstream.fetch(request, self.form(login, refresh_token), *may_be_private).await;
        let (head, body) = fetched.map_err(|why| format!("the refresh at {server} failed: {why}"))?;
        Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn form(&self, login: Login, refresh_token: Option<&Secret>) -> String {
        let mut form = form_urlencoded::Serializer::new(String::new());
        match refresh_token {
            Some(token) => form.append_pair("grant_type", "refresh_token").append_pair("refresh_token", token.expose()),
            None => form.append_pair("grant_type", "client_credentials"),
        };
        if !self.client.scopes.is_empty() {
            form.append_pair("scope", &self.client.scopes.join(" "));
        }
        if login == Login::Form {
            form.append_pair("client_id", &self.client.id).append_pair("client_secret", self.client_secret.expose());
        }
        form.finish()
    }

    /// Only known codes are repeated, because the reply's own text could quote a secret.
    fn failure(&self, status: StatusCode, code: Option<&str>) -> RenewalFailure {
        let server = &self.client.server;
        let (why, remedy) = match code {
            Some("invalid_grant") => (
                "says that the refresh token is expired or revoked (invalid_grant)",
                "authorize again and replace refresh_token",
            ),
            Some("invalid_client" | "unauthorized_client" | "deleted_client" | "disabled_client") => {
                ("does not accept the OAuth client", "correct client_id and client_secret")
            }
            Some("invalid_scope") => ("does not accept the scopes", "correct them"),
            _ => return format!("the refresh at {server} failed with status {status}. Try again shortly").into(),
        };
        RenewalFailure { why: format!("{server} {why}. The gateway's operator can {remedy}, then reload"), pause: HOUR }
    }
}
