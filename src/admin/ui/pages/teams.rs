//! The pages that are about no one team: choosing one, making one, and reloading the gateway.

use http::Method;
use maud::html;

use crate::{
    admin::{
        requests::NewTeam,
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PAGE_SIZE, PageRequest, redirect},
            widgets::{Tone, action, badge, count, empty, main_action, output, panel},
        },
        views::{self, Team, Teams},
    },
    describe::Report,
};

pub(in crate::admin::ui) async fn home(request: &mut PageRequest) -> Outcome {
    match &request.get::<Teams>("/teams?limit=2").await?.teams[..] {
        [only] => Ok(redirect(&format!("/teams/{}", only.name), false)),
        _ => list(request).await,
    }
}

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let Teams { mut teams, .. } = request.get("/teams?limit=10000").await?;
    let (total, is_operator) = (teams.len() as u64, request.caller.check_is_operator().is_ok());
    teams.retain(|team| request.finds(&team.name) && *team.name > *request.page().after);
    let next = views::cut(&mut teams, PAGE_SIZE, |team| team.name.to_string());
    let body = html! {
        @if total == 0 {
            (empty("No teams yet", html! { a href="/teams/+" data-dialog { "Create a team" } " to hold keys, environments and spaces." }))
        } @else if teams.is_empty() {
            (empty("No team has that in its name", "Try a shorter part of the name."))
        }
        ul.items { @for team in &teams { li {
            div { a href={ "/teams/" (team.name) } { (team.name) } }
            @if team.declared { (badge(Tone::Plain, "config file")) }
        } } }
        (request.pager(next.as_deref()))
    };
    let actions =
        html! { @if is_operator { (action("/reload", "Reload the config")) (main_action("/teams/+", "New team")) } };
    let content = html! { (heading("Teams", "Each team has its own keys, environments, spaces and people.", actions)) (panel(count(total, "team"), request.search_box("Search teams"), body)) };
    request.show("Teams", content).await
}

pub(in crate::admin::ui) async fn create(request: &mut PageRequest) -> Outcome {
    request.caller.check_is_operator()?;
    let team = request.required("name").map(|name| NewTeam { name });
    if let Some(Team { name, .. }) = request.submit("/teams", team).await {
        return request.done(&format!("Created the team {name}."), &format!("/teams/{name}"));
    }
    let hint = "Lower-case letters, digits, - and _. A team cannot be renamed or deleted.";
    let controls = request.form.field("name", "Name").hint(hint).text();
    request.ask(Dialog::new("New team", "/teams").controls(controls).button("Create team")).await
}

pub(in crate::admin::ui) async fn reload(request: &mut PageRequest) -> Outcome {
    request.caller.check_is_operator()?;
    let dialog = Dialog::new("Reload the config", "/teams");
    if let Some(report) = request.confirm::<Report>(Method::POST, "/reload").await {
        return request.ask(dialog.controls(output("What changed", &report.to_string()))).await;
    }
    let effect = "This gateway reads its config file and secrets again. If the file is rejected, the old config goes on serving.";
    request.ask(dialog.effect(effect).button("Reload")).await
}
