//! What a request must pass to become a [`PageRequest`]: the check of its origin, and the sign-in.

use axum::{
    body::to_bytes,
    extract::{FromRequest, FromRequestParts, OriginalUri, RawPathParams, Request, State},
    response::{IntoResponse, Redirect, Response},
};
use http::{
    HeaderMap, Method, StatusCode,
    header::{HOST, ORIGIN, SET_COOKIE},
    request::Parts,
};
use maud::{Markup, html};

use super::{
    controls::Form,
    cookies::{self, Cookies},
    fields::Fields,
    layout::{brand, document},
    page_request::{Dashboard, PageRequest, escape, redirect},
    widgets::{prose, sentence},
};
use crate::{
    admin::{Problem, caller::Caller, input::BODY_TIMEOUT},
    control::{Control, Person, SESSION_LIFETIME},
    model::{Lifetime, Moment, Secret},
};

/// A save has at most 1 MiB of JSON, and a form's encoding can triple that.
const MOST_BODY_BYTES: usize = 5 << 20;
/// Anyone can send this much. A form that is carried through a sign-in must fit it once it is sealed.
const MOST_BYTES_SIGNED_OUT: usize = 256 << 10;
const CARRIED_FOR: Lifetime = Lifetime::hours(12);
/// A full form has 20,000 rules of two fields each.
const MOST_FIELDS: usize = 50_000;
const TOKEN: &str = "token";
/// A form that was posted after its sign-in had ended, encrypted.
const INTERRUPTED: &str = "interrupted_form";
const SIGN_IN_ELSEWHERE: &str = "your sign-in has ended. Sign in again in another tab, and then send this form again";
const UNKNOWN_TOKEN: &str = "this gateway does not know that token. It may have expired or been removed";

/// A request whose origin has been checked, and whose form has been read.
pub(super) struct CheckedRequest {
    head: Parts,
    fields: Fields,
    cookies: Cookies,
    /// Whom the cookie stands for.
    person: Option<Person>,
}

impl FromRequest<Dashboard> for CheckedRequest {
    type Rejection = Response;

    async fn from_request(request: Request, dashboard: &Dashboard) -> Result<Self, Response> {
        let (mut head, body) = request.into_parts();
        // A nested router has cut off the start of the path.
        if let Some(OriginalUri(whole)) = head.extensions.get() {
            head.uri = whole.clone();
        }
        let mut fields = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
        let (cookies, mut person) = (Cookies::of(&head.headers, &dashboard.control), None);
        if let Some(cookie) = cookies.get(cookies::SESSION) {
            person = dashboard.control.signed_in(cookie).await.map_err(|error| error_page(&error.into()))?;
        }
        if head.method == Method::POST {
            if !is_from_own_origin(&head.headers) {
                let why = "this form came from another site, so nothing was changed";
                return Err(error_page(&Problem::new(StatusCode::FORBIDDEN, why)));
            }
            let most_bytes = if person.is_some() { MOST_BODY_BYTES } else { MOST_BYTES_SIGNED_OUT };
            let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, most_bytes)).await.ok().and_then(Result::ok);
            let body = body.filter(|body| memchr::memchr_iter(b'&', body).count() < MOST_FIELDS);
            let why =
                if person.is_some() { "the form is over 5 MiB, or did not arrive in time" } else { SIGN_IN_ELSEWHERE };
            let too_large = Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why);
            fields = Fields::parse(&body.ok_or_else(|| error_page(&too_large))?);
        }
        Ok(Self { head, fields, cookies, person })
    }
}

/// Browsers send `Sec-Fetch-Site` only over TLS or to loopback. Where they do, it also holds behind a proxy that
/// rewrites `Host`.
fn is_from_own_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let origin = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok()?.split_once("://"));
    origin.zip(headers.get(HOST)).is_some_and(|((_, authority), host)| host == authority)
}

impl CheckedRequest {
    fn is_scripted(&self) -> bool {
        self.head.headers.contains_key("moatgate-script")
    }

    fn url(&self) -> &str {
        self.head.uri.path_and_query().map_or("/", |url| url.as_str())
    }

    fn own_url(&self, control: &Control) -> String {
        let header = |name: &str| self.head.headers.get(name).and_then(|value| value.to_str().ok());
        let has_tls = control.config().admin_tls.is_some() || header("x-forwarded-proto") == Some("https");
        let host = header("host").or(self.head.uri.authority().map(|authority| authority.as_str()));
        format!("{}://{}", if has_tls { "https" } else { "http" }, host.unwrap_or_default())
    }

    fn keep_session(&mut self, cookie: &Secret) {
        self.cookies.set(cookies::SESSION, cookie.expose(), SESSION_LIFETIME.seconds());
    }

    async fn sign_in_by_token(&mut self, control: &Control) -> Result<Option<Person>, Problem> {
        control.sync_if_reachable().await;
        let Some(person) = control.person_with(self.fields.get(TOKEN)) else { return Ok(None) };
        let cookie = control.sign_in(&person).await?;
        Ok(cookie.inspect(|cookie| self.keep_session(cookie)).map(|_| person))
    }

    async fn caller(&mut self, dashboard: &Dashboard) -> Result<Option<Caller>, Problem> {
        let control = &dashboard.control;
        let person = if self.head.method == Method::POST && self.fields.has(INTERRUPTED) && self.fields.has(TOKEN) {
            self.sign_in_by_token(control).await?
        } else {
            self.person.take()
        };
        let Some(person) = person else { return Ok(None) };
        // The member may have been added on another gateway a moment ago.
        control.sync_if_reachable().await;
        self.head.extensions.insert(person);
        match Caller::from_request_parts(&mut self.head, control).await {
            Err(problem) if problem.status == StatusCode::UNAUTHORIZED => Ok(None),
            found => found.map(Some),
        }
    }

    /// Asks for a sign-in. A posted form is carried along, and goes through afterwards.
    fn ask_to_sign_in(&self, dashboard: &Dashboard) -> Result<Response, Problem> {
        if self.head.method != Method::POST {
            let next = if self.url() == "/" { String::new() } else { format!("?next={}", escape(self.url())) };
            return Ok(Redirect::to(&format!("/sign-in{next}")).into_response());
        }
        let sealed = match self.fields.filled(INTERRUPTED) {
            Some(sealed) => sealed.to_owned(),
            None => {
                let encoded = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.fields.0).finish();
                if encoded.len() > MOST_BYTES_SIGNED_OUT / 2 {
                    return Err(Problem::new(StatusCode::FORBIDDEN, SIGN_IN_ELSEWHERE));
                }
                let dated = Secret::new(format!("{} {encoded}", CARRIED_FOR.ahead()));
                dashboard.control.master_key().seal(&self.place_of_form(), &dated)?
            }
        };
        let mut form = Form::new(Fields::default(), &dashboard.control, None);
        if self.fields.has(INTERRUPTED) {
            form.fail(TOKEN, if self.fields.has(TOKEN) { UNKNOWN_TOKEN } else { "you are still signed out" });
        }
        let hint =
            "Or leave this empty, run moatgate dashboard, open its link in another tab, and then press Continue.";
        let content = html! {
            p { "Nothing that you entered is lost. Sign in again to go on." }
            input type="hidden" name=(INTERRUPTED) value=(sealed) data-unsaved;
            (form.field(TOKEN, "Token").hint(hint).secret())
            footer.actions { button.primary { "Continue" } }
        };
        Ok(card("Your sign-in has ended", self.url(), content))
    }

    fn place_of_form(&self) -> String {
        format!("dashboard form for {}", self.url())
    }
}

impl FromRequest<Dashboard> for PageRequest {
    type Rejection = Response;

    async fn from_request(request: Request, dashboard: &Dashboard) -> Result<Self, Response> {
        let mut checked = CheckedRequest::from_request(request, dashboard).await?;
        let Some(caller) = checked.caller(dashboard).await.map_err(|problem| error_page(&problem))? else {
            return Err(checked.ask_to_sign_in(dashboard).unwrap_or_else(|problem| error_page(&problem)));
        };
        let own_url = checked.own_url(&dashboard.control);
        if let Some(sealed) = checked.fields.filled(INTERRUPTED) {
            let dated = dashboard.control.master_key().open(&checked.place_of_form(), sealed);
            let parts = dated.as_ref().and_then(|dated| dated.expose().split_once(' '));
            let fresh = parts.filter(|(until, _)| until.parse().is_ok_and(|until: Moment| !until.has_passed()));
            let stale = || error_page(&Problem::new(StatusCode::BAD_REQUEST, "this form is too old to be sent"));
            checked.fields = Fields::parse(fresh.ok_or_else(stale)?.1.as_bytes());
        }
        let is_scripted = checked.is_scripted();
        let CheckedRequest { mut head, fields, cookies, .. } = checked;
        let place = (head.method == Method::POST)
            .then(|| format!("dashboard field of {} at {}", caller.name(), head.uri.path()));
        let raw = RawPathParams::from_request_parts(&mut head, &()).await;
        let raw =
            raw.map_err(|_| error_page(&Problem::new(StatusCode::NOT_FOUND, "there is no page at this address")))?;
        let parameters = Fields(raw.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
        Ok(Self {
            own_url,
            caller,
            api: dashboard.api.clone(),
            team: String::new(),
            form: Form::new(fields, &dashboard.control, place),
            path: head.uri.path().to_owned(),
            parameters,
            query: Fields::parse(head.uri.query().unwrap_or_default().as_bytes()),
            is_post: head.method == Method::POST,
            is_scripted,
            cookies,
        })
    }
}

/// A link is used up only by a POST, so that a chat's preview of it does not spend it.
pub(super) async fn sign_in(State(dashboard): State<Dashboard>, mut checked: CheckedRequest) -> Response {
    let (control, is_post) = (&dashboard.control, checked.head.method == Method::POST);
    let mut form = Form::new(Fields::default(), control, None);
    let (code, next) = (checked.fields.get("code").to_owned(), checked.fields.get("next").to_owned());
    if is_post {
        let signed_in = if code.is_empty() {
            checked.sign_in_by_token(control).await.map(|person| person.is_some())
        } else {
            let cookie = control.sign_in_by_link(&code).await.map_err(Problem::from);
            cookie.map(|cookie| cookie.inspect(|cookie| checked.keep_session(cookie)).is_some())
        };
        match signed_in {
            Ok(true) => {
                let is_own_page = next.starts_with("/teams") && next.bytes().all(|byte| byte.is_ascii_graphic());
                let response = redirect(if is_own_page { &next } else { "/" }, checked.is_scripted());
                return with_cookies(response, checked.cookies);
            }
            Ok(false) if code.is_empty() => form.fail(TOKEN, UNKNOWN_TOKEN),
            Ok(false) => form.fail(
                "",
                "this link has been used, or is over five minutes old. Run `moatgate dashboard` for a new one",
            ),
            Err(problem) => return error_page(&problem),
        }
    } else if !code.is_empty() {
        let content = html! {
            p { "This link signs you in once, with the role of the token that made it." }
            input type="hidden" name="code" value=(code);
            footer.actions { button.primary autofocus { "Sign in" } }
        };
        return card("Sign in", "/sign-in", content);
    }
    TOKEN.clone_into(&mut form.focus);
    let token =
        form.field(TOKEN, "Token").hint("The MOATGATE_TOKEN that you got when you were added to a team.").secret();
    let content = html! {
        (form.other_errors(&token))
        p { "Run " code { "moatgate dashboard" } " for a link that signs you in, or paste your token." }
        input type="hidden" name="next" value=(next);
        (token)
        footer.actions { button.primary { "Sign in" } }
    };
    card("Sign in", "/sign-in", content)
}

pub(super) async fn sign_out(State(dashboard): State<Dashboard>, mut checked: CheckedRequest) -> Response {
    if let Some(cookie) = checked.cookies.get(cookies::SESSION)
        && let Err(error) = dashboard.control.sign_out(cookie).await
    {
        return error_page(&error.into());
    }
    checked.cookies.clear(cookies::SESSION);
    with_cookies(Redirect::to("/sign-in").into_response(), checked.cookies)
}

pub(super) fn with_cookies(mut response: Response, cookies: Cookies) -> Response {
    for line in cookies.to_set {
        response.headers_mut().append(SET_COOKIE, line);
    }
    response
}

fn card(title: &str, action: &str, content: Markup) -> Response {
    let body = html! { main.alone { (brand()) form #form.dialog method="post" action=(action) { h1 #dialog-title { (title) } (content) } } };
    document(title, body).into_response()
}

/// For a problem that comes before anyone is known.
pub(super) fn error_page(problem: &Problem) -> Response {
    let words = html! { h1 { (problem.title) } p #problem { (prose(&sentence(&problem.detail))) } p { a href="/" { "Go to the dashboard" } } };
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, document(&problem.title, html! { main.alone { (brand()) .dialog { (words) } } })).into_response()
}
