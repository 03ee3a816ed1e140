//! What the pages for AI keys and for integrations share: a key's row, and the dialogs that connect and remove it.

use maud::{Markup, html};
use serde_json::{Map, Value, json};

use crate::{
    admin::{
        caller::Permission,
        key_views::{Connected, Connection},
        requests::{NewKey, Request},
        ui::{
            controls::Form,
            dialog::Dialog,
            page_request::{Outcome, PageRequest},
            widgets::{Tone, action, badge, quiet, some_spaces, when},
        },
    },
    policy::KeyId,
    snapshot::Space,
};

pub(super) const HEADINGS: [&str; 5] = ["Name", "State", "Key", "Last used", ""];

#[derive(Clone, Copy)]
enum Kind {
    Secret,
    SecretLines,
    Text,
    Number,
    Numbers,
    Words,
}

/// A key of the API's entry, its label, and how it is typed.
type Part = (&'static str, &'static str, Kind);

const PLAIN: &[Part] = &[("key", "Key", Kind::Secret)];
const AWS: &[Part] = &[
    ("access_key_id", "Access key ID", Kind::Secret),
    ("secret_access_key", "Secret access key", Kind::Secret),
    ("session_token", "Session token (optional)", Kind::Secret),
    ("region", "Default region (optional)", Kind::Text),
];
const GITHUB_APP: &[Part] = &[
    ("app_id", "App ID", Kind::Number),
    ("installation_id", "Installation IDs (if the App has several)", Kind::Numbers),
    ("private_key", "Private key", Kind::SecretLines),
];
const GOOGLE: &[Part] = &[
    ("client_id", "Client ID", Kind::Text),
    ("client_secret", "Client secret", Kind::Secret),
    ("refresh_token", "Refresh token", Kind::Secret),
];
const OAUTH: &[Part] = &[
    ("token_url", "Token URL", Kind::Text),
    ("client_id", "Client ID", Kind::Text),
    ("client_secret", "Client secret", Kind::Secret),
    ("scopes", "Scopes (optional)", Kind::Words),
    ("refresh_token", "Refresh token (optional)", Kind::Secret),
];

/// The usual parts of a service's key, and the name and parts of the other kind that it may take.
fn parts_of(name: &str, is_built_in: bool) -> (&'static [Part], &'static str, &'static [Part]) {
    match name {
        _ if !is_built_in => (PLAIN, "Use OAuth 2 instead", OAUTH),
        "aws" => (AWS, "", &[]),
        "github" => (PLAIN, "Use a GitHub App instead", GITHUB_APP),
        "gmail" => (GOOGLE, "Use an access token instead", PLAIN),
        _ => (PLAIN, "", &[]),
    }
}

/// One of a team's keys, whether it is connected or not.
pub(super) struct KeyForm {
    pub(super) name: String,
    pub(super) id: KeyId,
    /// Its path in the API.
    pub(super) route: String,
    /// The page that lists it.
    pub(super) back: String,
}

/// `url` is the page that connects it.
pub(super) fn row(request: &PageRequest, name: &str, key: Option<&Connection>, url: &str) -> Markup {
    let key = key.filter(|key| key.connected);
    let is_declared = key.is_some_and(|key| key.source.as_deref() == Some("config"));
    html! { tr {
        td { strong { (name) } @if let Some(address) = key.and_then(|key| key.base_url.as_ref()) { p.hint { (address) } } }
        td { @match key.map(|key| key.rejected_since) {
            None => (quiet("Not connected")),
            Some(None) => (badge(Tone::Good, "connected")),
            Some(Some(since)) => (badge(Tone::Bad, html! { "rejected since " (when(since)) })),
        } }
        td { @if let Some(key) = key {
            code { "••••" (key.last_four.as_deref().unwrap_or_default()) }
            @if let Some((who, moment)) = key.updated_by.as_ref().zip(key.updated_at) { span.quiet { " by " (who) ", " (when(moment)) } }
        } }
        td.quiet { @if let Some(key) = key { @if let Some(moment) = key.last_used_at { "used " (when(moment)) } @else { "not used yet" } } }
        td.actions {
            @if is_declared { (quiet("Set in the config file")) }
            @else if request.may(Permission::Write) && key.is_some() { (action(url, "Replace")) (action(&format!("{url}/remove"), "Remove")) }
            @else if request.may(Permission::Write) { (action(url, "Connect")) }
        }
    } }
}

/// The team's spaces that a change reaches, in words.
pub(super) fn reach(request: &PageRequest, is_reached: impl Fn(&Space) -> bool) -> String {
    let snapshot = request.control().live.snapshot();
    let mut names = snapshot.spaces.names_where(|space| *space.version.team == *request.team && is_reached(space));
    if names.len() > 5 {
        names.select_nth_unstable(5);
    }
    let total = names.len();
    names.truncate(5);
    names.sort_unstable();
    some_spaces(total as u64, &names)
}

impl KeyForm {
    pub(super) fn is_connected(&self, request: &PageRequest) -> bool {
        request.team_entry().is_some_and(|team| team.keys.all().any(|key| key.id == self.id))
    }

    pub(super) fn rest_on_stored_key(&self, request: &mut PageRequest) {
        request.rests_on(request.team_entry().and_then(|team| Some(team.stored_key(&self.id)?.updated_at)));
    }

    fn is_used_by(&self, space: &Space) -> bool {
        space.version.grant.granted().iter().any(|key| key.id == self.id)
    }

    /// `would_get` says whether a space gets the key once it is connected.
    pub(super) fn dialog(&self, request: &PageRequest, would_get: impl Fn(&Space) -> bool) -> Dialog {
        let (verb, effect) = if self.is_connected(request) {
            let users = reach(request, |space| self.is_used_by(space));
            ("Replace", format!("The old key is dropped. This reaches {users} at once."))
        } else {
            ("Connect", format!("This reaches {} at once.", reach(request, would_get)))
        };
        let effect = format!("{effect} The key is stored encrypted, and is never shown again, here or in a space.");
        Dialog::new(format!("{verb} {}", self.name), &self.back).effect(effect).button(verb)
    }

    pub(super) async fn submit(
        &self,
        request: &mut PageRequest,
        body: impl Request<Reply = Connected>,
    ) -> Option<Outcome> {
        let Connected { spaces, space_count, .. } = request.submit(&self.route, Some(body)).await?;
        let reached = some_spaces(space_count as u64, &spaces);
        Some(request.done(&format!("Saved the key for {}. It reaches {reached}.", self.name), &self.back))
    }

    pub(super) async fn connect(
        &self,
        request: &mut PageRequest,
        is_built_in: bool,
        would_get: impl Fn(&Space) -> bool,
    ) -> Outcome {
        request.require(Permission::Write)?;
        self.rest_on_stored_key(request);
        let (usual, other_kind, other) = parts_of(&self.name, is_built_in);
        let entry = entry(&request.form, usual.iter().chain(other));
        if request.is_post && entry.is_empty() {
            request.form.fail(usual[0].0, "this is needed");
        }
        if let Some(outcome) = self.submit(request, NewKey(entry)).await {
            return outcome;
        }
        let form = &request.form;
        let controls = html! {
            @for part in usual { (control(form, part)) }
            @if !other.is_empty() {
                details open[other.iter().any(|(name, ..)| form.fields.has(name))] { summary { (other_kind) } .stack { @for part in other { (control(form, part)) } } }
            }
        };
        request.ask(self.dialog(request, would_get).controls(controls)).await
    }

    pub(super) async fn remove(&self, request: &mut PageRequest) -> Outcome {
        request.require(Permission::Write)?;
        self.rest_on_stored_key(request);
        if request.delete(&self.route).await {
            return request.done(&format!("Removed the key for {}.", self.name), &self.back);
        }
        let users = reach(request, |space| self.is_used_by(space));
        let effect = format!(
            "This takes it from {users} at once, and ends their streams. It cannot be undone, and does not revoke the key at its vendor."
        );
        request.ask(Dialog::new(format!("Remove {}", self.name), &self.back).effect(effect).danger("Remove key")).await
    }
}

fn entry<'a>(form: &Form, parts: impl Iterator<Item = &'a Part>) -> Map<String, Value> {
    let mut entry = Map::new();
    for (name, _, kind) in parts {
        let Some(text) = form.fields.filled(name) else { continue };
        let value = match kind {
            // What is no number goes as it is, and the API says what it expects.
            Kind::Number => number(text),
            Kind::Numbers => form.fields.items(name).map(number).collect(),
            Kind::Words => form.fields.items(name).collect(),
            Kind::Secret | Kind::SecretLines | Kind::Text => json!(text),
        };
        entry.insert((*name).to_owned(), value);
    }
    entry
}

fn control(form: &Form, (name, label, kind): &Part) -> Markup {
    let field = form.field(name, label);
    match kind {
        Kind::Secret => field.secret(),
        Kind::SecretLines => field.secret_lines(4),
        Kind::Text | Kind::Number | Kind::Numbers | Kind::Words => field.text(),
    }
}

/// Anything else stays text, so that the API says what is wrong with it.
fn number(text: &str) -> Value {
    text.parse::<u64>().map_or(json!(text), Value::from)
}
