//! One space: how to connect it, its set-up, its spending and its requests.

use http::StatusCode;
use maud::{Markup, html};

use super::{
    lines,
    space_rows::{self, state},
};
use crate::{
    admin::{
        Problem,
        caller::Permission,
        history::Lines,
        ui::{
            charts::{Spent, budget_meter},
            fields::Fields,
            layout::{heading, live},
            page_request::{Outcome, PageRequest},
            widgets::{
                Tone, action, badge, codes, copyable, cost, count, empty, facts, notice, output, panel, post_button,
                prose, quiet, risky_action, sentence, when,
            },
        },
        usage::UsageReport,
        views::Space,
    },
    audit::Decision,
    config::Origin,
    control::Setup,
    model::{Dollars, METHODS},
    proxy::Explanation,
    store::SetupState,
    text::shell,
};

pub(in crate::admin::ui) async fn page(request: &mut PageRequest) -> Outcome {
    let space = space_rows::of_team(request, &request.parameter("space")).await?;
    let (name, url) = (&space.name, request.space_url(&space.name));
    let may_use = request.caller.live_space(&request.control().live.snapshot(), name, Permission::Use).is_ok();
    let (may_write, at) = (request.may(Permission::Write), |rest: &str| format!("{url}/{rest}"));
    let usage: UsageReport = request.get(&request.at(&format!("/usage?by=space&space={name}"))).await?;
    let spent = request.live_space(name).and_then(|space| Spent::by_space(request.control(), &space));
    let recent = request.get::<Lines>(&request.at(&format!("/history?space={name}&limit=10"))).await;
    let setup = if may_use { Some(request.get::<Setup>(&format!("/spaces/{name}/setup")).await?) } else { None };
    let actions = html! {
        @if may_use && !space.paused { (action(&at("pause"), "Pause")) }
        @if may_write { (action(&at("fork"), "Fork")) }
        @if may_write && !space.declared { (action(&at("move"), "Move")) }
        @if may_use { (action(&at("rotate"), "Rotate")) }
        @if may_use && !space.declared { (risky_action(&at("delete"), "Delete")) }
    };
    let title = html! { a href=(request.at("/spaces")) { "Spaces" } (name) @if space.declared { (badge(Tone::Plain, "config file")) } };
    let all_activity = html! { a href=(request.at(&format!("/activity?space={name}"))) { "All activity" } };
    let requests =
        lines::or_problem(request, &recent, empty("Nothing yet", "Requests appear here once the space is connected."));
    let top = html! {
        (heading(title, if space.declared { "The config file declares it, so only the operator can move or delete it, in that file." } else { "" }, actions))
        @if let Some(who) = &space.paused_by {
            (notice(Tone::Warn, html! { p { (who) " paused this space, so its requests are refused." } @if may_use { (post_button(&at("resume"), "Resume")) } }))
        }
        @if setup.as_ref().is_some_and(|setup| setup.state == Some(SetupState::Failed)) {
            (notice(Tone::Bad, html! { p { "Its set-up failed. " a href="#setup" { "See the output" } "." } }))
        }
    };
    let content = html! {
        (live("top", html! { .stack { (top) } }))
        .with-aside {
            .stack {
                (live("connect", html! { @if may_use { (panel("Connect", "", connect(request, name, &at("credentials")))) } }))
                (panel("Recent activity", all_activity, live("recent", requests)))
                div #explain { (panel("Would this request be allowed?", "", explain(request, name).await?)) }
                @if let Some(setup) = &setup { (live("setup", setup_panel(setup, may_write.then(|| at("reset-setup"))))) }
            }
            aside.stack {
                (panel("About", "", live("about", html! { .body { (about(request, &space).await?) } })))
                (panel("AI spending", html! { a href=(request.at(&format!("/usage?space={name}"))) { "Usage" } }, live("spending", spending(&usage, spent))))
            }
        }
    };
    request.show(name, content).await
}

fn connect(request: &PageRequest, name: &str, credentials: &str) -> Markup {
    let arguments = format!("space env {name}");
    let (place, command) = if request.may(Permission::Operate) {
        let config = if let Origin::File(path) = request.control().origin() { Some(&**path) } else { None };
        ("In a shell on the gateway's machine, this", shell::command(&arguments, config))
    } else {
        let command = format!("MOATGATE_URL={} moatgate {arguments}", shell::quote(&request.own_url));
        ("In a shell that has moatgate, this asks for your token and", command)
    };
    html! { .body {
        p { (place) " sets the proxy, the CA and the placeholders:" }
        (copyable(&format!("eval \"$({command})\"")))
        .actions { (action(credentials, "Connect a container or VM…")) }
    } }
}

async fn about(request: &PageRequest, space: &Space) -> Result<Markup, Problem> {
    let (url, may_write) = (request.space_url(&space.name), request.may(Permission::Write));
    let mut store = request.caller.read().await?.store;
    let row = store.space(&space.name).await?;
    let environment = if let Some(row) = row { Some(store.environment_by_id(&row.environment).await?) } else { None };
    let environment = environment.filter(|row| row.is_active());
    let key = request.live_space(&space.name).and_then(|live| live.key_id.clone());
    let is_operator = request.may(Permission::Operate) && !space.declared;
    let version = html! {
        @if let Some(row) = &environment {
            a href=(request.environment_url(&row.name)) { (row.name) } " v" (space.version)
            @if space.pinned { " " (badge(Tone::Plain, "pinned by the config file")) } @else if space.version < row.version {
                " " (badge(Tone::Warn, format!("v{} is newer", row.version)))
                @if may_write { " " a href={ (request.environment_url(&row.name)) "/upgrade?space=" (space.name) } data-dialog { "Upgrade" } }
            }
        } @else { (space.environment) " v" (space.version) " " (quiet("(deleted)")) }
    };
    let addresses = html! {
        @if is_operator || !space.addresses.is_empty() { (codes(&space.addresses)) }
        @if is_operator { " " a href={ (url) "/addresses" } data-dialog { "Change" } }
    };
    let space_key = html! { @if let Some(key) = key {
        "Active"
        @if may_write { " · " a href=(request.at(&format!("/keys/{}.{key}/revoke", space.name))) data-dialog { "Revoke" } }
    } };
    Ok(facts([
        ("Environment", version),
        ("State", state(space)),
        ("Owner", html! { @if let Some(owner) = &space.owner { (owner) } }),
        ("Created", space.created_at.map(when).unwrap_or_default()),
        ("Will be deleted", space.expires_at.map(when).unwrap_or_default()),
        ("Addresses", addresses),
        ("Space key", space_key),
    ]))
}

/// The space's own calls, as Usage counts them. Its budget counts those of its forks too.
fn spending(usage: &UsageReport, spent: Option<Spent>) -> Markup {
    let own = usage.rows.first();
    let (calls, tokens) = own.map_or((0, 0), |row| (row.requests, row.input_tokens.saturating_add(row.output_tokens)));
    html! { .body {
        .figures { p { strong { (cost(own.map_or(Some(Dollars(0)), |row| row.cost_usd))) } (quiet("this month")) } }
        p.quiet { (count(calls, "call")) ", " (count(tokens, "token")) }
        @if let Some(spent) = spent { div { p.quiet { "Its budget, which a space and its forks share" } (budget_meter(spent)) } }
    } }
}

async fn explain(request: &mut PageRequest, name: &str) -> Result<Markup, Problem> {
    let (mut verdict, mut query) = (None, Fields::default());
    let asked = request.query.get("request").to_owned();
    let whole = |url: &str| if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
    let is_url =
        |text: &str| !text.contains(' ') && text.split('/').next().is_some_and(|start| start.contains(['.', ':']));
    match asked.split_once(' ') {
        Some((method, url)) if url.contains("://") || METHODS.contains(&method) && is_url(url) => {
            query = query.with("method", method).with("url", &whole(url));
        }
        None if is_url(&asked) => query = query.with("method", "GET").with("url", &whole(&asked)),
        _ => query = query.with("operation", &asked).with("service", request.query.get("service")),
    }
    if !asked.is_empty() {
        match request.get::<Explanation>(&format!("/spaces/{name}/explain?{}", query.encode())).await {
            Ok(explanation) => verdict = Some(explanation),
            Err(problem) if problem.status == StatusCode::UNPROCESSABLE_ENTITY => {
                request.form.fail("request", problem.message())
            }
            Err(problem) => return Err(problem),
        }
    }
    let field = request.form.field("request", "Request").example("GET https://api.github.com/user");
    Ok(html! { form.body method="get" action="#explain" {
        .row.labelled {
            (field.hint("A method and a URL, or an operation such as push acme/app main. Nothing is sent.").text())
            .narrow { (request.form.field("service", "Service").example("Optional").text()) }
            button { "Check" }
        }
        @if let Some(Explanation { decision, reason, message, .. }) = verdict {
            @let (tone, word) = match (decision, reason.as_deref()) {
                (_, Some("approval_pending")) => (Tone::Warn, "It would wait for a person."),
                (Decision::Refused, _) => (Tone::Bad, "It would be refused."),
                _ => (Tone::Good, "It would be allowed."),
            };
            (notice(tone, html! { p { strong { (word) } " " (prose(&sentence(message.split_once("): ").filter(|_| reason.is_some()).map_or(&message, |(_, why)| why)))) } }))
        }
    } })
}

fn setup_panel(setup: &Setup, reset: Option<String>) -> Markup {
    let (tone, word) = match setup.state {
        None => {
            let why = "Its environment has no repositories or setup script, so there is nothing to set up.";
            return panel("Set-up", "", html! { p.body.quiet { (why) } });
        }
        Some(SetupState::Queued) => (Tone::Plain, "queued".to_owned()),
        Some(SetupState::Running) => (Tone::Info, "running".to_owned()),
        Some(SetupState::Ok) => (Tone::Good, "ok".to_owned()),
        Some(SetupState::Failed) => {
            (Tone::Bad, setup.exit_code.map_or("failed".to_owned(), |code| format!("failed with exit code {code}")))
        }
        Some(SetupState::Interrupted) => (Tone::Warn, "interrupted".to_owned()),
    };
    let is_queued = setup.state == Some(SetupState::Queued);
    let again = html! { @if let Some(url) = reset.filter(|_| !is_queued) { (action(&url, "Run again")) } };
    let body = html! { .body {
        @if is_queued { p.quiet { "It starts when " code { "moatgate apply" } " runs in the space." } }
        @else if setup.output.is_empty() { p.quiet { "It has printed nothing." } }
        @else { (output("The set-up's output", &setup.as_a_terminal_ends_up())) }
    } };
    panel(html! { "Set-up" (badge(tone, word)) }, again, body)
}
