//! The list of spaces, and making one.

use maud::html;

use super::{
    environments,
    space_rows::{self, state},
};
use crate::{
    admin::{
        caller::Permission,
        requests::NewSpace,
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PageRequest},
            widgets::{Tone, badge, empty, main_action, panel, table, when},
        },
        views::Space,
    },
    store::Among,
};

pub(super) fn may_create(request: &PageRequest) -> bool {
    request.may(Permission::Write) || request.caller.has_self_service(&request.team)
}

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let (spaces, next) = space_rows::find(request, Among::Team(&request.team)).await?;
    let rows = html! { @for space in &spaces { tr {
        td.main { a href=(request.space_url(&space.name)) { (space.name) } @if space.declared { " " (badge(Tone::Plain, "config file")) } }
        td { (space.environment) " " span.quiet { "v" (space.version) } }
        td { @if let Some(owner) = &space.owner { (owner) } }
        td { (state(space)) @if let Some(moment) = space.expires_at { span.quiet { ", deleted " (when(moment)) } } }
    } } };
    let new = request.at("/spaces/+");
    let body = html! {
        @if !spaces.is_empty() {
            (table(&["Name", "Environment", "Owner", "State"], rows))
        } @else if request.query.has("q") {
            (empty("No space has that in its name", "Try a shorter part of the name."))
        } @else if may_create(request) {
            (empty("No spaces yet", html! { a href=(new) data-dialog { "Create one" } " for each sandbox or agent that calls through the gateway." }))
        } @else {
            (empty("No spaces yet", "Ask an admin of the team to create one for you."))
        }
        (request.pager(next.as_deref()))
    };
    let content = html! {
        (heading("Spaces", "A space is one sandbox. It holds placeholders, and never a real key.", html! { @if may_create(request) { (main_action(&new, "New space")) } }))
        (panel("All spaces", request.search_box("Search spaces"), body))
    };
    request.show("Spaces", content).await
}

pub(in crate::admin::ui) async fn create(request: &mut PageRequest) -> Outcome {
    if !may_create(request) {
        request.require(Permission::Write)?;
    }
    let (environments, path) = (environments::usable(request).await?, request.at("/spaces"));
    if environments.is_empty() && !request.may(Permission::Write) {
        let why = "no environment is open to you. An admin can add you to one's usable_by";
        return Err(crate::admin::Problem::new(http::StatusCode::FORBIDDEN, why));
    }
    let environment = request.optional("environment");
    let (owner, expires_in) = (request.optional("owner"), request.optional("expires_in"));
    let space =
        request.required("name").map(|name| NewSpace { environment, owner, expires_in, ..NewSpace::named(name) });
    if let Some(Space { name, environment, version, .. }) = request.submit(&path, space).await {
        return request
            .done(&format!("Created the space {name} on {environment} v{version}."), &request.space_url(&name));
    }
    if let Some(default) =
        environments.iter().find(|row| row.is_default).filter(|_| !request.form.fields.has("environment"))
    {
        request.form.fields.set("environment", &*default.name);
    }
    let environments: Vec<_> = environments.iter().map(|row| (&*row.name, &*row.name)).collect();
    let me = if request.caller.member_name().is_some() { "You" } else { "Nobody" };
    let team = request.team_entry();
    let members = team.iter().flat_map(|team| team.members.keys());
    let owners: Vec<_> = [("", me)].into_iter().chain(members.map(|name| (&**name, &**name))).collect();
    let form = &request.form;
    let controls = html! {
        (form.field("name", "Name").hint("Lower-case letters, digits, - and _.").example("alice").text())
        (form.field("environment", "Environment").hint("It gets that environment's current version.").select(&environments))
        @if request.may(Permission::Write) && owners.len() > 1 {
            (form.field("owner", "Owner").hint("The space is paused if its owner leaves the team.").select(&owners))
        }
        (form.field("expires_in", "Delete after").hint("Such as 8h or 30d. Leave it empty to keep the space.").text())
    };
    request.ask(Dialog::new("New space", &path).controls(controls).button("Create space")).await
}
