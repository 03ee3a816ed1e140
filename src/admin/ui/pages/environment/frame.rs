//! What an environment's pages share: the environment itself, its heading and its tabs.

use http::{Method, StatusCode};
use maud::{Markup, html};

use super::changes;
use crate::admin::{
    Problem,
    caller::Permission,
    requests::Request,
    ui::{
        layout::heading,
        page_request::{Outcome, PageRequest, escape},
        widgets::{Tone, action, badge, count, main_action, notice, prose, risky_action, sentence},
    },
    views::{Environment, Preview, VersionMove},
};

pub(super) struct Current {
    pub(super) view: Environment,
    /// For `If-Match`, so that a change rests on what was read here.
    pub(super) tag: String,
    /// In the dashboard and in the API.
    pub(super) url: String,
    /// How many spaces run it.
    pub(super) spaces: u64,
    /// How many of those an upgrade would move.
    pub(super) behind: u64,
}

impl Current {
    pub(super) async fn read(request: &PageRequest) -> Result<Self, Problem> {
        let path = request.environment_url(&request.parameter("environment"));
        let (view, tag): (Environment, _) = request.exchange(Method::GET, &path, (), None).await?;
        let (spaces, behind) = request.caller.read().await?.store.count_spaces_on(&view.id, view.version).await?;
        Ok(Self { url: request.environment_url(&view.name), view, tag, spaces, behind })
    }

    pub(super) fn at(&self, rest: &str) -> String {
        format!("{}{rest}", self.url)
    }

    pub(super) fn is_editable_by(&self, request: &PageRequest) -> bool {
        request.may(Permission::Write) && !self.view.declared && self.view.unreadable.is_none()
    }

    pub(super) async fn submit<R: Request>(&self, request: &mut PageRequest, rest: &str, body: R) -> Option<R::Reply> {
        if !request.is_post || !request.form.errors.is_empty() {
            return None;
        }
        match request.exchange(R::METHOD, &self.at(rest), body, Some(&self.tag)).await {
            Ok((reply, _)) => return Some(reply),
            Err(problem) if problem.status == StatusCode::PRECONDITION_FAILED => {
                let why = "Someone else changed this environment first, so nothing was done. Look again, and confirm";
                request.form.fail("", why);
            }
            Err(problem) => request.form.fail_with(&problem),
        }
        None
    }

    /// All that a confirmation of this preview rests on. How many spaces run each version may change meanwhile.
    pub(super) fn state_of(&self, moves: &[VersionMove]) -> (String, Vec<u32>) {
        (self.tag.clone(), moves.iter().map(|moved| moved.from).collect())
    }

    /// What a new version does beside its changes: its notes, which spaces it reaches, and what else those get.
    pub(super) fn reach(&self, Preview { diff, notes, moves }: &Preview) -> Markup {
        let moving: u64 = moves.iter().map(|moved| moved.spaces).sum();
        let staying = self.spaces.saturating_sub(moving);
        html! {
            @for note in notes { (notice(Tone::Warn, html! { p { (prose(&sentence(note))) } })) }
            p {
                "New spaces get v" (diff.to) "."
                @if moving > 0 { " This reaches " (count(moving, "running space")) " at once." }
                @if staying > 0 { " It leaves " (count(staying, "running space")) " unchanged for now." }
            }
            (changes::by_version(&self.url, moves.iter().filter(|moved| moved.from != diff.from)))
        }
    }

    pub(super) async fn show(&self, request: &mut PageRequest, tab: &str, content: Markup) -> Outcome {
        let (view, may_write) = (&self.view, request.may(Permission::Write));
        let title = html! {
            a href=(request.at("/environments")) { "Environments" } (view.name) (badge(Tone::Plain, format!("v{}", view.version)))
            (marks(view.default, view.settings.safe_for_third_parties, view.declared))
        };
        let copy = request.at(&format!("/environments/+?copy_from={}", escape(&view.name)));
        let config = request.control().config();
        let is_default_declared =
            config.teams.get(&*request.team).is_some_and(|team| team.default_environment.is_some());
        let actions = html! { @if may_write {
            @if !view.default && !is_default_declared { (action(&self.at("/make-default"), "Make default")) }
            @if !view.declared { (action(&copy, "Copy")) (action(&self.at("/rename"), "Rename")) }
            @if !view.declared && !view.default { (risky_action(&self.at("/delete"), "Delete")) }
        } };
        let page = html! {
            (heading(title, "", actions))
            @if let Some(why) = &view.unreadable { (notice(Tone::Bad, html! { p { (prose(&sentence(why))) } })) }
            @if view.declared {
                (notice(Tone::Plain, html! {
                    p { "The gateway's config file declares this environment, so it is read-only here. The operator can edit the file, or an admin can work on a copy." }
                    @if may_write { (action(&copy, &format!("Copy of {}", view.name))) }
                }))
            }
            @if self.behind > 0 {
                (notice(Tone::Info, html! {
                    p { (count(self.behind, "space")) (if self.behind == 1 { " runs" } else { " run" }) " an older version than v" (view.version) "." }
                    @if may_write { (main_action(&self.at("/upgrade"), "Apply to running spaces")) }
                }))
            }
            nav.tabs aria-label="Environment" {
                @for (label, rest) in [("Settings", ""), ("Spaces", "/spaces"), ("Versions", "/versions"), ("Hosts", "/hosts")] {
                    a href=(self.at(rest)) aria-current=[(label == tab).then_some("page")] { (label) }
                }
            }
            (content)
        };
        request.show(&format!("{tab} of {}", view.name), page).await
    }
}

pub(in crate::admin::ui) fn marks(is_default: bool, is_safe: bool, is_declared: bool) -> Markup {
    html! {
        @if is_default { (badge(Tone::Info, "default")) " " }
        @if is_safe { (badge(Tone::Good, "safe for third parties")) " " }
        @if is_declared { (badge(Tone::Plain, "config file")) }
    }
}
