//! `moatgate serve`: runs the gateway and handles its signals.

use std::path::Path;

use anyhow::{Result, bail};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use super::{check, logging, output::tell};
use crate::text::shell;
use crate::{
    config::{Config, Origin},
    control,
    gateway::{Gateway, Takeover},
    snapshot::Limits,
    system::systemd,
};

/// Run the gateway
///
/// Audit lines go to standard output unless audit.file is set, and diagnostics to standard error
/// (RUST_LOG=debug for more). SIGHUP reloads. SIGTERM and Ctrl-C let open requests finish for up
/// to proxy.drain_timeout; a second one exits at once. SIGUSR2 starts the program anew with --replace.
#[derive(clap::Args)]
pub(super) struct Args {
    /// Reload whenever the config file, or a secret file that it names, changes
    #[arg(long)]
    watch: bool,
    /// Take over from the gateway that has the same state_dir, with no connection refused or cut
    #[arg(long)]
    replace: bool,
}

pub(super) async fn execute(args: Args, origin: Origin, given: Option<&Path>) -> Result<()> {
    logging::start(LevelFilter::INFO);
    let watched = match &origin {
        Origin::BuiltIn if args.watch => bail!("--watch needs a config file; write one with `moatgate init`"),
        Origin::BuiltIn => None,
        Origin::File(path) => args.watch.then(|| path.clone()),
    };
    let mut hangup = signal(SignalKind::hangup())?;
    let mut restart = signal(SignalKind::user_defined2())?;
    let document = origin.read()?;
    let config = Config::load(&document).await?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    raise_descriptor_limit(&config.limits);

    let takeover = if args.replace { Takeover::Always } else { Takeover::IfDraining };
    let mut gateway = Gateway::start(origin, &document, config, takeover).await?;
    drop(document);
    if let Some(path) = watched {
        control::watch(gateway.control.clone(), path).await;
    }
    let control = gateway.control.clone();
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            let _ = control.reload("signal").await;
        }
    });
    tell(welcome(&gateway, given));
    systemd::ready();

    let restarting = async {
        while restart.recv().await.is_some() {
            start_successor(args.replace);
        }
    };
    let is_replaced = tokio::select! {
        () = gateway.until_replaced() => true,
        () = restarting => false,
        () = stop_signal() => false,
    };
    if is_replaced {
        tracing::info!("a new gateway has taken over; this one exits when its connections have ended");
        tokio::select! {
            finished = gateway.finish_connections() => if let Err(error) = finished {
                tracing::error!("cannot follow the new gateway: {error:#}");
            },
            () = stop_signal() => {}
        }
    } else {
        systemd::stopping();
    }
    let deadline = gateway.control.config().drain_timeout;
    tracing::info!("draining for up to {}; signal again to exit now", humantime::format_duration(deadline));
    tokio::select! {
        _ = tokio::time::timeout(deadline, gateway.drain()) => {}
        () = stop_signal() => {}
    }
    gateway.stop().await;
    Ok(())
}

/// Raises the limit on open files if it can, because the usual 1,024 allows only about 500 connections.
fn raise_descriptor_limit(limits: &Limits) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    let of_one_space = u64::from(limits.connections_per_space.get()) + u64::from(limits.open_requests_per_space.get());
    if let Some(most) = getrlimit(Resource::Nofile).current.filter(|most| *most <= of_one_space) {
        tracing::warn!(
            "one space could use all {most} descriptors; raise the hard limit (ulimit -Hn), or lower [limits]"
        );
    }
}

/// Runs the command line that started this gateway, and so whichever binary has that name by now.
fn start_successor(has_flag: bool) {
    // The shell exits at once, so that systemd becomes the new process's parent. It notices only its own children's crashes.
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", "\"$@\" &", "moatgate"]).args(std::env::args_os());
    if let Err(error) = command.args((!has_flag).then_some("--replace")).spawn() {
        tracing::error!(%error, "cannot start a new gateway, so this one goes on");
    }
}

fn welcome(gateway: &Gateway, config: Option<&Path>) -> String {
    const MOST_LISTED: usize = 8;
    let snapshot = gateway.control.live.snapshot();
    let mut lines =
        vec![format!("moatgate is ready: proxy on {}, admin on {}", gateway.listening.proxy, gateway.listening.admin)];
    lines.extend(gateway.listening.transparent.map(|address| format!("  transparent on {address}")));
    let (spaces, count) = (snapshot.spaces.first_by_name(MOST_LISTED), snapshot.spaces.count());
    for space in &spaces {
        let (name, version) = (&space.identity.name, &space.version);
        let keys = check::services(&version.grant);
        lines.push(format!("  space {name} ({}/{}): {keys}", version.team, version.environment()));
    }
    if count > MOST_LISTED {
        lines.push(format!("  and {} more spaces", count - MOST_LISTED));
    }
    lines.push(format!("\nFor the dashboard:\n  {}", shell::command("dashboard", config)));
    match snapshot.spaces.named("dev").as_ref().or(spaces.first()) {
        Some(space) => {
            let env = shell::command(&format!("space env {}", space.identity.name), config);
            lines.push(format!("\nNext, in another shell:\n  eval \"$({env})\""));
            let anthropic = space.version.grant.granted().iter().any(|key| &*key.service.name == "anthropic");
            let example = if anthropic {
                "curl https://api.anthropic.com/v1/models -H \"x-api-key: $ANTHROPIC_API_KEY\" \
                 -H 'anthropic-version: 2023-06-01'"
            } else {
                "curl -I https://example.com"
            };
            lines.push(format!("  {example}\n"));
            if count <= MOST_LISTED && spaces.iter().all(|space| space.version.grant.granted().is_empty()) {
                lines.push(
                    "No space has a key yet. Export one, such as ANTHROPIC_API_KEY, before you start the gateway.\n"
                        .to_owned(),
                );
            }
        }
        None => {
            let has_team = !gateway.control.directory().teams.is_empty();
            let (next, command) =
                if has_team { ("make a space", "space create dev") } else { ("make a team", "team create acme") };
            lines.push(format!("\nNext, {next}:\n  {}\n", shell::command(command, config)));
        }
    }
    lines.join("\n")
}
