//! One built-in service's entry: where its credential comes from, and its options.

use serde::Deserialize;

use crate::{
    credentials::Recipe,
    model::{Invalid, did_you_mean},
    policy::KeyOptions,
    secret_source::SecretSource,
    services::Service,
    vendors::aws::signature as aws,
};

#[derive(Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { key = { env = \"NAME\" } }")]
pub(super) struct Keyed {
    key: Option<SecretSource>,
    #[serde(default)]
    allow_minting: Vec<String>,

    access_key_id: Option<SecretSource>,
    secret_access_key: Option<SecretSource>,
    session_token: Option<SecretSource>,
    region: Option<String>,

    client_id: Option<String>,
    client_secret: Option<SecretSource>,
    refresh_token: Option<SecretSource>,

    app_id: Option<u64>,
    installation_id: Option<u64>,
    private_key: Option<SecretSource>,
}

impl Keyed {
    pub(super) fn for_service(mut self, service: &Service) -> Result<(Recipe, KeyOptions), Invalid> {
        let mut options = KeyOptions { allow_minting: self.minting_calls(service)?, region: None };
        let recipe = match (&*service.name, self.key.is_some()) {
            ("aws", _) => {
                options.region = self.region.take().map(|region| region.trim().to_ascii_lowercase());
                if options.region.as_deref().is_some_and(|region| !aws::is_region(region)) {
                    return Err(Invalid::at(&["region"], "expected a region such as eu-west-1"));
                }
                Recipe::Aws {
                    access_key_id: required("access_key_id", &mut self.access_key_id)?,
                    secret_access_key: required("secret_access_key", &mut self.secret_access_key)?,
                    session_token: self.session_token.take(),
                }
            }
            ("gmail", false) => Recipe::Gmail {
                client_id: required("client_id", &mut self.client_id)?,
                client_secret: required("client_secret", &mut self.client_secret)?,
                refresh_token: required("refresh_token", &mut self.refresh_token)?,
            },
            ("github", false) if self.app_id.is_some() || self.private_key.is_some() => Recipe::GithubApp {
                app_id: required("app_id", &mut self.app_id)?,
                installation_id: self.installation_id.take(),
                private_key: required("private_key", &mut self.private_key)?,
            },
            _ => Recipe::Key(required("key", &mut self.key)?),
        };
        match self.left_over() {
            Some(name) => {
                Err(Invalid::at(&[name], format!("this does not go with {}'s other keys; remove it", service.name)))
            }
            None => Ok((recipe, options)),
        }
    }

    fn minting_calls(&self, service: &Service) -> Result<Vec<String>, Invalid> {
        let known = || service.minting.iter().map(|call| &*call.name);
        let find = |(index, written): (usize, &String)| {
            known().find(|name| name.eq_ignore_ascii_case(written.trim())).map(str::to_owned).ok_or_else(|| {
                let why = format!("{} has no minting call `{written}`{}", service.name, did_you_mean(written, known()));
                Invalid::at(&["allow_minting", &index.to_string()], why)
            })
        };
        self.allow_minting.iter().enumerate().map(find).collect()
    }

    fn left_over(&self) -> Option<&'static str> {
        let keys = [
            ("key", self.key.is_some()),
            ("access_key_id", self.access_key_id.is_some()),
            ("secret_access_key", self.secret_access_key.is_some()),
            ("session_token", self.session_token.is_some()),
            ("region", self.region.is_some()),
            ("client_id", self.client_id.is_some()),
            ("client_secret", self.client_secret.is_some()),
            ("refresh_token", self.refresh_token.is_some()),
            ("app_id", self.app_id.is_some()),
            ("installation_id", self.installation_id.is_some()),
            ("private_key", self.private_key.is_some()),
        ];
        keys.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name)
    }
}

fn required<T>(name: &str, value: &mut Option<T>) -> Result<T, Invalid> {
    value.take().ok_or_else(|| Invalid::new(format!("`{name}` is missing")))
}
