//! The team's AI profiles, with their keys and custom APIs.

use http::Method;
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::key_forms::{self, HEADINGS, Key, reach};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        key_views::Profile,
        team_keys::Profiles,
        ui::{
            dialog::Dialog,
            layout::heading,
            visit::{Outcome, Visit, escape},
            widgets::{Tone, action, badge, empty, main_action, panel, risky_action, table},
        },
    },
    control::Rejection,
    describe::field,
    directory::{KeyDetails, KeyName},
    model::Name,
    services::{Kind, of_kind},
    settings::AiProfile,
    snapshot::Space,
};

const CUSTOM_API_KEYS: [&str; 8] =
    ["base_url", "key", "header", "prefix", "query", "key_variable", "url_variable", "usage"];

pub(in crate::admin::ui) async fn list(visit: &mut Visit) -> Outcome {
    let Profiles { mut profiles } = visit.get(&visit.at("/ai-profiles")).await?;
    profiles.sort_by_key(|profile| !profile.default);
    let (new, may_write) = (visit.at("/ai/+"), visit.may(Permission::Write));
    let about = "A profile is a set of model keys. Each environment picks one, or takes the team's default.";
    let content = html! {
        (heading("AI", about, html! { @if may_write { (main_action(&new, "New profile")) } }))
        @if profiles.is_empty() { .panel { (empty("No AI profiles yet", html! {
            @if may_write { a href=(new) data-dialog { "Create a profile" } ", and then connect a provider's key to it." } @else { "An admin can create one." }
        })) } }
        @for profile in &profiles { (profile_panel(visit, profile)) }
    };
    visit.show("AI", content).await
}

fn profile_panel(visit: &Visit, profile: &Profile) -> Markup {
    let at = |rest: &str| visit.at(&format!("/ai/{}/{rest}", profile.name));
    let title = html! { (profile.name) @if profile.default { (badge(Tone::Info, "team default")) } @if profile.declared { (badge(Tone::Plain, "config file")) } };
    let actions = html! { @if visit.may(Permission::Write) {
        (action(&at("custom-apis/+"), "Add custom API"))
        @if !profile.default { (action(&at("make-default"), "Make default")) }
        @if !profile.declared { (risky_action(&at("delete"), "Delete")) }
    } };
    panel(
        title,
        actions,
        table(
            &HEADINGS,
            html! {
                @for provider in of_kind(Kind::AiProvider) {
                    @let name = &provider.name;
                    (key_forms::row(visit, name, profile.keys.iter().find(|key| key.name == *name), &at(&format!("keys/{name}"))))
                }
                @for api in &profile.custom_apis { (key_forms::row(visit, &api.name, Some(api), &at(&format!("custom-apis/{}", api.name)))) }
            },
        ),
    )
}

fn name_in_path(visit: &Visit, parameter: &str) -> Result<Name, Problem> {
    visit.parameter(parameter).parse().map_err(|_| Rejection::not_found("there is nothing of this name").into())
}

fn route(visit: &Visit, profile: &str) -> String {
    visit.at(&format!("/ai-profiles/{}", escape(profile)))
}

/// Whether a space gets the keys of this profile.
fn picks(visit: &Visit, profile: &Name) -> impl Fn(&Space) -> bool + use<> {
    let directory = visit.control().directory();
    let is_default =
        directory.teams.get(&*visit.team).is_some_and(|team| team.keys.default_ai_profile.as_ref() == Some(profile));
    let named = AiProfile::Named(profile.clone());
    move |space| {
        space.version.settings.ai_profile == named
            || is_default && space.version.settings.ai_profile == AiProfile::TeamDefault
    }
}

pub(in crate::admin::ui) async fn create_profile(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let Profiles { profiles } = visit.get(&visit.at("/ai-profiles")).await?;
    let (name, back) = (visit.form.fields.get("name").to_owned(), visit.at("/ai"));
    match name.parse::<Name>() {
        Ok(name) if profiles.iter().any(|profile| profile.name == name) => {
            visit.form.fail("name", "the team has a profile of this name already")
        }
        Err(why) if visit.is_post => visit.form.fail("name", why),
        _ => {}
    }
    let becomes_default = !profiles.iter().any(|profile| profile.default);
    if visit.did(Method::PUT, &route(visit, &name), json!({"default": becomes_default.then_some(true)})).await {
        return visit.done(&format!("Created the profile {name}. Connect a key to it next."), &back);
    }
    let effect = if becomes_default {
        "It becomes the team's default."
    } else {
        "No space gets it until an environment picks it."
    };
    if profiles.is_empty() && !visit.is_post {
        visit.form.fields.set("name", "main");
    }
    let controls = visit.form.field("name", "Name").text();
    visit.ask(Dialog::new("New AI profile", &back).effect(effect).controls(controls).button("Create profile")).await
}

pub(in crate::admin::ui) async fn make_default(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (name, back) = (name_in_path(visit, "profile")?, visit.at("/ai"));
    // The API would make a profile that has been deleted meanwhile anew, with no keys.
    if !visit
        .control()
        .directory()
        .teams
        .get(&*visit.team)
        .is_some_and(|team| team.keys.ai_profiles.contains_key(&name))
    {
        return Err(Rejection::not_found(format!("there is no profile {name}")).into());
    }
    if visit.did(Method::PUT, &route(visit, &name), json!({"default": true})).await {
        return visit.done(&format!("{name} is now the team's default profile."), &back);
    }
    let spaces = reach(visit, |space| space.version.settings.ai_profile == AiProfile::TeamDefault);
    let effect = format!("This reaches {spaces} at once: those whose environment takes the team's default.");
    visit.ask(Dialog::new(format!("Make {name} the default"), &back).effect(effect).button("Make default")).await
}

pub(in crate::admin::ui) async fn delete_profile(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (name, back) = (name_in_path(visit, "profile")?, visit.at("/ai"));
    if visit.did(Method::DELETE, &route(visit, &name), Value::Null).await {
        return visit.done(&format!("Deleted the profile {name}."), &back);
    }
    let effect = format!(
        "Its keys are deleted too, which takes AI from {} at once. This cannot be undone.",
        reach(visit, picks(visit, &name))
    );
    visit.ask(Dialog::new(format!("Delete {name}"), &back).effect(effect).danger("Delete profile")).await
}

fn key(visit: &Visit, name: &KeyName) -> Key {
    let (profile, list, own) = match name {
        KeyName::Provider { profile, name } => (&**profile, "keys", name),
        KeyName::CustomApi { profile, name } => (&**profile, "custom-apis", name),
        KeyName::Integration(name) => ("", "", name),
    };
    Key {
        name: own.to_string(),
        id: name.id(),
        route: format!("{}/{list}/{own}", route(visit, profile)),
        back: visit.at("/ai"),
    }
}

fn provider(visit: &Visit) -> Result<Key, Problem> {
    Ok(key(visit, &KeyName::Provider { profile: name_in_path(visit, "profile")?, name: name_in_path(visit, "name")? }))
}

pub(in crate::admin::ui) async fn connect(visit: &mut Visit) -> Outcome {
    let would_get = picks(visit, &name_in_path(visit, "profile")?);
    provider(visit)?.connect(visit, true, would_get).await
}

pub(in crate::admin::ui) async fn remove_key(visit: &mut Visit) -> Outcome {
    provider(visit)?.remove(visit).await
}

pub(in crate::admin::ui) async fn remove_custom_api(visit: &mut Visit) -> Outcome {
    key(visit, &KeyName::CustomApi { profile: name_in_path(visit, "profile")?, name: name_in_path(visit, "name")? })
        .remove(visit)
        .await
}

pub(in crate::admin::ui) async fn custom_api(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (profile, is_new) = (name_in_path(visit, "profile")?, visit.parameter("name") == "+");
    let named = if is_new { visit.form.fields.get("name").parse() } else { Ok(name_in_path(visit, "name")?) };
    let api = named.clone().ok().map(|name| key(visit, &KeyName::CustomApi { profile: profile.clone(), name }));
    match (&api, named) {
        (Some(api), _) if is_new && api.is_connected(visit) => {
            visit.form.fail("name", "the profile has a custom API of this name already")
        }
        (_, Err(why)) if visit.is_post => visit.form.fail("name", why),
        _ => {}
    }
    let stored = api.as_ref().filter(|_| !is_new).map(|api| stored_api(visit, api)).unwrap_or_default();
    visit.rests_on(&stored);
    for name in CUSTOM_API_KEYS.into_iter().filter(|_| !visit.is_post) {
        visit.form.fields.set(name, field(&stored, name));
    }
    // A prefix such as "Bearer " ends in a space that matters.
    let fields = &visit.form.fields;
    let given = |name: &&str| {
        Some(((*name).to_owned(), json!(if *name == "prefix" { fields.raw(name) } else { fields.get(name) })))
            .filter(|_| fields.has(name) || stored[name] == "")
    };
    let body: Map<_, _> = CUSTOM_API_KEYS.iter().filter_map(given).collect();
    if let Some(api) = &api
        && let Some(outcome) = api.submit(visit, body.into()).await
    {
        return outcome;
    }
    let effect =
        format!("Any HTTPS API that takes a key. This reaches {} at once.", reach(visit, picks(visit, &profile)));
    let title = api.filter(|_| !is_new).map_or("Add a custom API".to_owned(), |api| format!("Change {}", api.name));
    visit
        .ask(
            Dialog::new(title, &visit.at("/ai"))
                .effect(effect)
                .controls(custom_api_controls(visit, is_new))
                .button("Save"),
        )
        .await
}

/// Without its key.
fn stored_api(visit: &Visit, api: &Key) -> Value {
    let directory = visit.control().directory();
    match directory.teams.get(&*visit.team).and_then(|team| team.stored_key(&api.id)).map(|key| &key.details) {
        Some(KeyDetails::CustomApi(stored)) => json!(stored.with_key(())),
        _ => Value::Null,
    }
}

fn custom_api_controls(visit: &Visit, is_new: bool) -> Markup {
    let form = &visit.form;
    let formats = [("", "Do not count its calls"), ("openai", "As OpenAI's"), ("anthropic", "As Anthropic's")];
    html! {
        @if is_new { (form.field("name", "Name").example("search").text()) }
        (form.field("base_url", "Base URL").example("https://api.example.com/v1").text())
        (form.field("key", "Key").hint(if is_new { "" } else { "Leave it empty to keep the key, unless its address or place changes." }).secret())
        (form.field("usage", "Its replies report usage").select(&formats))
        details open[CUSTOM_API_KEYS[2..7].iter().any(|name| form.fields.has(name))] {
            summary { "Where the key goes, and the space's variables" }
            .stack {
                .row { (form.field("header", "Header").example("Authorization").text()) (form.field("prefix", "Prefix").example("Bearer ").text()) }
                (form.field("query", "Or a query parameter").text())
                .row { (form.field("key_variable", "Key's variable").example("NAME_API_KEY").text()) (form.field("url_variable", "URL's variable").example("NAME_BASE_URL").text()) }
            }
        }
    }
}
