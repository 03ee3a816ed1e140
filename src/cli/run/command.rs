//! The arguments of `run`, and the order of a run: its gateway, its command, and what is said before and after.

use std::{ffi::OsString, process::ExitCode, time::Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tracing::level_filters::LevelFilter;

use super::{
    closing, codex,
    gateways::{Behind, Provision},
    isolated::Isolation,
    plain,
};
use crate::{
    cli::{location::Location, logging, output::tell},
    config::{Config, Origin, RunOptions},
    sandbox::{Ports, Project, ProjectState},
    settings::RunAccess,
};

/// Run one command with placeholders in place of keys, in a sandbox with --isolate
///
/// The command gets a private gateway, or with MOATGATE_URL and --space runs as a space of that gateway.
/// Its exit status is passed on.
///
/// With --isolate it can write only the project, gets only the AI keys of this shell, and reaches only their hosts,
/// until a flag or `[run]` in the config widens that. Each project has a home of its own that lasts between runs.
///
/// Without --isolate this is no sandbox: the real keys are removed from the command's environment, but it runs as
/// you, so it can read your files, keys among them, and can ignore the proxy.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moatgate run --isolate -- claude\n  \
    moatgate run --isolate --grant github --download packages.example.com --publish 3000 -- claude\n  \
    moatgate run --isolate --grant 'github:push acme/app agents/**' -- codex\n  moatgate run -- python agent.py")]
pub(in crate::cli) struct Args {
    /// Put it in a sandbox, with the gateway as its only way out; needs bubblewrap
    #[arg(long)]
    isolate: bool,
    /// The space to run as [default: the only one, or `dev`]
    #[arg(long, value_name = "NAME")]
    space: Option<String>,
    #[command(flatten)]
    options: RunOptions,
    /// Give it an empty home that ends with the run, and not the project's
    #[arg(long, requires = "isolate")]
    fresh: bool,
    /// Say nothing at the start and the end, except warnings
    #[arg(long, short)]
    quiet: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub(in crate::cli) async fn execute(args: Args, origin: Origin) -> Result<ExitCode> {
    logging::start(LevelFilter::WARN);
    args.options.check().map_err(|invalid| anyhow!("--grant: {}", invalid.message))?;
    let project = args.isolate.then(Project::of_working_folder).transpose()?;
    let document = origin.read()?;
    let config = if Location::is_remote() { None } else { Some(Config::load_for_run(&document).await?) };
    // This keeps the command from reading the keys in /proc/$PPID/environ.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let options = match (&project, &config) {
        (None, _) => args.options.clone(),
        (Some(project), Some(config)) => args.added_to(&config.run_options, project)?,
        (Some(project), None) => args.added_to(&Config::run_options_in(&document)?, project)?,
    };
    let isolation = project.map(|project| Isolation::reserve(project, &options, args.fresh)).transpose()?;

    let (behind, provision) = match config {
        Some(config) => {
            let (access, project) = (access_for(&args, &options, &config)?, isolation.as_ref().map(|it| &it.project));
            Behind::private(&origin, &document, config, args.space.as_deref(), access, project).await?
        }
        None => Behind::remote(&origin, args.remote_space()?).await?,
    };
    let began = Instant::now();
    let outcome = run_command(&args, &options, &origin, isolation, &behind, &provision).await;
    let has_run = !matches!(outcome, Outcome::NotStarted(_));
    let tells = has_run && !args.quiet && (args.isolate || !options.allow.is_empty() || Location::is_remote());
    match behind.finish(tells).await {
        Ok(tally) if tells => {
            if let Some(line) = closing::describe(&tally, &provision.context, began.elapsed()) {
                tell(line);
            }
        }
        Ok(_) => {}
        Err(error) => tell(format!("moatgate: cannot sum up the run: {error:#}")),
    }
    match outcome {
        Outcome::NotStarted(error) => Err(error),
        Outcome::Ran(outcome) => outcome,
    }
}

enum Outcome {
    NotStarted(anyhow::Error),
    Ran(Result<ExitCode>),
}

async fn run_command(
    args: &Args,
    options: &RunOptions,
    origin: &Origin,
    isolation: Option<Isolation>,
    behind: &Behind,
    provision: &Provision,
) -> Outcome {
    let mut words = args.command.clone();
    words.splice(1..1, codex::flags_for(&words, provision, args.isolate).into_iter().map(OsString::from));
    let Some(isolation) = isolation else { return Outcome::Ran(plain::run(&words, provision).await) };
    match isolation.start(&words[0], options, origin, behind, provision).await {
        Ok(started) => Outcome::Ran(started.run(words, provision, args.quiet).await.map(plain::as_a_shell_would)),
        Err(error) => Outcome::NotStarted(error),
    }
}

impl Args {
    fn added_to(&self, of_config: &RunOptions, project: &Project) -> Result<RunOptions> {
        let mut options = of_config.of_project(&[&project.root, &project.top], &project.top);
        for (key, paths) in [("read", &options.read), ("write", &options.write)] {
            if let Some(path) = paths.iter().find(|path| !path.exists()) {
                bail!("`run.{key}` in the config names {}, which does not exist", path.display());
            }
        }
        // Only one run at a time can have a port.
        if !ProjectState::of(project, &Origin::users_state()?).live_runs().is_empty() {
            for taken in options.publish.extract_if(.., |pair| Ports::reserve(&[*pair], &[]).is_err()) {
                let port = taken.outside;
                tell(format!(
                    "moatgate: port {port} is taken and another run is live here, so this one does not publish it"
                ));
            }
        }
        options.add(&self.options, "".as_ref());
        Ok(options)
    }

    /// The keys and hosts of `[run]` are for private gateways, so only flags are refused.
    fn remote_space(&self) -> Result<&str> {
        let RunOptions { grant, download, allow, .. } = &self.options;
        ensure!(
            allow.is_empty() && download.is_empty(),
            "--allow and --download are for a private gateway. On this one, an admin adds a host with `moatgate environment network`"
        );
        ensure!(
            grant.is_empty(),
            "--grant is for this shell's keys. On this gateway, an admin sets the environment's `integrations` and `access`"
        );
        self.space.as_deref().context(
            "MOATGATE_URL is set, so name a space of that gateway with --space; `moatgate space list` shows yours. \
             To use this shell's keys, unset MOATGATE_URL",
        )
    }
}

fn access_for(args: &Args, options: &RunOptions, config: &Config) -> Result<RunAccess> {
    ensure!(
        config.has_built_in_team || options.grant.is_empty(),
        "--grant and `run.grant` are for this shell's keys, and the config declares a team. \
         In its environment, `integrations` says which keys the command gets, and `access` how far"
    );
    Ok(RunAccess {
        is_isolated: args.isolate,
        allow: options.allow.clone(),
        download: options.download.clone(),
        grants: (args.isolate && config.has_built_in_team).then(|| options.grant.clone()),
    })
}
