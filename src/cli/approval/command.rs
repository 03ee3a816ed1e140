//! Listing, deciding and withdrawing approvals.

use anyhow::Result;
use serde_json::json;

use super::{describe, watch};
use crate::{
    admin::{
        requests::{ApprovalDecision, Choice},
        views::Approvals,
    },
    cli::{
        client::{Client, escape},
        in_team::InTeam,
    },
    model::Lifetime,
    store::ApprovalState,
};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// List approvals, newest first
    List {
        /// Which to list
        #[arg(long, default_value = "pending", ignore_case = true)]
        state: ApprovalState,
    },
    /// Show what a request would send
    Show(Id),
    /// Let the request through, once
    Allow {
        #[command(flatten)]
        id: Id,
        /// Let the space do all that the rule or host covers for this long, such as `1h`
        #[arg(long = "for", value_name = "DURATION")]
        lifetime: Option<Lifetime>,
    },
    /// Refuse the request
    Deny(Id),
    /// End a standing approval with its streams, or a one-time approval that has not been used
    Withdraw(Id),
    /// Show each request as it comes, and decide it with one key
    Watch {
        /// How long the key `f` allows for
        #[arg(long = "for", value_name = "DURATION", default_value = "1h")]
        lifetime: Lifetime,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Id {
    /// From `moatgate approval list`
    id: String,
}

pub(in crate::cli) async fn execute(command: Command, InTeam { team, output }: InTeam, client: &Client) -> Result<()> {
    let all = format!("{}/approvals", client.team_path(team).await?);
    let one = |Id { id }: &Id| format!("{all}/{}", escape(id));
    let decide = async |id, decision, lifetime| {
        output.show(&client.send(&one(id), ApprovalDecision { decision, lifetime }).await?, describe::outcome)
    };
    match &command {
        Command::List { state } => {
            let state = json!(state).as_str().unwrap_or_default().to_owned();
            output.show(&client.list(&format!("{all}?state={state}")).await?, |Approvals { approvals, .. }| {
                if approvals.is_empty() { format!("no {state} approvals") } else { describe::list(approvals) }
            })
        }
        Command::Show(id) => output.show(&client.get(&one(id)).await?, describe::whole),
        Command::Allow { id, lifetime } => decide(id, Choice::Allow, *lifetime).await,
        Command::Deny(id) => decide(id, Choice::Deny, None).await,
        Command::Withdraw(id) => {
            client.delete(&one(id)).await?;
            output.done(format!("withdrew {}", id.id))
        }
        Command::Watch { lifetime } => watch::watch(client, &all, *lifetime).await,
    }
}
