//! The list of commands, and running the one that was asked for.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use http::Method;

use super::{
    apply, audit, ca, check,
    client::Client,
    environment, explain, init,
    output::{print, tell},
    run, serve, space, store, usage,
};
use crate::{config::Origin, describe::Report};

/// A credential-injecting egress gateway: sandboxes hold placeholders, and moatgate adds the real keys.
#[derive(Parser)]
#[command(
    name = "moatgate",
    version,
    max_term_width = 100,
    after_help = "\
Start here:
  moatgate run -- claude     Run one command with placeholders in place of the keys in your environment
  moatgate init              Write a config, then `moatgate serve` and `moatgate space env dev`"
)]
struct Cli {
    /// The config file [default: ~/.config/moatgate/moatgate.toml, else a built-in config that
    /// connects the well-known keys in the environment for one space, `dev`]
    #[arg(short, long, global = true, env = "MOATGATE_CONFIG", value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Run(run::Args),
    Apply(apply::Args),
    /// Write a commented config; an existing file is never replaced
    Init,
    /// Check a config against its secrets, CA and store, and show what each environment grants
    Check,
    /// Make the running gateway read its config and secrets again, and print what changed
    ///
    /// A reload is all or nothing: if it is rejected, the old config goes on serving.
    Reload,
    #[command(alias = "environments")]
    Environment(environment::Args),
    #[command(alias = "spaces")]
    Space(space::Args),
    /// Back up the store, or move it to PostgreSQL
    #[command(subcommand)]
    Store(store::Command),
    Explain(explain::Args),
    Audit(audit::Args),
    Usage(usage::Args),
    /// Replace the CA without breaking running spaces
    #[command(subcommand)]
    Ca(ca::Command),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print a shell's completions
    Completions {
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(execute(cli));
            // A secret file that never opens, such as a pipe, must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| {
        tell(format!("moatgate: {error:#}"));
        ExitCode::FAILURE
    })
}

async fn execute(cli: Cli) -> Result<ExitCode> {
    let given = cli.config.as_deref();
    let origin = Origin::choose(given)?;
    match cli.command {
        Command::Serve(args) => serve::execute(args, origin, given).await?,
        Command::Run(args) => return run::execute(args, origin).await,
        Command::Apply(args) => apply::execute(args).await?,
        Command::Audit(args) => audit::execute(args, &origin).await?,
        Command::Ca(command) => ca::execute(&command, &origin)?,
        Command::Schema => print(format!("{:#}", crate::config::json_schema()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "moatgate", &mut script);
            print(String::from_utf8_lossy(&script))?;
        }
        Command::Init => init::execute(given)?,
        Command::Check => check::execute(&origin).await?,
        Command::Reload => {
            print(Client::find(&origin)?.send::<Report>(Method::POST, "/reload", serde_json::Value::Null).await?)?
        }
        Command::Environment(args) => environment::execute(args, &Client::find(&origin)?).await?,
        Command::Store(command) => store::execute(command, &origin).await?,
        Command::Space(command) => space::execute(command, &Client::find(&origin)?).await?,
        Command::Usage(args) => usage::execute(args, &Client::find(&origin)?).await?,
        Command::Explain(args) => explain::execute(args, &Client::find(&origin)?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_commands_and_their_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
