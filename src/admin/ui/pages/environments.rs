//! The list of environments, and making one.

use maud::html;

use super::environment::marks;
use crate::{
    admin::{
        Problem,
        api::environments::ensure_base,
        caller::Permission,
        requests::NewEnvironment,
        ui::{
            dialog::Dialog,
            layout::heading,
            page_request::{Outcome, PAGE_SIZE, PageRequest},
            widgets::{count, empty, main_action, panel, table},
        },
        views::{self, Environment},
    },
    store::{EnvironmentRow, Owner, Page},
};

/// Those in which the visitor may make a space.
pub(super) async fn usable(request: &PageRequest) -> Result<Vec<EnvironmentRow>, Problem> {
    let rows = all(request).await?;
    let Some(member) = request.caller.plain_member_of(&request.team) else { return Ok(rows) };
    let (mut draft, mut usable) = (request.caller.read().await?, Vec::new());
    for row in rows {
        if draft.is_usable_by(&row, member).await? {
            usable.push(row);
        }
    }
    Ok(usable)
}

/// All of the team's, in order of name.
pub(super) async fn all(request: &PageRequest) -> Result<Vec<EnvironmentRow>, Problem> {
    let team = request.caller.team(&request.team, Permission::Read)?;
    ensure_base(&request.caller, &team).await?;
    Ok(request.caller.read().await?.store.active_environments(&team, Page { after: "", limit: u32::MAX }).await?)
}

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let mut found = all(request).await?;
    let total = found.len() as u64;
    found.retain(|row| request.finds(&row.name) && *row.name > *request.page().after);
    let next = views::cut(&mut found, PAGE_SIZE, |row| row.name.to_string());
    let (mut store, mut rows) = (request.caller.read().await?.store, Vec::new());
    for row in &found {
        let is_safe = store.settings(row, row.version).await?.is_ok_and(|settings| settings.safe_for_third_parties);
        let (spaces, behind) = store.count_spaces_on(&row.id, row.version).await?;
        rows.push(html! { tr {
            td.main { a href=(request.environment_url(&row.name)) { (row.name) } " " (marks(row.is_default, is_safe, row.owner == Owner::Config)) }
            td { "v" (row.version) }
            td { (count(spaces, "space")) @if behind > 0 { span.quiet { ", " (behind) " behind" } } }
        } });
    }
    drop(store);
    let body = html! {
        @if rows.is_empty() {
            (empty("No environment has that in its name", "Try a shorter part of the name."))
        } @else {
            (table(&["Name", "Version", "Spaces"], html! { @for row in rows { (row) } }))
        }
        (request.pager(next.as_deref()))
    };
    let new = html! { @if request.may(Permission::Write) { (main_action(&request.at("/environments/+"), "New environment")) } };
    let content = html! {
        (heading("Environments", "An environment says what its spaces get: keys, rules, hosts and a workspace.", new))
        (panel(count(total, "environment"), request.search_box("Search environments"), body))
    };
    request.show("Environments", content).await
}

pub(in crate::admin::ui) async fn create(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (others, path) = (all(request).await?, request.at("/environments"));
    let (name, copy_from) = (request.form.fields.get("name").to_owned(), request.optional("copy_from"));
    if let Some(Environment { name, .. }) = request.submit(&path, Some(NewEnvironment { name, copy_from })).await {
        return request.done(&format!("Created the environment {name}."), &request.environment_url(&name));
    }
    let copies = others.iter().map(|row| (row.name.to_string(), format!("Copy of {}", row.name)));
    let starts: Vec<_> = [(String::new(), "Empty".to_owned())].into_iter().chain(copies).collect();
    let controls = html! {
        (request.form.field("name", "Name").hint("Lower-case letters, digits, - and _.").example("agents").text())
        (request.form.field("copy_from", "Start from").hint("A copy includes hidden values and secret files.").select(&starts))
    };
    request.ask(Dialog::new("New environment", &path).controls(controls).button("Create environment")).await
}
