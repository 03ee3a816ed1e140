//! The panel "What a new space gets".

use maud::{Markup, html};

use super::frame::Current;
use crate::{
    admin::ui::{
        page_request::PageRequest,
        widgets::{self, Tone, budget_words, codes, count, facts, notice, prose, quiet, sentence},
    },
    describe::Summary,
    settings::{Network, Unlisted},
};

pub(super) async fn panel(request: &PageRequest, current: &Current) -> Markup {
    let body = match request.get(&current.at("/summary")).await {
        Ok(summary) => contents(&summary),
        Err(problem) => html! { p { (prose(&sentence(&problem.detail))) } },
    };
    widgets::panel("What a new space gets", quiet(format!("v{}", current.view.version)), html! { .body { (body) } })
}

fn contents(summary: &Summary) -> Markup {
    let Network { allow, enforce, unlisted, own_keys: _, passthrough: _ } = &summary.network;
    let hosts = match allow.as_ref().filter(|_| *enforce) {
        None => "The whole public internet".to_owned(),
        Some(hosts) => {
            let others = if *unlisted == Unlisted::Ask { "need approval" } else { "are refused" };
            format!("Its services and {}; others {others}", count(hosts.len() as u64, "listed host"))
        }
    };
    let budgets = [(summary.budget, "for each space"), (summary.team_budget, "for the team")];
    html! {
        (facts([
            ("AI", codes(&summary.ai)),
            ("Integrations", codes(&summary.integrations)),
            ("Rules for", codes(summary.access.keys())),
            ("Network", html! { (hosts) }),
            ("Own keys", html! { (sentence(&summary.own_keys).trim_end_matches('.')) }),
            ("Budget", html! { @for (budget, whose) in budgets { @if let Some(budget) = budget { p { (budget_words(budget)) " " (whose) } } } }),
            ("Repositories", codes(summary.repositories.iter().map(|checkout| &checkout.name))),
            ("Variables", codes(&summary.variables)),
            ("Secret files", codes(&summary.secret_files)),
            ("Setup script", if summary.setup_script { html! { "Runs once" } } else { quiet("None") }),
            ("Space key", codes(summary.space_key.iter().flatten())),
        ]))
        @for note in &summary.notes { (notice(Tone::Warn, html! { p { (prose(&sentence(note))) } })) }
    }
}
