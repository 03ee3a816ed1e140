//! The dashboard's two cookies: the sign-in, and a notice for the page that follows an action.

use http::{
    HeaderMap, HeaderValue,
    header::{COOKIE, ORIGIN},
};

use crate::control::Control;

pub(super) const SESSION: &str = "session";
pub(super) const NOTICE: &str = "notice";

pub(super) struct Cookies {
    given: Vec<(String, String)>,
    /// Cookies ignore ports, so this keeps apart the gateways of one host that do not share a store.
    suffix: String,
    is_secure: bool,
    pub(super) to_set: Vec<HeaderValue>,
}

impl Cookies {
    pub(super) fn of(headers: &HeaderMap, control: &Control) -> Self {
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let pairs = lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        // A load balancer may have ended the TLS.
        let came_by_https = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
        Self {
            given: pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            suffix: control.master_key().fingerprint("cookies", "")[..6].to_owned(),
            is_secure: came_by_https || control.config().admin_tls.is_some(),
            to_set: Vec::new(),
        }
    }

    pub(super) fn get(&self, kind: &str) -> Option<&str> {
        let name = self.name(kind);
        self.given.iter().find(|(own, value)| *own == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    pub(super) fn set(&mut self, kind: &str, value: &str, seconds: u64) {
        let secure = if self.is_secure { "; Secure" } else { "" };
        let line = format!("{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", self.name(kind));
        self.to_set.extend(HeaderValue::try_from(line));
    }

    pub(super) fn clear(&mut self, kind: &str) {
        self.set(kind, "", 0);
    }

    fn name(&self, kind: &str) -> String {
        format!("moatgate_{kind}_{}", self.suffix)
    }
}
