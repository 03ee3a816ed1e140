//! From the sources that the config names to a credential, at first and on each refresh.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    Credential,
    github_app::{GithubApp, Ids},
    gmail::Gmail,
    keyring::SharedCredential,
};
use crate::{model::Invalid, policy::KeyId, secret_source::SecretSource};

/// After a failure, a longer interval is cut to this.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) enum Recipe {
    Key(SecretSource),
    Aws { access_key_id: SecretSource, secret_access_key: SecretSource, session_token: Option<SecretSource> },
    Gmail { client_id: String, client_secret: SecretSource, refresh_token: SecretSource },
    GithubApp { app_id: u64, installation_id: Option<u64>, private_key: SecretSource },
}

impl Recipe {
    pub(crate) fn sources(&self) -> Vec<&SecretSource> {
        match self {
            Self::Key(source) | Self::GithubApp { private_key: source, .. } => vec![source],
            Self::Aws { access_key_id, secret_access_key, session_token } => {
                [access_key_id, secret_access_key].into_iter().chain(session_token).collect()
            }
            Self::Gmail { client_secret, refresh_token, .. } => vec![client_secret, refresh_token],
        }
    }

    /// `None` if a part that it cannot do without is optional and missing.
    pub(crate) async fn read(&self, folder: &Path) -> Result<Option<Credential>, Invalid> {
        let read = |name: &'static str, source: &SecretSource| {
            let source = source.clone();
            async move { source.read_key(folder).await.map_err(|why| Invalid::at(&[name], why)) }
        };
        Ok(match self {
            Self::Key(source) => read("key", source).await?.map(Credential::key),
            Self::Aws { access_key_id, secret_access_key, session_token } => {
                let id = read("access_key_id", access_key_id).await?;
                let pair = id.zip(read("secret_access_key", secret_access_key).await?);
                let token = match session_token {
                    Some(source) => read("session_token", source).await?,
                    None => None,
                };
                pair.map(|(id, secret)| Credential::aws(id, secret, token))
            }
            Self::Gmail { client_id, client_secret, refresh_token } => {
                let secret = read("client_secret", client_secret).await?;
                let pair = secret.zip(read("refresh_token", refresh_token).await?);
                pair.map(|(secret, token)| Credential::Gmail(Gmail::new(client_id.trim().to_owned(), secret, token)))
            }
            Self::GithubApp { app_id, installation_id, private_key } => {
                let at = |why| Invalid::at(&["private_key"], why);
                let ids = Ids { app: *app_id, installation: *installation_id };
                let app = private_key.read(folder).await.map_err(at)?.map(|pem| GithubApp::new(ids, pem));
                app.transpose().map_err(at)?.map(Credential::GithubApp)
            }
        })
    }

    pub(crate) fn refresher(self, id: KeyId, slot: SharedCredential, folder: &Path) -> Option<Refresher> {
        let interval = self.sources().into_iter().filter_map(SecretSource::refresh).min()?;
        Some(Refresher { id, recipe: self, slot, folder: folder.to_owned(), interval })
    }
}

/// Reads all parts of a credential again together, so that AWS's three never come from different rounds.
#[derive(Clone)]
pub(crate) struct Refresher {
    pub(crate) id: KeyId,
    recipe: Recipe,
    slot: SharedCredential,
    folder: PathBuf,
    interval: Duration,
}

impl Refresher {
    /// Runs until it is dropped. A failure leaves the last good value in use.
    pub(crate) async fn run(&self, on_failure: impl Fn(String)) {
        let mut pause = self.interval;
        loop {
            tokio::time::sleep(pause).await;
            let fresh = self.recipe.read(&self.folder).await.map_err(|invalid| invalid.to_string());
            pause = match fresh.and_then(|fresh| fresh.ok_or_else(|| "its source is now empty".to_owned())) {
                Ok(fresh) => {
                    // An unchanged one keeps the tokens minted with it.
                    if **self.slot.load() != fresh {
                        self.slot.store(Arc::new(fresh));
                    }
                    self.interval
                }
                Err(why) => {
                    on_failure(why);
                    self.interval.min(RETRY_INTERVAL)
                }
            };
        }
    }
}
