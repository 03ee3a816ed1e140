//! `moatgate dashboard`.

use std::{
    io::{self, IsTerminal},
    process::{Command, Stdio},
};

use anyhow::Result;
use http::Method;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    client::Client,
    output::{print, tell},
    record::{Keys, Record},
};
use crate::{admin::SignInLink, config::Origin};

/// Print a link that signs you in to the dashboard, and open it if there is a browser
///
/// With no gateway running, it serves the record of your runs until it is stopped.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub(super) async fn execute(args: Args, origin: &Origin) -> Result<()> {
    let record = Record::open(origin, Keys::Shown).await?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    sign_in(&args, &record.client).await?;
    if record.has_own_gateway() {
        tell("No gateway is running, so this command serves the dashboard until you press Ctrl-C.");
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
    record.close().await;
    Ok(())
}

async fn sign_in(args: &Args, client: &Client) -> Result<()> {
    let SignInLink { path, .. } = client.call(Method::POST, "/sign-in-links").await?;
    let link = format!("{}{path}", client.url());
    tell("This link signs you in once, within five minutes:");
    print(&link)?;
    let is_set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_desktop = io::stdout().is_terminal() && is_set("DISPLAY").or(is_set("WAYLAND_DISPLAY")).is_some();
    if let Some(browser) = is_set("BROWSER").or(has_desktop.then(|| "xdg-open".to_owned())).filter(|_| !args.no_open) {
        // The link is printed, so a browser that does not start is no failure.
        let _ =
            Command::new(browser).arg(&link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
    Ok(())
}
