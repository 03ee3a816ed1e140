//! What an environment's pages share: the environment itself, its heading and its tabs.

use http::{Method, StatusCode};
use maud::{Markup, html};

use crate::admin::{
    Problem,
    caller::Permission,
    requests::Request,
    ui::{
        layout::heading,
        page_request::{Outcome, PageRequest, escape},
        widgets::{Tone, action, badge, count, main_action, notice, prose, risky_action, sentence},
    },
    views::Environment,
};

pub(super) struct Current {
    pub(super) view: Environment,
    /// For `If-Match`, so that a change rests on what was read here.
    pub(super) tag: String,
    /// In the dashboard and in the API.
    pub(super) url: String,
    /// Each version that is run, with its number of spaces.
    by_version: Vec<(i64, i64)>,
}

impl Current {
    pub(super) async fn read(request: &PageRequest) -> Result<Self, Problem> {
        let path = request.environment_url(&request.parameter("environment"));
        let (view, tag): (Environment, _) = request.exchange(Method::GET, &path, (), None).await?;
        let by_version = request.caller.read().await?.store.count_by_version(&view.id).await?;
        Ok(Self { url: request.environment_url(&view.name), view, tag, by_version })
    }

    pub(super) fn at(&self, rest: &str) -> String {
        format!("{}{rest}", self.url)
    }

    pub(super) fn spaces(&self) -> u64 {
        self.by_version.iter().map(|(_, spaces)| spaces.unsigned_abs()).sum()
    }

    /// How many spaces run an older version.
    pub(super) fn behind(&self) -> u64 {
        let older = self.by_version.iter().filter(|(version, _)| *version < self.view.version.into());
        older.map(|(_, spaces)| spaces.unsigned_abs()).sum()
    }

    pub(super) fn oldest_in_use(&self) -> u32 {
        let versions = self.by_version.iter().filter_map(|(version, _)| u32::try_from(*version).ok());
        versions.min().unwrap_or(self.view.version)
    }

    pub(super) fn is_editable_by(&self, request: &PageRequest) -> bool {
        request.may(Permission::Write) && !self.view.declared && self.view.unreadable.is_none()
    }

    /// For a form that shows what it will do. [`Self::submit`] refuses it if that is out of date.
    pub(super) fn seen(&self) -> Markup {
        html! { input type="hidden" name="seen" value=(self.tag); }
    }

    pub(super) async fn submit<R: Request>(&self, request: &mut PageRequest, rest: &str, body: R) -> Option<R::Reply> {
        if !request.is_post {
            return None;
        }
        let seen = request.form.fields.filled("seen").unwrap_or(&self.tag);
        match request.exchange(R::METHOD, &self.at(rest), body, Some(seen)).await {
            Ok((reply, _)) => return Some(reply),
            Err(problem) if problem.status == StatusCode::PRECONDITION_FAILED => {
                let why = "Someone else changed this environment first, so nothing was done. Look again, and confirm";
                request.form.fail("", why);
            }
            Err(problem) => request.form.fail_with(&problem),
        }
        None
    }

    /// Which spaces a new version reaches, if it has `auto_upgrade` or not.
    pub(super) fn reach(&self, upgrades: bool) -> String {
        let (spaces, next) = (count(self.spaces(), "running space"), self.view.version + 1);
        match (self.spaces(), upgrades) {
            (0, _) => format!("No space runs this environment yet. New spaces get v{next}."),
            (_, true) => format!("This reaches {spaces} at once, except any that the config file pins to a version."),
            (_, false) => format!(
                "New spaces get v{next}. Its {spaces} will not change until you upgrade, unless declared in the config file."
            ),
        }
    }

    pub(super) async fn show(&self, request: &mut PageRequest, tab: &str, content: Markup) -> Outcome {
        let (view, may_write) = (&self.view, request.may(Permission::Write));
        let title = html! {
            a href=(request.at("/environments")) { "Environments" } (view.name) (badge(Tone::Plain, format!("v{}", view.version)))
            (marks(view.default, view.settings.safe_for_third_parties, view.declared))
        };
        let copy = request.at(&format!("/environments/+?copy_from={}", escape(&view.name)));
        let actions = html! { @if may_write {
            @if !view.default { (action(&self.at("/make-default"), "Make default")) }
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
            @if self.behind() > 0 {
                (notice(Tone::Info, html! {
                    p { (count(self.behind(), "space")) (if self.behind() == 1 { " runs" } else { " run" }) " an older version than v" (view.version) "." }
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
