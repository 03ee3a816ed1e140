//! What a space holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Snapshot, Space};
use crate::model::{Checkout, INTERNAL_HOST, Target, WorkspacePath};
use crate::policy::ServiceKey;
use crate::services::{
    CA_VARIABLES, CLIENT_VARIABLES, PROXY_CA_VARIABLE, PROXY_VARIABLES, YARN_PROXY_VARIABLES, catalogue,
};
use crate::settings::Settings;
use crate::tls::Roots;

/// Everything that goes into one space, hidden values included.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Manifest {
    pub(crate) variables: BTreeMap<String, String>,
    #[schema(value_type = BTreeMap<String, File>)]
    pub(crate) secret_files: BTreeMap<WorkspacePath, File>,
    pub(crate) repositories: Vec<Checkout>,
    pub(crate) setup_script: Option<String>,
    pub(crate) ca_certificate: String,
    pub(crate) ca_bundle: String,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct File {
    pub(crate) contents: String,
}

impl Snapshot {
    /// `proxy` is how the space reaches the proxy listener.
    /// The error says why the space's version cannot be read.
    pub(crate) fn manifest(&self, space: &Space, proxy: &Target) -> Result<Manifest, String> {
        if let Some(why) = &space.version.grant.unreadable {
            return Err(why.clone());
        }
        let ca = &self.leaves.authority().trusted();
        let Settings {
            repositories,
            secret_files,
            setup_script,
            // These become variables, the keys by way of the grant.
            variables: _,
            space_key: _,
            ai_profile: _,
            integrations: _,
            safe_for_third_parties: _,
            legacy_keys: _,
            legacy_custom_apis: _,
            // The gateway applies the rest itself.
            auto_upgrade: _,
            usable_by: _,
            network: _,
            access: _,
            budget: _,
        } = &space.version.settings;
        let files = secret_files.iter().map(|(path, text)| (path.clone(), File { contents: text.expose().into() }));
        Ok(Manifest {
            secret_files: files.collect(),
            setup_script: setup_script.clone(),
            variables: self.variables(space, proxy),
            repositories: repositories.clone(),
            ca_certificate: Roots::pem(ca),
            ca_bundle: self.ca_bundle_text(),
        })
    }

    /// The roots that a space should trust: the upstreams', and the gateway's own.
    pub(crate) fn ca_bundle_text(&self) -> String {
        self.upstream.settings().roots.bundle_with(&self.leaves.authority().trusted())
    }

    pub(crate) fn variables(&self, space: &Space, advertise: &Target) -> BTreeMap<String, String> {
        let (name, credentials) = (&space.identity.name, &space.identity.credentials);
        let mut variables = BTreeMap::new();
        let mut set = |name: &str, value: &str| drop(variables.insert(name.to_owned(), value.to_owned()));

        let scheme = if advertise.tls { "https" } else { "http" };
        let proxy = format!("{scheme}://{name}:{}@{}", credentials.proxy_password().expose(), advertise.endpoint);
        let mut direct = vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "::1".to_owned()];
        direct.extend(Some(advertise.host().bare()).filter(|host| !direct.contains(host)));
        for (variable, value) in
            PROXY_VARIABLES.map(|v| (v, proxy.clone())).into_iter().chain([("NO_PROXY", direct.join(","))])
        {
            set(variable, &value);
            set(&variable.to_lowercase(), &value);
        }
        for variable in YARN_PROXY_VARIABLES {
            set(variable, &proxy);
        }
        // A space has no SSH key, so git is told to read a remote's SSH forms as HTTPS.
        let granted =
            space.version.grant.granted().iter().map(|key| &key.service).filter(|service| !service.is_built_in());
        let git_hosts = catalogue().iter().chain(granted).flat_map(|service| service.git_authorities());
        let ssh_forms = git_hosts.flat_map(|authority| {
            let host =
                authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(&*authority, |(host, _)| host);
            [format!("git@{host}:"), format!("ssh://git@{host}/")].map(|form| (authority.clone(), form))
        });
        for (index, (host, ssh_form)) in ssh_forms.enumerate() {
            set(&format!("GIT_CONFIG_KEY_{index}"), &format!("url.https://{host}/.insteadOf"));
            set(&format!("GIT_CONFIG_VALUE_{index}"), &ssh_form);
            set("GIT_CONFIG_COUNT", &(index + 1).to_string());
        }
        for variable in &CA_VARIABLES {
            set(variable, &self.ca_bundle.to_string_lossy());
        }
        if advertise.tls {
            set(PROXY_CA_VARIABLE, &self.ca_bundle.to_string_lossy());
        }
        for (variable, value) in &CLIENT_VARIABLES {
            set(variable, value);
        }

        let token = credentials.base_url_token();
        // The keys go in reverse order, so that where two services share a variable, the one with precedence wins.
        for ServiceKey { service, options, .. } in space.version.grant.granted().iter().rev() {
            for (variable, value) in &options.variables {
                set(variable, value);
            }
            for (variable, value) in &service.client_variables {
                set(variable, value);
            }
            for variable in &service.key_variables {
                set(variable, &credentials.placeholder(service));
            }
            if let Some(url) = &service.base_url {
                set(&url.variable, &format!("{}/{name}.{}/{}{}", advertise, token.expose(), service.name, url.path));
            }
        }
        if let Some(key) = space.key() {
            set("MOATBOX_SPACE_KEY", key.expose());
            set("MOATBOX_SPACE", name);
            set("MOATBOX_API", self.admin_url.as_deref().unwrap_or(&format!("http://{INTERNAL_HOST}")));
        }
        for (name, variable) in &space.version.settings.variables {
            set(name, variable.value.expose());
        }
        variables
    }
}
