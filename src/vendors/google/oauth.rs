//! Gmail's access tokens. The refresh token never leaves the gateway, except for Google's token endpoint.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use serde::Deserialize;

use crate::credentials::{Credential, Issued, Key, KeyRequest, RenewalFailure, Renewing, Token, Unlocking};
use crate::model::Secret;
use crate::upstream::Upstream;

const HOUR: Duration = Duration::from_secs(3600);

pub(super) struct RefreshToken {
    client_id: String,
    client_secret: Secret,
    refresh_token: Secret,
    access_token: Renewing<Arc<Token>>,
}

#[derive(Default, Deserialize)]
struct Reply {
    access_token: Option<String>,
    expires_in: Option<u64>,
    error: Option<String>,
}

impl Credential for RefreshToken {
    fn secrets(&self) -> Vec<&Secret> {
        vec![&self.client_secret, &self.refresh_token]
    }

    fn identifiers(&self) -> String {
        self.client_id.clone()
    }

    fn unlock(self: Arc<Self>, request: KeyRequest<'_>) -> Unlocking<'_> {
        Box::pin(async move {
            let refresh = || self.clone().refresh(request.upstream.clone());
            Ok(self.access_token.get(|token| token.was_rejected(), refresh).await? as Arc<dyn Key>)
        })
    }
}

impl RefreshToken {
    pub(super) fn new(client_id: String, client_secret: Secret, refresh_token: Secret) -> Arc<Self> {
        Arc::new(Self { client_id, client_secret, refresh_token, access_token: Renewing::default() })
    }

    async fn refresh(self: Arc<Self>, upstream: Arc<Upstream>) -> Issued<Arc<Token>> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "refresh_token")
            .append_pair("client_id", &self.client_id)
            .append_pair("client_secret", self.client_secret.expose())
            .append_pair("refresh_token", self.refresh_token.expose())
            .finish();
        let request = Request::post("https://oauth2.googleapis.com/token")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (http::response::Parts { status, .. }, body) =
            upstream.fetch(request, form).await.map_err(|why| format!("the refresh at Google failed: {why}"))?;
        let reply: Reply = serde_json::from_slice(&body).unwrap_or_default();
        // Only known codes are repeated: the reply's own text could quote a secret.
        let lasting = |why: &str| RenewalFailure { why: format!("{why}, then reload"), pause: HOUR };
        match (reply.access_token, reply.error.as_deref()) {
            (Some(token), _) if status.is_success() => {
                Ok((Token::new(Secret::new(token)), reply.expires_in.map_or(HOUR, Duration::from_secs).min(HOUR)))
            }
            (_, Some("invalid_grant")) => Err(lasting(
                "Google says that the refresh token is expired or revoked (invalid_grant). \
                 The gateway's operator can authorize Gmail again and replace refresh_token",
            )),
            (_, Some("invalid_client" | "unauthorized_client" | "deleted_client" | "disabled_client")) => Err(lasting(
                "Google does not accept the OAuth client. The gateway's operator can correct client_id and client_secret",
            )),
            _ => Err(format!("the refresh at Google failed with status {status}. Try again shortly").into()),
        }
    }
}
