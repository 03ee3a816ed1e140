//! The flags of each command that acts in one team.

use super::output::Output;

#[derive(clap::Args)]
pub(super) struct InTeam {
    /// The team [default: the only one]
    #[arg(long, global = true, env = "MOATGATE_TEAM", display_order = 98)]
    pub(super) team: Option<String>,
    #[command(flatten)]
    pub(super) output: Output,
}

// The arguments of a command whose subcommands act in one team. Its help is on its variant in `commands.rs`.
#[derive(clap::Args)]
pub(super) struct TeamCommand<Command: clap::Subcommand> {
    #[command(flatten)]
    pub(super) common: InTeam,
    #[command(subcommand)]
    pub(super) command: Command,
}
