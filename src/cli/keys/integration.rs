//! `moatgate integration`.

use anyhow::Result;

use super::{describe, input::KeyInput};
use crate::{
    admin::key_views::Integrations,
    cli::{
        client::{Client, escape},
        in_team::InTeam,
    },
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// List the services, and the state of their keys
    List,
    /// Connect a service, or replace its key; the key comes from a hidden prompt or standard input
    ///
    /// For a key of several parts, such as AWS's, give a JSON object with the keys of the config's entry.
    #[command(visible_alias = "rotate")]
    Connect {
        /// The service
        name: String,
        #[command(flatten)]
        input: KeyInput,
    },
    /// Remove a service's key; the streams that use it end
    Disconnect {
        /// The service
        name: String,
    },
}

pub(in crate::cli) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let all = format!("{}/integrations", client.team_path(team).await?);
    match command {
        Command::List => output.show(&client.get(&all).await?, |all: &Integrations| {
            describe::keys(all.integrations.iter().map(|key| (key.name.to_string(), key)))
        }),
        Command::Connect { name, input } => output
            .show(&client.send(&format!("{all}/{}", escape(&name)), input.entry(&name)?).await?, describe::connected),
        Command::Disconnect { name } => {
            client.delete(&format!("{all}/{}", escape(&name))).await?;
            output.done(format!("disconnected {name}"))
        }
    }
}
