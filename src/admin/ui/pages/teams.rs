//! The pages that are about no one team: choosing one, making one, and reloading the gateway.

use http::Method;
use maud::html;
use serde_json::{Value, json};

use crate::{
    admin::{
        ui::{
            dialog::Dialog,
            layout::heading,
            visit::{Outcome, PAGE_SIZE, Visit, redirect},
            widgets::{Tone, action, badge, count, empty, main_action, output, panel},
        },
        views::{self, Team},
    },
    describe::Report,
};

pub(in crate::admin::ui) async fn home(visit: &mut Visit) -> Outcome {
    match &visit.list::<Team>("/teams?limit=2", "teams").await?.0[..] {
        [only] => Ok(redirect(&format!("/teams/{}", only.name), false)),
        _ => list(visit).await,
    }
}

pub(in crate::admin::ui) async fn list(visit: &mut Visit) -> Outcome {
    let (mut teams, _) = visit.list::<Team>("/teams?limit=10000", "teams").await?;
    let (total, is_operator) = (teams.len() as u64, visit.caller.check_is_operator().is_ok());
    teams.retain(|team| visit.finds(&team.name) && *team.name > *visit.page().after);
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
        (visit.pager(next.as_deref()))
    };
    let actions =
        html! { @if is_operator { (action("/reload", "Reload the config")) (main_action("/teams/+", "New team")) } };
    let content = html! { (heading("Teams", "Each team has its own keys, environments, spaces and people.", actions)) (panel(count(total, "team"), visit.search_box("Search teams"), body)) };
    visit.show("Teams", content).await
}

pub(in crate::admin::ui) async fn create(visit: &mut Visit) -> Outcome {
    visit.caller.check_is_operator()?;
    if let Some(Team { name, .. }) =
        visit.submit(Method::POST, "/teams", json!({"name": visit.form.fields.get("name")})).await
    {
        return visit.done(&format!("Created the team {name}."), &format!("/teams/{name}"));
    }
    let controls = visit
        .form
        .field("name", "Name")
        .hint("Lower-case letters, digits, - and _. A team cannot be renamed or deleted.")
        .text();
    visit.ask(Dialog::new("New team", "/teams").controls(controls).button("Create team")).await
}

pub(in crate::admin::ui) async fn reload(visit: &mut Visit) -> Outcome {
    visit.caller.check_is_operator()?;
    let dialog = Dialog::new("Reload the config", "/teams");
    if let Some(report) = visit.submit::<Report>(Method::POST, "/reload", Value::Null).await {
        return visit.ask(dialog.controls(output("What changed", &report.to_string()))).await;
    }
    let effect = "This gateway reads its config file and secrets again. If the file is rejected, the old config goes on serving.";
    visit.ask(dialog.effect(effect).button("Reload")).await
}
