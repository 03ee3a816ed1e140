//! `moatgate team`.

use std::collections::BTreeMap;

use anyhow::Result;
use http::Method;
use serde_json::{Map, Value, json};

use super::{
    budget,
    client::Client,
    in_team::InTeam,
    keys::input::KeyInput,
    output::{listed, table},
};
use crate::admin::views::Team;

/// Make teams, and set their budget, self-service and webhook
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    common: InTeam,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List your teams
    List,
    /// Make a team; for the operator
    Create {
        /// The new team's name
        name: String,
    },
    /// Change a team's options
    #[command(group = clap::ArgGroup::new("option").required(true).multiple(true))]
    Set {
        /// For the operator: what all its spaces may spend on AI, such as `500usd/month`, or `none`
        #[arg(long, group = "option", value_name = "AMOUNT/PERIOD", value_parser = budget::parse)]
        budget: Option<Value>,
        /// Let members make spaces of their own, and so read each environment's hidden values
        #[arg(long, group = "option", value_name = "BOOL")]
        self_service: Option<bool>,
    },
    /// Set the webhook that is told of approvals and budgets; its URL is read from a prompt or standard input
    Notify {
        /// Remove the webhook
        #[arg(long)]
        off: bool,
        #[command(flatten)]
        input: KeyInput,
    },
}

pub(super) async fn execute(Args { common: InTeam { team, output }, command }: Args, client: &Client) -> Result<()> {
    match command {
        Command::List => {
            let teams: Vec<Team> = client.list("/teams", "teams").await?;
            output.show(&BTreeMap::from([("teams", &teams)]), |_| describe(&teams))
        }
        Command::Create { name } => {
            let team: Team = client.send(Method::POST, "/teams", json!({"name": name})).await?;
            output.show(&team, |team| {
                format!("made the team {0}. Next:\n  moatgate member add NAME --role owner --team {0}", team.name)
            })
        }
        Command::Notify { off, input } => {
            let path = client.team_path(team).await?;
            let notify = if off { Value::Null } else { json!({"url": input.secret("URL", "The webhook's URL")?}) };
            let team = client.send(Method::PATCH, &path, json!({"notify": notify})).await?;
            output.show(&team, |team| describe(std::slice::from_ref(team)))
        }
        Command::Set { budget, self_service } => {
            let given = [("budget", budget), ("self_service", self_service.map(Value::from))];
            let body: Map<_, _> = given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
            let team = client.send(Method::PATCH, &client.team_path(team).await?, body.into()).await?;
            output.show(&team, |team| describe(std::slice::from_ref(team)))
        }
    }
}

fn describe(teams: &[Team]) -> String {
    let switch = |is_on| if is_on { "on" } else { "off" }.to_owned();
    let row =
        |team: &Team| [team.name.to_string(), listed(team.budget), switch(team.self_service), switch(team.notifies)];
    table(Some(["NAME", "BUDGET", "SELF-SERVICE", "NOTIFY"]), teams.iter().map(row))
}
