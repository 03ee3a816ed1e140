//! The list of commands, and running the one that was asked for.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use http::Method;

use super::{
    apply, approval,
    audit::{self, why},
    ca, check,
    client::Client,
    dashboard, environment, examples, explain,
    in_team::TeamCommand,
    init,
    keys::{ai, integration},
    member,
    output::{print, tell},
    record::Record,
    run, serve, space, store, team, usage,
};
use crate::{config::Origin, describe::Report, sandbox};

/// A credential-injecting egress gateway: sandboxes hold placeholders, and moatgate adds the real keys.
#[derive(Parser)]
#[command(
    name = "moatgate",
    version,
    max_term_width = 100,
    after_help = "\
Start here:
  moatgate run --isolate -- claude   Run an agent in a sandbox, with placeholders for your keys
  moatgate dashboard                 See what it did, or sign in to a running gateway
  moatgate init                      Write a config, for `moatgate serve`

With no config file, a built-in one connects the well-known keys in the environment for one space, `dev`.
For a gateway elsewhere, set MOATGATE_URL and MOATGATE_TOKEN, and MOATGATE_CA if its CA is private."
)]
struct Cli {
    /// The config file [default: ~/.config/moatgate/moatgate.toml]
    #[arg(short, long, global = true, env = "MOATGATE_CONFIG", value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Run(run::Args),
    Allow(run::allow::Args),
    /// Delete the home that this project's isolated runs keep, with its conversations, logins and caches
    Forget,
    Apply(apply::Args),
    Dashboard(dashboard::Args),
    /// Write a commented config; an existing file is never replaced
    Init,
    /// Check a config against its secrets, CA and store, and show what each environment grants
    Check,
    /// Make the running gateway read its config and secrets again, and print what changed
    ///
    /// A reload is all or nothing: if it is rejected, the old config goes on serving.
    Reload,
    /// Make and edit environments, compare their versions, and upgrade their spaces
    #[command(alias = "environments")]
    Environment(TeamCommand<environment::Command>),
    #[command(alias = "spaces")]
    Space(space::Args),
    /// Make teams, and set their budget, self-service and webhook
    #[command(alias = "teams")]
    Team(TeamCommand<team::Command>),
    /// Add and remove a team's people
    #[command(alias = "members")]
    Member(TeamCommand<member::Command>),
    /// Connect, rotate and disconnect the keys of GitHub, Stripe and other services
    #[command(alias = "integrations")]
    Integration(TeamCommand<integration::Command>),
    /// Connect the keys of AI providers and custom APIs, in profiles that environments choose from
    Ai(TeamCommand<ai::Command>),
    /// Decide the requests that wait for a person
    #[command(alias = "approvals")]
    Approval(TeamCommand<approval::Command>),
    /// Back up or restore the store, or move it to PostgreSQL
    #[command(subcommand)]
    Store(store::Command),
    Explain(explain::Args),
    Audit(audit::Args),
    Why(why::Args),
    Usage(usage::Args),
    /// Replace the CA without breaking running spaces
    #[command(subcommand)]
    Ca(ca::Command),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main() -> ExitCode {
    if sandbox::is_init() {
        return sandbox::init();
    }
    let cli = Cli::from_arg_matches(&examples::added_to(Cli::command(), "moatgate").get_matches())
        .unwrap_or_else(|error| error.exit());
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
        Command::Allow(args) => run::allow::execute(args, &origin).await?,
        Command::Forget => run::forget::execute()?,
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
        Command::Reload => print(Client::find(&origin)?.call::<Report>(Method::POST, "/reload").await?)?,
        Command::Environment(args) => environment::execute(args.command, args.common, &Client::find(&origin)?).await?,
        Command::Store(command) => store::execute(command, &origin).await?,
        Command::Space(command) => space::execute(command, &Client::find(&origin)?).await?,
        Command::Team(args) => team::execute(args.command, args.common, &Client::find(&origin)?).await?,
        Command::Member(args) => member::execute(args.command, args.common, &Client::find(&origin)?).await?,
        Command::Integration(args) => integration::execute(args.command, args.common, &Client::find(&origin)?).await?,
        Command::Ai(args) => ai::execute(args.command, args.common, &Client::find(&origin)?).await?,
        Command::Approval(args) => {
            Record::read(&origin, async |client| approval::execute(args.command, args.common, client).await).await?
        }
        Command::Dashboard(args) => dashboard::execute(args, &origin).await?,
        Command::Why(args) => why::execute(args, &origin).await?,
        Command::Usage(args) => Record::read(&origin, async |client| usage::execute(args, client).await).await?,
        Command::Explain(args) => explain::execute(args, &Client::find(&origin)?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &clap::Command, name: &str) {
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{name}: {} has no help", argument.get_id());
        }
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(examples.contains(name), "{name} has no example");
        for inner in command.get_subcommands() {
            check(inner, &format!("{name} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_flag_has_help_and_every_command_an_example() {
        Cli::command().debug_assert();
        check(&examples::added_to(Cli::command(), "moatgate"), "moatgate");
    }

    #[test]
    fn every_listed_example_is_a_command_that_parses() {
        for example in examples::ALL.lines() {
            let start = example.find("moatgate ").unwrap();
            let words = example[start..].split_whitespace().take_while(|word| !["<", ">"].contains(word));
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
