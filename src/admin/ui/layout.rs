//! What surrounds every page: the document, the navigation, and the notice of what was just done.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, Render, html};

use super::{
    assets, cookies,
    page_request::{NOTICE_PLACE, Outcome, PageRequest},
    widgets::{empty, prose, sentence},
};
use crate::{
    admin::{Problem, caller::Permission},
    store::ApprovalState,
};

/// Each group's heading, and its pages with their paths.
const NAVIGATION: [(&str, &[(&str, &str)]); 3] = [
    (
        "",
        &[
            ("Overview", ""),
            ("Spaces", "/spaces"),
            ("Activity", "/activity"),
            ("Approvals", "/approvals"),
            ("Usage", "/usage"),
        ],
    ),
    (
        "Set up",
        &[("Environments", "/environments"), ("AI", "/ai"), ("Integrations", "/integrations"), ("API keys", "/keys")],
    ),
    ("Team", &[("Members", "/members"), ("Settings", "/settings")]),
];

pub(super) fn document(title: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · moatgate" }
                link rel="icon" href=(assets::url("icon.svg"));
                @for sheet in ["tokens.css", "layout.css", "components.css"] { link rel="stylesheet" href=(assets::url(sheet)); }
                script type="module" src=(assets::url("main.js")) {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

pub(super) fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="22" height="22"; "moatgate" } }
}

pub(super) fn heading(title: impl Render, about: impl Render, actions: impl Render) -> Markup {
    html! { header.heading { div { h1 { (title) } p.quiet { (about) } } .actions { (actions) } } }
}

/// The script fetches a live part again and again. `id` tells it from the page's other parts.
pub(super) fn live(id: &str, body: impl Render) -> Markup {
    html! { div id=(id) data-live { (body) } }
}

pub(super) fn pause_button() -> Markup {
    html! { button.scripted type="button" data-pause aria-pressed="false" { "Pause updates" } }
}

impl PageRequest {
    pub(super) async fn show(&mut self, title: &str, content: Markup) -> Outcome {
        let (navigation, notice) = (self.navigation().await, self.take_notice());
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            .frame {
                (navigation)
                main #main.settling[notice.is_some()] {
                    @if let Some(notice) = notice { p.notice.good role="status" { (prose(&notice)) } }
                    (content)
                    p #liveness.notice.warn role="status" {}
                }
            }
        };
        // A browser logs every 4xx of a script as an error of the page.
        let status = if self.form.errors.is_empty() || self.is_scripted {
            StatusCode::OK
        } else {
            StatusCode::UNPROCESSABLE_ENTITY
        };
        let title = if self.team.is_empty() { title.to_owned() } else { format!("{title} · {}", self.team) };
        Ok((status, document(&title, body)).into_response())
    }

    pub(super) async fn show_problem(&mut self, problem: Problem) -> Response {
        let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not allowed",
            _ => "That did not work",
        };
        let home = if self.team.is_empty() { "/".to_owned() } else { self.at("") };
        let words =
            html! { span #problem { (prose(&sentence(&problem.detail))) } br; a href=(home) { "Go to the overview" } };
        let page = self.show(title, html! { h1.unseen { (title) } .panel { (empty(title, words)) } }).await;
        (status, page).into_response()
    }

    fn take_notice(&mut self) -> Option<String> {
        let sealed = self.cookies.get(cookies::NOTICE).filter(|_| !self.is_scripted)?;
        let notice = self.control().master_key().open(NOTICE_PLACE, sealed);
        self.cookies.clear(cookies::NOTICE);
        Some(notice?.expose().to_owned())
    }

    async fn navigation(&self) -> Markup {
        let pending =
            async { self.caller.read().await?.store.count_approvals(&self.team, ApprovalState::Pending).await };
        let pending = pending.await.unwrap_or_default();
        let section = self.path.split('/').nth(3).map_or(String::new(), |section| format!("/{section}"));
        let role = match self.caller.permission_in(&self.team) {
            Some(Permission::Manage) => "owner",
            Some(Permission::Write) => "admin",
            Some(Permission::Read) => "member",
            _ => "",
        };
        html! {
            header.side {
                (brand())
                @if !self.team.is_empty() {
                    a.team href="/teams" title="Switch team" { span.unseen { "Switch from team " } (self.team) }
                    nav aria-label="Main" {
                        @for (group, pages) in NAVIGATION {
                            @if !group.is_empty() { p.group { (group) } }
                            @for (label, path) in pages {
                                a href=(self.at(path)) aria-current=[(*path == section).then_some("page")] {
                                    (label)
                                    @if *path == "/approvals" { span #waiting data-live { @if pending > 0 { span.badge.warn { (pending) } } } }
                                }
                            }
                        }
                    }
                }
                form.account method="post" action="/sign-out" {
                    span { (self.caller.name()) " " span.quiet { (role) } }
                    button.link { "Sign out" }
                }
            }
        }
    }
}
