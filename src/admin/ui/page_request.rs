//! One request from a person who is signed in, and the calls to the API that it makes in their name.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, to_bytes},
    response::{IntoResponse, Redirect, Response},
};
use http::{
    Method, Request, StatusCode,
    header::{ETAG, IF_MATCH, LOCATION},
};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower::ServiceExt;

use super::{
    controls::Form,
    cookies::{self, Cookies},
    fields::Fields,
};
use crate::{
    admin::{
        Problem,
        caller::{Caller, Permission},
        requests,
    },
    control::Control,
    directory::Team,
    model::{Secret, from_json},
    snapshot::Space,
    store::Page,
};

pub(super) const PAGE_SIZE: u32 = 50;
pub(super) const NOTICE_PLACE: &str = "dashboard notice";
/// A cookie holds about 4 KiB.
const LONGEST_NOTICE: usize = 1500;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(super) type Outcome = Result<Response, Problem>;

#[derive(Clone)]
pub(in crate::admin) struct Dashboard {
    pub(in crate::admin) control: Arc<Control>,
    pub(in crate::admin) api: Router,
}

pub(super) struct PageRequest {
    pub(super) caller: Caller,
    pub(super) api: Router,
    /// Empty on a page that is about no team.
    pub(super) team: String,
    /// The gateway, as this browser reaches it.
    pub(super) own_url: String,
    pub(super) path: String,
    pub(super) parameters: Fields,
    pub(super) query: Fields,
    /// What was posted, or else what the query fills in.
    pub(super) form: Form,
    pub(super) is_post: bool,
    /// A script sent it, and will put the reply in place itself.
    pub(super) is_scripted: bool,
    pub(super) cookies: Cookies,
}

/// Text as one segment of a path, or one value of a query.
pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl PageRequest {
    pub(super) fn control(&self) -> &Arc<Control> {
        &self.caller.control
    }

    /// The team's people and keys. `None` if the team has just been removed.
    pub(super) fn team_entry(&self) -> Option<Arc<Team>> {
        self.control().directory().teams.get(&*self.team).cloned()
    }

    /// A space as requests see it. `None` if it is gone, or is another team's.
    pub(super) fn live_space(&self, name: &str) -> Option<Arc<Space>> {
        self.control().live.snapshot().spaces.named(name).filter(|space| *space.version.team == *self.team)
    }

    /// A path below the team's, which the dashboard and the API spell alike.
    pub(super) fn at(&self, rest: &str) -> String {
        format!("/teams/{}{rest}", escape(&self.team))
    }

    pub(super) fn space_url(&self, name: &str) -> String {
        self.at(&format!("/spaces/{}", escape(name)))
    }

    pub(super) fn environment_url(&self, name: &str) -> String {
        self.at(&format!("/environments/{}", escape(name)))
    }

    /// This page, with another query.
    pub(super) fn url_with(&self, query: &Fields) -> String {
        let query = query.encode();
        if query.is_empty() { self.path.clone() } else { format!("{}?{query}", self.path) }
    }

    pub(super) fn parameter(&self, name: &str) -> String {
        self.parameters.raw(name).to_owned()
    }

    pub(super) fn may(&self, needed: Permission) -> bool {
        self.caller.permission_in(&self.team) >= Some(needed)
    }

    /// Keeps a person from a form that the API would refuse.
    pub(super) fn require(&self, needed: Permission) -> Result<(), Problem> {
        self.caller.team(&self.team, needed).map(drop)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        Ok(self.exchange(Method::GET, path, (), None).await?.0)
    }

    pub(super) async fn send<R: requests::Request>(&self, path: &str, body: R) -> Result<R::Reply, Problem> {
        Ok(self.exchange(R::METHOD, path, body, None).await?.0)
    }

    /// Returns the reply with its `ETag`.
    pub(super) async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: impl Serialize,
        if_match: Option<&str>,
    ) -> Result<(T, String), Problem> {
        let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the API's reply cannot be read");
        let mut request =
            Request::builder().method(method).uri(format!("/api/v1{path}")).extension(self.caller.person()?);
        if let Some(tag) = if_match {
            request = request.header(IF_MATCH, tag);
        }
        let request = request.body(Body::from(serde_json::to_vec(&body).map_err(failed)?));
        let request =
            request.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the address or the form is malformed"))?;
        let Ok(response) = self.api.clone().oneshot(request).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(anyhow::Error::from)?;
        if !head.status.is_success() {
            return Err(serde_json::from_slice(&body).map_err(failed)?);
        }
        let tag = head.headers.get(ETAG).and_then(|tag| tag.to_str().ok()).unwrap_or_default().to_owned();
        Ok((serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(failed)?, tag))
    }

    /// Makes a form's call, if it was posted. `None` if the form is to be shown, with any error in it.
    /// There is no body if a field that it needs could not be read.
    pub(super) async fn submit<R: requests::Request>(&mut self, path: &str, body: Option<R>) -> Option<R::Reply> {
        self.submit_by(R::METHOD, path, body?).await
    }

    /// Like [`Self::submit`], for a call that has no body.
    pub(super) async fn confirm<T: DeserializeOwned>(&mut self, method: Method, path: &str) -> Option<T> {
        self.submit_by(method, path, ()).await
    }

    /// True if the form was posted, and what is at the path has been deleted.
    pub(super) async fn delete(&mut self, path: &str) -> bool {
        self.confirm::<()>(Method::DELETE, path).await.is_some()
    }

    async fn submit_by<T: DeserializeOwned>(&mut self, method: Method, path: &str, body: impl Serialize) -> Option<T> {
        if !self.is_post || !self.form.errors.is_empty() {
            return None;
        }
        let sent = self.exchange(method, path, body, None).await;
        sent.map(|(reply, _)| reply).inspect_err(|problem| self.form.fail_with(problem)).ok()
    }

    /// A posted field as the API's type for it. `None` also if it is not valid, and then the field has the error.
    pub(super) fn required<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let text = self.form.fields.get(name).to_owned();
        self.checked(name, text)
    }

    /// Like [`Self::required`], but an empty field is no error.
    pub(super) fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        if self.form.fields.has(name) { self.required(name) } else { None }
    }

    /// Like [`Self::required`], for a value that was made from the field's text.
    pub(super) fn checked<T: DeserializeOwned>(&mut self, name: &str, value: impl Into<Value>) -> Option<T> {
        if !self.is_post {
            return None;
        }
        from_json(value).inspect_err(|invalid| self.form.fail(name, &invalid.message)).ok()
    }

    /// Goes on to another page, which says what was done.
    pub(super) fn done(&mut self, notice: &str, url: &str) -> Outcome {
        let notice = Secret::new(&notice[..notice.floor_char_boundary(LONGEST_NOTICE)]);
        let sealed = self.control().master_key().seal(NOTICE_PLACE, &notice)?;
        self.cookies.set(cookies::NOTICE, &sealed, 60);
        Ok(redirect(url, self.is_scripted))
    }

    /// The page of a list that the query asks for, with one row more to tell whether another follows.
    pub(super) fn page(&self) -> Page<'_> {
        let after = Some(self.query.get("after")).filter(|after| !after.contains('\0'));
        Page { after: after.unwrap_or_default(), limit: PAGE_SIZE + 1 }
    }

    pub(super) fn pager(&self, next: Option<&str>) -> Markup {
        let url = |after| self.url_with(&self.query.with("after", after));
        html! {
            @if next.is_some() || self.query.has("after") {
                nav.pager aria-label="Pages" {
                    @if self.query.has("after") { a.button href=(url("")) { "First page" } }
                    @if let Some(next) = next { a.button href=(url(next)) rel="next" { "Next page" } }
                }
            }
        }
    }

    pub(super) fn search_box(&self, label: &str) -> Markup {
        html! {
            form.search method="get" role="search" {
                input type="search" name="q" value=(self.query.get("q")) placeholder=(label) aria-label=(label);
                button { "Search" }
            }
        }
    }

    /// Whether a name fits the search box's text.
    pub(super) fn finds(&self, name: &str) -> bool {
        name.contains(&self.query.get("q").to_lowercase())
    }
}

/// A script would follow a redirect unseen, and use up the notice, so it is only told where to go.
pub(super) fn redirect(url: &str, is_scripted: bool) -> Response {
    if is_scripted {
        (StatusCode::NO_CONTENT, [(LOCATION, url)]).into_response()
    } else {
        Redirect::to(url).into_response()
    }
}
