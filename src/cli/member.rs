//! `moatgate member`.

use anyhow::Result;
use http::Method;

use super::{
    client::{Client, escape},
    in_team::InTeam,
    output::{listed, table, tell, when},
};
use crate::{
    admin::{
        requests::{MemberEdit, NewMember},
        views::{Member, Members, Removal},
    },
    config::Role,
    model::{Lifetime, given_for},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the members
    List,
    /// Add a member, and print their token, which is never shown again
    Add {
        /// The new member's name
        name: String,
        /// Owners manage people; admins manage keys, environments and spaces; members read
        #[arg(long, default_value = "member", ignore_case = true)]
        role: Role,
        /// Remove them after this long, such as `90d`
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Lifetime>,
    },
    /// Change a member's role
    Role {
        /// The member
        name: String,
        /// Their new role
        #[arg(ignore_case = true)]
        role: Role,
    },
    /// Remove a member: their token stops, and their spaces are paused
    Remove {
        /// The member
        name: String,
    },
}

pub(super) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let all = format!("{}/members", client.team_path(team).await?);
    match command {
        Command::List => output.show(&client.list(&all).await?, |all: &Members| describe(&all.members)),
        Command::Add { name, role, expires_in } => {
            let member = client.send(&all, NewMember { name: given_for("name", &*name)?, role, expires_in }).await?;
            // Only the token goes to standard output, so that a script can take it.
            output.show(&member, |member| {
                tell(format!(
                    "added {name} as {}. This is their MOATGATE_TOKEN, which is not shown again:",
                    role.word()
                ));
                member.token.clone().unwrap_or_default()
            })
        }
        Command::Role { name, role } => {
            let edit = MemberEdit { role: Some(role), expires_in: None };
            let member = client.send(&format!("{all}/{}", escape(&name)), edit).await?;
            output.show(&member, |member| describe(std::slice::from_ref(member)))
        }
        Command::Remove { name } => {
            let removal: Removal = client.call(Method::DELETE, &format!("{all}/{}", escape(&name))).await?;
            output.show(&removal, |removal| {
                format!("removed {name}; their spaces that are now paused: {}", listed(&removal.paused))
            })
        }
    }
}

fn describe(members: &[Member]) -> String {
    let row = |member: &Member| {
        let writer = if member.declared { "config file" } else { "API" };
        [member.name.to_string(), member.role.word().to_owned(), writer.to_owned(), when(member.expires_at)]
    };
    table(Some(["NAME", "ROLE", "EDITED BY", "EXPIRES (UTC)"]), members.iter().map(row))
}
