//! `moatgate apply`: sets up a workspace from inside its space.

use std::path::PathBuf;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Agent, Gateway},
    model::Span,
};

/// Inside a space: write its variables and secret files, clone its repositories, run its setup script
///
/// It needs no config. The clones and the script run once for each space; everything else is written
/// again each time. The exit status is non-zero if the set-up has failed.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  moatgate apply --proxy http://dev:PASSWORD@gateway:3128 && . /workspace/.moatgate/env"
)]
pub(super) struct Args {
    /// The gateway's proxy URL, with the space's credentials unless it is known by its address
    #[arg(long, env = "HTTPS_PROXY", hide_env_values = true, value_name = "URL")]
    proxy: String,
    /// The folder for repositories and secret files
    #[arg(long, default_value = "/workspace", value_name = "DIR")]
    workspace: PathBuf,
    /// Stay, and apply each upgrade
    #[arg(long)]
    watch: bool,
    /// How long the clones and the script may take together
    #[arg(long, default_value = "30m", value_name = "DURATION")]
    timeout: Span,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.inspect(|()| stop.cancel()) });
    }
    let mut agent = Agent::new(Gateway::at(&args.proxy)?, &args.workspace, args.timeout.0, stop)?;
    if !args.watch {
        return agent.apply_once().await;
    }
    agent.watch().await;
    Ok(())
}
