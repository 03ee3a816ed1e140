//! The team's AI profiles, with their keys and custom APIs.

use maud::{Markup, html};
use serde_json::json;

use super::key_forms::{self, HEADINGS, KeyForm, reach};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        key_views::{Profile, Profiles},
        requests::ProfileEdit,
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PageRequest, escape},
            widgets::{Tone, action, badge, empty, main_action, panel, risky_action, table},
        },
    },
    control::Rejection,
    directory::{KeyDetails, KeyName},
    model::{GivenSecret, Name},
    services::{CustomApi, Kind, of_kind},
    settings::AiProfile,
    snapshot::Space,
};

/// The fields of a custom API that are folded away until one is filled.
const RARE_FIELDS: [&str; 5] = ["header", "prefix", "query", "key_variable", "url_variable"];

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let Profiles { mut profiles } = request.get(&request.at("/ai-profiles")).await?;
    profiles.sort_by_key(|profile| !profile.default);
    let (new, may_write) = (request.at("/ai/+"), request.may(Permission::Write));
    let about = "A profile is a set of model keys. Each environment picks one, or takes the team's default.";
    let content = html! {
        (heading("AI", about, html! { @if may_write { (main_action(&new, "New profile")) } }))
        @if profiles.is_empty() { .panel { (empty("No AI profiles yet", html! {
            @if may_write { a href=(new) data-dialog { "Create a profile" } ", and then connect a provider's key to it." } @else { "An admin can create one." }
        })) } }
        @for profile in &profiles { (profile_panel(request, profile)) }
    };
    request.show("AI", content).await
}

fn profile_panel(request: &PageRequest, profile: &Profile) -> Markup {
    let at = |rest: &str| request.at(&format!("/ai/{}/{rest}", profile.name));
    let title = html! { (profile.name) @if profile.default { (badge(Tone::Info, "team default")) } @if profile.declared { (badge(Tone::Plain, "config file")) } };
    let config = request.control().config();
    let is_default_declared =
        config.teams.get(&*request.team).is_some_and(|team| team.keys.default_ai_profile.is_some());
    let actions = html! { @if request.may(Permission::Write) {
        (action(&at("custom-apis/+"), "Add custom API"))
        @if !profile.default && !is_default_declared { (action(&at("make-default"), "Make default")) }
        @if !profile.declared { (risky_action(&at("delete"), "Delete")) }
    } };
    let rows = html! {
        @for provider in of_kind(Kind::AiProvider) {
            @let name = &provider.name;
            (key_forms::row(request, name, profile.keys.iter().find(|key| key.name == *name), &at(&format!("keys/{name}"))))
        }
        @for api in &profile.custom_apis { (key_forms::row(request, &api.name, Some(api), &at(&format!("custom-apis/{}", api.name)))) }
    };
    panel(title, actions, table(&HEADINGS, rows))
}

fn name_in_path(request: &PageRequest, parameter: &str) -> Result<Name, Problem> {
    request.parameter(parameter).parse().map_err(|_| Rejection::not_found("there is nothing of this name").into())
}

fn route(request: &PageRequest, profile: &str) -> String {
    request.at(&format!("/ai-profiles/{}", escape(profile)))
}

/// Whether a space gets the keys of this profile.
fn picks(request: &PageRequest, profile: &Name) -> impl Fn(&Space) -> bool + use<> {
    let is_default = request.team_entry().is_some_and(|team| team.keys.default_ai_profile.as_ref() == Some(profile));
    let named = AiProfile::Named(profile.clone());
    move |space| {
        space.version.settings.ai_profile == named
            || is_default && space.version.settings.ai_profile == AiProfile::TeamDefault
    }
}

pub(in crate::admin::ui) async fn create_profile(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let Profiles { profiles } = request.get(&request.at("/ai-profiles")).await?;
    let (name, back) = (request.form.fields.get("name").to_owned(), request.at("/ai"));
    match name.parse::<Name>() {
        Ok(name) if profiles.iter().any(|profile| profile.name == name) => {
            request.form.fail("name", "the team has a profile of this name already")
        }
        Err(why) if request.is_post => request.form.fail("name", why),
        _ => {}
    }
    let becomes_default = !profiles.iter().any(|profile| profile.default);
    let edit = ProfileEdit { default: becomes_default.then_some(true) };
    if request.submit(&route(request, &name), Some(edit)).await.is_some() {
        return request.done(&format!("Created the profile {name}. Connect a key to it next."), &back);
    }
    let effect = if becomes_default {
        "It becomes the team's default."
    } else {
        "No space gets it until an environment picks it."
    };
    if profiles.is_empty() && !request.is_post {
        request.form.fields.set("name", "main");
    }
    let controls = request.form.field("name", "Name").text();
    request.ask(Dialog::new("New AI profile", &back).effect(effect).controls(controls).button("Create profile")).await
}

pub(in crate::admin::ui) async fn make_default(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (name, back) = (name_in_path(request, "profile")?, request.at("/ai"));
    // The API would make a profile that has been deleted meanwhile anew, with no keys.
    if !request.team_entry().is_some_and(|team| team.keys.ai_profiles.contains_key(&name)) {
        return Err(Rejection::not_found(format!("there is no profile {name}")).into());
    }
    if request.submit(&route(request, &name), Some(ProfileEdit { default: Some(true) })).await.is_some() {
        return request.done(&format!("{name} is now the team's default profile."), &back);
    }
    let spaces = reach(request, |space| space.version.settings.ai_profile == AiProfile::TeamDefault);
    let effect = format!("This reaches {spaces} at once: those whose environment takes the team's default.");
    request.ask(Dialog::new(format!("Make {name} the default"), &back).effect(effect).button("Make default")).await
}

pub(in crate::admin::ui) async fn delete_profile(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (name, back) = (name_in_path(request, "profile")?, request.at("/ai"));
    let Profiles { profiles } = request.get(&request.at("/ai-profiles")).await?;
    let keys = profiles.iter().filter(|own| own.name == name).flat_map(|own| own.keys.iter().chain(&own.custom_apis));
    request.rests_on(keys.map(|key| (&key.name, key.updated_at)).collect::<Vec<_>>());
    if request.delete(&route(request, &name)).await {
        return request.done(&format!("Deleted the profile {name}."), &back);
    }
    let spaces = reach(request, picks(request, &name));
    let effect = format!("Its keys are deleted too, which takes AI from {spaces} at once. This cannot be undone.");
    request.ask(Dialog::new(format!("Delete {name}"), &back).effect(effect).danger("Delete profile")).await
}

fn key(request: &PageRequest, name: &KeyName) -> KeyForm {
    let (profile, list, own) = match name {
        KeyName::Provider { profile, name } => (&**profile, "keys", name),
        KeyName::CustomApi { profile, name } => (&**profile, "custom-apis", name),
        KeyName::Integration(name) => ("", "", name),
    };
    let route = format!("{}/{list}/{own}", route(request, profile));
    KeyForm { name: own.to_string(), id: name.id(), route, back: request.at("/ai") }
}

fn provider(request: &PageRequest) -> Result<KeyForm, Problem> {
    let name = KeyName::Provider { profile: name_in_path(request, "profile")?, name: name_in_path(request, "name")? };
    Ok(key(request, &name))
}

pub(in crate::admin::ui) async fn connect(request: &mut PageRequest) -> Outcome {
    let would_get = picks(request, &name_in_path(request, "profile")?);
    provider(request)?.connect(request, true, would_get).await
}

pub(in crate::admin::ui) async fn remove_key(request: &mut PageRequest) -> Outcome {
    provider(request)?.remove(request).await
}

pub(in crate::admin::ui) async fn remove_custom_api(request: &mut PageRequest) -> Outcome {
    let name = KeyName::CustomApi { profile: name_in_path(request, "profile")?, name: name_in_path(request, "name")? };
    key(request, &name).remove(request).await
}

pub(in crate::admin::ui) async fn custom_api(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (profile, is_new) = (name_in_path(request, "profile")?, request.parameter("name") == "+");
    let named = if is_new { request.form.fields.get("name").parse() } else { Ok(name_in_path(request, "name")?) };
    let api = named.clone().ok().map(|name| key(request, &KeyName::CustomApi { profile: profile.clone(), name }));
    match (&api, named) {
        (Some(api), _) if is_new && api.is_connected(request) => {
            request.form.fail("name", "the profile has a custom API of this name already")
        }
        (_, Err(why)) if request.is_post => request.form.fail("name", why),
        _ => {}
    }
    let stored = api.as_ref().filter(|_| !is_new).and_then(|api| stored_api(request, api));
    if let Some(api) = api.as_ref().filter(|_| !is_new) {
        api.rest_on_stored_key(request);
    }
    if let Some(stored) = stored.as_ref().filter(|_| !request.is_post) {
        for (name, value) in json!(stored).as_object().into_iter().flatten() {
            request.form.fields.set(name, value.as_str().unwrap_or_default());
        }
    }
    if request.is_post && !request.form.fields.has("base_url") {
        request.form.fail("base_url", "this is needed");
    }
    // A prefix such as "Bearer " ends in a space that matters, and one that was set to be empty stays so.
    let has_prefix = request.form.fields.has("prefix") || stored.is_some_and(|api| api.prefix.as_deref() == Some(""));
    let body = CustomApi {
        base_url: request.form.fields.get("base_url").to_owned(),
        header: request.optional("header"),
        query: request.optional("query"),
        prefix: has_prefix.then(|| request.form.fields.raw("prefix").to_owned()),
        key: request.optional::<GivenSecret>("key"),
        key_variable: request.optional("key_variable"),
        url_variable: request.optional("url_variable"),
        usage: request.optional("usage"),
    };
    if let Some(api) = &api
        && let Some(outcome) = api.submit(request, body).await
    {
        return outcome;
    }
    let effect =
        format!("Any HTTPS API that takes a key. This reaches {} at once.", reach(request, picks(request, &profile)));
    let title = api.filter(|_| !is_new).map_or("Add a custom API".to_owned(), |api| format!("Change {}", api.name));
    let controls = custom_api_controls(request, is_new);
    request.ask(Dialog::new(title, &request.at("/ai")).effect(effect).controls(controls).button("Save")).await
}

/// Without its key.
fn stored_api(request: &PageRequest, api: &KeyForm) -> Option<CustomApi<()>> {
    match &request.team_entry()?.stored_key(&api.id)?.details {
        KeyDetails::CustomApi(stored) => Some(stored.with_key(())),
        KeyDetails::Values(_) => None,
    }
}

fn custom_api_controls(request: &PageRequest, is_new: bool) -> Markup {
    let form = &request.form;
    let formats = [("", "Do not count its calls"), ("openai", "As OpenAI's"), ("anthropic", "As Anthropic's")];
    html! {
        @if is_new { (form.field("name", "Name").example("search").text()) }
        (form.field("base_url", "Base URL").example("https://api.example.com/v1").text())
        (form.field("key", "Key").hint(if is_new { "" } else { "Leave it empty to keep the key, unless its address or place changes." }).secret())
        (form.field("usage", "Its replies report usage").select(&formats))
        details open[RARE_FIELDS.iter().any(|name| form.fields.has(name))] {
            summary { "Where the key goes, and the space's variables" }
            .stack {
                .row { (form.field("header", "Header").example("Authorization").text()) (form.field("prefix", "Prefix").example("Bearer ").text()) }
                (form.field("query", "Or a query parameter").text())
                .row { (form.field("key_variable", "Key's variable").example("NAME_API_KEY").text()) (form.field("url_variable", "URL's variable").example("NAME_BASE_URL").text()) }
            }
        }
    }
}
