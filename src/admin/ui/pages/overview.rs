//! A team's first page: what needs a person now, and then traffic and spending.

use std::collections::BTreeSet;

use maud::{Markup, html};
use serde_json::Value;

use super::{lines, spaces::may_create, usage};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        history::Lines,
        key_views::{Connection, Integrations, Profiles},
        ui::{
            charts::{self, Bar, Spent, budget_meter},
            layout::{heading, live, pause_button},
            page_request::{Outcome, PageRequest},
            widgets::{Tone, badge, code, count, empty, number, panel, quiet},
        },
        views::{Approval, Approvals},
    },
    describe::field,
    model::Moment,
    store::{Page, Search},
};

const MOST_OF_A_KIND: u32 = 5;
const HOUR: i64 = 3_600_000;
const NEARLY_SPENT: f64 = 0.8;

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let (spending, hours) = tokio::join!(usage::this_month(request), traffic(request));
    let spending = spending?;
    let refusals = request.get::<Lines>(&request.at("/history?decision=refused&since=24h&limit=5")).await;
    let (steps, needs) = (first_steps(request).await?, needs(request).await?);
    let link = |rest: &str, label: &str| html! { a href=(request.at(rest)) { (label) } };
    let parts = html! { .stack {
        @if let Some(steps) = &steps { (panel("Get to a first request", "", steps)) }
        @if steps.is_none() || !needs.is_empty() {
            (panel("Needs you", "", html! {
                @if needs.is_empty() { p.body.quiet { "Nothing does. Approvals, failed set-ups, rejected keys and budgets that run low appear here." } }
                ul.items { @for need in needs { (need) } }
            }))
        }
        @if refusals.as_ref().is_ok_and(|found| !found.lines.is_empty()) {
            (panel("Latest refusals", link("/activity?decision=refused", "All refusals"), lines::or_problem(request, &refusals, html! {})))
        }
        .halves {
            (panel("Traffic in 24 hours", link("/activity", "Activity"), hours))
            (panel("AI spending this month", link("/usage", "Usage"), html! {
                @if spending.rows.is_empty() { (empty("No AI calls this month", "They are counted once a space uses an AI key.")) }
                @else { .body { (usage::totals(request, &spending)) (usage::chart(&spending)) } }
            }))
        }
    } };
    request.show("Overview", html! { (heading("Overview", "", pause_button())) (live("overview", parts)) }).await
}

/// `None` once a request has got through.
async fn first_steps(request: &PageRequest) -> Result<Option<Markup>, Problem> {
    let has_key = request.team_entry().is_some_and(|team| team.keys.all().next().is_some());
    let space =
        request.caller.read().await?.store.spaces_of_team(&request.team, Page { after: "", limit: 1 }).await?.pop();
    for decision in ["injected", "passed", "tunnelled"] {
        let found = request.get::<Lines>(&request.at(&format!("/history?decision={decision}&limit=100"))).await;
        // A key that its vendor turns down has not got anyone anywhere yet.
        let has_worked = |line: &Value| !matches!(line["status"].as_u64(), Some(401 | 403));
        if found.is_ok_and(|found| found.next.is_some() || lines::parse(&found).iter().any(has_worked))
            && (decision == "injected" || has_key)
        {
            return Ok(None);
        }
    }
    let link = |url: &str, label: &str, is_shown: bool| html! { @if is_shown { a.button href=(url) { (label) } } };
    let may_write = request.may(Permission::Write);
    let to_keys = html! {
        .actions { (link(&request.at("/ai"), "AI", may_write)) (link(&request.at("/integrations"), "Integrations", may_write)) }
    };
    let to_new_space = link(&request.at("/spaces/+"), "New space", may_create(request));
    let to_space =
        html! { @if let Some(space) = &space { (link(&request.space_url(&space.name), "Open the space", true)) } };
    let steps = [
        (has_key, "Connect a key", "The gateway keeps it, and spaces get a placeholder.", to_keys),
        (
            space.is_some(),
            "Create a space",
            "One for each sandbox. It starts on the default environment.",
            to_new_space,
        ),
        (false, "Send a request from it", "Its page has the command that connects it.", to_space),
    ];
    Ok(Some(html! { ol.items { @for (index, (is_done, title, about, way)) in steps.into_iter().enumerate() { li {
        span.step.good[is_done] { @if is_done { "✓" span.unseen { " Done:" } } @else { (index + 1) } }
        div { strong { (title) } p.quiet { (about) } }
        @if !is_done { (way) }
    } } } }))
}

async fn needs(request: &PageRequest) -> Result<Vec<Markup>, Problem> {
    let need = |tone, kind: &str, words: Markup, url: &str, label: &str| {
        html! {
            li { div { (badge(tone, kind)) " " (words) } a.button href=(url) { (label) } }
        }
    };
    let mut needs = Vec::new();
    let Approvals { approvals, next: _ } =
        request.get(&request.at(&format!("/approvals?limit={MOST_OF_A_KIND}"))).await?;
    for Approval { id, space, operation, .. } in approvals {
        let words = html! { (space) " asks to " (code(&operation)) };
        let label = if request.may(Permission::Write) { "Review" } else { "Open" };
        needs.push(need(Tone::Warn, "approval", words, &request.at(&format!("/approvals/{id}")), label));
    }
    let failed = request.caller.read().await?.store.failed_setups(&request.team, MOST_OF_A_KIND).await?;
    for space in failed {
        let words = html! { "The set-up of " (space) " failed" };
        needs.push(need(Tone::Bad, "set-up", words, &format!("{}#setup", request.space_url(&space)), "Open"));
    }
    let Integrations { integrations } = request.get(&request.at("/integrations")).await?;
    let Profiles { profiles } = request.get(&request.at("/ai-profiles")).await?;
    let ai =
        profiles.iter().flat_map(|profile| profile.keys.iter().chain(&profile.custom_apis)).map(|key| (key, "/ai"));
    for (Connection { name, .. }, page) in
        integrations.iter().map(|key| (key, "/integrations")).chain(ai).filter(|(key, _)| key.rejected_since.is_some())
    {
        needs.push(need(Tone::Bad, "key", html! { (name) " rejects the team's key" }, &request.at(page), "Open"));
    }
    if let Some(budget) = Spent::by_team(request.control(), &request.team).filter(|spent| spent.share() >= NEARLY_SPENT)
    {
        let words = html! { "The team's AI budget" (how_spent(budget)) };
        needs.push(need(Tone::Warn, "budget", words, &request.at("/usage"), "Open"));
    }
    // Each space that has reached 80% has a line in history, and the ledger says whether that still holds.
    // A budget that is lowered, or that a fork has spent, shows only in what it refuses.
    let mut warned = BTreeSet::new();
    for filter in ["event=budget.warning", "event=budget.exhausted", "reason=budget_exceeded"] {
        let found = request.get::<Lines>(&request.at(&format!("/history?{filter}&limit=200"))).await;
        warned.extend(found.iter().flat_map(lines::parse).map(|line| field(&line, "space")));
    }
    let spaces = warned.iter().filter_map(|name| request.live_space(name));
    let budgets =
        spaces.filter_map(|space| Some((space.identity.name.clone(), Spent::by_space(request.control(), &space)?)));
    for (name, budget) in budgets.filter(|(_, budget)| budget.share() >= NEARLY_SPENT).take(MOST_OF_A_KIND as usize) {
        let words = html! { "The AI budget of " (name) (how_spent(budget)) };
        needs.push(need(Tone::Warn, "budget", words, &request.space_url(&name), "Open"));
    }
    Ok(needs)
}

fn how_spent(budget: Spent) -> Markup {
    html! { (if budget.share() < 1.0 { " is running out" } else { " is spent" }) (budget_meter(budget)) }
}

async fn traffic(request: &PageRequest) -> Markup {
    let end = (Moment::now().0 / HOUR + 1) * HOUR;
    let times: Vec<_> = (0..=24).rev().map(|hours| Moment(end - hours * HOUR)).collect();
    let mut hours = [[0; 2]; 24];
    for decision in ["injected", "passed", "tunnelled", "refused"] {
        let filters = vec![("decision", decision.to_owned())];
        let search = Search {
            team: &request.team,
            filters,
            request_id: None,
            since: times[0],
            until: None,
            after: None,
            limit: 0,
        };
        let Ok(counts) = request.control().history.counts(&search, &times).await else {
            return empty("History cannot be read", "Activity says why.");
        };
        for (hour, requests) in hours.iter_mut().zip(counts) {
            hour[usize::from(decision == "refused")] += requests;
        }
    }
    let [allowed, refused] = [0, 1].map(|part| hours.iter().map(|hour| hour[part]).sum::<u64>());
    if allowed + refused == 0 {
        return empty("No requests in 24 hours", "They are counted once a space is connected.");
    }
    let bar = |(time, [allowed, refused]): (&Moment, [u64; 2])| Bar {
        label: format!("{} UTC", &time.to_string()[11..16]),
        parts: [allowed as f64, refused as f64],
        words: format!("{} allowed, {} refused", count(allowed, "request"), number(refused)),
    };
    html! { .body {
        .figures { p { strong { (number(allowed)) } (quiet("allowed")) } p { strong.removed[refused > 0] { (number(refused)) } (quiet("refused")) } }
        (charts::bars("Requests by hour", &times.iter().zip(hours).map(bar).collect::<Vec<_>>(), None, |requests| number(requests as u64)))
    } }
}
