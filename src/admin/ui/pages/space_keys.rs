//! The API keys that spaces hold for themselves.

use http::Method;
use maud::html;
use serde_json::Value;

use super::space_rows;
use crate::{
    admin::{
        caller::Permission,
        keys::Key,
        ui::{
            dialog::Dialog,
            layout::heading,
            visit::{Outcome, Visit, escape},
            widgets::{action, codes, empty, panel, table},
        },
    },
    store::Among,
};

pub(in crate::admin::ui) async fn list(visit: &mut Visit) -> Outcome {
    let (spaces, next) = space_rows::find(visit, Among::WithKeys(&visit.team)).await?;
    let snapshot = visit.control().live.snapshot();
    let live = spaces
        .iter()
        .filter_map(|space| snapshot.spaces.named(&space.name))
        .filter(|space| *space.version.team == *visit.team);
    let keys: Vec<_> = live.filter_map(|space| Key::of(&space)).collect();
    let rows = html! { @for Key { id, space, scopes } in &keys { tr {
        td { a href=(visit.space_url(space)) { (space) } }
        td { code { (id) } }
        td.main { (codes(scopes)) }
        td.actions { @if visit.may(Permission::Write) { (action(&visit.at(&format!("/keys/{id}/revoke")), "Revoke")) } }
    } } };
    let body = html! {
        @if !keys.is_empty() {
            (table(&["Space", "ID", "Scopes", ""], rows))
        } @else if visit.query.has("q") {
            (empty("No space with a key has that in its name", "Try a shorter part of the name."))
        } @else {
            (empty("No space has a key", html! { "Turn on Space key in " a href=(visit.at("/environments")) { "an environment" } ", and each of its spaces gets one." }))
        }
        (visit.pager(next.as_deref()))
    };
    let about = html! {
        "A space key lets a space call this gateway's API about itself. Vendors' keys are under "
        a href=(visit.at("/ai")) { "AI" } " and " a href=(visit.at("/integrations")) { "Integrations" } "."
    };
    let content = html! {
        (heading("API keys", about, ""))
        (panel("Space keys", visit.search_box("Search spaces"), body))
    };
    visit.show("API keys", content).await
}

pub(in crate::admin::ui) async fn revoke(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Write)?;
    let (id, back) = (visit.parameter("id"), visit.at("/keys"));
    let space = space_rows::of_team(visit, id.split('.').next().unwrap_or_default()).await?.name;
    if visit.did(Method::DELETE, &format!("{back}/{}", escape(&id)), Value::Null).await {
        return visit.done(&format!("Revoked the key of {space}."), &back);
    }
    let effect = "It stops working at once. The space gets a new one when it is rotated, or when Space key is turned off and on.";
    visit.ask(Dialog::new(format!("Revoke the key of {space}"), &back).effect(effect).danger("Revoke key")).await
}
