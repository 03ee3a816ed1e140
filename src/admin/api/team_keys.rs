//! The routes about a team's integrations, AI profiles and custom APIs. Keys go in, and never come out.

use axum::Json;
use http::StatusCode;
use utoipa_axum::routes;

use super::openapi::Api;
use crate::{
    admin::{
        caller::{Caller, Permission},
        input::{Body, Named, Path},
        key_views::{Connected, Integrations, KeyViews, Profile, Profiles},
        problem::{Problem, Reply},
        requests::{NewKey, ProfileEdit},
    },
    control::{Change, Rejection},
    directory::{KeyDetails, KeyName},
    model::{GivenSecret, Invalid, Name, from_json},
    policy::Grant,
    services::{self, CustomApi, Kind},
    store::Page,
    vendors::KeyValues,
};

const MOST_LISTED: usize = 1000;

pub(super) fn routes() -> Api {
    Api::new()
        .routes(routes!(list_integrations))
        .routes(routes!(put_integration, remove_integration))
        .routes(routes!(list_profiles))
        .routes(routes!(put_profile, remove_profile))
        .routes(routes!(put_provider, remove_provider))
        .routes(routes!(put_custom_api, remove_custom_api))
}

/// List every integration, connected or not.
#[utoipa::path(get, path = "/teams/{team}/integrations", responses((status = OK, body = Integrations)))]
async fn list_integrations(caller: Caller, Path(team): Path<String>) -> Reply<Integrations> {
    let (team, mut draft) = (caller.team(&team, Permission::Read)?, caller.read().await?);
    let views = KeyViews::read(&mut draft, &team).await?;
    let names = draft.config.services.integrations().map(|service| &service.name);
    let integrations = names.map(|name| views.connection(name, &KeyName::Integration(name.clone()).id()));
    Ok(Json(Integrations { integrations: integrations.collect() }))
}

/// Connect an integration, or rotate its key.
#[utoipa::path(put, path = "/teams/{team}/integrations/{name}", request_body = KeyValues, responses((status = OK, body = Connected)))]
async fn put_integration(caller: Caller, Path((team, name)): Named, body: Body) -> Reply<Connected> {
    let team = caller.team(&team, Permission::Write)?;
    let name = caller.control.config().services.find_integration(&name).map_err(Rejection::not_found)?.name.clone();
    put_key(&caller, &team, KeyName::Integration(name.clone()), &name, &body).await
}

/// Disconnect an integration. The streams that use it end.
#[utoipa::path(delete, path = "/teams/{team}/integrations/{name}", responses((status = NO_CONTENT)))]
async fn remove_integration(caller: Caller, Path((team, name)): Named) -> Result<StatusCode, Problem> {
    remove_key(&caller, &team, KeyName::Integration(service_name(&name)?)).await
}

/// List the AI profiles, with their keys and custom APIs.
#[utoipa::path(get, path = "/teams/{team}/ai-profiles", responses((status = OK, body = Profiles)))]
async fn list_profiles(caller: Caller, Path(team): Path<String>) -> Reply<Profiles> {
    let (team, mut draft) = (caller.team(&team, Permission::Read)?, caller.read().await?);
    let views = KeyViews::read(&mut draft, &team).await?;
    let profiles =
        views.team.keys.ai_profiles.keys().map(|name| views.profile(name, draft.declares_profile(&team, name)));
    Ok(Json(Profiles { profiles: profiles.collect() }))
}

/// Make an AI profile, or change whether it is the default.
#[utoipa::path(put, path = "/teams/{team}/ai-profiles/{profile}", request_body = ProfileEdit, responses((status = OK, body = Profile)))]
async fn put_profile(caller: Caller, Path((team, name)): Named, body: Body) -> Reply<Profile> {
    let team = caller.team(&team, Permission::Write)?;
    let (name, ProfileEdit { default }) = (name.parse::<Name>().map_err(Invalid::new)?, body.parse()?);
    let mut change = caller.change().await?;
    change.draft.put_profile(&team, &name, default).await?;
    let view =
        KeyViews::read(&mut change.draft, &team).await?.profile(&name, change.draft.declares_profile(&team, &name));
    change.commit().await?;
    Ok(Json(view))
}

/// Delete an AI profile with its keys. Environments that name it get no AI.
#[utoipa::path(delete, path = "/teams/{team}/ai-profiles/{profile}", responses((status = NO_CONTENT)))]
async fn remove_profile(caller: Caller, Path((team, name)): Path<(String, Name)>) -> Result<StatusCode, Problem> {
    let team = caller.team(&team, Permission::Write)?;
    let mut change = caller.change().await?;
    change.draft.remove_profile(&team, &name).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}

type InProfile = Path<(String, Name, String)>;

/// Connect an AI provider, or rotate its key.
#[utoipa::path(put, path = "/teams/{team}/ai-profiles/{profile}/keys/{name}", request_body = KeyValues, responses((status = OK, body = Connected)))]
async fn put_provider(caller: Caller, Path((team, profile, name)): InProfile, body: Body) -> Reply<Connected> {
    let team = caller.team(&team, Permission::Write)?;
    let name = &services::find(Kind::AiProvider, &name).map_err(Rejection::not_found)?.name;
    put_key(&caller, &team, KeyName::Provider { profile, name: name.clone() }, name, &body).await
}

/// Disconnect an AI provider.
#[utoipa::path(delete, path = "/teams/{team}/ai-profiles/{profile}/keys/{name}", responses((status = NO_CONTENT)))]
async fn remove_provider(caller: Caller, Path((team, profile, name)): InProfile) -> Result<StatusCode, Problem> {
    remove_key(&caller, &team, KeyName::Provider { profile, name: service_name(&name)? }).await
}

/// Make or change a custom API. `key` may be left out if its address and key place stay the same.
#[utoipa::path(put, path = "/teams/{team}/ai-profiles/{profile}/custom-apis/{name}", request_body = CustomApi<GivenSecret>, responses((status = OK, body = Connected)))]
async fn put_custom_api(caller: Caller, Path((team, profile, name)): InProfile, body: Body) -> Reply<Connected> {
    let team = caller.team(&team, Permission::Write)?;
    let (name, api) = (name.parse::<Name>().map_err(Invalid::new)?, body.parse()?);
    let (key, mut change) = (KeyName::CustomApi { profile, name: name.clone() }, caller.change().await?);
    change.draft.put_custom_api(&team, key.clone(), api, caller.check_is_operator().is_ok()).await?;
    commit(&caller, change, &team, &key, &name).await
}

/// Delete a custom API.
#[utoipa::path(delete, path = "/teams/{team}/ai-profiles/{profile}/custom-apis/{name}", responses((status = NO_CONTENT)))]
async fn remove_custom_api(caller: Caller, Path((team, profile, name)): InProfile) -> Result<StatusCode, Problem> {
    remove_key(&caller, &team, KeyName::CustomApi { profile, name: service_name(&name)? }).await
}

fn service_name(text: &str) -> Result<Name, Rejection> {
    text.trim().to_lowercase().parse().map_err(Rejection::not_found)
}

async fn put_key(caller: &Caller, team: &Name, key: KeyName, name: &Name, body: &Body) -> Reply<Connected> {
    let NewKey(entry) = body.parse()?;
    if entry.contains_key("allow_minting") {
        return Err(Invalid::at(&["allow_minting"], "only the operator can allow this, in the config file").into());
    }
    for (part, value) in entry.iter().filter(|(part, _)| *part != "private_key") {
        let Ok(secret) = from_json::<GivenSecret>(value.clone()) else { continue };
        secret.check_is_bare().map_err(|why| Invalid::at(&[part], why))?;
    }
    let (values, mut change) = (from_json(entry)?, caller.change().await?);
    change.draft.put_key(team, key.clone(), KeyDetails::Values(values)).await?;
    commit(caller, change, team, &key, name).await
}

async fn commit(caller: &Caller, mut change: Change<'_>, team: &Name, key: &KeyName, name: &Name) -> Reply<Connected> {
    let (draft, id) = (&mut change.draft, key.id());
    let is_granted = |grant: &Grant| grant.granted().iter().any(|key| key.id == id);
    let mut environments = Vec::new();
    for row in draft.store.active_environments(team, Page { after: "", limit: MOST_LISTED as u32 }).await? {
        if let Ok(settings) = draft.store.settings(&row, row.version).await?
            && is_granted(&draft.compile(&row, row.version, settings)?.grant)
        {
            environments.push(row.name);
        }
    }
    let (connection, candidates) = (KeyViews::read(draft, team).await?.connection(name, &id), draft.changed_spaces());
    change.commit().await?;
    let snapshot = caller.control.live.snapshot();
    let has_it = |name: &Name| snapshot.spaces.named(name).is_some_and(|space| is_granted(&space.version.grant));
    let mut spaces: Vec<_> = candidates.into_iter().filter(has_it).collect();
    let space_count = spaces.len();
    spaces.truncate(MOST_LISTED);
    Ok(Json(Connected { connection, environments, spaces, space_count }))
}

async fn remove_key(caller: &Caller, team: &str, key: KeyName) -> Result<StatusCode, Problem> {
    let team = caller.team(team, Permission::Write)?;
    let mut change = caller.change().await?;
    change.draft.remove_key(&team, &key).await?;
    change.commit().await?;
    Ok(StatusCode::NO_CONTENT)
}
