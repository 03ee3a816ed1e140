//! Where a team is told of approvals and budgets.

use http::Uri;

use crate::model::{Invalid, Secret, Target};

/// Whoever has the URL can post to the team's chat, so it is kept like a key.
#[derive(Clone, PartialEq)]
pub(crate) struct Webhook {
    pub(crate) url: Secret,
    /// Only the operator may choose a private address, or plain HTTP.
    pub(crate) is_operators: bool,
}

impl Webhook {
    pub(crate) fn new(url: Secret, is_operators: bool) -> Result<Self, Invalid> {
        let parsed = url.expose().parse::<Uri>().map_err(|_| "expected a URL that starts with https://");
        match parsed.and_then(|url| Target::of_url(&url)) {
            Ok(target) if target.tls || is_operators => Ok(Self { url, is_operators }),
            Ok(_) => Err(Invalid::at(&["notify", "url"], "expected a URL that starts with https://")),
            Err(why) => Err(Invalid::at(&["notify", "url"], why)),
        }
    }
}
