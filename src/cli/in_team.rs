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
