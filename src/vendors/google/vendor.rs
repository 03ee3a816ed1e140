//! Gmail's entry in the config: an access token, or what it takes to refresh one.

use std::{path::Path, sync::Arc};

use super::{
    oauth::RefreshToken,
    rules::{Gemini, Gmail},
};
use crate::{
    credentials::{CredentialSource, Loading, read_part},
    model::Invalid,
    policy::KeyOptions,
    secret_source::SecretSource,
    services::Service,
    vendors::{
        Vendor,
        entry::{KeyEntry, required, secret_from_variable, text_from_variable},
    },
};

impl Vendor for Gemini {}

impl Vendor for Gmail {
    fn take_source(&self, entry: &mut KeyEntry, _: &mut KeyOptions) -> Result<Arc<dyn CredentialSource>, Invalid> {
        if entry.key.is_some() {
            return entry.take_plain_key();
        }
        Ok(Arc::new(OauthSource {
            client_id: required("client_id", &mut entry.client_id)?,
            client_secret: required("client_secret", &mut entry.client_secret)?,
            refresh_token: required("refresh_token", &mut entry.refresh_token)?,
        }))
    }

    fn entry_from_environment(&self, _: &Service) -> Option<Vec<String>> {
        let Some(refresh_token) = secret_from_variable("refresh_token", "GMAIL_REFRESH_TOKEN") else {
            return Some(vec![secret_from_variable("key", "GMAIL_ACCESS_TOKEN")?]);
        };
        let client_id = text_from_variable("client_id", "GMAIL_CLIENT_ID")?;
        Some(vec![client_id, secret_from_variable("client_secret", "GMAIL_CLIENT_SECRET")?, refresh_token])
    }
}

struct OauthSource {
    client_id: String,
    client_secret: SecretSource,
    refresh_token: SecretSource,
}

impl CredentialSource for OauthSource {
    fn parts(&self) -> Vec<&SecretSource> {
        vec![&self.client_secret, &self.refresh_token]
    }

    fn load<'a>(&'a self, folder: &'a Path) -> Loading<'a> {
        Box::pin(async {
            let secret = read_part("client_secret", &self.client_secret, folder).await?;
            let token = read_part("refresh_token", &self.refresh_token, folder).await?;
            Ok(secret
                .zip(token)
                .map(|(secret, token)| RefreshToken::new(self.client_id.trim().to_owned(), secret, token) as _))
        })
    }
}
