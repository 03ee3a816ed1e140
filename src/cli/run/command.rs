//! Starting the gateway and the command, and waiting for the command.

use std::{
    ffi::OsString,
    fs,
    io::ErrorKind,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitCode, ExitStatus},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;

use super::{
    codex,
    gateways::{self, Behind, Provision},
    isolated, refusals, secrets, variables,
};
use crate::{
    cli::{location::Location, logging, output::tell},
    config::{Config, Origin},
    model::{HostRule, VariableName},
    sandbox::{Sandbox, Sharing},
    services::repoint_ca_variables,
};

/// Run one command with placeholders in place of keys, in a sandbox with --isolate
///
/// The command gets a private gateway, or with MOATGATE_URL and --space runs as a space of that gateway.
/// Its exit status is passed on.
///
/// Without --isolate this is no sandbox: the real keys are removed from the command's environment, but it runs as
/// you, so it can read your files, keys among them, and can ignore the proxy.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moatgate run --isolate -- claude\n  \
    moatgate run --isolate --allow pypi.org --read ~/data -- python agent.py\n  moatgate run -- python agent.py")]
pub(in crate::cli) struct Args {
    /// The space to run as [default: the only one, or `dev`]
    #[arg(long, value_name = "NAME")]
    space: Option<String>,
    /// Let it reach only the gateway, and write only the working folder; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    /// Refuse all hosts but these, those that the config lists, and the services that have a key
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow: Vec<HostRule>,
    /// Let it read one more file or folder
    #[arg(long, value_name = "PATH", requires = "isolate")]
    read: Vec<PathBuf>,
    /// Let it write one more file or folder
    #[arg(long, value_name = "PATH", requires = "isolate")]
    write: Vec<PathBuf>,
    /// Pass it one more of this shell's variables
    #[arg(long, value_name = "NAME", requires = "isolate")]
    env: Vec<VariableName>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub(in crate::cli) async fn execute(args: Args, origin: Origin) -> Result<ExitCode> {
    logging::start(LevelFilter::WARN);
    let remote_space = args.space.as_deref().filter(|_| Location::is_remote());
    ensure!(
        remote_space.is_none() || args.allow.is_empty(),
        "--allow is for a private gateway. On this one, an admin adds a host with `moatgate environment network`"
    );
    let folder = tempfile::Builder::new().prefix("moatgate-").tempdir().context("cannot make a temporary folder")?;
    let mut local = None;
    if remote_space.is_none() {
        let document = origin.read()?;
        local = Some((Config::load(&document).await?, document));
    }
    hide_own_environment()?;
    let config = local.as_ref().map(|(config, _)| config);
    let isolation = if args.isolate {
        let trusted = config.iter().flat_map(|config| config.sources.commands.iter().cloned()).collect();
        let secrets = secrets::paths(&origin, config, folder.path());
        let sharing = Sharing { read: args.read, write: args.write, secrets, trusted };
        Some((isolated::inherited(&args.env, config)?, Sandbox::prepare(sharing, &args.command[0]).await?))
    } else {
        None
    };
    let (behind, provision) = match local {
        Some((mut config, document)) => {
            let name = gateways::make_private(&mut config, args.space.as_deref(), &args.allow, folder.path())?;
            Behind::private(origin, &document, config, &name).await?
        }
        None => Behind::remote(&origin, remote_space.unwrap_or_default()).await?,
    };

    let mut words = args.command;
    words.splice(1..1, codex::flags_for(&words, &provision.variables, args.isolate).into_iter().map(OsString::from));
    let outcome = match isolation {
        Some((inherited, sandbox)) => isolated::run(sandbox, words, inherited, provision).await.map(as_a_shell_would),
        None => run_plainly(&words, &behind, provision, folder.path()).await,
    };
    let lists_refusals = outcome.is_ok() && (args.isolate || !args.allow.is_empty() || remote_space.is_some());
    match behind.finish(lists_refusals).await {
        Ok(lines) if lines.is_empty() => {}
        Ok(lines) => tell(refusals::describe(&lines, remote_space.is_some())),
        Err(error) => tell(format!("moatgate: cannot list what was refused: {error:#}")),
    }
    outcome
}

async fn run_plainly(words: &[OsString], behind: &Behind, provision: Provision, folder: &Path) -> Result<ExitCode> {
    let Provision { variables: mut of_space, ca_bundle, has_git_token } = provision;
    let config = if let Behind::Private { gateway, .. } = behind { Some(gateway.control.config()) } else { None };
    if config.is_none() {
        let bundle = folder.join("ca-bundle.pem");
        fs::write(&bundle, ca_bundle)?;
        repoint_ca_variables(&mut of_space, &bundle.to_string_lossy());
    }
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    variables::fit_git_settings(&mut of_space, has_git_token);
    variables::replace_inherited(&mut command, config.as_deref(), &of_space);
    supervise(&mut command).await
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
