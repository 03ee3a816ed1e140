//! Gmail's entry in the config: an access token, or what it takes to refresh one.

use std::sync::Arc;

use super::rules::{Gemini, Gmail};
use crate::{
    credentials::CredentialSource,
    model::Invalid,
    policy::KeyOptions,
    services::Service,
    vendors::{
        Vendor,
        entry::{KeyEntry, required, secret_from_variable, text_from_variable},
        oauth::{Login, OauthClient, OauthSource},
    },
};

impl Vendor for Gemini {}

impl Vendor for Gmail {
    fn take_source(&self, entry: &mut KeyEntry, _: &mut KeyOptions) -> Result<Arc<dyn CredentialSource>, Invalid> {
        if entry.key.is_some() {
            return entry.take_plain_key();
        }
        let client = OauthClient {
            server: "Google".to_owned(),
            token_url: http::Uri::from_static("https://oauth2.googleapis.com/token"),
            may_be_private: false,
            may_rotate: false,
            logins: &[Login::Form],
            id: required("client_id", &mut entry.client_id)?.trim().to_owned(),
            scopes: Vec::new(),
        };
        let client_secret = required("client_secret", &mut entry.client_secret)?;
        let refresh_token = Some(required("refresh_token", &mut entry.refresh_token)?);
        Ok(Arc::new(OauthSource { client, client_secret, refresh_token }))
    }

    fn entry_from_environment(&self, _: &Service) -> Option<Vec<String>> {
        let Some(refresh_token) = secret_from_variable("refresh_token", "GMAIL_REFRESH_TOKEN") else {
            return Some(vec![secret_from_variable("key", "GMAIL_ACCESS_TOKEN")?]);
        };
        let client_id = text_from_variable("client_id", "GMAIL_CLIENT_ID")?;
        Some(vec![client_id, secret_from_variable("client_secret", "GMAIL_CLIENT_SECRET")?, refresh_token])
    }
}
