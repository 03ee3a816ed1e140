//! The spaces on an environment: upgrading them, and moving others here.

use maud::html;

use super::{changes, frame::Current};
use crate::{
    admin::{
        caller::Permission,
        requests::{DryRun, Move, Upgrade},
        ui::{
            dialog::Dialog,
            page_request::{Outcome, PageRequest, escape},
            pages::space_rows::{self, state},
            widgets::{Tone, action, badge, count, empty, panel, sentence, some_spaces, table},
        },
        views::{UpgradePreview, Upgraded},
    },
    model::given_for,
    store::Among,
};

pub(in crate::admin::ui) async fn list(request: &mut PageRequest) -> Outcome {
    let (current, may_write) = (Current::read(request).await?, request.may(Permission::Write));
    let (spaces, next) = space_rows::find(request, Among::Environment(&current.view.id)).await?;
    let rows = html! { @for space in &spaces { tr {
        td { a href=(request.space_url(&space.name)) { (space.name) } }
        td { "v" (space.version) " " @if space.pinned { (badge(Tone::Plain, "pinned by the config file")) } @else if space.version < current.view.version { (badge(Tone::Warn, "behind")) } }
        td { (state(space)) }
        td.actions { @if may_write && !space.pinned && space.version < current.view.version {
            (action(&current.at(&format!("/upgrade?space={}", space.name)), "Upgrade"))
        } }
    } } };
    let actions = html! {
        (request.search_box("Search spaces"))
        @if may_write {
            (action(&current.at("/move-here"), "Move a space here…"))
            @if current.behind > 0 { (action(&current.at("/upgrade"), "Upgrade all")) }
        }
    };
    let body = html! {
        @if !spaces.is_empty() {
            (table(&["Space", "Version", "State", ""], rows))
        } @else if request.query.has("q") {
            (empty("No space has that in its name", "Try a shorter part of the name."))
        } @else {
            (empty("No space runs this environment", html! {
                @if may_write {
                    a href=(request.at(&format!("/spaces/+?environment={}", current.view.name))) data-dialog { "Create a space" } " on it, or move one here."
                } @else { "An admin can create one on it, or move one here." }
            }))
        }
        (request.pager(next.as_deref()))
    };
    current.show(request, "Spaces", panel(count(current.spaces, "space"), actions, body)).await
}

pub(in crate::admin::ui) async fn upgrade(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let (current, name) = (Current::read(request).await?, request.query.filled("space").map(str::to_owned));
    let (back, spaces) = (current.at("/spaces"), given_for("space", name.clone().map(|name| vec![name]))?);
    let upgrade = Upgrade { spaces, from: None };
    let UpgradePreview { to, moves } = match request.send(&current.at("/upgrade/preview"), DryRun(&upgrade)).await {
        Err(problem) if problem.status < 500 => {
            return request.ask(Dialog::new("Nothing to upgrade", &back).effect(sentence(problem.message()))).await;
        }
        found => found?,
    };
    let (tag, from) = current.state_of(&moves);
    request.rests_on((tag, &from));
    if let Some(Upgraded { upgraded }) =
        current.submit(request, "/upgrade", Upgrade { from: Some(from), ..upgrade }).await
    {
        return request.done(&format!("Upgraded {} to v{to}.", some_spaces(upgraded.len() as u64, &upgraded)), &back);
    }
    if moves.is_empty() {
        return request
            .ask(Dialog::new("Nothing to upgrade", &back).effect(format!("No space can move to v{to} now.")))
            .await;
    }
    let button = if name.is_some() { "Upgrade" } else { "Upgrade all" };
    let which = name.unwrap_or_else(|| count(moves.iter().map(|moved| moved.spaces).sum(), "space"));
    let effect = "What is marked live applies at once, and streams that lose their access end. Open shells keep their old variables.";
    let dialog = Dialog::new(format!("Upgrade {which} to v{to}"), &back).effect(effect);
    request.ask(dialog.controls(changes::by_version(&current.url, &moves)).button(button)).await
}

pub(in crate::admin::ui) async fn move_here(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Write)?;
    let current = Current::read(request).await?;
    let (view, back, name) = (&current.view, current.at("/spaces"), request.form.fields.get("space").to_lowercase());
    request.rests_on(&current.tag);
    if request.is_post {
        let (path, body) = (
            format!("/spaces/{}/environment", escape(&name)),
            Move { environment: view.id.clone(), version: Some(view.version) },
        );
        match space_rows::of_team(request, &name).await {
            Err(problem) => request.form.fail("space", problem.detail),
            Ok(_) if request.submit(&path, Some(body)).await.is_some() => {
                return request.done(&format!("Moved {name} to {} v{}.", view.name, view.version), &back);
            }
            Ok(_) => {}
        }
    }
    let effect = format!(
        "The space gets the keys, rules and variables of {} v{} at once. Its repositories and setup script run only if it has never been set up.",
        view.name, view.version
    );
    let (others, _) = space_rows::find(request, Among::MovableTo(&view.id)).await?;
    if others.is_empty() {
        let new = request.at(&format!("/spaces/+?environment={}", view.name));
        let why = html! { "Every space of the team is here already, or the config file declares it. You can " a href=(new) { "create one" } "." };
        return request.ask(Dialog::new("No space can be moved here", &back).effect(why)).await;
    }
    let names: Vec<_> = others.iter().map(|space| &*space.name).collect();
    let controls = request.form.field("space", "Space").suggesting(&names);
    request.ask(Dialog::new("Move a space here", &back).effect(effect).controls(controls).button("Move")).await
}
