//! One team's section: its keys, read from their sources, and its environments.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Member, Members, Sources, Webhook, environment, file};
use crate::credentials::{CredentialSource, Keyring, Refresher};
use crate::model::{Invalid, Name, Secret, Target, Within};
use crate::policy::{KeyId, KeyOptions, ServiceKey, TeamKeys};
use crate::services::{self, Kind, OwnServices, Service};
use crate::settings::secret_source::SecretSource;
use crate::settings::{AiProfile, Form, MOST_CUSTOM_APIS, Settings};
use crate::vendors::{self, KeyEntry};

pub(crate) struct Team {
    pub(crate) keys: TeamKeys,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) refreshers: Vec<Refresher>,
    pub(crate) environments: BTreeMap<Name, Settings>,
    /// The environment that has `default = true`.
    pub(crate) default_environment: Option<Name>,
    pub(crate) members: Vec<Member>,
    pub(crate) self_service: Option<bool>,
    pub(crate) notify: Option<Webhook>,
}

impl Team {
    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let legacy = self.environments.values().flat_map(Settings::all_legacy_keys).cloned();
        self.keyring.secrets().into_iter().chain(legacy).collect()
    }
}

pub(super) async fn load(
    team_name: &Name,
    team: file::Team,
    services: &OwnServices,
    folder: &Path,
    sources: &mut Sources,
    all_members: &mut Members,
) -> Result<Team, Invalid> {
    let mut reader = KeyReader { services, folder, sources, keyring: Keyring::default(), refreshers: Vec::new() };
    let mut keys = TeamKeys { default_ai_profile: team.default_ai_profile, budget: team.budget, ..TeamKeys::default() };
    for (name, profile) in &team.ai_profiles {
        keys.ai_profiles.insert(name.clone(), reader.profile(name, profile).await?);
    }
    keys.integrations = reader.entries(&["integrations"], Kind::Integration, &team.integrations).await?;
    keys.check_own_services_are_apart()?;
    keys.default_ai_profile.iter().try_for_each(|name| keys.check_profile(name)).within(&["default_ai_profile"])?;
    let (keyring, refreshers) = (Arc::new(reader.keyring), reader.refreshers);

    let default_environment = default_of(&team.environments)?;
    let mut environments = BTreeMap::new();
    for (name, form) in team.environments {
        let here = ["environments", &name];
        Name::of_environment(&name).map_err(Invalid::new).within(&here)?;
        let settings = environment::load(form, services, &keys, folder, sources).await.within(&here)?;
        if let AiProfile::Named(profile) = &settings.ai_profile {
            keys.check_profile(profile).within(&["ai_profile"]).within(&here)?;
        }
        environments.insert(name, settings);
    }

    let mut members = Vec::new();
    for (name, file::Member { role, token }) in team.members {
        sources.note(&token, folder);
        let here = ["members", &name, "token"];
        token.check_read_once().within(&here)?;
        let token = token.read_key(folder).await.map_err(|why| Invalid::at(&here, why))?;
        if let Some(token) = token {
            members.push(all_members.declare(team_name, &name, role, &token).within(&["members", &name])?);
        }
    }
    let mut notify = None;
    if let Some(file::Notify { url }) = team.notify {
        sources.note(&url, folder);
        url.check_read_once().within(&["notify", "url"])?;
        let url = url.read_key(folder).await.map_err(|why| Invalid::at(&["notify", "url"], why))?;
        notify = url.map(|url| Webhook::new(url, true)).transpose()?;
    }
    let self_service = team.self_service;
    Ok(Team { keys, keyring, refreshers, environments, default_environment, members, self_service, notify })
}

fn default_of(environments: &BTreeMap<Name, Form>) -> Result<Option<Name>, Invalid> {
    let mut marked = environments.iter().filter(|(_, form)| form.default == Some(true)).map(|(name, _)| name);
    match (marked.next(), marked.next()) {
        (Some(first), Some(second)) => {
            let why = format!("`{first}` and `{second}` cannot both be the default");
            Err(Invalid::at(&["environments", second, "default"], why))
        }
        (marked, _) => Ok(marked.cloned()),
    }
}

struct KeyReader<'a> {
    services: &'a OwnServices,
    folder: &'a Path,
    sources: &'a mut Sources,
    keyring: Keyring,
    refreshers: Vec<Refresher>,
}

impl KeyReader<'_> {
    async fn profile(&mut self, name: &Name, profile: &file::Profile) -> Result<Vec<ServiceKey>, Invalid> {
        if !matches!(name.parse(), Ok(AiProfile::Named(_))) {
            return Err(Invalid::at(&["ai_profiles", name], "`default` and `none` cannot name a profile"));
        }
        if profile.custom_apis.len() > MOST_CUSTOM_APIS {
            let why = format!("at most {MOST_CUSTOM_APIS} are allowed");
            return Err(Invalid::at(&["ai_profiles", name, "custom_apis"], why));
        }
        let mut keys = self.entries(&["ai_profiles", name, "keys"], Kind::AiProvider, &profile.keys).await?;
        for (api_name, api) in &profile.custom_apis {
            let here = ["ai_profiles", name, "custom_apis", api_name];
            let service = Arc::new(api.service(api_name).within(&here)?);
            keys.iter().try_for_each(|other| service.check_apart_from(&other.service)).within(&here)?;
            let source = Arc::new(api.key.clone());
            keys.extend(self.connect(KeyId::new(&here), &service, source, KeyOptions::default()).await.within(&here)?);
        }
        Ok(keys)
    }

    async fn entries(
        &mut self,
        table: &[&str],
        kind: Kind,
        entries: &BTreeMap<String, KeyEntry>,
    ) -> Result<Vec<ServiceKey>, Invalid> {
        let mut keys = Vec::new();
        let mut spellings = BTreeMap::new();
        for (written, entry) in entries {
            let here = [table, &[written]].concat();
            let found = match kind {
                Kind::Integration => self.services.find_integration(written),
                _ => services::find(kind, written),
            };
            let service = found.map_err(|why| Invalid::at(&here, why))?;
            if let Some(other) = spellings.insert(&service.name, written) {
                return Err(Invalid::at(&here, format!("`{written}` and `{other}` are the same service")));
            }
            let id = KeyId::new(&[table, &[&service.name]].concat());
            let (source, options) = vendors::read_entry(service, entry.clone()).within(&here)?;
            keys.extend(self.connect(id, service, source, options).await.within(&here)?);
        }
        Ok(keys)
    }

    async fn connect(
        &mut self,
        id: KeyId,
        service: &Arc<Service>,
        source: Arc<dyn CredentialSource>,
        options: KeyOptions,
    ) -> Result<Option<ServiceKey>, Invalid> {
        for part in source.parts() {
            self.sources.note(part, self.folder);
        }
        let Some(credential) = source.load(self.folder).await? else { return Ok(None) };
        if source.parts().iter().any(|part| is_another_vendors(service, part)) {
            return Ok(None);
        }
        let shared = self.keyring.insert(id.clone(), credential);
        self.refreshers.extend(Refresher::new(id.clone(), source, shared, self.folder));
        Ok(Some(ServiceKey { service: service.clone(), id, options: options.into() }))
    }
}

/// People point an SDK at another vendor by setting its key and base URL variables. A key that is
/// only picked up from the environment must not then go to the SDK's own vendor.
fn is_another_vendors(service: &Service, source: &SecretSource) -> bool {
    let picked_up = source.variable().filter(|name| source.is_optional() && service.key_variables.contains(name));
    let (Some(key_variable), Some(url)) = (picked_up, &service.base_url) else { return false };
    let value = std::env::var(&*url.variable).unwrap_or_default();
    let target = value.trim().parse().ok().and_then(|url| Target::of_url(&url).ok());
    let is_elsewhere = !value.trim().is_empty() && !target.is_some_and(|target| service.has_host(target.host()));
    if is_elsewhere {
        tracing::warn!(
            "{} is not connected: {} points elsewhere, so {key_variable} may be another vendor's key. \
             Declare a custom API for it, or unset {1}",
            service.name,
            url.variable
        );
    }
    is_elsewhere
}
