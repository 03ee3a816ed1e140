//! Where the commands find the gateway: by `MOATGATE_URL`, or else through the config's state folder.

use std::{
    env,
    io::{self, IsTerminal},
    net::Ipv4Addr,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use http::Uri;
use rustls::ClientConfig;

use crate::{
    config::Origin,
    control::StateDir,
    model::{Host, Secret, Target, printable},
    tls::Roots,
};

pub(super) const TOKEN_VARIABLE: &str = "MOATGATE_TOKEN";

pub(super) struct Location {
    /// Without a slash at its end.
    pub(super) url: String,
    pub(super) token: Secret,
    pub(super) tls: ClientConfig,
}

impl Location {
    pub(super) fn is_remote() -> bool {
        variable("MOATGATE_URL").is_some()
    }

    pub(super) fn find(origin: &Origin) -> Result<Self> {
        let token = variable(TOKEN_VARIABLE).map(Secret::new);
        ensure!(
            token.iter().all(|token| token.expose().bytes().all(|b| b == b' ' || b.is_ascii_graphic())),
            "{TOKEN_VARIABLE} must hold only the token"
        );
        match variable("MOATGATE_URL") {
            Some(url) => {
                let token = token.or_else(|| ask_for_token(&url));
                Self::remote(&url, token.with_context(|| format!("MOATGATE_URL is set, so set {TOKEN_VARIABLE} too"))?)
            }
            None => Self::local(&origin.paths()?.state_dir, token),
        }
    }

    fn remote(text: &str, token: Secret) -> Result<Self> {
        let url = text.parse::<Uri>().ok().filter(|url| url.scheme().is_some() && url.query().is_none());
        let url = url.context("MOATGATE_URL: expected a URL such as https://gateway.example.com:3130")?;
        let target = Target::of_url(&url).map_err(|why| anyhow!("MOATGATE_URL: {why}"))?;
        let is_loopback =
            target.host().is("localhost") || matches!(target.host(), Host::Address(address) if address.is_loopback());
        let allows_http =
            variable("MOATGATE_ALLOW_HTTP").is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"));
        ensure!(
            target.tls || is_loopback || allows_http,
            "MOATGATE_URL is plain HTTP and not on loopback, so the token would cross the network in the clear. Use https://, or set MOATGATE_ALLOW_HTTP=1"
        );
        let mut roots = Roots::default();
        match variable("MOATGATE_CA") {
            Some(file) if target.tls => roots.add_file(Path::new(&file)).context("MOATGATE_CA")?,
            None if target.tls => roots = Roots::of_system(),
            _ => {}
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/api/v1");
        Ok(Self { url: format!("{target}{path}"), token, tls: roots.client_config() })
    }

    fn local(state_dir: &Path, token: Option<Secret>) -> Result<Self> {
        let (mut address, operators) = StateDir::find_gateway(state_dir)?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let (mut pinned, certificate) = (Roots::default(), StateDir::admin_certificate(state_dir));
        certificate.iter().try_for_each(|file| pinned.add_file(file))?;
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let token = token.unwrap_or(operators);
        Ok(Self { url: format!("{scheme}://{address}"), token, tls: pinned.pinning_config() })
    }
}

/// `None` where nobody is there to type it.
fn ask_for_token(url: &str) -> Option<Secret> {
    if !io::stdin().is_terminal() {
        return None;
    }
    let typed = rpassword::prompt_password(format!("Your token for {} (hidden): ", printable(url))).ok()?;
    Some(typed.trim()).filter(|token| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic())).map(Secret::new)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
