//! What AI calls have cost, by day, space and model.

use http::StatusCode;
use maud::{Markup, html};
use time::Date;

use crate::{
    admin::{
        Problem,
        ui::{
            charts::{self, Bar, Spent, budget_meter},
            fields::Fields,
            layout::heading,
            page_request::{Outcome, PageRequest},
            widgets::{Tone, code, codes, cost, count, empty, notice, number, panel, quiet},
        },
        usage::{UsageReport, UsageRow},
    },
    model::Dollars,
    settings::Per,
    usage::{Period, today},
};

const MOST_ROWS: usize = 25;
/// A longer range has only its table.
const MOST_BARS: usize = 370;

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let query =
        Fields(["from", "to", "space"].map(|name| (name.to_owned(), request.query.get(name).to_owned())).into());
    let path = |by: &str| request.at(&format!("/usage?by={by}&{}", query.encode()));
    let paths = [
        path("day"),
        path(&format!("space&limit={MOST_ROWS}")),
        path(&format!("model&limit={MOST_ROWS}")),
        path(&format!("environment&limit={MOST_ROWS}")),
    ];
    let report =
        match futures_util::future::try_join_all(paths.iter().map(|path| request.get::<UsageReport>(path))).await {
            Ok(reports) => {
                request.form.fields.set("from", &*reports[0].from);
                request.form.fields.set("to", &*reports[0].to);
                report(request, &reports)
            }
            Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
                request.form.fail_with(&problem);
                html! {}
            }
            Err(problem) => return Err(problem),
        };
    let last_month =
        today().replace_day(1).ok().and_then(Date::previous_day).map(|day| day.to_string()).unwrap_or_default();
    let month = |to: &str| request.url_with(&query.with("from", "").with("to", to));
    let form = &request.form;
    let content = html! {
        (heading("Usage", "What AI calls have cost. Days are in UTC.", html! { a.button href=(month("")) { "This month" } a.button href=(month(&last_month)) { "Last month" } }))
        form.filters method="get" role="search" {
            (form.field("from", "From").date())
            (form.field("to", "To").date())
            (form.field("space", "Space").example("All spaces").text())
            .actions { button { "Show" } }
        }
        (report)
    };
    request.show("Usage", content).await
}

fn report(request: &PageRequest, reports: &[UsageReport]) -> Markup {
    let [days, spaces, models, environments] = reports else { return html! {} };
    if days.rows.is_empty() {
        let next = html! { "Calls are counted once a space uses a key from " a href=(request.at("/ai")) { "an AI profile" } "." };
        return html! { .panel { (empty("No AI calls in these days", next)) } };
    }
    let space = |name: &str| {
        let live = request.live_space(name);
        let spent =
            live.as_ref().filter(|_| includes_today(days)).and_then(|space| Spent::by_space(request.control(), space));
        html! {
            a href=(request.url_with(&request.query.with("space", name))) { (name) }
            @if live.is_some() { " " a.quiet href=(request.space_url(name)) aria-label={ "Open the space " (name) } { "open" } }
            @if let Some((space, spent)) = live.as_ref().zip(spent) {
                a href={ (request.environment_url(&space.version.environment())) "#section-ai" } { (budget_meter(spent)) }
            }
        }
    };
    let top = |title: &str, report: &UsageReport| {
        if report.rows.len() == MOST_ROWS {
            quiet(format!("The {MOST_ROWS} costliest {title}"))
        } else {
            html! {}
        }
    };
    html! {
        @if !days.unpriced_models.is_empty() {
            (notice(Tone::Warn, html! { p {
                "These models have no price. Under a budget in dollars their calls were charged an estimate, "
                "and otherwise they are missing from the costs: "
                (codes(days.unpriced_models.iter().take(20)))
            } }))
        }
        (panel("By day", "", html! {
            .body { (totals(request, days)) (chart(days)) }
            details { summary { "As a table" } (rows("Day", days, |day| html! { (day) })) }
        }))
        (panel("By space", top("spaces", spaces), rows("Space", spaces, space)))
        (panel("By model", top("models", models), rows("Model", models, code)))
        (panel("By environment", top("environments", environments), rows("Environment", environments, |name| html! { (name) })))
        @if let Some(prices) = &days.prices { p { (quiet(format!("Costs are at list prices, which are {prices}."))) } }
    }
}

pub(super) async fn this_month(request: &PageRequest) -> Result<UsageReport, Problem> {
    request.get(&request.at("/usage?by=day")).await
}

pub(super) fn totals(request: &PageRequest, days: &UsageReport) -> Markup {
    let sum = |part: fn(&UsageRow) -> u64| days.rows.iter().map(part).fold(0, u64::saturating_add);
    let has_price = days.rows.iter().any(|row| row.cost_usd.is_some());
    let budget = Spent::by_team(request.control(), &request.team).filter(|_| includes_today(days));
    html! {
        .figures {
            p { strong { (cost(has_price.then(|| Dollars(sum(|row| row.cost_usd.unwrap_or_default().0))))) } (quiet("spent")) }
            p { strong { (number(sum(|row| row.requests))) } (quiet("calls")) }
            p { strong { (number(sum(|row| row.input_tokens.saturating_add(row.output_tokens)))) } (quiet("tokens")) }
        }
        @if let estimated @ 1.. = sum(|row| row.estimated_requests) {
            p { (quiet(format!("The cost of {} is an estimate, because the usage or a rate was not known.", count(estimated, "call")))) }
        }
        @if let unpriced @ 1.. = sum(|row| row.unpriced_requests) { p { (quiet(format!("{} had no price.", count(unpriced, "call")))) } }
        @if let Some(spent) = budget { div { p.quiet { a href=(request.at("/settings")) { "The team's budget" } } (budget_meter(spent)) } }
    }
}

/// A budget's meter is about the present, so it does not belong beside the past.
fn includes_today(report: &UsageReport) -> bool {
    report.to >= today().to_string()
}

pub(super) fn chart(days: &UsageReport) -> Markup {
    let (Ok(Period::Day(from)), Ok(Period::Day(to))) = (days.from.parse(), days.to.parse()) else { return html! {} };
    let dates: Vec<_> = std::iter::successors(Some(from), |day| day.next_day()).take_while(|day| *day <= to).collect();
    if dates.len() > MOST_BARS {
        return html! {};
    }
    let bar = |date: &Date| {
        let label = date.to_string();
        let row = days.rows.iter().find(|row| row.key == label);
        let (dollars, calls) = row.map(|row| (row.cost_usd.unwrap_or_default(), row.requests)).unwrap_or_default();
        Bar { label, parts: [dollars.as_number(), 0.0], words: format!("{dollars} for {}", count(calls, "call")) }
    };
    let daily_budget = days.budget.as_ref().filter(|budget| budget.per == Per::Day);
    let limit = daily_budget.and_then(|budget| budget.usd).map(Dollars::as_number);
    let unit = |dollars| Dollars::from_number(dollars).unwrap_or_default().to_string();
    charts::bars("Spending by day", &dates.iter().map(bar).collect::<Vec<_>>(), limit, unit)
}

fn rows(heading: &str, report: &UsageReport, key: impl Fn(&str) -> Markup) -> Markup {
    html! { table.numbers {
        thead { tr {
            th scope="col" { (heading) } th scope="col" { "Calls" }
            th.optional scope="col" { "Input tokens" } th.optional scope="col" { "Output tokens" } th scope="col" { "Cost" }
        } }
        tbody { @for row in &report.rows { tr {
            td { (key(&row.key)) } td { (number(row.requests)) }
            td.optional { (number(row.input_tokens)) } td.optional { (number(row.output_tokens)) } td { (cost(row.cost_usd)) }
        } } }
    } }
}
