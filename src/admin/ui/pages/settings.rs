//! The team's own options: self-service, its webhook and its budget.

use http::Method;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::environment::{add_budget, budget_controls, budget_json};
use crate::admin::{
    caller::Permission,
    ui::{
        dialog::Dialog,
        layout::heading,
        visit::{Outcome, Visit},
        widgets::{Tone, action, badge, budget_words, quiet},
    },
    views::Team,
};

const SELF_SERVICE: &str =
    "Members may create spaces of their own, and can then read each environment's hidden values and secret files.";

pub(in crate::admin::ui) async fn page(visit: &mut Visit) -> Outcome {
    let team: Team = visit.get(&visit.at("")).await?;
    let config = visit.control().config();
    let declared = config.teams.get(&team.name);
    let switch = |is_on: bool| if is_on { badge(Tone::Good, "on") } else { badge(Tone::Plain, "off") };
    let change = |rest: &str, is_declared: bool, needed: Permission| -> Markup {
        if is_declared {
            quiet("Set in the config file")
        } else if visit.may(needed) {
            action(&visit.at(&format!("/settings/{rest}")), "Change")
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
    visit.show("Settings", content).await
}

/// Changes one option of the team. `None` if its form is to be shown.
async fn save(visit: &mut Visit, body: Value, notice: &str) -> Option<Outcome> {
    visit.did(Method::PATCH, &visit.at(""), body).await.then(|| visit.done(notice, &visit.at("/settings")))
}

pub(in crate::admin::ui) async fn self_service(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Manage)?;
    let is_on = visit.form.fields.has("self_service");
    if let Some(outcome) =
        save(visit, json!({"self_service": is_on}), if is_on { "Self-service is on." } else { "Self-service is off." })
            .await
    {
        return outcome;
    }
    let is_on = if visit.is_post { is_on } else { visit.caller.has_self_service(&visit.team) };
    visit.form.fields.tick("self_service", is_on);
    let controls = visit.form.field("self_service", "Self-service").hint(SELF_SERVICE).checkbox();
    visit.ask(Dialog::new("Self-service", &visit.at("/settings")).controls(controls).button("Save")).await
}

pub(in crate::admin::ui) async fn notify(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Manage)?;
    let (body, notice) = if visit.form.fields.has("off") {
        (Value::Null, "Notifications are off.")
    } else {
        (json!({"url": visit.form.fields.get("notify.url")}), "Saved the webhook.")
    };
    if let Some(outcome) = save(visit, json!({"notify": body}), notice).await {
        return outcome;
    }
    let team: Team = visit.get(&visit.at("")).await?;
    let url = visit.form.field("notify.url", "Webhook URL").hint("It is stored encrypted, and is never shown again.");
    let controls = html! {
        @if team.notifies { (visit.form.field("off", "Turn notifications off").checkbox()) }
        .if-off { (url.example("https://hooks.slack.com/services/…").secret()) }
    };
    visit.ask(Dialog::new("Notifications", &visit.at("/settings")).controls(controls).button("Save")).await
}

pub(in crate::admin::ui) async fn budget(visit: &mut Visit) -> Outcome {
    visit.require(Permission::Operate)?;
    let team: Team = visit.get(&visit.at("")).await?;
    visit.rests_on(&json!(team.budget));
    if !visit.is_post {
        add_budget(&mut visit.form.fields, &json!(team.budget));
    }
    let budget = budget_json(&visit.form.fields).map_err(|(name, why)| visit.form.fail(name, why)).unwrap_or_default();
    if let Some(outcome) = save(visit, json!({"budget": budget}), "Saved the team's budget.").await {
        return outcome;
    }
    let effect = "It applies to every space of the team at once. Leave both amounts empty for no budget.";
    visit
        .ask(
            Dialog::new("Team budget", &visit.at("/settings"))
                .effect(effect)
                .controls(budget_controls(&visit.form))
                .button("Save"),
        )
        .await
}
