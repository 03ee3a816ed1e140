//! The commands' client for the admin API. It dials directly, whatever the proxy variables say.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use http::{
    HeaderValue, Method, StatusCode,
    header::{CONTENT_TYPE, ETAG, IF_MATCH},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};

use super::location::Location;
use crate::{
    admin::{
        Problem, http_client,
        requests::Request,
        views::{Paged, Teams},
    },
    config::Origin,
    model::Secret,
};

pub(super) struct Client {
    url: String,
    token: Secret,
    http: reqwest::Client,
}

impl Client {
    pub(super) fn find(origin: &Origin) -> Result<Self> {
        Self::at(Location::find(origin)?)
    }

    pub(super) fn at(Location { url, token, tls }: Location) -> Result<Self> {
        // The longest call is a reload, which the gateway gives ten minutes.
        let builder = http_client::builder(false).tls_backend_preconfigured(tls).timeout(Duration::from_secs(660));
        Ok(Self { url, token, http: builder.build()? })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path).await
    }

    pub(super) async fn delete(&self, path: &str) -> Result<()> {
        self.call(Method::DELETE, path).await
    }

    /// Makes a request that has no body.
    pub(super) async fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T> {
        Ok(self.exchange(method, path, None::<()>, None).await?.0)
    }

    pub(super) async fn send<R: Request>(&self, path: &str, body: R) -> Result<R::Reply> {
        Ok(self.exchange(R::METHOD, path, Some(body), None).await?.0)
    }

    /// Fetches every page of a list, as one.
    pub(super) async fn list<P: Paged>(&self, path: &str) -> Result<P> {
        let (mut all, joint) = (self.get::<P>(path).await?, if path.contains('?') { '&' } else { '?' });
        while let Some(after) = all.next() {
            all.append(self.get(&format!("{path}{joint}after={}", escape(after))).await?);
        }
        Ok(all)
    }

    pub(super) async fn teams(&self) -> Result<Vec<String>> {
        Ok(self.list::<Teams>("/teams").await?.teams.iter().map(|team| team.name.to_string()).collect())
    }

    /// The path of the team that was named, or else of the only one.
    pub(super) async fn team_path(&self, named: Option<String>) -> Result<String> {
        match &if let Some(team) = named { vec![team] } else { self.teams().await? }[..] {
            [team] => Ok(format!("/teams/{}", escape(team))),
            [] => bail!("there is no team yet; make one with `moatgate team create NAME`"),
            several => bail!("name a team with --team: {}", several.join(", ")),
        }
    }

    /// Sends a request with an optional `If-Match`, and returns the reply with its `ETag`.
    pub(super) async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<impl Serialize>,
        if_match: Option<HeaderValue>,
    ) -> Result<(T, Option<HeaderValue>)> {
        let address = &self.url;
        let mut request = self.http.request(method, format!("{address}/api/v1{path}"));
        request = request.bearer_auth(self.token.expose());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(&body)?);
        }
        if let Some(tag) = if_match {
            request = request.header(IF_MATCH, tag);
        }
        let failed = |error: reqwest::Error| {
            let cause = Error::from(error.without_url());
            if cause.root_cause().to_string().contains("certificate") {
                anyhow!("cannot trust {address}; MOATGATE_CA can name its CA: {}", cause.root_cause())
            } else if cause.downcast_ref().is_some_and(reqwest::Error::is_connect) {
                anyhow!("no gateway answers at {address}; start one with `moatgate serve`: {}", cause.root_cause())
            } else {
                anyhow!("the gateway at {address} did not answer: {}", cause.root_cause())
            }
        };
        let response = request.send().await.map_err(failed)?;
        let (status, tag) = (response.status(), response.headers().get(ETAG).cloned());
        let body = response.bytes().await.map_err(failed)?;
        let unexpected = || format!("the reply from {address} ({status}) is not the gateway's");
        ensure!(
            status != StatusCode::UNAUTHORIZED,
            "{address} does not know the token; it may have expired or been removed"
        );
        if !status.is_success() {
            bail!("{}", serde_json::from_slice::<Problem>(&body).ok().with_context(unexpected)?.detail);
        }
        Ok((serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).ok().with_context(unexpected)?, tag))
    }
}

/// Text as one path segment or query value.
pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text.trim(), NON_ALPHANUMERIC).to_string()
}
