//! The team's own options: self-service, its webhook and its budget.

use maud::{Markup, html};

use super::environment::{add_budget, budget_controls, read_budget};
use crate::admin::{
    caller::Permission,
    requests::{Notify, TeamEdit},
    ui::{
        dialog::Dialog,
        layout::heading,
        page_request::{Outcome, PageRequest},
        widgets::{Tone, action, badge, budget_words, quiet},
    },
    views::Team,
};

const SELF_SERVICE: &str =
    "Members may create spaces of their own, and can then read each environment's hidden values and secret files.";

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let team: Team = request.get(&request.at("")).await?;
    let config = request.control().config();
    let declared = config.teams.get(&team.name);
    let switch = |is_on: bool| if is_on { badge(Tone::Good, "on") } else { badge(Tone::Plain, "off") };
    let change = |rest: &str, is_declared: bool, needed: Permission| -> Markup {
        if is_declared {
            quiet("Set in the config file")
        } else if request.may(needed) {
            action(&request.at(&format!("/settings/{rest}")), "Change")
        } else {
            quiet(if needed == Permission::Operate { "The operator sets this" } else { "An owner sets this" })
        }
    };
    let options = [
        (
            "Self-service",
            switch(team.self_service),
            SELF_SERVICE,
            change("self-service", declared.is_some_and(|team| team.self_service.is_some()), Permission::Manage),
        ),
        (
            "Notifications",
            switch(team.notifies),
            "A webhook, such as Slack's, is told of each new approval and budget warning.",
            change("notify", declared.is_some_and(|team| team.notify.is_some()), Permission::Manage),
        ),
        (
            "Team budget",
            badge(Tone::Plain, team.budget.map_or("none".to_owned(), budget_words)),
            "What all of the team's spaces may spend on AI together.",
            change("budget", declared.is_some_and(|team| team.keys.budget.is_some()), Permission::Operate),
        ),
    ];
    let content = html! {
        (heading("Settings", "", ""))
        ul.items.panel { @for (title, state, about, change) in options { li { div { p { strong { (title) } " " (state) } p.quiet { (about) } } (change) } } }
    };
    request.show("Settings", content).await
}

/// Changes one option of the team. `None` if its form is to be shown.
async fn save(request: &mut PageRequest, edit: TeamEdit, notice: &str) -> Option<Outcome> {
    request.submit(&request.at(""), Some(edit)).await?;
    Some(request.done(notice, &request.at("/settings")))
}

pub(in crate::admin::ui) async fn self_service(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Manage)?;
    let is_on = request.form.fields.has("self_service");
    let notice = if is_on { "Self-service is on." } else { "Self-service is off." };
    if let Some(outcome) = save(request, TeamEdit { self_service: Some(is_on), ..TeamEdit::default() }, notice).await {
        return outcome;
    }
    let is_on = if request.is_post { is_on } else { request.caller.has_self_service(&request.team) };
    request.form.fields.tick("self_service", is_on);
    let controls = request.form.field("self_service", "Self-service").hint(SELF_SERVICE).checkbox();
    request.ask(Dialog::new("Self-service", &request.at("/settings")).controls(controls).button("Save")).await
}

pub(in crate::admin::ui) async fn notify(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Manage)?;
    let (notify, notice) = if request.form.fields.has("off") {
        (None, "Notifications are off.")
    } else {
        (request.required("notify.url").map(|url| Notify { url }), "Saved the webhook.")
    };
    if let Some(outcome) = save(request, TeamEdit { notify: Some(notify), ..TeamEdit::default() }, notice).await {
        return outcome;
    }
    let team: Team = request.get(&request.at("")).await?;
    let url = request.form.field("notify.url", "Webhook URL").hint("It is stored encrypted, and is never shown again.");
    let controls = html! {
        @if team.notifies { (request.form.field("off", "Turn notifications off").checkbox()) }
        .if-off { (url.example("https://hooks.slack.com/services/…").secret()) }
    };
    request.ask(Dialog::new("Notifications", &request.at("/settings")).controls(controls).button("Save")).await
}

pub(in crate::admin::ui) async fn budget(request: &mut PageRequest) -> Outcome {
    request.require(Permission::Operate)?;
    let team: Team = request.get(&request.at("")).await?;
    request.rests_on(team.budget);
    if !request.is_post {
        add_budget(&mut request.form.fields, team.budget);
    }
    let budget =
        read_budget(&request.form.fields).map_err(|(name, why)| request.form.fail(name, why)).unwrap_or_default();
    let edit = TeamEdit { budget: Some(budget), ..TeamEdit::default() };
    if let Some(outcome) = save(request, edit, "Saved the team's budget.").await {
        return outcome;
    }
    let effect = "It applies to every space of the team at once. Leave both amounts empty for no budget.";
    let dialog = Dialog::new("Team budget", &request.at("/settings")).effect(effect);
    request.ask(dialog.controls(budget_controls(&request.form)).button("Save")).await
}
