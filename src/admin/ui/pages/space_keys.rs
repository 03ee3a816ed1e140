//! The API keys that spaces hold for themselves.

use maud::html;

use super::space_rows;
use crate::{
    admin::{
        caller::Permission,
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PageRequest, escape},
            widgets::{action, codes, empty, panel, table},
        },
        views::ListedKey,
    },
    store::Among,
};

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let (spaces, next) = space_rows::find(request, Among::WithKeys(&request.team)).await?;
    let live = spaces.iter().filter_map(|space| request.live_space(&space.name));
    let keys: Vec<_> = live.filter_map(|space| ListedKey::of(&space)).collect();
    let rows = html! { @for ListedKey { id, space, scopes } in &keys { tr {
        td { a href=(request.space_url(space)) { (space) } }
        td { code { (id) } }
        td.main { (codes(scopes)) }
        td.actions { @if request.may(Permission::Write) { (action(&request.at(&format!("/keys/{id}/revoke")), "Revoke")) } }
    } } };
    let body = html! {
        @if !keys.is_empty() {
            (table(&["Space", "ID", "Scopes", ""], rows))
        } @else if request.query.has("q") {
            (empty("No space with a key has that in its name", "Try a shorter part of the name."))
        } @else {
            (empty("No space has a key", html! { "Turn on Space key in " a href=(request.at("/environments")) { "an environment" } ", and each of its spaces gets one." }))
        }
        (request.pager(next.as_deref()))
    };
    let about = html! {
        "A space key lets a space call this gateway's API about itself. Vendors' keys are under "
        a href=(request.at("/ai")) { "AI" } " and " a href=(request.at("/integrations")) { "Integrations" } "."
    };
    let content = html! {
        (heading("API keys", about, ""))
        (panel("Space keys", request.search_box("Search spaces"), body))
    };
    request.show("API keys", content).await
}

pub(in crate::admin::ui) async fn revoke(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (id, back) = (request.parameter("id"), request.at("/keys"));
    let space = space_rows::of_team(request, id.split('.').next().unwrap_or_default()).await?.name;
    if request.delete(&format!("{back}/{}", escape(&id))).await {
        return request.done(&format!("Revoked the key of {space}."), &back);
    }
    let effect = "It stops working at once. The space gets a new one when it is rotated, or when Space key is turned off and on.";
    request.ask(Dialog::new(format!("Revoke the key of {space}"), &back).effect(effect).danger("Revoke key")).await
}
