//! The styles, scripts and icon, which are part of the binary.

use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use http::{
    StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};

use crate::{admin::input::Path, config::hash_token};

const FILES: [(&str, &str, &str); 8] = [
    ("tokens.css", "text/css", include_str!("assets/tokens.css")),
    ("layout.css", "text/css", include_str!("assets/layout.css")),
    ("components.css", "text/css", include_str!("assets/components.css")),
    ("main.js", "text/javascript", include_str!("assets/main.js")),
    ("forms.js", "text/javascript", include_str!("assets/forms.js")),
    ("dialogs.js", "text/javascript", include_str!("assets/dialogs.js")),
    ("live.js", "text/javascript", include_str!("assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// It is in each URL, so browsers can keep the files for good.
static EDITION: LazyLock<String> =
    LazyLock::new(|| hash_token(&FILES.map(|(.., text)| text).concat())[..10].to_owned());

pub(super) fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *EDITION)
}

/// Another gateway of a fleet may have written the page, so any edition is served, but only this one is cached.
pub(super) async fn serve(Path((edition, name)): Path<(String, String)>) -> Response {
    let Some((_, kind, text)) = FILES.iter().find(|(own, ..)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let caching = if edition == *EDITION { "max-age=31536000, immutable" } else { "no-store" };
    ([(CONTENT_TYPE, format!("{kind}; charset=utf-8")), (CACHE_CONTROL, caching.to_owned())], *text).into_response()
}
