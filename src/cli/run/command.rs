//! Starting the private gateway and the command, and waiting for the command.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use super::{codex, variables};
use crate::cli::{logging, output::tell};
use crate::config::{Config, Origin};
use crate::gateway::{Gateway, Takeover};
use crate::model::{Name, did_you_mean};

/// Run one command with placeholders, behind a private gateway
///
/// The real keys are removed from the command's environment, other variables that look like
/// credentials are named, and the command's exit status is passed on.
/// This is no sandbox: the command runs as you, so it can read your files, keys among them, and
/// can ignore the proxy.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  moatgate run -- python agent.py")]
pub(in crate::cli) struct Args {
    /// The space to run as [default: the only one, or `dev`]
    #[arg(long, value_name = "NAME")]
    space: Option<String>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub(in crate::cli) async fn execute(args: Args, origin: Origin) -> Result<ExitCode> {
    logging::start(LevelFilter::WARN);
    let document = origin.read()?;
    let mut config = Config::load(&document).await?;
    let name = pick_space(&config, args.space.as_deref())?;
    hide_own_environment()?;

    let folder = tempfile::Builder::new().prefix("moatgate-").tempdir().context("cannot make a temporary folder")?;
    config.fixed.state_dir = folder.path().join("state");
    config.ca_dir = folder.path().join("certs");
    config.fixed.proxy = (Ipv4Addr::LOCALHOST, 0).into();
    config.fixed.admin = config.fixed.proxy;
    (config.advertise, config.fixed.transparent) = (None, None);
    config.load_balancers.clear();
    (config.fixed.store, config.fixed.master_key) = (None, None);
    config.spaces.retain(|other, _| *other == name);
    for space in config.spaces.values_mut() {
        space.addresses.clear();
        if space.version.take().is_some() {
            tracing::warn!(
                "{name} runs its environment as the file has it now: a throwaway store has no older versions"
            );
        }
    }
    // Standard output belongs to the command, so audit lines are discarded unless the config names a file.
    config.audit_file.get_or_insert("/dev/null".into());
    let gateway = Gateway::start(origin, &document, config, Takeover::IfDraining).await?;

    let snapshot = gateway.control.live.snapshot();
    let space = snapshot.spaces.named(&name).context("the space did not load")?;
    let mut of_space = snapshot.variables(&space, &snapshot.advertise);
    let mut command = Command::new(&args.command[0]);
    command.args(codex::flags_for(&args.command, &of_space)).args(&args.command[1..]);
    variables::fit_git_settings(&mut of_space, space.version.grant.reads_private_repositories());
    variables::replace_inherited(&mut command, &gateway.control.config(), &of_space);
    let outcome = supervise(&mut command).await;
    gateway.stop().await;
    outcome
}

fn pick_space(config: &Config, asked: Option<&str>) -> Result<Name> {
    let only = config.spaces.keys().next().filter(|_| config.spaces.len() == 1).map(|name| &**name);
    let name = asked.or(only).unwrap_or("dev");
    match config.spaces.get_key_value(name) {
        Some((name, _)) => Ok(name.clone()),
        None => bail!(
            "the config has no space `{name}`; name one with --space{}",
            did_you_mean(name, config.spaces.keys().map(|name| &**name))
        ),
    }
}

/// Makes this process non-dumpable, so that the command cannot read the keys from /proc/$PPID/environ.
fn hide_own_environment() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

async fn supervise(command: &mut Command) -> Result<ExitCode> {
    // The terminal sends these signals to the command too. The gateway ignores them, to last as long as the command.
    let _from_terminal = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            tell(format!("moatgate: cannot run {}: {error}", command.as_std().get_program().display()));
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => return Ok(as_a_shell_would(status?)),
            _ = terminate.recv() => pass_on(&child, Signal::TERM),
            _ = hangup.recv() => pass_on(&child, Signal::HUP),
        }
    }
}

fn pass_on(child: &Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process(pid, signal);
    }
}

fn as_a_shell_would(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
